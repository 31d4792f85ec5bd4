-- Writes language_models.safetensors, when the first release runs it in this folder: the parameters of small models in
-- the layout of that release, with the logits and the greedy tokens that it gave.
local sizes = { layers = 2, hidden = 4, ffn = 3, heads = 2, vocab = 7, positions = 8 }
local saved = {}
for name, config in pairs {
  gpt = { family = "gpt" },
  grouped_gpt = { family = "gpt", kv_heads = 1, tied = false },
  llama = { family = "llama", kv_heads = 1, attention_bias = true, mlp_bias = true, window = 2 },
  mixtral = { family = "mixtral", experts = 3 },
} do
  for key, size in pairs(sizes) do config[key] = size end
  tl.random.seed(#name)
  local model = tl.models.new(config)
  local params = tl.tree.map(function(x) return tl.random.normal(x:shape()) end, model.params)
  local ids = { 3, 1, 4, 6 }
  saved[name] = { params = params, logits = model.forward(params, ids), tokens = model.generate(params, ids, 4) }
end
tl.save("language_models.safetensors", saved)
