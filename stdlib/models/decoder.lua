-- The blocks that Llama and its many descendants have in common, made from the usual keys of a config.
local _, host = ...
local blocks, fields = host.load("models/blocks"), host.load("models/fields")
local helpers = host.load("common/helpers")
local merged = helpers.merged
local decoder = {}

---An RMS norm of the residual stream.
---@param config ModelConfig
---@param name string
---@param changes? NormOptions
---@return Block
function decoder.norm(config, name, changes)
  return blocks.norm(merged({ name = name, width = config.hidden, eps = config.norm_eps }, changes or {}))
end

---Grouped-query attention with rotary positions.
---@param config ModelConfig
---@param changes? AttentionOptions
---@return Block
function decoder.attention(config, changes)
  return blocks.attention(merged({
    name = "self_attn",
    hidden = config.hidden,
    heads = config.heads,
    kv_heads = config.kv_heads,
    head_dim = config.head_dim,
    bias = config.attention_bias,
    rotary = config.rope and blocks.rotary { rope = config.rope, dim = config.head_dim },
  }, changes or {}))
end

---A gated MLP.
---@param config ModelConfig
---@param changes? MlpOptions
---@return Block
function decoder.mlp(config, changes)
  return blocks.mlp(merged({
    name = "mlp", hidden = config.hidden, ffn = config.ffn, activation = config.activation, bias = config.mlp_bias,
  }, changes or {}))
end

---A layer with a norm before its attention and before its MLP.
---@param config ModelConfig
---@param attention Block
---@param mlp Block
---@return Block
function decoder.layer(config, attention, mlp)
  return blocks.layer {
    attention_norm = decoder.norm(config, "input_layernorm"),
    attention = attention,
    mlp_norm = decoder.norm(config, "post_attention_layernorm"),
    mlp = mlp,
  }
end

---The layers of a config with `layer_types`.
---@param config ModelConfig
---@param make fun(window: integer?): Block
---@return Block[]
function decoder.layers_by_window(config, make)
  local function has_window(index) return config.layer_types[index + 1] == "sliding_attention" end
  return blocks.layers(config.layers, has_window, function(sliding) return make(sliding and config.window or nil) end)
end

---An architecture's `complete`, for a config that may leave `layer_types` out.
---@param full_every? integer one layer in so many, the last of them, then has no window. By default all have it
---@return fun(config: ModelConfig, fail: function)
function decoder.complete_layer_types(full_every)
  return function(config, fail)
    config.layer_types = config.layer_types or fields.sliding_where(config.layers, function(index)
      local is_full = full_every and (index + 1) % full_every == 0
      return config.window ~= nil and not is_full
    end)
    if not config.window and helpers.contains(config.layer_types, "sliding_attention") then
      fail("layer_types has sliding_attention, but there is no sliding window")
    end
  end
end

---Some layers between an embedding and a head.
---@param config ModelConfig
---@param layers Block[]
---@param changes? { embed: EmbeddingOptions?, head: HeadOptions? }
---@return Definition
function decoder.around(config, layers, changes)
  changes = changes or {}
  local sizes = { hidden = config.hidden, vocab = config.vocab }
  local head = { norm = decoder.norm(config, "norm"), tied = config.tied, logits = config.task == "lm" }
  return {
    embed = blocks.embedding(merged(sizes, changes.embed or {})),
    layers = layers,
    head = blocks.head(merged(sizes, head, changes.head or {})),
  }
end

---The `adjust` of an attention that divides the scores of layer n, counted from 1, by n.
function decoder.scaled_by_layer(_, q, k, v, pass) return q / (pass.layer + 1), k, v end

return decoder
