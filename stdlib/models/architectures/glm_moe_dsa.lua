-- GLM-5 (Z.ai 2026): DeepSeek-V3.2, in which a layer may reuse the keys that an earlier layer's indexer chose.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local deepseek = host.load("models/architectures/deepseek_parts")
local sparse = host.load("models/architectures/deepseek_sparse_parts")
local merged = host.load("common/helpers").merged

local DEFAULTS = {
  layers = 78, hidden = 6144, ffn = 12288, heads = 64, vocab = 154880, positions = 202752, norm_eps = 1e-5,
  q_rank = 2048, nope_dim = 192, value_dim = 256, index_heads = 32, expert_groups = 1, groups_per_token = 1,
}

local INDEXER_TYPES = fields.per_layer("indexer_types", "indexer_types", { "full", "shared" })

-- A file may also spell the list as a pattern, such as "FSFS".
function INDEXER_TYPES.read(file)
  local types, pattern = file:optional("indexer_types"), file:optional("index_topk_pattern")
  if types or type(pattern) ~= "string" then return types or pattern end
  return fields.spelled_out(pattern, { F = "full", S = "shared" })
end

local function has_indexer(config, index)
  if config.indexer_types then return config.indexer_types[index + 1] == "full" end
  return math.max(index - config.indexer_offset + 1, 0) % math.max(config.indexer_every, 1) == 0
end

local function complete(config, fail)
  sparse.complete(config, fail)
  if not has_indexer(config, 0) then fail("the first layer has no earlier one to share an indexer with") end
end

local function handing_on(indexer)
  local function forward(p, x, pass, q_latent)
    pass.shared.chosen_keys = indexer.forward(p, x, pass, q_latent)
    return pass.shared.chosen_keys
  end
  return merged(indexer, { forward = forward, hands_on = true })
end

local function earlier_choice(_, _, pass) return pass.shared.chosen_keys end

local function build(config)
  local own = sparse.indexer(config, { interleaved = true })
  local indexers = { own = own, giving = handing_on(own), taking = { forward = earlier_choice, keep = own.keep } }

  local function kind_of(index)
    local is_reused = index + 1 < config.layers and not has_indexer(config, index + 1)
    local role = not has_indexer(config, index) and "taking" or is_reused and "giving" or "own"
    return { indexer = role, dense = deepseek.is_dense(config, index) }
  end
  return deepseek.around(config, blocks.layers(config.layers, kind_of, function(kind)
    local attention = deepseek.attention(config, { indexer = indexers[kind.indexer] })
    return decoder.layer(config, attention, kind.dense and decoder.mlp(config) or deepseek.experts(config))
  end))
end

return {
  family = "glm_moe_dsa",
  model_type = "glm_moe_dsa",
  classes = { lm = "GlmMoeDsaForCausalLM", base = "GlmMoeDsaModel" },
  fields = sparse.fields(DEFAULTS, {
    INDEXER_TYPES,
    { "indexer_every", "index_topk_freq", fields.size, 1 },
    { "indexer_offset", "index_skip_topk_offset", fields.size, 2 },
  }),
  inert = sparse.inert,
  fixed = sparse.fixed { indexer_rope_interleave = true },
  complete = complete,
  build = build,
}
