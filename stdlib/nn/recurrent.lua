-- The LSTM and the GRU. Their gates are in PyTorch's order, so its weights serve once they are transposed.
local tl, host = ...
local check, type_text = host.load("arguments/check"), host.load("common/helpers").type_text
local widening = host.load("common/widening")
local recurrent = {}

---@class RecurrentCell
---@field gates integer How many times as wide as the state its projections are.
---@field state string[] The names of the tensors of its state. The output is `h`.
---@field step fun(from_input: Tensor, from_hidden: Tensor, state: table): table Gives the next state.

---@type RecurrentCell
recurrent.lstm = {
  gates = 4,
  state = { "h", "c" },
  step = function(from_input, from_hidden, state)
    local input, forget, candidate, output = unpack((from_input + from_hidden):split(4, -1))
    local c = forget:sigmoid() * state.c + input:sigmoid() * candidate:tanh()
    return { h = output:sigmoid() * c:tanh(), c = c }
  end,
}

---@type RecurrentCell
recurrent.gru = {
  gates = 3,
  state = { "h" },
  step = function(from_input, from_hidden, state)
    local x, h = from_input:split(3, -1), from_hidden:split(3, -1)
    local reset, update = (x[1] + h[1]):sigmoid(), (x[2] + h[2]):sigmoid()
    local candidate = (x[3] + reset * h[3]):tanh()
    return { h = candidate + update * (state.h - candidate) }
  end,
}

local function check_shapes(name, cell, p, x)
  if x:rank() ~= 3 then host.fail(name, "x must be [batch, seq, inputs], got " .. type_text(x)) end
  local input, hidden = p.input.w, p.hidden.w
  local are_matrices = input:rank() == 2 and hidden:rank() == 2
  if not are_matrices or hidden:size(1) ~= cell.gates * hidden:size(0) or input:size(1) ~= hidden:size(1) then
    local problem = "the weights must be [inputs, %d * hidden] and [hidden, %d * hidden], got %s and %s"
    host.fail(name, problem:format(cell.gates, cell.gates, type_text(input), type_text(hidden)))
  end
end

-- The state is kept in at least f32, since a cell adds up small changes over many steps.
local function first_state(name, cell, given, zeros)
  local kinds, state = {}, {}
  for _, key in ipairs(cell.state) do kinds[key], state[key] = check.tensor, zeros end
  if rawequal(given, false) then return state end
  check.argument(name, "state", given, check.record(kinds))
  for key, tensor in pairs(given) do
    if not host.same_shape(tensor, zeros) then
      host.fail(name, ("state.%s must be like %s, got %s"):format(key, type_text(zeros), type_text(tensor)))
    end
    state[key] = tensor:cast(zeros:dtype())
  end
  return state
end

-- Bools of [seq, batch, 1], which are true where a sequence has not ended.
local function real_steps(name, lengths, x)
  local batch, seq = x:size(0), x:size(1)
  check.argument(name, "lengths", lengths, check.tensor)
  if lengths:rank() ~= 1 or lengths:size(0) ~= batch or not lengths:dtype():find("^[iu]") then
    host.fail(name, ("lengths must be integers of shape [%d], got %s"):format(batch, type_text(lengths)))
  end
  lengths = lengths:cast("i64")
  lengths = lengths:check(lengths:ge(0):logical_and(lengths:le(seq)), "lengths must be from 0 to " .. seq)
  return tl.arange(seq):unsqueeze(1):lt(lengths):unsqueeze(2)
end

---Runs a cell over sequences.
---@param name string of the caller
---@param cell RecurrentCell
---@param p { input: table, hidden: table }
---@param x Tensor [batch, seq, inputs]
---@param options? RecurrentOptions
---@return Tensor outputs
---@return table state
function recurrent.run(name, cell, p, x, options)
  check.argument(name, "x", x, check.tensor)
  check_shapes(name, cell, p, x)
  local defaults = { state = false, lengths = false, reverse = false }
  options = check.options(name, options, defaults, { reverse = check.boolean })

  local steps, is_real = x:transpose { 1, 0, 2 }, nil
  if not rawequal(options.lengths, false) then
    is_real = real_steps(name, options.lengths, x)
    steps = tl.where(is_real, steps, 0) -- A NaN in the padding would reach the gradient of the weights.
  end
  local projected = tl.nn.linear(p.input, steps) -- One large product, where the steps would take many small ones.
  local dtype = projected:dtype()
  local zeros = tl.zeros({ x:size(0), p.hidden.w:size(0) }, widening.wide_dtype(dtype))

  local function advance(state, step)
    local from_hidden = tl.nn.linear(p.hidden, state.h:cast(dtype))
    local next_state = cell.step(step.projected:cast(zeros:dtype()), from_hidden:cast(zeros:dtype()), state)
    local output = next_state.h:cast(dtype)
    if is_real == nil then return next_state, output end
    local kept = tl.tree.map(function(new, old) return tl.where(step.is_real, new, old) end, next_state, state)
    return kept, tl.where(step.is_real, output, 0)
  end
  local state = first_state(name, cell, options.state, zeros)
  local each_step = { projected = projected, is_real = is_real }
  local last_state, outputs = tl.scan(advance, state, each_step, { reverse = options.reverse })
  return outputs:transpose { 1, 0, 2 }, last_state
end

return recurrent
