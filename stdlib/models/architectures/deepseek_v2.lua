-- DeepSeek-V2 (DeepSeek-AI 2024): latent attention, and many small experts beside a few that every token visits.
local _, host = ...
local deepseek, fields = host.load("models/architectures/deepseek_parts"), host.load("models/fields")
local blocks, joined = host.load("models/blocks"), host.load("common/helpers").joined

local DEFAULTS = {
  layers = 32, hidden = 4096, ffn = 11008, heads = 32, vocab = 102400, positions = 2048,
  first_dense = 0, prediction_layers = 0, experts = 64, expert_ffn = 1407, shared_experts = 2, routed_scale = 1,
}

local function is_grouped(config) return config.routing == "group_limited_greedy" end

local function complete(config, fail)
  deepseek.check_heads(config, fail)
  if is_grouped(config) then deepseek.check_groups(config, fail, 1) end
end

local function build(config)
  local router = blocks.scored_router {
    hidden = config.hidden,
    experts = config.experts,
    per_token = config.experts_per_token,
    score = "softmax",
    groups = is_grouped(config) and config.expert_groups or nil,
    groups_per_token = config.groups_per_token,
    group_best = 1,
    scale = config.routed_scale,
  }
  return deepseek.build(config, deepseek.experts(config, { router = router }))
end

return {
  family = "deepseek_v2",
  model_type = "deepseek_v2",
  classes = { lm = "DeepseekV2ForCausalLM", base = "DeepseekV2Model" },
  fields = deepseek.fields(DEFAULTS, {
    { "normalize_routing" },
    { "experts_per_token", "num_experts_per_tok", fields.count },
    { "routing", "topk_method", fields.one_of { "greedy", "group_limited_greedy" }, "greedy" },
    { "expert_groups", "n_group", fields.count, optional = true },
    { "groups_per_token", "topk_group", fields.count, optional = true },
    { "mlp_bias", "mlp_bias", fields.boolean, false },
  }),
  inert = joined(deepseek.inert, { "norm_topk_prob" }), -- Transformers has that key, but never normalises.
  fixed = { moe_layer_freq = 1, scoring_func = "softmax" },
  complete = complete,
  build = build,
}
