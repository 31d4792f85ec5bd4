-- DeepSeek's sparse attention as V3.2 and GLM-5 configure it.
local tl, host = ...
local blocks, fields = host.load("models/blocks"), host.load("models/fields")
local deepseek = host.load("models/architectures/deepseek_parts")
local attend, helpers = host.load("models/blocks/attend"), host.load("common/helpers")
local sparse = {}

---@param defaults table as for `deepseek.fields`, and `index_heads`
---@param further? Field[]
---@return Field[]
function sparse.fields(defaults, further)
  return deepseek.fields(defaults, helpers.joined({
    { "causal" },
    { "q_rank", "q_lora_rank", fields.count, defaults.q_rank or 1536 },
    { "index_heads", "index_n_heads", fields.count, defaults.index_heads },
    { "index_dim", "index_head_dim", fields.count, 128 },
    { "index_keep", "index_topk", fields.count, 2048 },
    fields.layer_types { "deepseek_sparse_attention" },
    fields.per_layer("mlp_types", "mlp_layer_types", { "dense", "sparse" }),
  }, further or {}))
end

sparse.inert = helpers.joined(deepseek.inert, { "mlp_bias" }) -- Transformers has that key, but never a bias.

---@param further table
---@return table fixed as an architecture has it
function sparse.fixed(further)
  return helpers.merged(deepseek.fixed, { is_causal = true, rope_interleave = true }, further)
end

---@param config ModelConfig
---@param fail fun(message: string, ...)
function sparse.complete(config, fail)
  deepseek.check_heads(config, fail)
  deepseek.check_groups(config, fail)
  if config.index_dim < config.rope_dim then
    fail("index_dim (%d) must be at least rope_dim (%d)", config.index_dim, config.rope_dim)
  end
end

-- The keys of an indexer, one for each token.
local function token_keys(config, rotary)
  local keys = blocks.chain {
    { "k", blocks.linear { name = "wk", inputs = config.hidden, outputs = config.index_dim } },
    { "norm", blocks.norm { name = "k_norm", kind = "layer", width = config.index_dim, eps = 1e-6 } },
  }
  local function forward(p, x, pass)
    return attend.append(pass, "index", rotary.forward(nil, keys.forward(p, x, pass):unsqueeze(1), pass))
  end
  local function cache(batch, length, dtype)
    return { index = tl.abstract({ batch, 1, length, config.index_dim }, dtype) }
  end
  return { parts = keys.parts, forward = forward, cache = cache }
end

---@param config ModelConfig
---@param options { interleaved: boolean } how its rotary pairs lie
---@return Block
function sparse.indexer(config, options)
  local rotary = blocks.rotary { rope = config.rope, dim = config.rope_dim, interleaved = options.interleaved }
  return blocks.indexer {
    hidden = config.hidden,
    q_rank = config.q_rank,
    heads = config.index_heads,
    head_dim = config.index_dim,
    keep = config.index_keep,
    keys = token_keys(config, rotary),
    rotary = rotary,
  }
end

return sparse
