-- What Gemma 2 and Gemma 3 have in common: a norm on each side of each sublayer, and a scaled embedding.
local _, host = ...
local blocks, decoder, fields = host.load("models/blocks"), host.load("models/decoder"), host.load("models/fields")
local helpers = host.load("common/helpers")
local gemma = {}

---Gemma stores each scale less 1.
---@param config ModelConfig
---@param name string
---@param width? integer
---@return Block
function gemma.norm(config, name, width) return decoder.norm(config, name, { offset = 1, width = width }) end

---@param config ModelConfig
---@param attention_of fun(window: integer?): AttentionOptions what is particular to a layer's attention
---@return Definition
function gemma.build(config, attention_of)
  local scale = config.query_scalar ^ -0.5
  local layers = decoder.layers_by_window(config, function(window)
    return blocks.layer {
      attention_norm = gemma.norm(config, "input_layernorm"),
      attention = decoder.attention(config, helpers.merged({ scale = scale }, attention_of(window))),
      attention_post_norm = gemma.norm(config, "post_attention_layernorm"),
      mlp_norm = gemma.norm(config, "pre_feedforward_layernorm"),
      mlp = decoder.mlp(config),
      mlp_post_norm = gemma.norm(config, "post_feedforward_layernorm"),
    }
  end)
  return decoder.around(config, layers, {
    embed = { scale = math.sqrt(config.hidden) },
    head = { norm = gemma.norm(config, "norm"), softcap = config.logit_softcap },
  })
end

---An architecture's `complete`.
---@param full_every integer one layer in so many has full attention, unless the config lists them
---@return fun(config: ModelConfig, fail: function)
function gemma.completing(full_every)
  return function(config, fail)
    config.query_scalar = config.query_scalar or config.head_dim
    decoder.complete_layer_types(full_every)(config, fail)
  end
end

local DEFAULTS = { layers = 26, hidden = 2304, ffn = 9216, heads = 8, kv_heads = 4, head_dim = 256, tied = true }

---@param defaults table
---@param further Field[]
---@return Field[]
function gemma.fields(defaults, further)
  return fields.decoder(helpers.merged(DEFAULTS, defaults), helpers.joined({
    { "activation", "hidden_activation", fields.activation, "gelu_pytorch_tanh" },
    { "attention_bias", "attention_bias", fields.boolean, false },
    { "query_scalar", "query_pre_attn_scalar", fields.count, 256, optional = true, never_null = true },
    { "window", "sliding_window", fields.count, 4096, optional = true },
    { "logit_softcap", "final_logit_softcapping", fields.positive, defaults.logit_softcap, optional = true },
    fields.layer_types(),
  }, further))
end

return gemma
