-- Qwen3.5 with experts in place of each MLP, and one more that every token visits as far as a gate lets it.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local qwen3_5, joined = host.load("models/architectures/qwen3_5_parts"), host.load("common/helpers").joined

local function shared_expert(config)
  local parts = {
    mlp = decoder.mlp(config, { name = "shared_expert" }),
    share = blocks.linear { name = "shared_expert_gate", inputs = config.hidden, outputs = 1 },
  }
  local function forward(p, x, pass)
    return parts.mlp.forward(p.mlp, x, pass) * parts.share.forward(p.share, x, pass):sigmoid()
  end
  return { parts = parts, forward = forward }
end

local function build(config)
  return qwen3_5.build(config, blocks.experts {
    name = "mlp",
    hidden = config.hidden,
    ffn = config.expert_ffn,
    activation = config.activation,
    count = config.experts,
    per_token = config.experts_per_token,
    router = blocks.router { hidden = config.hidden, experts = config.experts, per_token = config.experts_per_token },
    shared = shared_expert(config),
  })
end

return {
  family = "qwen3_5_moe",
  model_type = "qwen3_5_moe_text",
  classes = { lm = "Qwen3_5MoeForCausalLM", base = "Qwen3_5MoeTextModel" },
  fields = qwen3_5.fields({ layers = 40, hidden = 2048, kv_heads = 2 }, {
    { "ffn", "shared_expert_intermediate_size", fields.count, 512, required = true },
    { "expert_ffn", "moe_intermediate_size", fields.count, 512 },
    { "experts", "num_experts", fields.count, 256 },
    { "experts_per_token", "num_experts_per_tok", fields.count, 8 },
  }),
  inert = joined(qwen3_5.inert, { "intermediate_size" }), -- No layer has a plain MLP.
  fixed = qwen3_5.fixed,
  complete = qwen3_5.complete,
  build = build,
}
