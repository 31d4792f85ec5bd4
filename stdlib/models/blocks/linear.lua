-- A matrix and perhaps a bias. Inputs and outputs may each be several axes, such as heads and head_dim, so that any
-- number of devices can split whole heads. That is only a reshape of the matrix in a checkpoint.
local tl, host = ...
local helpers = host.load("common/helpers")
local quantized = host.load("models/quantized")

local function as_axes(size) return type(size) == "table" and size or { size } end

-- For a rank of 3, 1 input axis and 2 output axes, "abi,opi->abop".
local function einsum_spec(rank, input_count, output_count, inputs_first)
  local batch = ("abcdefgh"):sub(1, rank - input_count)
  local inputs, outputs = ("ijkl"):sub(1, input_count), ("opqr"):sub(1, output_count)
  local matrix = inputs_first and inputs .. outputs or outputs .. inputs
  return ("%s%s,%s->%s%s"):format(batch, inputs, matrix, batch, outputs)
end

---@class LinearOptions
---@field name? string|string[]
---@field inputs integer|integer[]
---@field outputs integer|integer[]
---@field bias? boolean
---@field split? "inputs"|"outputs"|integer What tensor parallelism splits: the first such axis, or one of the matrix.
---@field order? "in_out" The matrix is `w`, [inputs, outputs]. By default it is `weight`, [outputs, inputs].
---@field exact? boolean It is never quantised.

---@param options LinearOptions
---@return Block
return function(options)
  local inputs, outputs = as_axes(options.inputs), as_axes(options.outputs)
  local inputs_first = options.order == "in_out"
  local key = inputs_first and "w" or "weight"
  local rows, columns = outputs, inputs
  local first_axis = { outputs = 0, inputs = #outputs }
  if inputs_first then
    rows, columns = inputs, outputs
    first_axis = { inputs = 0, outputs = #inputs }
  end

  local split = first_axis[options.split] or options.split
  local output_axis = split and split - first_axis.outputs
  local splits_outputs = output_axis and output_axis >= 0 and output_axis < #outputs
  local parts = {
    [key] = {
      name = "weight",
      shape = helpers.joined(rows, columns),
      stored = { helpers.product(rows), helpers.product(columns) },
      split = split,
      uses = 1,
      adaptable = true,
      matrix = not options.exact and { inputs_first = inputs_first, splits_outputs = splits_outputs } or nil,
    },
  }
  if options.bias then
    parts.b = {
      name = "bias",
      shape = outputs,
      stored = { helpers.product(outputs) },
      split = splits_outputs and output_axis or nil,
      init = tl.nn.init.constant(0),
    }
  end

  -- Through the narrow middle of a LoRA adapter, which costs far less than adding it to the matrix.
  local function adapted(p, x)
    local rank = { p.lora_a:size(0) }
    local a = p.lora_a:cast(x:dtype()):reshape(helpers.joined(rank, inputs))
    local b = p.lora_b:cast(x:dtype()):reshape(helpers.joined(outputs, rank))
    local narrow = tl.einsum(einsum_spec(x:rank(), #inputs, 1), x, a)
    return tl.einsum(einsum_spec(narrow:rank(), 1, #outputs), narrow, b)
  end

  local block = { kind = "linear", name = options.name, inputs = inputs, outputs = outputs, parts = parts }

  local function product(x, matrix)
    local precision = not options.exact and block.precision or nil
    if not quantized.is(matrix) then
      return tl.einsum(einsum_spec(x:rank(), #inputs, #outputs, inputs_first), x, matrix, { precision = precision })
    end
    local batch = { unpack(x:shape(), 1, x:rank() - #inputs) }
    local flat = x:reshape(helpers.joined(batch, { helpers.product(inputs) }))
    local y = quantized.product(flat, matrix, helpers.product(outputs), nil, precision)
    return y:reshape(helpers.joined(batch, outputs))
  end

  function block.forward(p, x)
    local y = product(x, p[key])
    if p.lora_a then y = y + adapted(p, x) end
    if options.bias then y = y + p.b end
    return y
  end

  return block
end
