-- Mistral (Jiang et al. 2023): Llama with a sliding window.
local _, host = ...
local fields = host.load("models/fields")

return {
  family = "mistral",
  model_type = "mistral",
  classes = { lm = "MistralForCausalLM", base = "MistralModel" },
  fields = fields.decoder({ ffn = 14336, kv_heads = 8, positions = 131072 }, {
    { "window", "sliding_window", fields.count, 4096, optional = true },
  }),
  build = host.load("models/architectures/llama").build,
}
