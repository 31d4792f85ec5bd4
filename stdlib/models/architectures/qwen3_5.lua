-- Qwen3.5 (Qwen 2026): three layers in four are gated delta nets, and the fourth is attention with a gate.
local _, host = ...
local decoder, qwen3_5 = host.load("models/decoder"), host.load("models/architectures/qwen3_5_parts")

return {
  family = "qwen3_5",
  model_type = "qwen3_5_text",
  classes = { lm = "Qwen3_5ForCausalLM", base = "Qwen3_5TextModel" },
  fields = qwen3_5.fields { layers = 32, hidden = 4096, ffn = 12288, kv_heads = 4 },
  inert = qwen3_5.inert,
  fixed = qwen3_5.fixed,
  complete = qwen3_5.complete,
  build = function(config) return qwen3_5.build(config, decoder.mlp(config)) end,
}
