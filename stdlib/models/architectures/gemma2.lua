-- Gemma 2 (Gemma Team 2024): every other layer has a sliding window, and scores and logits have soft caps.
local _, host = ...
local fields = host.load("models/fields")
local gemma = host.load("models/architectures/gemma_parts")

local function build(config)
  return gemma.build(config, function(window) return { window = window, softcap = config.attention_softcap } end)
end

return {
  family = "gemma2",
  model_type = "gemma2",
  classes = { lm = "Gemma2ForCausalLM", base = "Gemma2Model" },
  fields = gemma.fields({ vocab = 256000, positions = 8192, logit_softcap = 30 }, {
    { "attention_softcap", "attn_logit_softcapping", fields.positive, 50, optional = true },
  }),
  inert = { "hidden_act", "sliding_window_size" },
  complete = gemma.completing(2),
  build = build,
}
