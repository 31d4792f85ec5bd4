-- Qwen3 with many small experts (Yang et al. 2025). It is also the language model of the larger Qwen3-VL.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local qwen, helpers = host.load("models/architectures/qwen_fields"), host.load("common/helpers")

local function experts(config)
  local count, per_token = config.experts, config.experts_per_token
  return blocks.experts {
    name = "mlp",
    hidden = config.hidden,
    ffn = config.expert_ffn,
    activation = config.activation,
    count = count,
    per_token = per_token,
    router = blocks.router {
      hidden = config.hidden, experts = count, per_token = per_token, normalize = config.normalize_routing,
    },
  }
end

local function build(config)
  local function has_experts(index)
    return (index + 1) % config.experts_every == 0 and not helpers.contains(config.dense_layers or {}, index)
  end
  return decoder.around(config, blocks.layers(config.layers, has_experts, function(is_sparse)
    local attention = decoder.attention(config, {
      q_norm = decoder.norm(config, "q_norm", { width = config.head_dim }),
      k_norm = decoder.norm(config, "k_norm", { width = config.head_dim }),
      window = config.window,
    })
    return decoder.layer(config, attention, is_sparse and experts(config) or decoder.mlp(config))
  end))
end

local function fields_of(defaults, further)
  return fields.decoder(helpers.merged({ layers = 24, hidden = 2048, vocab = 151936 }, defaults), helpers.joined({
    { "attention_bias", "attention_bias", fields.boolean, false },
    { "experts", { "num_local_experts", "num_experts" }, fields.count, defaults.experts },
    { "experts_per_token", "num_experts_per_tok", fields.count, defaults.experts_per_token },
    { "expert_ffn", "moe_intermediate_size", fields.count, defaults.expert_ffn },
    { "experts_every", "decoder_sparse_step", fields.count, 1 },
    { "dense_layers", "mlp_only_layers", fields.list(fields.size), optional = true },
  }, further))
end

local TEXT = { ffn = 6144, kv_heads = 4, positions = 32768, experts = 128, experts_per_token = 8, expert_ffn = 768 }
local VL_DEFAULTS = {
  ffn = 5632, heads = 16, kv_heads = 16, positions = 128000, theta = 500000, experts = 60, experts_per_token = 4,
  expert_ffn = 1408,
}

-- Qwen3-VL's router normalises its weights, whatever the file says.
local function always_normalized(file)
  file:take("norm_topk_prob")
  return true
end

local VL_ROUTING = { "normalize_routing", false, fields.boolean, read = always_normalized }
local VL = { fields = fields_of(VL_DEFAULTS, { VL_ROUTING }) }

return {
  family = "qwen3_moe",
  model_type = "qwen3_moe",
  classes = { lm = "Qwen3MoeForCausalLM", base = "Qwen3MoeModel" },
  fields = fields_of(TEXT, { { "normalize_routing", "norm_topk_prob", fields.boolean, false }, qwen.WINDOW }),
  variants = { qwen3_vl_moe = VL, qwen3_vl_moe_text = VL },
  inert = { "max_window_layers", "use_qk_norm", "shared_expert_intermediate_size" },
  build = build,
}
