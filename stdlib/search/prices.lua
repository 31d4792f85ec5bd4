-- The least that a matmul and a collective can take on a cluster.
local _, host = ...

---@class Prices
---@field rates table The simulator's.
---@field element_bytes integer Of the model's dtype.
local Prices = {}
Prices.__index = Prices

---@param kind string
---@param bytes number of the whole buffer
---@param size integer of the group
---@param stride integer between the ids of its members
---@return number seconds
function Prices:collective(kind, bytes, size, stride)
  if size == 1 then return 0 end
  local phases = kind == "all_reduce" and 2 or 1
  return self.rates.collective(kind, bytes * (size - 1) / size * phases, size, stride)
end

---The seconds of a linear layer: of its `forward` matmul, and of the two of its `backward` pass.
---@param tokens number
---@param inputs integer
---@param outputs integer
---@return { forward: number, backward: number }
function Prices:linear(tokens, inputs, outputs)
  local matmul = self.rates.product
  return {
    forward = matmul(tokens, inputs, outputs),
    backward = matmul(tokens, outputs, inputs) + matmul(inputs, tokens, outputs),
  }
end

---The same when it is several matmuls, which may fill the device better than one would. So this is only the roofline.
---@param tokens number
---@param inputs integer
---@param outputs integer
---@return { forward: number, backward: number }
function Prices:grouped_linear(tokens, inputs, outputs)
  local seconds_per_weight = math.max(2 * tokens * self.rates.product_flop, self.element_bytes * self.rates.byte)
  local seconds = inputs * outputs * seconds_per_weight
  return { forward = seconds, backward = 2 * seconds }
end

---@param settings table from `read` in estimate/settings.lua
---@return Prices
return function(settings)
  local rates = host.prices(settings.backend, settings.dtype, settings.simulator.flash)
  if not settings.flash_attention then rates.attention_flop = 2 * rates.product_flop end -- It computes what is masked.
  return setmetatable({ rates = rates, element_bytes = settings.dtype == "f32" and 4 or 2 }, Prices)
end
