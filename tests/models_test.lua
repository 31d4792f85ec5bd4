-- Configs and checkpoints. The expected logits are those of Hugging Face transformers.
local test = require "tl.test"
test.suite {
  name = "models", data = { "testdata/models.json" }, disable = { "gpu", "tpu" }, disable_ref = { "cpu" },
  size = "medium",
}

local checkpoints = require "checkpoints"
local models, parallel, load = tl.models, tl.parallel, checkpoints.load
local recorded = checkpoints.recorded()
local ids, near = tl.tensor(recorded.ids, "i32"), { atol = 5e-5 }
local RECIPES = { parallel.fsdp("dp"), parallel.tensor("tp"), parallel.sequence("tp") }

local function last_logits(model) return model.forward(model.params, ids):slice(1, -1):squeeze(1) end

local function renamed(weights, pattern, replacement)
  local result = {}
  for name, x in pairs(weights) do result[name:gsub(pattern, replacement)] = x end
  return result
end

local NAMES = {}
for name in pairs(recorded.checkpoints) do NAMES[#NAMES + 1] = name end
table.sort(NAMES)

for _, name in ipairs(NAMES) do
  test.case("logits of " .. name, function(t)
    local files, _, _, want = checkpoints.files(name)
    local model = load(files)
    t:close(last_logits(model), want, near)
    local split = ids:shard(tl.mesh("dp=2,sp=4"):spec("dp,sp"))
    t:close(tl.jit(model.forward)(model.params, split), model.forward(model.params, ids), near)
    t:equal(models.config(model.config), model.config)
  end)
end

test.case("every activation", function(t)
  local files, config = checkpoints.files("gpt2")
  t:equal(recorded.activations.gelu_new, recorded.checkpoints.gpt2.logits)
  for name, want in pairs(recorded.activations) do
    config.activation_function = name
    t:close(last_logits(load(files)), want, near)
  end
end)

-- Each edit gives the files another form that means the same.
local function same_after(title, name, edit)
  test.case(title, function(t)
    local files, config, weights, want = checkpoints.files(name)
    edit(files, config, weights)
    t:close(last_logits(load(files)), want, near)
  end)
end

same_after("the first GPT-2 files", "gpt2", function(files, config, weights)
  for _, key in ipairs { "model_type", "dtype", "tie_word_embeddings", "scale_attn_weights" } do config[key] = nil end
  config.n_ctx = 16
  config.task_specific_params = { ["text-generation"] = { do_sample = true } }
  weights = renamed(weights, "^transformer%.", "")
  weights["h.0.attn.bias"] = tl.ones({ 1, 1, 16, 16 }, "u8")
  weights["h.1.attn.masked_bias"] = tl.tensor(-1e4)
  files["model.safetensors"] = weights
end)

same_after("the first Llama files", "llama", function(_, config, weights)
  for _, key in ipairs { "num_key_value_heads", "head_dim", "rope_parameters", "mlp_bias", "rms_norm_eps", "dtype" } do
    config[key] = nil
  end
  config.torch_dtype = "float32"
  config.architectures = { "LLaMAForCausalLM" }
  config._name_or_path = "/x"
  weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = tl.ones { 1 }
end)

same_after("rope_scaling with type", "linear", function(_, config)
  config.rope_parameters = nil
  config.rope_theta = 100
  config.rope_scaling = { type = "linear", factor = 4 }
end)

same_after("rope_scaling with rope_type", "llama3", function(_, config)
  config.rope_scaling, config.rope_parameters = config.rope_parameters, nil
  config.rope_theta = 100
  config.rope_scaling.rope_theta = nil
end)

same_after("an empty rope_scaling does not hide rope_parameters", "llama3", function(_, config)
  config.rope_scaling, config.is_causal = tl.json.decode "{}", true
end)

same_after("a null truncate is off", "yarn with options", function(_, config)
  config.rope_parameters.truncate = tl.json.null
end)

same_after("yarn's null factor is the stretch, and a null or zero beta its default", "yarn", function(_, config)
  local rope = config.rope_parameters
  rope.factor, rope.beta_fast, rope.beta_slow, rope.attention_factor = tl.json.null, 0, tl.json.null, tl.json.null
end)

same_after("a null switch is off, even one that is on by default", "gpt2 with options", function(_, config)
  config.scale_attn_weights, config.tie_word_embeddings = tl.json.null, tl.json.null
end)

same_after("num_experts wins over num_local_experts", "mixtral", function(_, config)
  config.num_experts, config.num_local_experts = config.num_local_experts, 8
end)

test.case("a missing key has transformers' default, and a null one means none", function(t)
  local function config_of(text) return checkpoints.in_folder({ ["config.json"] = text }, models.config) end
  for text, want in pairs {
    ['{"model_type":"mistral"}'] = { kv_heads = 8, window = 4096 },
    ['{"model_type":"mistral","sliding_window":null,"num_key_value_heads":null}'] = { kv_heads = 32 },
    ['{"model_type":"mixtral"}'] = { kv_heads = 8 },
    ['{"model_type":"llama"}'] = { kv_heads = 32 },
  } do
    local config = config_of(text)
    t:equal({ kv_heads = config.kv_heads, window = config.window }, want)
  end
  local yarn = '{"model_type":"llama","rope_scaling":{"type":"yarn","factor":40,"mscale":1,"mscale_all_dim":0.5}}'
  t:close(config_of(yarn).rope.attention_factor, 1.155722)
end)

same_after("Mixtral's own default of rope_theta", "mixtral", function(_, config) config.rope_parameters = nil end)

same_after("no prefix", "llama with options", function(files, _, weights)
  files["model.safetensors"] = renamed(weights, "^model%.", "")
end)

same_after("a tied table stored twice", "gpt2", function(_, _, weights)
  weights["lm_head.weight"] = weights["transformer.wte.weight"]
end)

same_after("a tied table stored as the head", "llama with options", function(_, _, weights)
  weights["lm_head.weight"], weights["model.embed_tokens.weight"] = weights["model.embed_tokens.weight"], nil
end)

same_after("fused experts", "mixtral", function(files, _, weights)
  for layer = 0, 1 do
    local stem = ("model.layers.%d.block_sparse_moe.experts."):format(layer)
    local function stacked(matrix)
      local list = {}
      for i = 1, 3 do
        local name = ("%s%d.%s.weight"):format(stem, i - 1, matrix)
        list[i], weights[name] = weights[name], nil
      end
      return tl.stack(list)
    end
    weights[stem .. "gate_up_proj"] = tl.concat({ stacked("w1"), stacked("w3") }, 1)
    weights[stem .. "down_proj"] = stacked("w2")
  end
  files["model.safetensors"] = renamed(weights, "block_sparse_moe", "mlp")
end)

same_after("fused experts with their inputs first", "qwen3_moe", function(_, _, weights)
  local function stacked(matrix)
    local list = {}
    for i = 1, 3 do
      local name = ("model.layers.1.mlp.experts.%d.%s_proj.weight"):format(i - 1, matrix)
      list[i], weights[name] = weights[name]:transpose(), nil
    end
    return tl.stack(list)
  end
  weights["model.layers.1.mlp.experts.gate_up_proj"] = tl.concat({ stacked("gate"), stacked("up") }, 2)
  weights["model.layers.1.mlp.experts.down_proj"] = stacked("down")
end)

same_after("the language model among several towers", "gemma3", function(files, config, weights)
  config.architectures = nil
  files["config.json"] = {
    model_type = "gemma3", architectures = { "Gemma3ForConditionalGeneration" }, text_config = config,
    vision_config = { hidden_size = 2 }, mm_tokens_per_image = 4,
  }
  files["model.safetensors"] = renamed(weights, "^", "language_model.")
  files["model.safetensors"]["vision_tower.norm.weight"] = tl.ones { 2 }
end)

same_after("the first Gemma 3 files", "gemma3", function(_, config)
  config.layer_types, config.rope_parameters, config.sliding_window_pattern = nil, nil, 2
  config.rope_theta, config.rope_local_base_freq, config.rope_scaling = 50, 5, { rope_type = "linear", factor = 8 }
end)

same_after("Qwen2 without layer_types", "qwen2", function(_, config) config.layer_types = nil end)

same_after("a null is_causal is off", "mistral in both directions", function(_, config)
  config.is_causal = tl.json.null
end)

same_after("an infinity as Python writes it", "llama", function(files, config)
  files["config.json"] = tl.json.encode(config):gsub("^{", '{"_note": "Infinity", "max_length": Infinity, ')
end)

test.case("a bare class gives the last hidden state, unless another task is asked for", function(t)
  local files, config, weights, want = checkpoints.files("llama")
  config.architectures = { "LlamaModel" }
  t:close(last_logits(load(files)):matmul(weights["lm_head.weight"]:transpose()), want, near)
  t:close(last_logits(load(files, { task = "lm" })), want, near)
end)

local function split(files, _, weights)
  local map = {}
  for name, x in pairs(weights) do
    map[name] = ("model-0000%d-of-00003.safetensors"):format(#name % 3 + 1)
    files[map[name]] = files[map[name]] or {}
    files[map[name]][name] = x
  end
  files["model.safetensors"] = nil
  files["model.safetensors.index.json"] = { weight_map = map }
end

same_after("split files", "mixtral", split)

same_after("a config from Windows", "llama3", function(files, config)
  files["config.json"] = "\239\187\191" .. tl.json.encode(config):gsub(",", ",\r\n") .. "\r\n"
end)

test.case("half precision is widened, unless a dtype is asked for", function(t)
  for _, dtype in ipairs { "bf16", "f16" } do
    local files, _, weights = checkpoints.files("llama")
    local exact = load(files)
    files["model.safetensors"] = tl.tree.map(function(x) return x:cast(dtype) end, weights)
    local wide, narrow = load(files), load(files, { dtype = dtype })
    t:equal(narrow.params, tl.tree.map(function(x) return x:cast(dtype) end, exact.params))
    t:equal(wide.params, tl.tree.map(function(x) return x:cast("f32") end, narrow.params))
    t:equal(last_logits(narrow):dtype(), dtype)
    t:close(last_logits(narrow), last_logits(wide), { atol = 0.1 })
  end
end)

test.case("a plan lays the weights out as they load", function(t)
  local plan = parallel.plan(tl.mesh("dp=3,tp=2"), RECIPES)
  for _, name in ipairs { "gpt2", "llama with options", "mixtral" } do
    local files, _, _, want = checkpoints.files(name)
    local model = load(files, { plan = plan })
    tl.tree.map(function(got, x) t:sharded(got, x:dist_attr(), x) end, model.params, plan:params(load(files).params))
    t:close(last_logits(model), want, near)
  end
end)

test.case("what is not supported is named", function(t)
  local function refused(text, name, changes)
    local files, config = checkpoints.files(name)
    for key, value in pairs(changes) do config[key] = value end
    t:fails(text, load, files)
    return files
  end
  refused({ "config.json", "model_type falcon", "llama, " }, "llama", { model_type = "falcon" })
  refused({ "LlamaForCausalLM", "qwen2" }, "llama", { model_type = "qwen2" })
  refused("LlamaForSequenceClassification", "llama", { architectures = { "LlamaForSequenceClassification" } })
  refused("add_cross_attention = true", "gpt2", { add_cross_attention = true })
  refused({ "quantization_config", "gptq" }, "llama", { quantization_config = { quant_method = "gptq" } })
  refused("partial_rotary_factor", "llama", { partial_rotary_factor = 0.5 })
  refused("partial_rotary_factor", "llama", { rope_parameters = { partial_rotary_factor = 0.5 } })
  refused('got the string "axial"', "llama", { rope_scaling = { type = "axial" } })
  refused("must each have 1 numbers", "llama", {
    rope_scaling = { type = "longrope", short_factor = { 1, 2 }, long_factor = { 1 } },
  })
  refused("no sliding window", "qwen2", { use_sliding_window = false })
  refused("layers must be at most 4096", "qwen2", { num_hidden_layers = 1e9 })
  refused("rope.factor", "llama", { rope_scaling = { type = "linear" } })
  refused({ "hidden_act must be", 'got "xielu"' }, "llama", { hidden_act = "xielu" })
  refused("rms_norm_eps cannot be null", "llama", { rms_norm_eps = tl.json.null })
  refused("scale_attn_weights must be true or false", "gpt2", { scale_attn_weights = 0 })
  refused("sliding_window = 4", "llama", { sliding_window = 4 })
  local files = refused({ 'trained_by = "us"', "ignore" }, "llama", { trained_by = "us" })
  t:close(last_logits(load(files, { ignore = { "trained_by" } })), recorded.checkpoints.llama.logits, near)
end)

test.case("wrong weights are named", function(t)
  local files, _, weights = checkpoints.files("llama")
  weights["model.norm.weight"] = nil
  weights["model.layers.1.self_attn.q_norm.weight"] = tl.ones { 2 }
  weights["lm_head.weight"] = tl.ones { 8, 11 }
  weights["model.embed_tokens.weight"] = tl.ones({ 11, 8 }, "i8")
  t:fails({
    "missing: model.norm.weight", "extra: model.layers.1.self_attn.q_norm.weight",
    "lm_head.weight is f32[8,11] in place of floats [11,8]", "model.embed_tokens.weight is i8[11,8]",
  }, load, files)

  local untied, config = checkpoints.files("llama")
  config.tie_word_embeddings = true
  t:fails("lm_head.weight differs from model.embed_tokens.weight", load, untied)
end)

test.case("missing files are named", function(t)
  local files, config, weights = checkpoints.files("gpt2")
  t:fails("config.json", load, { ["model.safetensors"] = weights })
  t:fails("there is no model.safetensors", load, { ["config.json"] = config, ["pytorch_model.bin"] = "" })
  t:fails("JSON object", load, { ["config.json"] = "[1]" })
  split(files, config, weights)
  files["model-00002-of-00003.safetensors"] = nil
  t:fails("model-00002-of-00003.safetensors", load, files)
end)

test.case("presets have their published sizes", function(t)
  local function count(name) return tl.nn.count(models.new(name, { abstract = true }).params) end
  for name, want in pairs {
    ["gpt2"] = 124439808, ["gpt2-medium"] = 354823168, ["gpt2-large"] = 774030080, ["gpt2-xl"] = 1557611200,
    ["llama2-7b"] = 6738415616, ["llama2-13b"] = 13015864320, ["llama2-70b"] = 68976648192,
    ["llama3-8b"] = 8030261248, ["llama3-70b"] = 70553706496, ["llama3-405b"] = 405853388800,
    ["mixtral-8x7b"] = 46702792704, ["mixtral-8x22b"] = 140620634112, ["mistral-7b"] = 7241732096,
    ["qwen2.5-32b"] = 32763876352, ["qwen3-0.6b"] = 596049920, ["qwen3-8b"] = 8190735360, ["qwen3-32b"] = 32762123264,
    ["qwen3-30b-a3b"] = 30532122624, ["qwen3-235b-a22b"] = 235093634560, ["gemma2-9b"] = 9241705984,
    ["gemma3-27b"] = 27009346304, ["phi-4"] = 14659507200, ["olmo2-7b"] = 7298617344,
  } do
    t:equal({ name, count(name) }, { name, want })
  end
  t:close(count("gpt3-175b"), 174.6e9, { rtol = 1e-4 }) -- Brown et al. 2020, table D.1.
end)

local function small(changes)
  local config = { family = "llama", layers = 2, hidden = 8, ffn = 12, heads = 4, vocab = 11 }
  for key, value in pairs(changes) do config[key] = value end
  return config
end

test.case("a config from a table, a folder or a file", function(t)
  local config = models.config(small { family = "gpt" })
  t:equal({ config.kv_heads, config.head_dim, config.tied, config.mlp_bias, config.rope }, { 4, 2, true, true })
  t:equal(models.config(small { heads = 3, head_dim = 6 }).head_dim, 6)
  models.config("llama3-8b").rope.theta = 1
  t:equal(models.config("llama3-8b").rope.theta, 500000)
  checkpoints.in_folder(checkpoints.files("mixtral"), function(folder)
    t:equal(models.config(folder .. "/config.json"), models.config(folder))
    t:equal(models.config(folder).experts, 3)
  end)
end)

test.case("a wrong config says what to change", function(t)
  t:fails({ 'unknown preset "llama3-8B"', '"llama3-8b"' }, models.config, "llama3-8B")
  t:fails({ 'unknown key "kv_head"', '"kv_heads"' }, models.config, small { kv_head = 2 })
  t:fails('unknown key "experts"', models.config, small { experts = 4 })
  t:fails({ "family must be one of", "llama, ", 'got the string "t5"' }, models.config, small { family = "t5" })
  t:fails("layers must be a positive whole number, got 1.5", models.config, small { layers = 1.5 })
  t:fails("layers must be at most 4096", models.config, small { layers = 1e9 })
  t:fails("layers must be a positive whole number, got nil", models.config, { family = "gpt" })
  t:fails("heads (3) must divide hidden (8)", models.config, small { heads = 3 })
  t:fails("kv_heads (3) must divide heads (4)", models.config, small { kv_heads = 3 })
  t:fails("even head_dim", models.config, small { head_dim = 3 })
  t:fails("at most experts (1)", models.config, small { family = "mixtral", experts = 1 })
  t:fails("needs positions", models.new, small { family = "gpt" })
  t:fails("dtype must be", models.new, small {}, { dtype = "i8" })
end)

test.case("a new model trains, to the same losses on a mesh", function(t)
  local function losses(family, mesh, recipes)
    tl.random.seed(1)
    local plan, opt = parallel.plan(tl.mesh(mesh), recipes), tl.optim.adamw { lr = 0.03 }
    local model = models.new(small { family = family, positions = 9 }, { plan = plan })
    local step = plan:step(function(p, x, y) return tl.cross_entropy(model.forward(p, x), y):mean() end, opt)
    local params, state, list = model.params, plan:state(opt:init(model.params)), {}
    for i = 1, 8 do params, state, list[i] = step(params, state, ids, ids:roll(-1, 1)) end
    return tl.stack(list):totable()
  end
  for _, family in ipairs { "gpt", "llama", "mixtral" } do
    local want = losses(family, "dp=1", {})
    t:close(want[1], math.log(11), { atol = 0.05 })
    t:equal(want[8] < want[1] - 0.3, true)
    t:close(losses(family, "dp=2,tp=2", RECIPES), want, { atol = 1e-3 })
  end
end)

test.case("forward takes lists and a single sequence", function(t)
  local model = load((checkpoints.files("gpt2")))
  t:close(model.forward(model.params, recorded.ids[2]), model.forward(model.params, ids)[1])
  t:fails("16 positions, too few for 18 tokens", model.forward, model.params, ids:tile { 1, 2 })
  t:fails("got f32[2,9]", model.forward, model.params, ids:cast("f32"))
  t:fails("out of range", model.forward, model.params, { 11 })
  t:fails("-1 is out of range", model.forward, model.params, tl.tensor({ 3, -1 }, "i32"))
  t:fails("each id must be a whole number from 0, got 1.5", model.forward, model.params, { 1.5 })
  model.params.head.output = { w = model.params.embed.tokens.w:transpose() }
  t:fails("the config has tied = true", model.forward, model.params, ids)
  t:fails("first argument must be parameters", model.forward, ids)
end)
