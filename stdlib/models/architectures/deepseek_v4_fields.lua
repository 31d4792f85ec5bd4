-- The config of DeepSeek-V4, as transformers writes it and as DeepSeek does.
local _, host = ...
local check, fields, helpers = host.load("arguments/check"), host.load("models/fields"), host.load("common/helpers")
local merged = helpers.merged
local v4 = {}

local SLIDING, SPARSE, HEAVY = "sliding_attention", "compressed_sparse_attention", "heavily_compressed_attention"
local FRACTION, THETA, COMPRESS_THETA = 0.125, 10000, 160000

---@param config ModelConfig
---@param index integer from 0
---@return { attention: string, hashed: boolean }
function v4.layer_kind(config, index)
  local kind = { attention = index >= 2 and index % 2 == 1 and SPARSE or HEAVY, hashed = index < config.hashed_layers }
  if config.layer_types then kind.attention = config.layer_types[index + 1] end
  if config.mlp_types then kind.hashed = config.mlp_types[index + 1] == "hash_moe" end
  return kind
end

-- DeepSeek gives each layer's rate of compression, and then that of a layer which predicts a further token.
local LAYER_TYPES = fields.layer_types { SLIDING, SPARSE, HEAVY }

function LAYER_TYPES.read(file, config)
  local types, ratios = file:optional("layer_types"), file:optional("compress_ratios")
  if types or type(ratios) ~= "table" then return types or ratios end
  return fields.spelled_out({ unpack(ratios, 1, config.layers) }, { [0] = SLIDING, [4] = SPARSE, [128] = HEAVY })
end

local RATES = {
  "compress_rates", "compress_rates", check.record { [SPARSE] = check.count, [HEAVY] = check.count },
  { [SPARSE] = 4, [HEAVY] = 128 },
}

function RATES.read(file)
  local rates = file:inner(file:optional("compress_rates") or {}, "compress_rates").left
  local older = { [SPARSE] = file:optional("compress_rate_csa"), [HEAVY] = file:optional("compress_rate_hca") }
  return merged(RATES[4], rates, older)
end

-- In DeepSeek's files one scaling stands for the layers that compress, and does not scale their attention.
local function nested_ropes(file, config, parameters)
  local scaling, rope_dim = file:optional("rope_scaling"), file:checked("qk_rope_head_dim", check.count)
  local theta, compress_theta = file:value("rope_theta", THETA), file:value("compress_rope_theta", COMPRESS_THETA)
  local fraction = file:optional("partial_rotary_factor") or rope_dim and rope_dim / config.head_dim
  parameters = not file.is_falsy(scaling) and scaling or parameters or {}
  if file:inner(parameters, "rope_parameters").left.main then return parameters end

  local compress = merged(parameters, { rope_theta = compress_theta, partial_rotary_factor = fraction or FRACTION })
  if (compress.rope_type or compress.type) == "yarn" then compress.attention_factor = compress.attention_factor or 1 end
  return { main = { rope_theta = theta, partial_rotary_factor = fraction or FRACTION }, compress = compress }
end

local ROPES = host.load("models/rope_set") {
  { key = "rope", name = "main", default = { theta = THETA, fraction = FRACTION } },
  { key = "compress_rope", name = "compress", default = { theta = COMPRESS_THETA, fraction = FRACTION } },
  older = nested_ropes,
}

local DEFAULTS = { layers = 43, hidden = 4096, heads = 64, vocab = 129280, positions = 1048576 }

v4.fields = fields.decoder(DEFAULTS, {
  { "causal" },
  { "kv_heads" },
  { "ffn", { "intermediate_size", "moe_intermediate_size" }, fields.count, 2048, required = true },
  { "head_dim", "head_dim", fields.count, 512 },
  ROPES[1],
  ROPES[2],
  { "q_rank", "q_lora_rank", fields.count, 1024 },
  { "output_groups", "o_groups", fields.count, 8 },
  { "output_rank", "o_lora_rank", fields.count, 1024 },
  { "window", "sliding_window", fields.count, 128 },
  LAYER_TYPES,
  RATES,
  { "index_heads", "index_n_heads", fields.count, 64 },
  { "index_dim", "index_head_dim", fields.count, 128 },
  { "index_keep", "index_topk", fields.count, 512 },
  { "experts", { "num_local_experts", "n_routed_experts" }, fields.count, 256 },
  { "experts_per_token", "num_experts_per_tok", fields.count, 6 },
  { "score", "scoring_func", fields.activation, "sqrtsoftplus" },
  { "routed_scale", "routed_scaling_factor", fields.positive, 1.5 },
  { "activation_limit", "swiglu_limit", fields.positive, 10 },
  { "mlp_bias", "mlp_bias", fields.boolean, false },
  { "hashed_layers", "num_hash_layers", fields.size, 3 },
  fields.per_layer("mlp_types", "mlp_layer_types", { "hash_moe", "moe" }),
  { "streams", "hc_mult", fields.count, 4 },
  { "sinkhorn_iterations", "hc_sinkhorn_iters", fields.count, 20 },
  { "stream_eps", "hc_eps", check.non_negative, 1e-6 },
})

-- The last four are in transformers' config, but its model does not read them.
v4.inert = {
  "num_nextn_predict_layers", "expert_dtype", "num_key_value_heads", "n_shared_experts", "norm_topk_prob",
  "attention_bias",
}

v4.fixed = { is_causal = true, topk_method = "noaux_tc" }

---@param config ModelConfig
---@param fail fun(message: string, ...)
function v4.complete(config, fail)
  if config.heads * config.head_dim % config.output_groups ~= 0 then
    fail("output_groups (%d) must divide heads times head_dim", config.output_groups)
  end
  if config.sinkhorn_iterations > 1000 then
    fail("sinkhorn_iterations must be at most 1000, got %d", config.sinkhorn_iterations)
  end
  for _, key in ipairs { "rope", "compress_rope" } do
    if helpers.contains({ "dynamic", "longrope", "proportional" }, config[key].type) then
      fail("%s cannot have the type %s in deepseek_v4", key, config[key].type)
    end
  end
  local rotating = math.floor(config.head_dim * (config.compress_rope.fraction or 1))
  if config.index_dim < rotating then
    fail("index_dim (%d) must be at least the %d elements of a head that rotate", config.index_dim, rotating)
  end
end

return v4
