-- The activation functions of an MLP, by the names that Hugging Face gives them.
local tl, host = ...

local function gelu_tanh(x) return tl.gelu(x, { approximate = true }) end

local BY_NAME = {
  gelu = tl.gelu,
  gelu_python = tl.gelu,
  gelu_10 = function(x) return tl.gelu(x):clip(-10, 10) end,
  gelu_new = gelu_tanh,
  gelu_fast = gelu_tanh,
  gelu_accurate = gelu_tanh,
  gelu_python_tanh = gelu_tanh,
  gelu_pytorch_tanh = gelu_tanh,
  quick_gelu = function(x) return x * tl.sigmoid(1.702 * x) end,
  silu = tl.silu,
  swish = tl.silu,
  hardswish = tl.hardswish,
  mish = tl.mish,
  sqrtsoftplus = function(x) return tl.sqrt(tl.softplus(x)) end,
  relu = tl.relu,
  relu2 = function(x) return tl.relu(x) * x end,
  relu6 = tl.relu6,
  leaky_relu = tl.leaky_relu,
  laplace = function(x) return 0.5 * (1 + tl.erf((x - 0.707107) / (0.282095 * math.sqrt(2)))) end,
  sigmoid = tl.sigmoid,
  tanh = tl.tanh,
  linear = function(x) return x end,
}

local activations = { by_name = BY_NAME }

---The elementwise middle of an MLP, which may have a gate.
---@param name string
---@return fun(up: Tensor, gate: Tensor?): Tensor
function activations.combining(name)
  local activation = BY_NAME[name] or host.fail("models", host.unknown("activation", tostring(name), BY_NAME))
  return function(up, gate)
    if gate then return activation(gate) * up end
    return activation(up)
  end
end

return setmetatable(activations, { __index = BY_NAME })
