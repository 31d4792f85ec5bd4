-- What DeepSeek-V2 and its descendants have in common: latent attention, and shared and grouped experts.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local helpers = host.load("common/helpers")
local merged = helpers.merged
local deepseek = {}

---The fields of experts that a router chooses in groups.
---@param defaults table
---@return Field[]
function deepseek.routing_fields(defaults)
  return {
    { "experts", { "num_experts", "num_local_experts", "n_routed_experts" }, fields.count, defaults.experts },
    { "experts_per_token", "num_experts_per_tok", fields.count, defaults.experts_per_token },
    { "expert_ffn", "moe_intermediate_size", fields.count, defaults.expert_ffn },
    { "expert_groups", "n_group", fields.count, defaults.expert_groups },
    { "groups_per_token", "topk_group", fields.count, defaults.groups_per_token },
    { "normalize_routing", "norm_topk_prob", fields.boolean, true },
    { "routed_scale", "routed_scaling_factor", fields.positive, defaults.routed_scale },
  }
end

local V3 = {
  layers = 61, hidden = 7168, ffn = 18432, heads = 128, vocab = 129280, positions = 4096,
  q_rank = 1536, nope_dim = 128, value_dim = 128,
  first_dense = 3, prediction_layers = 1, experts = 256, experts_per_token = 8, expert_ffn = 2048, shared_experts = 1,
  expert_groups = 8, groups_per_token = 4, routed_scale = 2.5,
}

---@param defaults table transformers' defaults by our keys, where they are not those of DeepSeek-V3
---@param further? Field[]
---@return Field[]
function deepseek.fields(defaults, further)
  defaults = merged(V3, defaults)
  local own = helpers.joined(deepseek.routing_fields(defaults), {
    { "head_dim" },
    { "q_rank", "q_lora_rank", fields.count, defaults.q_rank, optional = true },
    { "kv_rank", "kv_lora_rank", fields.count, 512 },
    { "nope_dim", "qk_nope_head_dim", fields.count, defaults.nope_dim },
    { "rope_dim", "qk_rope_head_dim", fields.count, 64 },
    { "value_dim", "v_head_dim", fields.count, defaults.value_dim },
    { "attention_bias", "attention_bias", fields.boolean, false },
    { "first_dense", "first_k_dense_replace", fields.size, defaults.first_dense },
    { "shared_experts", "n_shared_experts", fields.size, defaults.shared_experts },
    { "prediction_layers", { "num_mtp_layers", "num_nextn_predict_layers" }, fields.size, defaults.prediction_layers },
  })
  return fields.decoder(defaults, helpers.joined(own, further or {}))
end

-- The two widths follow from others, and the rest are settings of training.
deepseek.inert = { "head_dim", "qk_head_dim", "ep_size", "aux_loss_alpha", "seq_aux" }

-- Keys of DeepSeek's own code, of which transformers' V3 has only one value.
deepseek.fixed = { moe_layer_freq = 1, scoring_func = "sigmoid", topk_method = "noaux_tc" }

---@param config ModelConfig
---@param fail fun(message: string, ...)
---@param least? integer experts that a group must have; 2 by default, as its two best are its score
function deepseek.check_groups(config, fail, least)
  local groups, chosen = config.expert_groups or 1, config.groups_per_token or 1
  local size = config.experts / groups
  if size % 1 ~= 0 then fail("expert_groups (%d) must divide experts (%d)", groups, config.experts) end
  if chosen > groups then fail("groups_per_token (%d) must be at most expert_groups (%d)", chosen, groups) end
  if chosen == groups then return end
  if size < (least or 2) then fail("each of the %d expert_groups must have at least two experts", groups) end
  if config.experts_per_token > chosen * size then
    fail("experts_per_token (%d) must be at most the %d experts of the chosen groups",
      config.experts_per_token, chosen * size)
  end
end

---@param config ModelConfig
---@param fail fun(message: string, ...)
function deepseek.check_heads(config, fail)
  if config.kv_heads == config.heads then return end
  fail("latent attention has keys for every head, so kv_heads (%d) must be heads (%d)", config.kv_heads, config.heads)
end

---DeepSeek-V3's router: sigmoid scores, and a correction that balances the load without an auxiliary loss.
---@param config ModelConfig
---@param changes? ScoredRouterOptions
---@return Block
function deepseek.router(config, changes)
  return blocks.scored_router(merged({
    hidden = config.hidden,
    experts = config.experts,
    per_token = config.experts_per_token,
    score = "sigmoid",
    correction = "gate.e_score_correction_bias",
    groups = config.expert_groups,
    groups_per_token = config.groups_per_token,
    normalize = config.normalize_routing,
    scale = config.routed_scale,
  }, changes or {}))
end

---@param config ModelConfig
---@param changes? ExpertsOptions
---@return Block
function deepseek.experts(config, changes)
  local shared_ffn = (config.shared_experts or 0) * config.expert_ffn
  return blocks.experts(merged({
    name = "mlp",
    hidden = config.hidden,
    ffn = config.expert_ffn,
    activation = config.activation,
    count = config.experts,
    per_token = config.experts_per_token,
    router = deepseek.router(config),
    shared = shared_ffn > 0 and decoder.mlp(config, { name = "shared_experts", ffn = shared_ffn }) or nil,
  }, changes or {}))
end

-- YaRN sharpens the attention of a stretched context. DeepSeek does so on whole scores, and not on the rotated part.
local function score_scale(config)
  local rope, scale = config.rope, (config.nope_dim + config.rope_dim) ^ -0.5
  if not rope.mscale_all_dim or rope.factor <= 1 then return scale end
  return scale * (1 + 0.1 * rope.mscale_all_dim * math.log(rope.factor)) ^ 2
end

---@param config ModelConfig
---@param changes? LatentAttentionOptions
---@return Block
function deepseek.attention(config, changes)
  return blocks.latent_attention(merged({
    name = "self_attn",
    hidden = config.hidden,
    heads = config.heads,
    q_rank = config.q_rank,
    kv_rank = config.kv_rank,
    nope_dim = config.nope_dim,
    rope_dim = config.rope_dim,
    value_dim = config.value_dim,
    bias = config.attention_bias,
    scale = score_scale(config),
    rotary = blocks.rotary { rope = config.rope, dim = config.rope_dim, interleaved = config.interleaved ~= false },
  }, changes or {}))
end

---Whether a layer, counted from 0, has a plain MLP and not experts.
---@param config ModelConfig
---@param index integer
---@return boolean
function deepseek.is_dense(config, index)
  if config.mlp_types then return config.mlp_types[index + 1] == "dense" end
  return index < config.first_dense
end

---As `decoder.around`. The layers that predict further tokens follow the others in a checkpoint, and are not read.
---@param config ModelConfig
---@param layers Block[]
---@return Definition
function deepseek.around(config, layers)
  local definition = decoder.around(config, layers)
  definition.ignored = {}
  for i = 1, math.min(config.prediction_layers, config.layers) do
    definition.ignored[i] = ("layers%%.%d%%."):format(config.layers + i - 1)
  end
  -- Transformers saves empty matrices for no shared experts.
  if config.shared_experts == 0 then table.insert(definition.ignored, "shared_experts%..*%.weight$") end
  return definition
end

---A whole model whose layers differ only in their MLPs.
---@param config ModelConfig
---@param experts Block
---@return Definition
function deepseek.build(config, experts)
  local function is_dense(index) return deepseek.is_dense(config, index) end
  return deepseek.around(config, blocks.layers(config.layers, is_dense, function(dense)
    return decoder.layer(config, deepseek.attention(config), dense and decoder.mlp(config) or experts)
  end))
end

return deepseek
