-- MiMo-V2-Flash (Xiaomi 2025): five layers in six see a short window, with sinks and twice the heads of keys. Its
-- experts are those of DeepSeek-V3, without a shared one.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local deepseek, helpers = host.load("models/architectures/deepseek_parts"), host.load("common/helpers")

local DEFAULTS = {
  layers = 48, hidden = 4096, ffn = 16384, heads = 64, kv_heads = 4, head_dim = 192, vocab = 152576, positions = 131072,
  experts = 256, experts_per_token = 8, expert_ffn = 2048, expert_groups = 1, groups_per_token = 1, routed_scale = 1,
}

local FRACTION = 0.334

-- Xiaomi's own files have keys at the top in place of rope_parameters, and lists of 0 and 1 for the kinds of layer.
local ROPES = host.load("models/rope_set") {
  { key = "rope", name = "full_attention", default = { theta = 5000000, fraction = FRACTION } },
  { key = "local_rope", name = "sliding_attention", default = { theta = 10000, fraction = FRACTION } },
  fraction = FRACTION,
  older = function(file, _, nested)
    local fraction = file:optional("partial_rotary_factor")
    local function parameters(key) return { rope_theta = file:optional(key), partial_rotary_factor = fraction } end
    local older = { full_attention = parameters("rope_theta"), sliding_attention = parameters("swa_rope_theta") }
    return nested or older
  end,
}

local function per_layer(key, name, older_name, kinds)
  local field = fields.per_layer(key, name, kinds)
  function field.read(file)
    local types, flags = file:optional(name), file:optional(older_name)
    if types or type(flags) ~= "table" then return types or flags end
    return fields.spelled_out(flags, { [0] = kinds[1], kinds[2] })
  end
  return field
end

local function kind_of(config, index)
  local kind = { slides = index > 0 and (index + 1) % 6 ~= 0, dense = index == 0 }
  if config.layer_types then kind.slides = config.layer_types[index + 1] == "sliding_attention" end
  if config.mlp_types then kind.dense = config.mlp_types[index + 1] == "dense" end
  return kind
end

local function attention(config, slides)
  local changes = {
    value_dim = config.value_dim,
    output_bias = false,
    rotary = blocks.rotary { rope = slides and config.local_rope or config.rope, dim = config.head_dim },
    adjust = config.value_scale and function(_, q, k, v) return q, k, v * config.value_scale end,
  }
  if slides then
    changes.kv_heads, changes.window, changes.sinks = 2 * config.kv_heads, config.window, "attention_sink_bias"
  end
  return decoder.attention(config, changes)
end

local function build(config)
  local layers = blocks.layers(config.layers, function(index) return kind_of(config, index) end, function(kind)
    local mlp = kind.dense and decoder.mlp(config) or deepseek.experts(config)
    return decoder.layer(config, attention(config, kind.slides), mlp)
  end)
  return helpers.merged(decoder.around(config, layers), { ignored = { "^model%.mtp%." } })
end

local function complete(config, fail)
  deepseek.check_groups(config, fail)
  if config.heads % (2 * config.kv_heads) ~= 0 then
    fail("sliding layers have twice kv_heads (%d), which must divide heads (%d)", config.kv_heads, config.heads)
  end
end

local function same_as(key) return function(config) return config[key] end end

return {
  family = "mimo_v2_flash",
  model_type = "mimo_v2_flash",
  classes = { lm = "MiMoV2FlashForCausalLM", base = "MiMoV2FlashModel" },
  fields = fields.decoder(DEFAULTS, helpers.joined(deepseek.routing_fields(DEFAULTS), {
    ROPES[1],
    ROPES[2],
    { "routed_scale", "routed_scaling_factor", fields.positive, 1, optional = true },
    { "norm_eps", { "layernorm_epsilon", "rms_norm_eps" }, fields.positive, 1e-5 },
    { "value_dim", "v_head_dim", fields.count, 128 },
    { "value_scale", "attention_value_scale", fields.positive, 0.707, optional = true },
    { "window", "sliding_window", fields.count, 128 },
    { "attention_bias", "attention_bias", fields.boolean, false },
    per_layer("layer_types", "layer_types", "hybrid_layer_pattern", { "full_attention", "sliding_attention" }),
    per_layer("mlp_types", "mlp_layer_types", "moe_layer_freq", { "dense", "sparse" }),
  })),
  inert = { "attention_chunk_size" },
  fixed = {
    scoring_func = "sigmoid", topk_method = "noaux_tc",
    add_swa_attention_sink_bias = true, add_full_attention_sink_bias = false,
    sliding_window_size = same_as("window"), swa_num_attention_heads = same_as("heads"),
    swa_head_dim = same_as("head_dim"), swa_v_head_dim = same_as("value_dim"),
    swa_num_key_value_heads = function(config) return 2 * (config.kv_heads or config.heads) end,
  },
  complete = complete,
  build = build,
}
