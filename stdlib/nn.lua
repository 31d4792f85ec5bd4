-- Layers as plain functions. Each layer has a function that makes its parameters, a tree of tensors,
-- and one that applies them: `local p = nn.linear_params(4, 8)`, then `nn.linear(p, x)`.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local recurrent = host.load("nn/recurrent")
local nn = { init = {} }

---@alias Initialiser fun(shape: integer[], options?: { dtype: string?, attr: DistAttr? }): Tensor

local SHAPE, SCALAR = check.list(check.size), check.either(check.number, check.tensor)
local SHARE = check.numbers("from 0 to 1", function(n) return n >= 0 and n <= 1 end)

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

local OPTIONS = { gated = check.boolean, kv_heads = check.count, head_dim = check.count, groups = check.count }

local function check_size(name, what, n) check.argument(name, what, n, check.size) end

-- Parameters may share their table with others, but a bias under the wrong name would be passed over.
local LINEAR = check.fields { w = check.tensor, bias = check.absent("the bias is b") }
local EMBEDDING = check.fields { w = check.tensor }
local NORM = check.fields { scale = check.tensor, b = check.absent("the bias is bias") }
local STATISTICS = check.record({ mean = check.tensor, variance = check.tensor }, "a table from nn.batch_norm_state")
local RMS_NORM = check.fields { scale = check.tensor, bias = check.absent("only nn.layer_norm has one") }
local ATTENTION = check.fields { q = LINEAR, k = LINEAR, v = LINEAR, o = LINEAR }
local MLP = check.fields { up = LINEAR, down = LINEAR, gate = check.optional(LINEAR) }
local RECURRENT = check.fields { input = LINEAR, hidden = LINEAR }

local function layer_options(name, options, own_defaults)
  local defaults = helpers.merged({ bias = true, init = nn.init.lecun, dtype = "f32" }, own_defaults)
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

-- Draws a kernel as a matrix with the right fans, and returns it as [inputs / groups, taps, groups, outputs / groups].
local function grouped_kernel(name, inputs, outputs, size, options)
  check_size(name, "inputs", inputs)
  check_size(name, "outputs", outputs)
  check.argument(name, "size", size, check.list(check.count))
  if #size ~= 1 and #size ~= 2 then host.fail(name, "size must have one or two entries, such as { 3, 3 }") end
  options = layer_options(name, options, { groups = 1 })
  local groups, taps = options.groups, helpers.product(size)
  if inputs % groups ~= 0 or outputs % groups ~= 0 then
    host.fail(name, ("%d groups do not divide both %d inputs and %d outputs"):format(groups, inputs, outputs))
  end
  local p = linear_params(inputs / groups * taps, outputs, options)
  return p.w:reshape { inputs / groups, taps, groups, outputs / groups }, p.b
end

-- Applies the op for the kernel's number of axes, and adds the bias to each channel.
local function convolved(name, op_1d, op_2d, p, x, options)
  check.argument(name, "p", p, LINEAR)
  local y = (p.w:rank() == 3 and op_1d or op_2d)(x, p.w, options)
  if p.b == nil then return y end
  return y + tl.reshape(p.b, y:rank() == 3 and { y:size(1), 1 } or { y:size(1), 1, 1 })
end

---The kernel is [outputs, inputs / groups, size...].
---@param inputs integer channels
---@param outputs integer channels
---@param size integer[] of the kernel: `{ 5 }` for sequences, or `{ 3, 3 }` for images
---@param options? LayerOptions|{ groups: integer? }
---@return { w: Tensor, b: Tensor? }
function nn.conv_params(inputs, outputs, size, options)
  local w, b = grouped_kernel("nn.conv_params", inputs, outputs, size, options)
  return { w = w:transpose({ 2, 3, 0, 1 }):reshape { outputs, w:size(0), unpack(size) }, b = b }
end

---`tl.conv1d` or `tl.conv2d`, with their options, plus the bias if there is one.
---@param p { w: Tensor, b: Tensor? }
---@param x Tensor [batch, channels, length] or [batch, channels, height, width]
---@param options? { stride: any?, padding: any?, padding_mode: string?, dilation: any?, groups: integer? }
---@return Tensor
function nn.conv(p, x, options) return convolved("nn.conv", tl.conv1d, tl.conv2d, p, x, options) end

---The kernel is [inputs, outputs / groups, size...].
---@param inputs integer channels
---@param outputs integer channels
---@param size integer[] of the kernel: `{ 4 }` for sequences, or `{ 2, 2 }` for images
---@param options? LayerOptions|{ groups: integer? }
---@return { w: Tensor, b: Tensor? }
function nn.conv_transpose_params(inputs, outputs, size, options)
  local w, b = grouped_kernel("nn.conv_transpose_params", inputs, outputs, size, options)
  return { w = w:transpose({ 2, 0, 3, 1 }):reshape { inputs, w:size(3), unpack(size) }, b = b }
end

---`tl.conv_transpose1d` or `tl.conv_transpose2d`, with their options, plus the bias if there is one.
---@param p { w: Tensor, b: Tensor? }
---@param x Tensor [batch, channels, length] or [batch, channels, height, width]
---@param options? { stride: any?, padding: any?, output_padding: any?, dilation: any?, groups: integer? }
---@return Tensor
function nn.conv_transpose(p, x, options)
  return convolved("nn.conv_transpose", tl.conv_transpose1d, tl.conv_transpose2d, p, x, options)
end

local function norm_params(name, what, width, options)
  check_size(name, what, width)
  options = host.options(name, options, { bias = true, dtype = "f32" })
  local bias = options.bias and tl.zeros({ width }, options.dtype) or nil
  return { scale = tl.ones({ width }, options.dtype), bias = bias }
end

---@param channels integer
---@param options? { bias: boolean?, dtype: string? }
---@return { scale: Tensor, bias: Tensor? }
function nn.batch_norm_params(channels, options)
  return norm_params("nn.batch_norm_params", "channels", channels, options)
end

---The running statistics to start from. They take no gradient, so keep them apart from the parameters.
---@param channels integer
---@return { mean: Tensor, variance: Tensor }
function nn.batch_norm_state(channels)
  check_size("nn.batch_norm_state", "channels", channels)
  return { mean = tl.zeros { channels }, variance = tl.ones { channels } }
end

---In training it normalises by the statistics of the whole batch, however that is sharded, and moves the running ones
---toward them by `momentum` (0.1). Otherwise it normalises by the running ones. The channels are `axis`, 1 by default.
---@param p { scale: Tensor, bias: Tensor? }
---@param state { mean: Tensor, variance: Tensor }
---@param x Tensor [batch, channels, ...]
---@param options { training: boolean, momentum: number?, axis: integer?, eps: number? }
---@return Tensor y
---@return { mean: Tensor, variance: Tensor } state
function nn.batch_norm(p, state, x, options)
  local name = "nn.batch_norm"
  check.argument(name, "p", p, NORM)
  check.argument(name, "state", state, STATISTICS)
  local defaults = { training = false, momentum = 0.1, axis = 1, eps = 1e-5 }
  local settings = check.options(name, options, defaults, { momentum = SHARE })
  check.argument(name, "the option training", options and options.training, check.boolean) -- Either default misleads.
  local passed_on = { axis = settings.axis, eps = settings.eps }
  if not settings.training then return (tl.batch_norm(x, p.scale, p.bias, helpers.merged(passed_on, state))), state end

  local y, mean, variance = tl.batch_norm(x, p.scale, p.bias, passed_on)
  local count = y:size() / mean:size()
  if count < 2 then host.fail(name, "training needs two values or more in a channel, got " .. helpers.type_text(y)) end
  local function moved(running, observed)
    if not host.same_shape(running, observed) then
      host.fail(name, ("the state is %s, but x has %d channels"):format(helpers.type_text(running), mean:size()))
    end
    return running + settings.momentum * (observed:stop_gradient():cast(running:dtype()) - running)
  end
  local unbiased = variance * (count / (count - 1))
  return y, { mean = moved(state.mean, mean), variance = moved(state.variance, unbiased) }
end

---@param channels integer
---@param options? { bias: boolean?, dtype: string? }
---@return { scale: Tensor, bias: Tensor? }
function nn.group_norm_params(channels, options)
  return norm_params("nn.group_norm_params", "channels", channels, options)
end

---@param p { scale: Tensor, bias: Tensor? }
---@param x Tensor [batch, channels, ...]
---@param groups integer
---@param options? { eps: number? }
---@return Tensor
function nn.group_norm(p, x, groups, options)
  check.argument("nn.group_norm", "p", p, NORM)
  return tl.group_norm(x, groups, p.scale, p.bias, options)
end

---@param width integer
---@param options? { bias: boolean?, dtype: string? }
---@return { scale: Tensor, bias: Tensor? }
function nn.layer_norm_params(width, options) return norm_params("nn.layer_norm_params", "width", width, options) end

---@param p { scale: Tensor, bias: Tensor? }
---@param x Tensor
---@param options? { eps: number? }
---@return Tensor
function nn.layer_norm(p, x, options)
  check.argument("nn.layer_norm", "p", p, NORM)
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

local function recurrent_params(name, cell, inputs, hidden, options)
  check_size(name, "inputs", inputs)
  check_size(name, "hidden", hidden)
  options = layer_options(name, options, {})
  local width = cell.gates * hidden
  return { input = linear_params(inputs, width, options), hidden = linear_params(hidden, width, options) }
end

---@class RecurrentOptions
---@field state? table The state to start from, as an earlier call returned it; zeros by default.
---@field lengths? Tensor Integers, [batch]. After its length a sequence gives zeros, and its state stays.
---@field reverse? boolean Goes from the last step to the first. The outputs are in the order of `x`.

---Two linear layers, whose outputs are the input, forget, cell and output gates.
---@param inputs integer
---@param hidden integer
---@param options? LayerOptions
---@return { input: table, hidden: table }
function nn.lstm_params(inputs, hidden, options)
  return recurrent_params("nn.lstm_params", recurrent.lstm, inputs, hidden, options)
end

---A layer of long short-term memory.
---@param p table from `nn.lstm_params`
---@param x Tensor [batch, seq, inputs]
---@param options? RecurrentOptions
---@return Tensor outputs [batch, seq, hidden]
---@return { h: Tensor, c: Tensor } state after the last step, each [batch, hidden]
function nn.lstm(p, x, options)
  check.argument("nn.lstm", "p", p, RECURRENT)
  return recurrent.run("nn.lstm", recurrent.lstm, p, x, options)
end

---Two linear layers, whose outputs are the reset gate, the update gate and the candidate.
---@param inputs integer
---@param hidden integer
---@param options? LayerOptions
---@return { input: table, hidden: table }
function nn.gru_params(inputs, hidden, options)
  return recurrent_params("nn.gru_params", recurrent.gru, inputs, hidden, options)
end

---A layer of gated recurrent units.
---@param p table from `nn.gru_params`
---@param x Tensor [batch, seq, inputs]
---@param options? RecurrentOptions
---@return Tensor outputs [batch, seq, hidden]
---@return { h: Tensor } state after the last step, [batch, hidden]
function nn.gru(p, x, options)
  check.argument("nn.gru", "p", p, RECURRENT)
  return recurrent.run("nn.gru", recurrent.gru, p, x, options)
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
