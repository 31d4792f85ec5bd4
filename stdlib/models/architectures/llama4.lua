-- Llama 4 (Meta 2025). Most layers attend within chunks, with rotary positions. The others see everything and have no
-- positions at all. A shared expert runs beside the routed ones.
local tl, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local contains = host.load("common/helpers").contains

local DEFAULTS = {
  layers = 48, hidden = 5120, heads = 40, kv_heads = 8, head_dim = 128, vocab = 202048, positions = 131072,
  norm_eps = 1e-5, theta = 500000,
}

-- Despite its name in a file, a 1 in this list marks a layer that does rotate. An empty list is the default.
local ROPE_LAYERS = fields.per_layer("rope_layers", "no_rope_layers", { 0, 1 })

function ROPE_LAYERS.read(file)
  local list = file:optional("no_rope_layers")
  return not file.is_falsy(list) and list or nil
end

local function kind_of(config, index)
  local kind = { rotates = (index + 1) % config.no_rope_every ~= 0, routed = (index + 1) % config.experts_every == 0 }
  if config.rope_layers then kind.rotates = config.rope_layers[index + 1] == 1 end
  if config.moe_layers then kind.routed = contains(config.moe_layers, index) end
  kind.chunked = kind.rotates
  if config.layer_types then kind.chunked = config.layer_types[index + 1] == "chunked_attention" end
  return kind
end

local function attention(config, kind)
  local function normalized(_, q, k, v)
    return tl.rms_norm(q, nil, { eps = config.norm_eps }), tl.rms_norm(k, nil, { eps = config.norm_eps }), v
  end

  -- Attention would flatten as the context grows, so later queries are made longer.
  local function sharpened(_, q, k, v, pass)
    local steps = (pass.positions + 1):floor_div(config.temperature_interval):cast("f32")
    local factor = 1 + config.temperature_scale * steps:log1p()
    return (q * factor:unsqueeze(1):unsqueeze(-1)):cast(q:dtype()), k, v
  end

  local changes = { chunk = kind.chunked and config.chunk or nil }
  if kind.rotates then
    changes.rotary = blocks.rotary { rope = config.rope, dim = config.head_dim, interleaved = true }
    changes.adjust = config.qk_norm and normalized
  else
    changes.rotary = false
    changes.adjust = config.temperature_tuning and sharpened
  end
  return decoder.attention(config, changes)
end

local function experts(config)
  local hidden, count, per_token = config.hidden, config.experts, config.experts_per_token
  return blocks.experts {
    name = "feed_forward",
    hidden = hidden,
    ffn = config.expert_ffn,
    activation = config.activation,
    count = count,
    per_token = per_token,
    router = blocks.scored_router {
      name = "router", hidden = hidden, experts = count, per_token = per_token, score = "sigmoid",
    },
    shared = decoder.mlp(config, { name = "shared_expert", ffn = config.expert_ffn }),
    joined = "halves",
    order = "in_out",
    weigh_inputs = true,
  }
end

local function build(config)
  local layers = blocks.layers(config.layers, function(index) return kind_of(config, index) end, function(kind)
    local mlp = kind.routed and experts(config) or decoder.mlp(config, { name = "feed_forward" })
    return decoder.layer(config, attention(config, kind), mlp)
  end)
  return decoder.around(config, layers)
end

return {
  family = "llama4",
  model_type = "llama4_text",
  classes = { lm = "Llama4ForCausalLM", base = "Llama4TextModel" },
  fields = fields.decoder(DEFAULTS, {
    { "causal" },
    { "ffn", "intermediate_size_mlp", fields.count, 16384, required = true },
    { "expert_ffn", "intermediate_size", fields.count, 8192 },
    { "experts", "num_local_experts", fields.count, 16 },
    { "experts_per_token", "num_experts_per_tok", fields.count, 1 },
    { "experts_every", "interleave_moe_layer_step", fields.count, 1 },
    { "moe_layers", "moe_layers", fields.list(fields.size), optional = true },
    { "no_rope_every", "no_rope_layer_interval", fields.count, 4 },
    ROPE_LAYERS,
    fields.layer_types { "full_attention", "chunked_attention" },
    { "chunk", "attention_chunk_size", fields.count, 8192, optional = true },
    { "attention_bias", "attention_bias", fields.boolean, false },
    { "qk_norm", "use_qk_norm", fields.boolean, true },
    { "temperature_tuning", "attn_temperature_tuning", fields.boolean, true },
    { "temperature_interval", "floor_scale", fields.count, 8192 },
    { "temperature_scale", "attn_scale", host.load("arguments/check").number, 0.1 },
  }),
  fixed = { is_causal = true },
  build = build,
}
