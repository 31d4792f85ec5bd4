-- Mixtral (Jiang et al. 2024): Mistral with a mixture of experts in place of each MLP.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")

local function build(config)
  local attention = decoder.attention(config, {
    window = config.window,
    scale = config.attention_scale,
    adjust = config.scale_by_layer and decoder.scaled_by_layer,
  })
  local experts = blocks.experts {
    name = { "block_sparse_moe", "mlp" },
    names = { gate = "w1", down = "w2", up = "w3" },
    hidden = config.hidden,
    ffn = config.ffn,
    activation = config.activation,
    count = config.experts,
    per_token = config.experts_per_token,
    router = blocks.router { hidden = config.hidden, experts = config.experts, per_token = config.experts_per_token },
  }
  return decoder.around(config, blocks.repeated(config.layers, decoder.layer(config, attention, experts)))
end

return {
  family = "mixtral",
  model_type = "mixtral",
  classes = { lm = "MixtralForCausalLM", base = "MixtralModel" },
  fields = fields.decoder({ ffn = 14336, kv_heads = 8, positions = 131072, norm_eps = 1e-5 }, {
    host.load("models/rope").field { theta = 1000000, theta_in_table = 10000 },
    { "window", "sliding_window", fields.count, optional = true },
    { "experts", { "num_experts", "num_local_experts" }, fields.count, 8 },
    { "experts_per_token", "num_experts_per_tok", fields.count, 2 },
    { "attention_bias", false, fields.boolean, false },
    { "attention_scale", false, fields.positive, optional = true },
    { "scale_by_layer", false, fields.boolean, false },
  }),
  build = build,
}
