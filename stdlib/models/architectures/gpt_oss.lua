-- gpt-oss (OpenAI 2025): experts with a clamped gate, attention sinks, and a short window in every other layer.
local tl, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")

local LIMIT = 7

local DEFAULTS = {
  layers = 36, hidden = 2880, ffn = 2880, heads = 64, kv_heads = 8, head_dim = 64, vocab = 201088, positions = 131072,
  norm_eps = 1e-5,
}

local YARN = { rope_type = "yarn", factor = 32, truncate = false, original_max_position_embeddings = 4096 }

local function clamped_swiglu(up, gate)
  gate = gate:minimum(LIMIT)
  return (up:clip(-LIMIT, LIMIT) + 1) * gate * tl.sigmoid(1.702 * gate)
end

local function experts(config)
  local hidden, count, per_token = config.hidden, config.experts, config.experts_per_token
  return blocks.experts {
    name = "mlp",
    hidden = hidden,
    ffn = config.ffn,
    count = count,
    per_token = per_token,
    router = blocks.router { name = "router", hidden = hidden, experts = count, per_token = per_token, bias = true },
    combine = clamped_swiglu,
    bias = true,
    joined = "interleaved",
    order = "in_out",
  }
end

local function build(config)
  return decoder.around(config, decoder.layers_by_window(config, function(window)
    return decoder.layer(config, decoder.attention(config, { sinks = "sinks", window = window }), experts(config))
  end))
end

return {
  family = "gpt_oss",
  model_type = "gpt_oss",
  classes = { lm = "GptOssForCausalLM", base = "GptOssModel" },
  fields = fields.decoder(DEFAULTS, {
    { "activation" },
    host.load("models/rope").field { theta = 150000, default = YARN },
    { "attention_bias", "attention_bias", fields.boolean, true },
    { "window", "sliding_window", fields.count, 128, optional = true },
    fields.layer_types(),
    { "experts", { "num_experts", "num_local_experts" }, fields.count, 128 },
    { "experts_per_token", "num_experts_per_tok", fields.count, 4 },
  }),
  -- The activation is always the same, and the other two repeat keys that transformers reads.
  inert = { "hidden_act", "experts_per_token", "initial_context_length" },
  fixed = { swiglu_limit = LIMIT },
  complete = decoder.complete_layer_types(2),
  build = build,
}
