-- Llama (Touvron et al. 2023): RMS norms, rotary positions and a gated MLP.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")

local function build(config)
  local attention = decoder.attention(config, {
    window = config.window,
    scale = config.attention_scale,
    adjust = config.scale_by_layer and decoder.scaled_by_layer,
  })
  local layer = decoder.layer(config, attention, decoder.mlp(config))
  return decoder.around(config, blocks.repeated(config.layers, layer))
end

return {
  family = "llama",
  model_type = "llama",
  classes = { lm = "LlamaForCausalLM", base = "LlamaModel" },
  fields = fields.decoder({}, {
    { "norm_eps", "rms_norm_eps", fields.positive, 1e-6, in_table = 1e-5 },
    { "attention_bias", "attention_bias", fields.boolean, false },
    { "mlp_bias", "mlp_bias", fields.boolean, false },
    { "window", false, fields.count, optional = true },
    { "attention_scale", false, fields.positive, optional = true },
    { "scale_by_layer", false, fields.boolean, false },
  }),
  saved_as = "mistral", -- Which has a window.
  build = build,
}
