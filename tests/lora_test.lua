-- LoRA adapters: what they compute, how they train on a mesh, and how they are saved.
local test = require "tl.test"
test.suite { name = "lora", data = { "testdata/encoders.json" }, disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local checkpoints, folders = require "checkpoints", require "folders"
local ids = tl.tensor({ { 3, 1, 4, 1, 5 }, { 10, 0, 7, 8, 2 } }, "i32")
local CLOSE = { atol = 1e-4 }

local function new(family, options)
  tl.random.seed(1)
  local config = { family = family, layers = 2, hidden = 8, ffn = 12, heads = 2, vocab = 11, positions = 16 }
  return tl.models.new(config, options)
end

local function trained(lora)
  return tl.tree.map(function(x) return tl.random.normal(x:shape(), { std = 0.3 }) end, lora.params)
end

local function paths_of(tree)
  local paths = {}
  for path in pairs(tl.tree.flatten(tree)) do paths[#paths + 1] = path:match("^(.*)%.lora_a$") end
  table.sort(paths)
  return paths
end

for family, targets in pairs {
  gpt = false,
  phi3 = false,
  bert = false,
  llama = { "q_proj", "mlp.down", "lm_head" },
  mixtral = { "router", "experts.up", "experts.gate", "experts.down" },
} do
  test.case("adapters of " .. family .. " start as no change, and merge to what they compute", function(t)
    local model = new(family)
    local lora, plain = model.lora { rank = 3, targets = targets }, model.forward(model.params, ids)
    t:equal(model.forward(lora.attach(model.params, lora.params), ids), plain)

    local adapters = trained(lora)
    local adapted, merged = model.forward(lora.attach(model.params, adapters), ids), lora.merge(model.params, adapters)
    t:close(model.forward(merged, ids), adapted, CLOSE)
    t:equal({ tl.allclose(adapted, plain, CLOSE), paths_of(merged), paths_of(model.params) }, { false, {}, {} })
  end)
end

test.case("targets are the ends of paths, or of names in a checkpoint", function(t)
  local model = new("mixtral")
  local function paths(targets) return paths_of(model.lora { targets = targets }.params) end
  t:equal(paths { "v_proj", "layers.1.attention.q" }, {
    "layers.0.attention.v", "layers.1.attention.q", "layers.1.attention.v",
  })
  t:equal(paths(nil), paths { "q", "k", "v", "o" })
  t:fails({ 'no matrix is called "proj"', "q_proj" }, paths, { "q", "proj" })
  t:fails("targets must name a matrix", paths, {})
end)

local function train(plan, dtype)
  local model = new("llama", { plan = plan, dtype = dtype, recompute = plan.mesh:size() > 1 })
  local lora, opt = model.lora { rank = 4 }, tl.optim.adamw { lr = 0.02, eps = 1e-4 }
  local function loss(adapters, batch)
    local logits = model.forward(lora.attach(plan:gathered(model.params), adapters), batch:slice(1, 0, -1))
    return tl.cross_entropy(logits, batch:slice(1, 1)):mean()
  end
  local step, losses = plan:step(loss, opt), {}
  local adapters, state = lora.params, plan:state(opt:init(lora.params))
  for i = 1, 8 do adapters, state, losses[i] = step(adapters, state, ids) end
  return tl.stack(losses):totable(), adapters, lora.merge(model.params, adapters), model
end

local function one_device() return tl.parallel.plan(tl.mesh("dp=1"), { tl.parallel.data("dp") }) end

test.case("adapters train on a mesh as on one device, and merge into its layout", function(t)
  local want = train(one_device())
  local plan = tl.parallel.plan(tl.mesh("dp=2,tp=2"), { tl.parallel.fsdp("dp"), tl.parallel.tensor("tp") })
  local losses, adapters, merged, model = train(plan)
  t:close(losses, want, CLOSE)
  t:equal(losses[8] < losses[1] - 0.05, true)
  t:sharded(adapters.layers[1].mlp.up.lora_a, "-,dp")
  t:sharded(merged.layers[1].mlp.up.weight, model.params.layers[1].mlp.up.weight:dist_attr())
end)

test.case("a 16-bit model has f32 adapters, and keeps its own dtype", function(t)
  local losses, adapters, merged = train(one_device(), "bf16")
  t:equal({ adapters.layers[1].mlp.up.lora_b:dtype(), merged.layers[1].mlp.up.weight:dtype() }, { "f32", "bf16" })
  t:equal(losses[8] < losses[1] - 0.05, true)
end)

test.case("adapters generate, and are merged by a save", function(t)
  local model = new("llama")
  local lora = model.lora()
  local adapters = trained(lora)
  local merged = lora.merge(model.params, adapters)
  model.params = lora.attach(model.params, adapters)
  t:equal(model.generate(model.params, ids, 6), model.generate(merged, ids, 6))
  folders.with({}, function(folder)
    tl.models.save(folder, model)
    t:equal(tl.models.load(folder).params, merged)
  end)
end)

local function recorded_by_peft()
  local recorded = tl.json.load(test.data("testdata/encoders.json"))
  local model = checkpoints.load(checkpoints.with_weights(recorded.encoders["bert base"].files))
  return model, checkpoints.with_weights(recorded.lora.files), tl.tensor(recorded.ids, "i32"), recorded.lora.result
end

test.case("PEFT's adapters give what they give there, and are saved under its names", function(t)
  local model, files, tokens, want = recorded_by_peft()
  local lora = folders.with(files, model.lora)
  t:close(model.forward(lora.attach(model.params, lora.params), tokens)[{ {}, -1 }], want, CLOSE)
  folders.with({}, function(folder)
    lora.save(folder, lora.params)
    t:equal(tl.load(folder .. "/adapter_model.safetensors"), files["adapter_model.safetensors"])
    local again = model.lora(folder)
    t:equal({ again.rank, again.alpha, again.params }, { lora.rank, lora.alpha, lora.params })
  end)
end)

test.case("PEFT's other kinds of adapter are refused by name", function(t)
  for key, value in pairs { use_dora = true, bias = "all", init_lora_weights = "pissa", peft_type = "IA3" } do
    local model, files = recorded_by_peft()
    files["adapter_config.json"][key] = value
    t:fails(key, folders.with, files, model.lora)
  end
  local _, files = recorded_by_peft()
  t:fails("are not adapters of this model's matrices", folders.with, files, new("llama").lora)
end)

test.case("adapters that do not fit are refused", function(t)
  local model = new("mixtral")
  local lora, other = model.lora { rank = 2 }, model.lora { rank = 3, targets = { "experts.up" } }
  t:fails("must have the shape [2,8], got f32[4,8]", lora.attach, model.params, model.lora { rank = 4 }.params)
  t:fails("is not one of lora.params", lora.attach, model.params, model.params)
  t:fails("has an adapter already", lora.attach, lora.attach(model.params, lora.params), lora.params)
  t:fails("adapters of experts", folders.with, {}, other.save, other.params)
end)
