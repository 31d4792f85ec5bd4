-- The families with blocks of their own: latent, sparse and linear attention, state spaces, and their experts. The
-- expected logits and gradients are those of Hugging Face transformers.
local test = require "tl.test"
test.suite {
  size = "medium",
  name = "families", data = { "testdata/families.json" }, disable = { "gpu", "tpu" }, disable_ref = { "cpu" },
}

local checkpoints = require "checkpoints"
local models, parallel = tl.models, tl.parallel
local recorded = tl.json.load(test.data("testdata/families.json"))
local near = { atol = 3e-4, rtol = 1e-4 }

-- The files of a case, and its config, which a test may edit.
local function files_of(name)
  local case = recorded[name]
  local files = checkpoints.with_weights { ["config.json"] = case.config, ["model.safetensors"] = case.shapes }
  local weights = files["model.safetensors"]
  for key, x in pairs(weights) do
    if key:find("tid2eid$") then weights[key] = (tl.arange(x:size()) * 3 % 4):cast("i64"):reshape(x:shape()) end
  end
  return files, files["config.json"]
end

local function load(name, options) return checkpoints.load(files_of(name), options) end

local function ids_of(name) return tl.tensor(recorded[name].ids, "i32") end

local function last_logits(model, ids) return tl.jit(model.forward)(model.params, ids):slice(1, -1):squeeze(1) end

local function loss_of(model, ids)
  return function(params) return tl.cross_entropy(model.forward(params, ids), ids):mean() end
end

-- What greedy decoding adds to a prompt is the likeliest token after each of its beginnings.
local function check_greedy(t, model, params, row, prompt_length)
  local likeliest = model.forward(params, row):argmax(-1):totable()
  t:equal({ unpack(row, prompt_length + 1) }, { unpack(likeliest, prompt_length, #row - 1) })
end

local NAMES = {}
for name in pairs(recorded) do table.insert(NAMES, name) end
table.sort(NAMES)

for _, name in ipairs(NAMES) do
  test.case(name .. ": logits and gradients", function(t)
    local model, ids = load(name), ids_of(name)
    t:close(last_logits(model, ids), recorded[name].logits, near)
    t:close(tl.grad(loss_of(model, ids))(model.params).embed.tokens.w:reshape { -1 }, recorded[name].gradient, near)
    t:equal(models.config(model.config), model.config)
  end)

  test.case(name .. ": tensor and expert parallelism", function(t)
    local plan = parallel.plan(tl.mesh("ep=2,tp=2"), { parallel.expert("ep"), parallel.tensor("tp") })
    t:close(last_logits(load(name, { plan = plan }), ids_of(name)), recorded[name].logits, near)
  end)

  test.case(name .. ": the cache", function(t)
    local model, ids = load(name), recorded[name].ids
    local prompts = { ids[1], { unpack(ids[2], 1, 3) } }
    for i, row in ipairs(model.generate(model.params, prompts, 8)) do
      check_greedy(t, model, model.params, row, #prompts[i])
    end
  end)

  test.case(name .. ": saving", function(t)
    local files = files_of(name)
    checkpoints.in_folder(files, function(folder)
      local model = models.load(folder)
      models.save(folder, model)
      t:equal(tl.load(folder .. "/model.safetensors"), files["model.safetensors"])
      t:equal(models.config(folder), model.config)
    end)
  end)
end

test.case("a recurrent state and compressed entries go on from an earlier call", function(t)
  for _, name in ipairs { "qwen3_5", "nemotron_h", "deepseek_v4" } do
    local model = load(name)
    local cache = model.cache()
    local row = model.generate(model.params, { 1, 2, 3, 4, 5 }, 2, { cache = cache }):totable()
    for i = 1, 70 do table.insert(row, i * i % 11) end -- The cache has to grow.
    local continued, details = model.generate(model.params, row, 6, { cache = cache, details = true })
    t:equal(details.cached_tokens, 6)
    check_greedy(t, model, model.params, continued:totable(), #row)
  end
end)

test.case("latent attention decodes with a LoRA adapter", function(t)
  local model = load("deepseek_v3")
  local lora = model.lora { rank = 2, targets = { "kv_b_proj" } }
  local adapted = lora.attach(model.params, tl.tree.map(function(x) return tl.ones_like(x) end, lora.params))
  local row = model.generate(adapted, { 1, 2, 3 }, 8):totable()
  check_greedy(t, model, adapted, row, 3)
  assert(not tl.allclose(model.forward(adapted, row), model.forward(model.params, row), { atol = 0.1 }))
end)

test.case("the delta rule stays accurate where all keys are alike and nothing decays", function(t)
  local function logits(dtype)
    local model = load("qwen3_5", { dtype = dtype })
    local net = model.params.layers[1].attention
    net.log_rate = tl.full(net.log_rate:shape(), -30, dtype)
    return model.forward(model.params, tl.ones({ 128 }, "i32")):cast("f32")
  end
  t:close(logits("f32"), logits("f64"), near)
end)

test.case("an indexer takes its queries in chunks", function(t)
  local model = load("deepseek_v32")
  local row = model.generate(model.params, tl.arange(258) * 7 % 11, 4, { context = 512 }):totable()
  check_greedy(t, model, model.params, row, 258)
end)

test.case("training leaves frozen parameters as they are", function(t)
  for _, name in ipairs { "deepseek_v4", "gemma4" } do
    local model, optimiser = load(name), tl.optim.adamw { lr = 0.1, weight_decay = 0.5 }
    local grads = tl.grad(loss_of(model, ids_of(name)))(model.params)
    local before = tl.tree.flatten(model.params)
    local after = tl.tree.flatten((optimiser:update(model.params, grads, optimiser:init(model.params))))
    local frozen = 0
    for path, x in pairs(after) do
      t:equal({ path, x:eq(before[path]):all():item() }, { path, path:find("frozen") ~= nil })
      if path:find("frozen") then frozen = frozen + 1 end
    end
    assert(frozen >= 3)
  end
end)

test.case("a new model of each family learns", function(t)
  for _, name in ipairs { "deepseek_v4", "qwen3_5_moe", "nemotron_h" } do
    local model = models.new(load(name).config)
    local loss = tl.jit(tl.value_and_grad(loss_of(model, ids_of(name))))
    local before, grads = loss(model.params)
    local after = loss(tl.tree.map(function(x, g) return x - 0.01 * g end, model.params, grads))
    t:equal({ name, after:item() < before:item() }, { name, true })
  end
end)

test.case("an estimate carries what layers hand on across stages, and splits the blocks", function(t)
  for _, name in ipairs { "deepseek_v4", "gemma4", "glm_moe_dsa", "nemotron_h", "qwen3_5_moe" } do
    local config = load(name).config
    local report = tl.estimate { model = config, backend = "h100_4", seq = 64, global_batch = 2, tp = 2, pp = 2 }
    t:equal({ name, report.fits, tostring(report):find("along tp") ~= nil }, { name, true, true })
  end
  local settings = { model = "nemotron-h-56b", backend = "h100_16", seq = 4096, global_batch = 1, tp = 16 }
  t:fails("tp (16) cannot split 8 groups of Mamba's heads", tl.estimate, settings)
end)

test.case("the work of linear attention grows only as the sequence does", function(t)
  local config = models.config("qwen3.5-27b")
  config.layers, config.vocab = 1, 16
  local model = models.new(config, { abstract = true, dtype = "bf16" })
  local function flops(seq)
    return tl.simulate({ backend = "h100_1" }, model.forward, model.params, tl.abstract({ 1, seq }, "i32")).flops
  end
  t:close(flops(65536) / flops(4096), 16, { atol = 0.01 })
end)

-- Each edit writes a config as its makers' own files do, and means the same.
local function same_after(title, name, edit)
  test.case(title, function(t)
    local files, config = files_of(name)
    edit(config, files["model.safetensors"])
    t:close(last_logits(checkpoints.load(files), ids_of(name)), recorded[name].logits, near)
  end)
end

same_after("DeepSeek-V3 with a layer that predicts a further token", "deepseek_v3", function(config, weights)
  config.rope_scaling, config.rope_parameters = config.rope_parameters, nil
  config.model_type, config.scoring_func, config.topk_method = "kimi_k2", "sigmoid", "noaux_tc"
  weights["model.layers.2.eh_proj.weight"] = tl.ones { 8, 16 }
end)

same_after("DeepSeek-V4's own keys", "deepseek_v4", function(config)
  config.rope_parameters, config.partial_rotary_factor, config.layer_types, config.mlp_layer_types = nil, nil, nil, nil
  config.rope_scaling = { type = "yarn", factor = 4, original_max_position_embeddings = 32 }
  config.compress_ratios, config.num_hash_layers = { 0, 4, 128, 0 }, 1
end)

same_after("GLM's indexers as a pattern", "glm_moe_dsa", function(config) config.indexer_types = nil end)

same_after("GLM's indexers at an interval", "glm_moe_dsa", function(config)
  config.indexer_types, config.index_topk_pattern = nil, nil
  config.index_topk_freq, config.index_skip_topk_offset = 2, 1
end)

same_after("MiniMax's rotary_dim", "minimax_m2", function(config)
  config.rope_parameters, config.rope_theta, config.rotary_dim = nil, 100, 4
end)

same_after("MiMo's own keys", "mimo_v2_flash", function(config)
  config.rope_parameters, config.layer_types, config.mlp_layer_types, config.rms_norm_eps = nil, nil, nil, nil
  config.rope_theta, config.swa_rope_theta, config.layernorm_epsilon = 5000000, 10000, 1e-5
  config.hybrid_layer_pattern, config.moe_layer_freq, config.swa_num_key_value_heads = { 0, 1 }, { 0, 1 }, 4
end)

same_after("Nemotron's pattern", "nemotron_h", function(config)
  config.layers_block_type, config.hybrid_override_pattern = nil, "M*-E"
end)

same_after("Gemma 4's keys for all layers of full attention", "gemma4 with experts", function(config)
  config.per_layer_config, config.layer_types, config.rope_parameters = nil, nil, nil
  config.global_head_dim, config.num_global_key_value_heads = 8, 1
end)

same_after("Llama 4 without its lists", "llama4", function(config)
  config.layer_types, config.moe_layers, config.no_rope_layers = nil, nil, {}
end)

test.case("no shared experts", function(t)
  local files, config = files_of("deepseek_v3")
  local weights = files["model.safetensors"]
  local down = "model.layers.1.mlp.shared_experts.down_proj.weight"
  weights[down] = tl.zeros_like(weights[down])
  local want = last_logits(checkpoints.load(files), ids_of("deepseek_v3"))
  config.n_shared_experts, weights[down] = 0, tl.zeros { 8, 0 }
  t:close(last_logits(checkpoints.load(files), ids_of("deepseek_v3")), want, near)
end)

test.case("Gemma 4 with heads of one width saves", function(t)
  local config = load("gemma4").config
  config.full = {}
  checkpoints.in_folder({}, function(folder)
    models.save(folder, models.new(config))
    t:equal(models.config(folder).full, { head_dim = config.head_dim })
  end)
end)

test.case("what a config cannot mean is named", function(t)
  local function refused(name, changes, message)
    local files, config = files_of(name)
    for key, value in pairs(changes) do config[key] = value end
    t:fails(message, checkpoints.load, files)
  end
  refused("deepseek_v3", { scoring_func = "softmax" }, 'scoring_func = "softmax"')
  refused("deepseek_v3", { n_group = 3 }, "expert_groups (3) must divide experts (4)")
  refused("deepseek_v3", { num_experts_per_tok = 3 }, "at most the 2 experts of the chosen groups")
  refused("deepseek_v3", { num_key_value_heads = 2 }, "kv_heads (2) must be heads (4)")
  refused("deepseek_v3", { quantization_config = { quant_method = "fp8" } }, "fp8")
  refused("deepseek_v32", { is_causal = false }, "is_causal = false")
  refused("deepseek_v32", { mlp_layer_types = { "dense" } }, "mlp_types must have an entry for each of the 2 layers")
  refused("glm_moe_dsa", { indexer_types = { "shared", "full" } }, "the first layer has no earlier one")
  refused("gpt_oss", { swiglu_limit = 5 }, "swiglu_limit = 5")
  refused("minimax_m2", { use_qk_norm = false }, "use_qk_norm = false")
  refused("qwen3_5", { attn_output_gate = false }, "attn_output_gate = false")
  refused("qwen3_5", { linear_num_key_heads = 3 }, "linear_key_heads (3) must divide linear_value_heads (4)")
  refused("mimo_v2_flash", { swa_num_key_value_heads = 2 }, "swa_num_key_value_heads = 2")
  refused("nemotron_h", { layers_block_type = { "rwkv" } }, '"rwkv"')
  refused("gemma4", { num_kv_shared_layers = 3 }, "leaves no layer of full_attention with keys of its own")
  refused("gemma4", { per_layer_config = { ["0"] = { head_dim = 8 } } }, "layer 0 has")
end)

-- Transformers' counts for each model's published config.json. They leave out most of what is frozen here.
local PARAMETERS = {
  ["deepseek-v3"] = 671026404352, ["deepseek-v3.2"] = 671877929216, ["deepseek-v4-flash"] = 284332230231,
  ["kimi-k2.5"] = 1026408209408, ["glm-5"] = 743911199232, ["gpt-oss-120b"] = 116829156672,
  ["llama4-maverick"] = 400711848960, ["minimax-m2.5"] = 228689748992, ["qwen3.5-27b"] = 26895998464,
  ["qwen3.5-122b-a10b"] = 122111526912, ["qwen3.5-397b-a17b"] = 396346350336, ["gemma4-26b-a4b"] = 25233141760,
  ["nemotron-h-56b"] = 56324350464, ["nemotron3-nano-30b-a3b"] = 31577937344, ["mimo-v2-flash"] = 308778768832,
}

test.case("the presets have the published sizes", function(t)
  for name, want in pairs(PARAMETERS) do
    local count = 0
    for path, x in pairs(tl.tree.flatten(models.new(name, { abstract = true }).params)) do
      if not path:find("frozen") then count = count + x:size() end
    end
    t:equal({ name, count }, { name, want })
  end
end)
