-- What Qwen3.5 and its mixture of experts have in common: everything but the MLP.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local helpers = host.load("common/helpers")
local qwen3_5 = {}

local DEFAULTS = { heads = 16, head_dim = 256, vocab = 248320, positions = 32768 }

---@param defaults table as for `fields.decoder`
---@param further? Field[]
---@return Field[]
function qwen3_5.fields(defaults, further)
  return fields.decoder(helpers.merged(DEFAULTS, defaults), helpers.joined({
    host.load("models/rope").field { fraction = 0.25 },
    { "attention_bias", "attention_bias", fields.boolean, false },
    { "full_every", "full_attention_interval", fields.count, 4 },
    fields.layer_types { "full_attention", "linear_attention" },
    { "linear_key_heads", "linear_num_key_heads", fields.count, 16 },
    { "linear_value_heads", "linear_num_value_heads", fields.count, 32 },
    { "linear_key_dim", "linear_key_head_dim", fields.count, 128 },
    { "linear_value_dim", "linear_value_head_dim", fields.count, 128 },
    { "conv_taps", "linear_conv_kernel_dim", fields.count, 4 },
  }, further or {}))
end

qwen3_5.inert = { "mtp_num_hidden_layers", "mtp_use_dedicated_embeddings", "mamba_ssm_dtype" }
qwen3_5.fixed = { attn_output_gate = true }

---@param config ModelConfig
---@param fail fun(message: string, ...)
function qwen3_5.complete(config, fail)
  if config.linear_value_heads % config.linear_key_heads == 0 then return end
  fail("linear_key_heads (%d) must divide linear_value_heads (%d)", config.linear_key_heads, config.linear_value_heads)
end

-- Its norms store their scale less one.
local function norm(config, name, width) return decoder.norm(config, name, { offset = 1, width = width }) end

local function full_attention(config)
  return decoder.attention(config, {
    qkv = "gated", q_norm = norm(config, "q_norm", config.head_dim), k_norm = norm(config, "k_norm", config.head_dim),
  })
end

local function linear_attention(config)
  return blocks.gated_delta_net {
    name = "linear_attn",
    hidden = config.hidden,
    key_heads = config.linear_key_heads,
    value_heads = config.linear_value_heads,
    key_dim = config.linear_key_dim,
    value_dim = config.linear_value_dim,
    taps = config.conv_taps,
    activation = config.activation,
    eps = config.norm_eps,
  }
end

---@param config ModelConfig
---@param mlp Block
---@return Definition
function qwen3_5.build(config, mlp)
  local function is_full(index)
    if config.layer_types then return config.layer_types[index + 1] == "full_attention" end
    return (index + 1) % config.full_every == 0
  end
  local layers = blocks.layers(config.layers, is_full, function(full)
    return blocks.layer {
      attention_norm = norm(config, "input_layernorm"),
      attention = full and full_attention(config) or linear_attention(config),
      mlp_norm = norm(config, "post_attention_layernorm"),
      mlp = mlp,
    }
  end)
  local definition = decoder.around(config, layers, { head = { norm = norm(config, "norm") } })
  definition.ignored = { "^mtp%." }
  return definition
end

return qwen3_5
