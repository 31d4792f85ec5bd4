-- Layers as plain functions. Each layer has a function that makes its parameters, a tree of tensors,
-- and one that applies them: `local p = nn.linear_params(4, 8)`, then `nn.linear(p, x)`.
local tl, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged
local nn = { init = {} }

---@alias Initialiser fun(shape: integer[], options?: { dtype: string?, attr: DistAttr? }): Tensor

local SHAPE, SCALAR = check.list(check.size), check.either(check.number, check.tensor)

local function initialiser(name, draw)
  return host.strict(name, function(shape, options)
    options = host.options(name, options, { dtype = "f32", attr = false })
    return draw(shape, options.dtype, options.attr or nil)
  end)
end

---Every element is `value`.
---@param value number
---@return Initialiser
function nn.init.constant(value)
  check.argument("nn.init.constant", "value", value, SCALAR)
  return initialiser("nn.init.constant", function(shape, dtype, attr)
    return tl.full(shape, value, dtype, { attr = attr })
  end)
end

---Normal with mean 0.
---@param std number
---@return Initialiser
function nn.init.normal(std)
  check.argument("nn.init.normal", "std", std, check.non_negative)
  return initialiser("nn.init.normal", function(shape, dtype, attr)
    return tl.random.normal(shape, { std = std, dtype = dtype, attr = attr })
  end)
end

---Uniform from `-limit` to `limit`.
---@param limit number
---@return Initialiser
function nn.init.uniform(limit)
  check.argument("nn.init.uniform", "limit", limit, check.non_negative)
  return initialiser("nn.init.uniform", function(shape, dtype, attr)
    return tl.random.uniform(shape, { low = -limit, high = limit, dtype = dtype, attr = attr })
  end)
end

-- The inputs and outputs of a weight whose last two axes are those, as a linear layer's are.
local function fans(shape)
  check.argument("nn.init", "shape", shape, SHAPE)
  local outputs = shape[#shape] or 1
  local inputs = shape[#shape - 1] or outputs
  return math.max(inputs, 1), math.max(outputs, 1)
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

local function check_size(name, what, n) check.argument(name, what, n, check.size) end

-- Parameters may share their table with others, but a bias under the wrong name would be passed over.
local LINEAR = check.fields { w = check.tensor, bias = check.absent("the bias is b") }
local EMBEDDING = check.fields { w = check.tensor }
local LAYER_NORM = check.fields { scale = check.tensor, b = check.absent("the bias is bias") }
local RMS_NORM = check.fields { scale = check.tensor, bias = check.absent("only nn.layer_norm has one") }
local ATTENTION = check.fields { q = LINEAR, k = LINEAR, v = LINEAR, o = LINEAR }
local MLP = check.fields { up = LINEAR, down = LINEAR, gate = check.optional(LINEAR) }

local function layer_options(name, options, own_defaults)
  local defaults = merged({ bias = true, init = nn.init.lecun, dtype = "f32" }, own_defaults)
  return check.options(name, options, defaults, OPTIONS)
end

local function weight(rows, columns, options)
  local w = options.init({ rows, columns }, { dtype = options.dtype })
  check.argument("nn", "the result of init", w, check.tensor)
  local dtype_is_chosen = options.dtype ~= "f32"
  return dtype_is_chosen and w:cast(options.dtype) or w -- A user's init need not look at its options.
end

local function linear_params(inputs, outputs, options)
  local p = { w = weight(inputs, outputs, options) }
  if options.bias then p.b = tl.zeros({ outputs }, options.dtype) end
  return p
end

local function plus_bias(y, p)
  if p.b then return y + p.b end
  return y
end

---@param inputs integer
---@param outputs integer
---@param options? LayerOptions
---@return { w: Tensor, b: Tensor? }
function nn.linear_params(inputs, outputs, options)
  check_size("nn.linear_params", "inputs", inputs)
  check_size("nn.linear_params", "outputs", outputs)
  return linear_params(inputs, outputs, layer_options("nn.linear_params", options, {}))
end

---`x` times the weight, plus the bias if there is one.
---@param p { w: Tensor, b: Tensor? }
---@param x Tensor [..., inputs]
---@return Tensor
function nn.linear(p, x)
  check.argument("nn.linear", "p", p, LINEAR)
  return plus_bias(tl.matmul(x, p.w), p)
end

---@param count integer
---@param width integer
---@param options? { init: Initialiser?, dtype: string? } normal with std 0.02 by default
---@return { w: Tensor }
function nn.embedding_params(count, width, options)
  check_size("nn.embedding_params", "count", count)
  check_size("nn.embedding_params", "width", width)
  options = host.options("nn.embedding_params", options, { init = nn.init.normal(0.02), dtype = "f32" })
  return { w = weight(count, width, options) }
end

---The row of the table for each id. A negative id, such as a padding label, is an error.
---@param p { w: Tensor }
---@param ids Tensor
---@return Tensor
function nn.embedding(p, ids)
  check.argument("nn.embedding", "p", p, EMBEDDING)
  return tl.embedding(p.w, ids)
end

---@param width integer
---@param options? { bias: boolean?, dtype: string? }
---@return { scale: Tensor, bias: Tensor? }
function nn.layer_norm_params(width, options)
  check_size("nn.layer_norm_params", "width", width)
  options = host.options("nn.layer_norm_params", options, { bias = true, dtype = "f32" })
  local bias = options.bias and tl.zeros({ width }, options.dtype) or nil
  return { scale = tl.ones({ width }, options.dtype), bias = bias }
end

---@param p { scale: Tensor, bias: Tensor? }
---@param x Tensor
---@param options? { eps: number? }
---@return Tensor
function nn.layer_norm(p, x, options)
  check.argument("nn.layer_norm", "p", p, LAYER_NORM)
  return tl.layer_norm(x, p.scale, p.bias, options)
end

---@param width integer
---@param options? { dtype: string? }
---@return { scale: Tensor }
function nn.rms_norm_params(width, options)
  check_size("nn.rms_norm_params", "width", width)
  options = host.options("nn.rms_norm_params", options, { dtype = "f32" })
  return { scale = tl.ones({ width }, options.dtype) }
end

---@param p { scale: Tensor }
---@param x Tensor
---@param options? { eps: number? }
---@return Tensor
function nn.rms_norm(p, x, options)
  check.argument("nn.rms_norm", "p", p, RMS_NORM)
  return tl.rms_norm(x, p.scale, options)
end

---The weights of q, k and v are [width, heads, head_dim], and that of o is [heads, head_dim, width].
---So heads have an axis of their own, which any number of devices can split.
---@param width integer
---@param heads integer
---@param options? LayerOptions|{ kv_heads: integer?, head_dim: integer? } as many as `heads`, and `width / heads`
---@return table
function nn.attention_params(width, heads, options)
  check_size("nn.attention_params", "width", width)
  check.argument("nn.attention_params", "heads", heads, check.count)
  options = layer_options("nn.attention_params", options, { kv_heads = heads, head_dim = width / heads })
  local kv_heads, head_dim = options.kv_heads, options.head_dim
  if head_dim % 1 ~= 0 or heads % kv_heads ~= 0 then
    local problem = "%s heads need a width that they divide or a head_dim, and kv_heads that divide them; got %s and %s"
    host.fail("nn.attention_params", problem:format(heads, width, kv_heads))
  end
  local function projection(count)
    local p = linear_params(width, count * head_dim, options)
    return { w = p.w:reshape { width, count, head_dim }, b = p.b and p.b:reshape { count, head_dim } }
  end
  local p = { q = projection(heads), k = projection(kv_heads), v = projection(kv_heads) }
  p.o = linear_params(heads * head_dim, width, options)
  p.o.w = p.o.w:reshape { heads, head_dim, width }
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
  options = host.options("nn.attention", options, defaults)
  local passed_on = { causal = options.causal, scale = options.scale or nil }
  if not rawequal(options.mask, false) then passed_on.mask = options.mask end -- A 0-d mask may be false itself.
  local function heads(projection)
    return plus_bias(tl.einsum("bsw,whd->bshd", x, projection.w), projection):transpose { 0, 2, 1, 3 }
  end
  local attended = options.attend(heads(p.q), heads(p.k), heads(p.v), passed_on)
  check.argument("nn.attention", "the result of attend", attended, check.tensor)
  return plus_bias(tl.einsum("bshd,hdw->bsw", attended:transpose { 0, 2, 1, 3 }, p.o.w), p.o)
end

---@param width integer
---@param hidden integer
---@param options? LayerOptions|{ gated: boolean? } a gated MLP has a third matrix, as Llama's does
---@return table
function nn.mlp_params(width, hidden, options)
  check_size("nn.mlp_params", "width", width)
  check_size("nn.mlp_params", "hidden", hidden)
  options = layer_options("nn.mlp_params", options, { gated = false })
  local p = { up = linear_params(width, hidden, options), down = linear_params(hidden, width, options) }
  if options.gated then p.gate = linear_params(width, hidden, options) end
  return p
end

local function gelu(x) return tl.gelu(x, { approximate = true }) end

---@param p table from `nn.mlp_params`
---@param x Tensor [..., width]
---@param options? { activation: (fun(x: Tensor): Tensor)? } by default SiLU if gated, and else the tanh form of GELU
---@return Tensor
function nn.mlp(p, x, options)
  check.argument("nn.mlp", "p", p, MLP)
  options = host.options("nn.mlp", options, { activation = p.gate and tl.silu or gelu })
  local hidden = nn.linear(p.up, x)
  if p.gate then
    hidden = options.activation(nn.linear(p.gate, x)) * hidden
  else
    hidden = options.activation(hidden)
  end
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
