-- Layers as plain functions. Each layer has a function that makes its parameters, a tree of tensors,
-- and one that applies them: `local p = nn.linear_params(4, 8)`, then `nn.linear(p, x)`.
local tl, host = ...
local check = host.load("arguments/check")
local nn = { init = {} }

---@alias Initialiser fun(shape: integer[], options?: { dtype: string?, attr: DistAttr? }): Tensor

local SHAPE, SCALAR = check.list(check.size), check.either(check.number, check.tensor)

local function drawing(name, draw)
  return function(shape, options)
    options = host.options(name, options, { dtype = "f32", attr = false })
    return draw(shape, options.dtype, options.attr or nil)
  end
end

---Every element is `value`.
---@param value number
---@return Initialiser
function nn.init.constant(value)
  check.argument("nn.init.constant", "value", value, SCALAR)
  return drawing("nn.init.constant", function(shape, dtype, attr)
    return tl.full(shape, value, dtype, { attr = attr })
  end)
end

---Normal with mean 0.
---@param std number
---@return Initialiser
function nn.init.normal(std)
  check.argument("nn.init.normal", "std", std, check.amount)
  return drawing("nn.init.normal", function(shape, dtype, attr)
    return tl.random.normal(shape, { std = std, dtype = dtype, attr = attr })
  end)
end

---Uniform from `-limit` to `limit`.
---@param limit number
---@return Initialiser
function nn.init.uniform(limit)
  check.argument("nn.init.uniform", "limit", limit, check.amount)
  return drawing("nn.init.uniform", function(shape, dtype, attr)
    return tl.random.uniform(shape, { low = -limit, high = limit, dtype = dtype, attr = attr })
  end)
end

-- The inputs and outputs of a weight whose last two axes are those, as a linear layer's are.
local function fans(shape)
  check.argument("nn.init", "shape", shape, SHAPE)
  return math.max(shape[#shape - 1] or shape[1] or 1, 1), math.max(shape[#shape] or 1, 1)
end

---Normal with variance 1 / inputs.
---@type Initialiser
function nn.init.lecun(shape, options) return nn.init.normal(fans(shape) ^ -0.5)(shape, options) end

---Normal with variance 2 / inputs, for layers before a ReLU.
---@type Initialiser
function nn.init.he(shape, options) return nn.init.normal((fans(shape) / 2) ^ -0.5)(shape, options) end

---Uniform with variance 2 / (inputs + outputs).
---@type Initialiser
function nn.init.xavier(shape, options)
  local inputs, outputs = fans(shape)
  return nn.init.uniform(math.sqrt(6 / (inputs + outputs)))(shape, options)
end

---@class LayerOptions
---@field bias? boolean true by default
---@field init? Initialiser for weights; `nn.init.lecun` by default
---@field dtype? string "f32" by default

local OPTIONS = { gated = check.boolean, kv_heads = check.count, head_dim = check.count }

local function size(name, what, n) return check.argument(name, what, n, check.size) end

local LINEAR = check.fields { w = check.tensor }
local NORM = check.fields { scale = check.tensor }
local ATTENTION = check.fields { q = LINEAR, k = LINEAR, v = LINEAR, o = LINEAR }
local MLP = check.fields { up = LINEAR, down = LINEAR, gate = check.optional(LINEAR) }

local function layer_options(name, options, extra)
  local defaults = extra or {}
  defaults.bias, defaults.init, defaults.dtype = true, nn.init.lecun, "f32"
  return check.options(name, options, defaults, OPTIONS)
end

local function weight(rows, columns, o)
  return check.argument("nn", "the result of init", o.init({ rows, columns }, { dtype = o.dtype }), check.tensor)
end

local function linear_params(inputs, outputs, o)
  return { w = weight(inputs, outputs, o), b = o.bias and tl.zeros({ outputs }, o.dtype) or nil }
end

---@param inputs integer
---@param outputs integer
---@param options? LayerOptions
---@return { w: Tensor, b: Tensor? }
function nn.linear_params(inputs, outputs, options)
  size("nn.linear_params", "inputs", inputs)
  size("nn.linear_params", "outputs", outputs)
  return linear_params(inputs, outputs, layer_options("nn.linear_params", options))
end

---`x` times the weight, plus the bias if there is one.
---@param p { w: Tensor, b: Tensor? }
---@param x Tensor [..., inputs]
---@return Tensor
function nn.linear(p, x)
  check.argument("nn.linear", "p", p, LINEAR)
  local y = tl.matmul(x, p.w)
  return p.b and y + p.b or y
end

---@param count integer
---@param width integer
---@param options? { init: Initialiser?, dtype: string? } normal with std 0.02 by default
---@return { w: Tensor }
function nn.embedding_params(count, width, options)
  size("nn.embedding_params", "count", count)
  size("nn.embedding_params", "width", width)
  options = host.options("nn.embedding_params", options, { init = nn.init.normal(0.02), dtype = "f32" })
  return { w = weight(count, width, options) }
end

---The row of the table for each id.
---@param p { w: Tensor }
---@param ids Tensor
---@return Tensor
function nn.embedding(p, ids) return tl.take(check.argument("nn.embedding", "p", p, LINEAR).w, ids, 0) end

---@param width integer
---@param options? { bias: boolean?, dtype: string? }
---@return { scale: Tensor, bias: Tensor? }
function nn.layer_norm_params(width, options)
  size("nn.layer_norm_params", "width", width)
  options = host.options("nn.layer_norm_params", options, { bias = true, dtype = "f32" })
  local bias = options.bias and tl.zeros({ width }, options.dtype) or nil
  return { scale = tl.ones({ width }, options.dtype), bias = bias }
end

---@param p { scale: Tensor, bias: Tensor? }
---@param x Tensor
---@param options? { eps: number? }
---@return Tensor
function nn.layer_norm(p, x, options)
  return tl.layer_norm(x, check.argument("nn.layer_norm", "p", p, NORM).scale, p.bias, options)
end

---@param width integer
---@param options? { dtype: string? }
---@return { scale: Tensor }
function nn.rms_norm_params(width, options)
  size("nn.rms_norm_params", "width", width)
  return { scale = tl.ones({ width }, host.options("nn.rms_norm_params", options, { dtype = "f32" }).dtype) }
end

---@param p { scale: Tensor }
---@param x Tensor
---@param options? { eps: number? }
---@return Tensor
function nn.rms_norm(p, x, options)
  return tl.rms_norm(x, check.argument("nn.rms_norm", "p", p, NORM).scale, options)
end

---The weights of q, k and v are [width, heads, head_dim], and that of o is [heads, head_dim, width].
---So heads have an axis of their own, which any number of devices can split.
---@param width integer
---@param heads integer
---@param options? LayerOptions|{ kv_heads: integer?, head_dim: integer? } as many as `heads`, and `width / heads`
---@return table
function nn.attention_params(width, heads, options)
  size("nn.attention_params", "width", width)
  check.argument("nn.attention_params", "heads", heads, check.count)
  local o = layer_options("nn.attention_params", options, { kv_heads = heads, head_dim = width / heads })
  if o.head_dim % 1 ~= 0 or heads % o.kv_heads ~= 0 then
    local problem = "%s heads need a width that they divide or a head_dim, and kv_heads that divide them; got %s and %s"
    host.fail("nn.attention_params", problem:format(heads, width, o.kv_heads))
  end
  local function into(count)
    local p = linear_params(width, count * o.head_dim, o)
    return { w = p.w:reshape { width, count, o.head_dim }, b = p.b and p.b:reshape { count, o.head_dim } }
  end
  local p = { q = into(heads), k = into(o.kv_heads), v = into(o.kv_heads) }
  p.o = linear_params(heads * o.head_dim, width, o)
  p.o.w = p.o.w:reshape { heads, o.head_dim, width }
  return p
end

---Multi-head self-attention. The option `attend(q, k, v, options)` takes the place of `tl.attention`, to
---add rotary positions or a cache. The other options are passed on.
---@param p table from `nn.attention_params`
---@param x Tensor [batch, seq, width]
---@param options? { causal: boolean?, scale: number?, mask: Tensor?, attend: function? }
---@return Tensor
function nn.attention(p, x, options)
  check.argument("nn.attention", "p", p, ATTENTION)
  local defaults = { causal = false, scale = false, mask = false, attend = tl.attention }
  local o = host.options("nn.attention", options, defaults)
  local function heads(projection)
    local y = tl.einsum("bsw,whd->bshd", x, projection.w)
    return (projection.b and y + projection.b or y):transpose { 0, 2, 1, 3 }
  end
  local passed = { causal = o.causal, scale = o.scale or nil, mask = o.mask or nil }
  local mixed = o.attend(heads(p.q), heads(p.k), heads(p.v), passed)
  check.argument("nn.attention", "the result of attend", mixed, check.tensor)
  local y = tl.einsum("bshd,hdw->bsw", mixed:transpose { 0, 2, 1, 3 }, p.o.w)
  return p.o.b and y + p.o.b or y
end

---@param width integer
---@param hidden integer
---@param options? LayerOptions|{ gated: boolean? } a gated MLP has a third matrix, as Llama's does
---@return table
function nn.mlp_params(width, hidden, options)
  size("nn.mlp_params", "width", width)
  size("nn.mlp_params", "hidden", hidden)
  local o = layer_options("nn.mlp_params", options, { gated = false })
  local p = { up = linear_params(width, hidden, o), down = linear_params(hidden, width, o) }
  p.gate = o.gated and linear_params(width, hidden, o) or nil
  return p
end

local function gelu(x) return tl.gelu(x, { approximate = true }) end

---@param p table from `nn.mlp_params`
---@param x Tensor [..., width]
---@param options? { activation: (fun(x: Tensor): Tensor)? } by default SiLU if gated, and else the tanh form of GELU
---@return Tensor
function nn.mlp(p, x, options)
  check.argument("nn.mlp", "p", p, MLP)
  local activation = host.options("nn.mlp", options, { activation = p.gate and tl.silu or gelu }).activation
  local hidden = nn.linear(p.up, x)
  hidden = p.gate and activation(nn.linear(p.gate, x)) * hidden or activation(hidden)
  return nn.linear(p.down, hidden)
end

---The number of elements in a tree of tensors.
---@param params table|Tensor
---@return integer
function nn.count(params)
  check.argument("nn.count", "params", params, check.tensors)
  local count = 0
  for _, leaf in ipairs(tl.tree.leaves(params)) do count = count + leaf:size() end
  return count
end

return nn
