-- The least that a matmul and a collective can take on a cluster.
local _, host = ...
local merged = host.load("common/helpers").merged

local NARROW_BYTES = { fp8 = 1, int8 = 1, fp4 = 0.5 }

-- So many bytes that the latency of a collective vanishes.
local LARGE_MESSAGE = 1e12

---@class Prices
---@field rates table The simulator's.
---@field element_bytes integer Of the model's dtype.
---@field factor_bytes number Of the factors of a layer's products.
---@field layer_flop number The seconds of one flop of those.
---@field narrowing number The least share of its time in the model's dtype that such a product takes.
---@field gradients integer How many matmuls the backward pass has for one of the forward pass.
---@field in_bulk? Prices Those without latencies and tiles, which hold for each sequence of any micro-batch.
local Prices = {}
Prices.__index = Prices

function Prices:transfer(kind, bytes, size, stride)
  local key = table.concat({ kind, bytes, size, stride }, " ")
  self.known[key] = self.known[key] or self.rates.collective(kind, bytes, size, stride)
  return self.known[key]
end

---@param kind string
---@param bytes number of the whole buffer
---@param size integer of the group
---@param stride integer between the ids of its members
---@return number seconds
function Prices:collective(kind, bytes, size, stride)
  if size == 1 or bytes == 0 then return 0 end
  local phases = kind == "all_reduce" and 2 or 1
  local received = bytes * (size - 1) / size * phases
  if self.in_bulk then return self:transfer(kind, received, size, stride) end
  return self:transfer(kind, LARGE_MESSAGE, size, stride) * received / LARGE_MESSAGE
end

function Prices:matmul(rows, depth, columns)
  local arithmetic = 2 * rows * depth * columns * self.layer_flop
  if not self.in_bulk then return arithmetic end
  return math.max(arithmetic, self.narrowing * self.rates.product(rows, depth, columns))
end

---The seconds of a linear layer: of its `forward` matmul, and of those of its `backward` pass.
---@param tokens number
---@param inputs integer
---@param outputs integer
---@return { forward: number, backward: number }
function Prices:linear(tokens, inputs, outputs)
  local for_weights = (self.gradients - 1) * self:matmul(inputs, tokens, outputs)
  local for_inputs = self:matmul(tokens, outputs, inputs)
  return { forward = self:matmul(tokens, inputs, outputs), backward = for_inputs + for_weights }
end

---The same for some experts that share the tokens. Together they may fill the device better than one matmul would, so
---this is only the roofline.
---@param tokens number
---@param inputs integer
---@param outputs integer
---@param experts integer
---@return { forward: number, backward: number }
function Prices:grouped_linear(tokens, inputs, outputs, experts)
  local elements = tokens * (inputs + outputs) + (self.in_bulk and experts * inputs * outputs or 0)
  local arithmetic = 2 * tokens * inputs * outputs * self.layer_flop
  local seconds = math.max(arithmetic, elements * self.factor_bytes * self.rates.byte)
  return { forward = seconds, backward = self.gradients * seconds }
end

---@param settings table from `read` in estimate/settings.lua
---@return Prices
return function(settings)
  local rates = host.prices(settings.backend, settings.dtype, settings.simulator.flash, settings.simulator.sustained)
  if not settings.flash_attention then rates.attention_flop = 2 * rates.product_flop end -- It computes what is masked.
  local element_bytes, narrow = settings.dtype == "f32" and 4 or 2, settings.matmul_dtype
  local peaks = settings.backend:spec().flops
  local speedup = narrow and math.max(peaks[narrow] / peaks[element_bytes == 4 and "f32" or "16-bit"], 1) or 1
  local factor_bytes = NARROW_BYTES[narrow] or element_bytes
  local in_bulk = {
    rates = rates,
    element_bytes = element_bytes,
    factor_bytes = factor_bytes,
    layer_flop = rates.product_flop / speedup,
    narrowing = math.min(1 / speedup, factor_bytes / element_bytes),
    gradients = settings.lora_rank and 1 or 2, -- Frozen weights have none.
    known = {},
  }
  return setmetatable(merged(in_bulk, { in_bulk = setmetatable(in_bulk, Prices) }), Prices)
end
