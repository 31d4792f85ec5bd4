-- Saving models for transformers, and the parameters that the first release saved.
local test = require "tl.test"
test.suite {
  size = "medium",
  name = "save_model", data = { "testdata/models.json", "testdata/release" }, disable = { "gpu", "tpu" },
  disable_ref = { "cpu" },
}

local checkpoints, models = require "checkpoints", tl.models

local function small(changes)
  local config = { family = "llama", layers = 2, hidden = 4, ffn = 3, heads = 2, vocab = 7, positions = 8 }
  for key, value in pairs(changes) do config[key] = value end
  return config
end

local function text_of(path)
  local file = assert(io.open(path, "rb"))
  local text = file:read("*a")
  file:close()
  return text
end

-- Calls a function with the folder that a model has been saved to.
local function with_saved(model, f)
  local folder = os.tmpname()
  assert(os.remove(folder))
  local ok, problem = pcall(function()
    models.save(folder, model)
    f(folder)
  end)
  for _, name in ipairs { "config.json", "model.safetensors", "generation_config.json", "" } do
    os.remove(folder .. "/" .. name)
  end
  assert(ok, problem)
end

test.case("a saved model has the tensors that transformers saved, and the same config", function(t)
  for name in pairs(checkpoints.recorded().checkpoints) do
    local files, _, weights = checkpoints.files(name)
    local model = checkpoints.load(files)
    with_saved(model, function(folder)
      t:equal({ [name] = tl.tree.flatten(tl.load(folder .. "/model.safetensors")) }, { [name] = weights })
      t:equal(models.config(folder), model.config)
    end)
  end
end)

test.case("it keeps its special ids and its generation config, and floats stay floats", function(t)
  local files = checkpoints.files("gemma2")
  files["generation_config.json"] = '{"top_k": 5}'
  checkpoints.in_folder(files, function(source)
    with_saved(models.load(source), function(folder)
      local config = text_of(folder .. "/config.json")
      local lines = { '"final_logit_softcapping": 3.0,', '"query_pre_attn_scalar": 6,', '"eos_token_id": 0,' }
      for _, line in ipairs(lines) do
        t:equal({ line, config:find(line, 1, true) ~= nil }, { line, true })
      end
      t:equal(text_of(folder .. "/generation_config.json"), '{"top_k": 5}')
    end)
  end)
end)

test.case("a new model is saved from a mesh, and a llama with a window as a mistral", function(t)
  local plan = tl.parallel.plan(tl.mesh("tp=2"), { tl.parallel.tensor("tp") })
  local model = models.new(small { window = 2 }, { plan = plan, dtype = "bf16" })
  with_saved(model, function(folder)
    local json = tl.json.load(folder .. "/config.json")
    t:equal({ json.model_type, json.sliding_window, json.dtype }, { "mistral", 2, "bfloat16" })
    t:equal(tl.json.is_null(json, "eos_token_id"), true)
    t:equal(models.load(folder, { dtype = "bf16" }).params, model.params)
  end)
end)

test.case("what would be lost is refused", function(t)
  local function nothing() end
  t:fails("cannot have this model's attention_scale", with_saved, models.new(small { attention_scale = 3 }), nothing)
  local model = models.new(small {})
  t:fails("Hugging Face's cache", models.save, "hub/models--a--b/snapshots/0123", model)
  local towers = { ["config.json"] = '{"text_config": {}}' }
  t:fails("other towers would be lost", checkpoints.in_folder, towers, models.save, model)
  t:fails("has none", function() return model.tokenizer end)
  model.params.head.extra = tl.ones { 1 }
  t:fails("params.head.extra is no weight", with_saved, model, nothing)
  model.params.head.extra, model.params.head.norm.scale = nil, tl.ones { 5 }
  t:fails("params.head.norm.scale is f32[5]", with_saved, model, nothing)
end)

local RELEASED = {
  gpt = { family = "gpt" },
  grouped_gpt = { family = "gpt", kv_heads = 1, tied = false },
  llama = { kv_heads = 1, attention_bias = true, mlp_bias = true, window = 2 },
  mixtral = { family = "mixtral", experts = 3 },
}

for name, changes in pairs(RELEASED) do
  test.case("parameters of the first release run, train and upgrade: " .. name, function(t)
    local saved = tl.tree.unflatten(tl.load(test.data("testdata/release") .. "/language_models.safetensors"))[name]
    local model, ids = models.new(small(changes)), { 3, 1, 4, 6 }
    t:close(model.forward(saved.params, ids), saved.logits, { atol = 1e-4 })
    t:equal(model.generate(saved.params, ids, 4), saved.tokens)

    local upgraded = models.upgrade(saved.params)
    local function shapes(tree) return tl.tree.map(function(x) return x:shape() end, tree) end
    t:equal(shapes(upgraded), shapes(model.params))
    local gradient = tl.jit(tl.grad(function(p) return model.forward(p, ids):sin():sum() end))
    t:close(models.upgrade(gradient(saved.params)), gradient(upgraded), { atol = 1e-4 })
  end)
end
