-- DeepSeek-V4 (DeepSeek-AI 2026). Attention sees a short window and a compressed past, the residual is several streams,
-- and the first layers look their experts up by token.
local _, host = ...
local blocks, decoder = host.load("models/blocks"), host.load("models/decoder")
local activations = host.load("models/activations")
local v4, merged = host.load("models/architectures/deepseek_v4_fields"), host.load("common/helpers").merged

-- The part of a head that rotates is its last.
local function rotary_of(config, rope)
  local dim = math.floor(config.head_dim * (rope.fraction or 1))
  local rotary = blocks.rotary { rope = merged(rope, { fraction = 1 }), dim = dim, interleaved = true }
  local block = { waves = rotary.waves }
  function block.rotate(x, cos, sin)
    local still = x:size(-1) - dim
    return tl.concat({ x:slice(-1, 0, still), rotary.rotate(x:slice(-1, still), cos, sin) }, -1)
  end
  function block.forward(_, x, pass) return block.rotate(x, rotary.waves(pass, x:dtype())) end
  return block
end

local function attention(config, layer_type)
  local rotary = rotary_of(config, layer_type == "sliding_attention" and config.rope or config.compress_rope)
  local rate, is_sparse = config.compress_rates[layer_type], layer_type == "compressed_sparse_attention"
  local function compressor(key, dim)
    return blocks.compressor {
      key = key, dim = dim, hidden = config.hidden, rate = rate, overlaps = is_sparse, rotary = rotary,
      eps = config.norm_eps,
    }
  end
  return blocks.compressed_attention {
    hidden = config.hidden,
    heads = config.heads,
    head_dim = config.head_dim,
    q_rank = config.q_rank,
    output_groups = config.output_groups,
    output_rank = config.output_rank,
    window = config.window,
    rotary = rotary,
    eps = config.norm_eps,
    rate = rate,
    compressor = rate and compressor("entries", config.head_dim),
    indexer = is_sparse and blocks.indexer {
      hidden = config.hidden, q_rank = config.q_rank, heads = config.index_heads, head_dim = config.index_dim,
      keep = config.index_keep, keys = compressor("index", config.index_dim), rotary = rotary, rate = rate,
    } or nil,
  }
end

local function experts(config, is_hashed)
  local activation, limit = activations.by_name[config.activation], config.activation_limit
  local function clamped(up, gate) return activation(gate:minimum(limit)) * up:clip(-limit, limit) end
  local names = { gate = "w1", down = "w2", up = "w3" }
  return blocks.experts {
    name = "ffn",
    names = names,
    hidden = config.hidden,
    ffn = config.ffn,
    combine = clamped,
    count = config.experts,
    per_token = config.experts_per_token,
    shared = decoder.mlp(config, { name = "shared_experts", names = names, combine = clamped }),
    router = blocks.scored_router {
      hidden = config.hidden, experts = config.experts, per_token = config.experts_per_token,
      score = config.score, normalize = true, scale = config.routed_scale,
      correction = not is_hashed and "gate.bias" or nil,
      table = is_hashed and { name = "gate.tid2eid", vocab = config.vocab } or nil,
    },
  }
end

local function build(config)
  local hyper = blocks.hyper_connections
  local streams = {
    hidden = config.hidden, streams = config.streams, iterations = config.sinkhorn_iterations, eps = config.stream_eps,
    norm_eps = config.norm_eps,
  }
  local function kind_of(index) return v4.layer_kind(config, index) end
  local layers = blocks.layers(config.layers, kind_of, function(kind)
    return hyper.layer(streams, {
      attention_norm = decoder.norm(config, "attn_norm"),
      attention = attention(config, kind.attention),
      mlp_norm = decoder.norm(config, "ffn_norm"),
      mlp = experts(config, kind.hashed),
    })
  end)
  local definition = decoder.around(config, layers, {
    embed = { names = { tokens = { "embed_tokens", "embed" } } },
    head = {
      norm = blocks.chain { { "streams", hyper.gathering(streams) }, { "norm", decoder.norm(config, "norm") } },
      output_name = { "/head", "/lm_head" },
    },
  })
  return merged(definition, { embed = hyper.spreading(streams, definition.embed), ignored = { "^mtp%.", "%.mtp%." } })
end

return {
  family = "deepseek_v4",
  model_type = "deepseek_v4",
  classes = { lm = "DeepseekV4ForCausalLM", base = "DeepseekV4Model" },
  fields = v4.fields,
  inert = v4.inert,
  fixed = v4.fixed,
  complete = v4.complete,
  build = build,
}
