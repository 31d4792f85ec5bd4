-- The feed-forward network of a transformer layer, or of all its experts at once.
local _, host = ...
local activations = host.load("models/activations")

---@param linear fun(p: table, x: Tensor): Tensor applies one of the matrices
---@param p { up: table, gate: table?, down: table }
---@param x Tensor
---@param config ModelConfig
---@param wrap? fun(f: function, ...): Tensor calls the elementwise part
---@return Tensor
return function(linear, p, x, config, wrap)
  local activation = activations[config.activation]
  local function elementwise(up, gate) return gate and activation(gate) * up or activation(up) end
  local inputs = { linear(p.up, x), p.gate and linear(p.gate, x) }
  return linear(p.down, wrap and wrap(elementwise, unpack(inputs)) or elementwise(unpack(inputs)))
end
