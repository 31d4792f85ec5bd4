-- The activation functions of an MLP, by the names that Hugging Face gives them.
local tl, host = ...

local function gelu_tanh(x) return tl.gelu(x, { approximate = true }) end

-- log(1 + exp(x)), which neither overflows nor has a kink in its gradient at 0.
local function softplus(x)
  local is_positive = x:gt(0)
  return tl.where(is_positive, x, 0) + tl.log1p(tl.exp(tl.where(is_positive, -x, x)))
end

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
  hardswish = function(x) return x * ((x + 3):clip(0, 6) / 6) end,
  mish = function(x) return x * tl.tanh(softplus(x)) end,
  sqrtsoftplus = function(x) return tl.sqrt(softplus(x)) end,
  relu = tl.relu,
  relu2 = function(x) return tl.relu(x) * x end,
  relu6 = function(x) return x:clip(0, 6) end,
  leaky_relu = function(x) return tl.maximum(x, 0.01 * x) end,
  laplace = function(x) return 0.5 * (1 + tl.erf((x - 0.707107) / (0.282095 * math.sqrt(2)))) end,
  sigmoid = tl.sigmoid,
  tanh = tl.tanh,
  linear = function(x) return x end,
}

local activations = { by_name = BY_NAME, softplus = softplus }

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
