-- Phi-3 (Abdin et al. 2024) and Phi-4: Llama with one matrix for q, k and v, and one for the gate and what it gates.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local rope = host.load("models/rope")

local function build(config)
  local attention = decoder.attention(config, { qkv = "joined", window = config.window })
  local layer = decoder.layer(config, attention, decoder.mlp(config, { joined = true }))
  return decoder.around(config, blocks.repeated(config.layers, layer))
end

return {
  family = "phi3",
  model_type = "phi3",
  classes = { lm = "Phi3ForCausalLM", base = "Phi3Model" },
  fields = fields.decoder({ hidden = 3072, ffn = 8192, vocab = 32064, positions = 4096, norm_eps = 1e-5 }, {
    rope.field { fraction = 1, original_positions = 4096, aliases = { su = "longrope", yarn = "longrope" } },
    { "window", "sliding_window", fields.count, optional = true },
  }),
  inert = { "full_attn_mod", "interpolate_factor" },
  build = build,
}
