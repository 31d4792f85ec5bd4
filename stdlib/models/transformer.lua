-- One decoder-only transformer, of which GPT-2, Llama and Mixtral are configurations. Its three parts are
-- apart so that they can be scanned, put in a pipeline or run on a cache.
local tl, host = ...
local nn = tl.nn
local experts, mlp, rotary = host.load("models/experts"), host.load("models/mlp"), host.load("models/rotary")
local transformer = {}

---Each is optional.
---@class TransformerHooks
---@field residual? fun(x: Tensor): Tensor On the embedding, and on a sublayer's output.
---@field dropout? fun(x: Tensor): Tensor On a sublayer's output, after `residual` and before it is added.
---@field layer_input? fun(x: Tensor): Tensor After each norm, the last one too.
---@field attention? fun(q: Tensor, k: Tensor, v: Tensor, options: table): Tensor In place of `tl.attention`.
---@field heads? fun(p: table, x: Tensor, options: table): Tensor In place of `nn.attention`, which calls that.
---@field norm? fun(p: table, x: Tensor, options: table): Tensor In place of the norms of `tl.nn`.
---@field activation? fun(f: function, ...): Tensor Calls the elementwise part of the MLP.
---@field experts? fun(p: table, x: Tensor, config: ModelConfig): Tensor In place of `experts.exact`.

---@class TransformerPlace
---@field layer? integer|Tensor The layer's number, from 0. Only a config with `scale_by_layer` needs it.
---@field start? Tensor The position of the first token; 0 by default.
---@field keys? integer How many positions the `attention` hook has keys for, if `start` is given.

local function tensor(...) return tl.abstract { ... } end

local function norm_shapes(config)
  return { scale = tensor(config.hidden), bias = config.family == "gpt" and tensor(config.hidden) or nil }
end

local function attention_shapes(config)
  local hidden, dim, bias = config.hidden, config.head_dim, config.attention_bias or nil
  local function into(heads) return { w = tensor(hidden, heads, dim), b = bias and tensor(heads, dim) } end
  local o = { w = tensor(config.heads, dim, hidden), b = bias and tensor(hidden) }
  return { q = into(config.heads), k = into(config.kv_heads), v = into(config.kv_heads), o = o }
end

local function mlp_shapes(config)
  local function linear(inputs, outputs)
    if config.experts then return { w = tensor(config.experts, inputs, outputs) } end
    return { w = tensor(inputs, outputs), b = config.mlp_bias and tensor(outputs) or nil }
  end
  local p = { up = linear(config.hidden, config.ffn), down = linear(config.ffn, config.hidden) }
  p.gate = config.family ~= "gpt" and linear(config.hidden, config.ffn) or nil
  return config.experts and { experts = p, router = { w = tensor(config.hidden, config.experts) } } or p
end

---The parameters of each part, as abstract f32 tensors. `layer` is one layer. A tied head has no `output`:
---give it `tokens = embed.tokens` instead.
---@param config ModelConfig
---@param positions? integer the rows of a table of learned positions; `config.positions` by default
---@return { embed: table, layer: table, head: table }
function transformer.shapes(config, positions)
  local embed = { tokens = { w = tensor(config.vocab, config.hidden) } }
  if not config.rope then
    positions = positions or config.positions or host.fail("models", "a gpt needs positions, its longest sequence")
    embed.positions = { w = tensor(positions, config.hidden) }
  end
  local output = not config.tied and { w = tensor(config.hidden, config.vocab) } or nil
  return {
    embed = embed,
    layer = {
      attention_norm = norm_shapes(config), attention = attention_shapes(config),
      mlp_norm = norm_shapes(config), mlp = mlp_shapes(config),
    },
    head = { norm = norm_shapes(config), output = output },
  }
end

local function through(hook, x)
  if hook then return hook(x) end -- As a tail call, it leaves the blame for a collective to the caller's line.
  return x
end

local function normed(p, x, config, hooks)
  local norm = hooks.norm or (config.family == "gpt" and nn.layer_norm or nn.rms_norm)
  return through(hooks.layer_input, norm(p, x, { eps = config.norm_eps }))
end

local function positions_of(seq, place) return place.start and tl.arange(seq) + place.start or tl.arange(seq) end

-- The options of tl.attention that let a query see only the keys that it should.
local function visibility(seq, config, place)
  local keys = place.keys or seq
  local windowed = config.window and config.window < keys
  if not windowed and not place.start then return { causal = true } end
  local distance = positions_of(seq, place):unsqueeze(1) - tl.arange(keys) -- How far back each key is from each query.
  local is_past = distance:ge(0)
  if not windowed then return { mask = is_past } end
  return { mask = is_past:logical_and(distance:lt(config.window)) }
end

local function attention(p, x, config, hooks, place)
  local seq = x:size(1)
  local function attend(q, k, v)
    if config.rope then
      local rotate = rotary.rotation(config, positions_of(seq, place), q:dtype())
      q, k = rotate(q), rotate(k)
    end
    if config.scale_by_layer then
      if not place.layer then host.fail("models", "scale_by_layer needs the number of each layer") end
      q = q / (place.layer + 1)
    end
    local options = visibility(seq, config, place)
    options.scale = config.attention_scale
    return (hooks.attention or tl.attention)(q, k, v, options)
  end
  return (hooks.heads or nn.attention)(p, x, { attend = attend })
end

local function feed_forward(p, x, config, hooks)
  if not config.experts then return mlp(nn.linear, p, x, config, hooks.activation) end
  if hooks.experts then return hooks.experts(p, x, config) end
  return experts.exact(p, x, config, hooks)
end

---@param p table
---@param ids Tensor [batch, seq]
---@param config ModelConfig
---@param hooks? TransformerHooks
---@param place? TransformerPlace
---@return Tensor x [batch, seq, hidden]
function transformer.embed(p, ids, config, hooks, place)
  hooks, place = hooks or {}, place or {}
  local x = through(hooks.residual, nn.embedding(p.tokens, ids))
  if not config.rope then
    local seq, learned = ids:size(1), p.positions.w:size(0)
    if (place.keys or seq) > learned then
      host.fail("models", ("the model has %d positions, too few for %d tokens"):format(learned, place.keys or seq))
    end
    x = x + (place.start and nn.embedding(p.positions, positions_of(seq, place)) or p.positions.w:slice(0, 0, seq))
  end
  return x
end

---@param p table the parameters of one layer
---@param x Tensor [batch, seq, hidden]
---@param config ModelConfig
---@param hooks? TransformerHooks
---@param place? TransformerPlace
---@return Tensor
function transformer.layer(p, x, config, hooks, place)
  hooks, place = hooks or {}, place or {}
  local function update(y) return through(hooks.dropout, through(hooks.residual, y)) end
  x = x + update(attention(p.attention, normed(p.attention_norm, x, config, hooks), config, hooks, place))
  return x + update(feed_forward(p.mlp, normed(p.mlp_norm, x, config, hooks), config, hooks))
end

---@param p { norm: table, output: table?, tokens: table? } `tokens` is the embedding's, for a tied model
---@param x Tensor [batch, seq, hidden]
---@param config ModelConfig
---@param hooks? TransformerHooks
---@return Tensor logits [batch, seq, vocab]
function transformer.head(p, x, config, hooks)
  x = normed(p.norm, x, config, hooks or {})
  return config.tied and tl.einsum("bsh,vh->bsv", x, p.tokens.w) or nn.linear(p.output, x)
end

---What `head` takes of a whole model's parameters.
---@param params { embed: table, head: table }
---@return table
function transformer.head_params(params)
  return { norm = params.head.norm, output = params.head.output, tokens = params.embed.tokens }
end

---@param params { embed: table, layers: table, head: table } the tensors of `layers` are [layers, ...]
---@param ids Tensor [batch, seq]
---@param config ModelConfig
---@param hooks? TransformerHooks
---@return Tensor logits
function transformer.forward(params, ids, config, hooks)
  local function layer(x, each) return transformer.layer(each.p, x, config, hooks, { layer = each.layer }) end
  local embedded = transformer.embed(params.embed, ids, config, hooks)
  local x = tl.scan(layer, embedded, { p = params.layers, layer = tl.arange(config.layers) })
  return transformer.head(transformer.head_params(params), x, config, hooks)
end

return transformer
