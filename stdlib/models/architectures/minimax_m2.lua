-- MiniMax-M2 (MiniMax 2025): experts with sigmoid scores, and a norm over all the heads of the queries and the keys.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local merged = host.load("common/helpers").merged

local DEFAULTS = {
  layers = 62, hidden = 3072, ffn = 1536, heads = 48, kv_heads = 8, head_dim = 128, vocab = 200064, positions = 196608,
}

local PLAIN_ROPE = host.load("models/rope").field { theta = 5000000, fraction = 1 }

-- MiniMax's own files say how much of a head rotates with `rotary_dim`.
local function read_rope(file, config)
  local rope, rotary_dim = PLAIN_ROPE.read(file, config), file:checked("rotary_dim", fields.count)
  if not rotary_dim or rope.fraction ~= 1 then return rope end
  rope.fraction = rotary_dim / (config.head_dim or config.hidden / config.heads)
  return rope
end

local function build(config)
  local attention = decoder.attention(config, {
    q_norm = decoder.norm(config, "q_norm", { width = { config.heads, config.head_dim } }),
    k_norm = decoder.norm(config, "k_norm", { width = { config.kv_heads, config.head_dim } }),
  })
  local experts = blocks.experts {
    name = { "block_sparse_moe", "mlp" },
    names = { gate = "w1", down = "w2", up = "w3" },
    hidden = config.hidden,
    ffn = config.ffn,
    activation = config.activation,
    count = config.experts,
    per_token = config.experts_per_token,
    router = blocks.scored_router {
      hidden = config.hidden, experts = config.experts, per_token = config.experts_per_token, score = "sigmoid",
      correction = "e_score_correction_bias", normalize = true,
    },
  }
  return decoder.around(config, blocks.repeated(config.layers, decoder.layer(config, attention, experts)))
end

return {
  family = "minimax_m2",
  model_type = "minimax_m2",
  classes = { lm = "MiniMaxM2ForCausalLM", base = "MiniMaxM2Model" },
  fields = fields.decoder(DEFAULTS, {
    merged(PLAIN_ROPE, { read = read_rope }),
    { "experts", { "num_experts", "num_local_experts" }, fields.count, 256 },
    { "experts_per_token", "num_experts_per_tok", fields.count, 8 },
  }),
  inert = { "use_mtp", "num_mtp_modules", "mtp_transformer_layers" },
  fixed = {
    use_qk_norm = true, qk_norm_type = "per_layer", use_routing_bias = true, scoring_func = "sigmoid",
    shared_intermediate_size = 0,
  },
  build = build,
}
