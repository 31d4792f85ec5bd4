-- OLMo 2 (Team OLMo 2024): Llama with its norms after the sublayers, and norms on all of q and all of k.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")

local function build(config)
  local layer = blocks.layer {
    attention = decoder.attention(config, {
      q_norm = decoder.norm(config, "q_norm", { width = { config.heads, config.head_dim } }),
      k_norm = decoder.norm(config, "k_norm", { width = { config.kv_heads, config.head_dim } }),
    }),
    attention_post_norm = decoder.norm(config, "post_attention_layernorm"),
    mlp = decoder.mlp(config),
    mlp_post_norm = decoder.norm(config, "post_feedforward_layernorm"),
  }
  return decoder.around(config, blocks.repeated(config.layers, layer))
end

return {
  family = "olmo2",
  model_type = "olmo2",
  classes = { lm = "Olmo2ForCausalLM", base = "Olmo2Model" },
  fields = fields.decoder({ vocab = 50304, norm_eps = 1e-5 }, {
    { "attention_bias", "attention_bias", fields.boolean, false },
  }),
  build = build,
}
