-- Lower bounds, in closed form, on what one micro-batch costs in a layer of one kind. They come from its blocks: any
-- block costs the arithmetic of its matrices, and one with a `cost` says what else it must do.
local _, host = ...
local weights = host.load("models/weights")
local product = host.load("common/helpers").product
local ceil, max = math.ceil, math.max

---A sublayer on one device, as a pair of matmuls: one that tp splits by columns, and then one that it splits by rows.
---Sizes are elements for each token.
---@class BlockCost
---@field hidden integer The width of its input and of its output.
---@field columns integer[] The outputs of each first matrix.
---@field rows integer The inputs of the second.
---@field visits? integer How many experts a token goes to.
---@field attention_flops? number Of the forward pass, for each token.
---@field key_width? integer Of the keys, if context parallelism gathers them and the values.
---@field elementwise? number What its elementwise kernels read and write, in both passes.
---@field saved { all: number, products: number, alternate: number } For the backward pass, by what is kept.

---@class LayerCosts
---@field seconds number of the forward and the backward pass together
---@field saved_bytes number of the activations that the layer saves for its backward pass

-- A weight takes a multiply and an add for each token, in the forward pass and in each of two gradients.
local FLOPS_PER_WEIGHT = 6

-- The backward pass of attention has twice the matmuls of the forward pass.
local ATTENTION_PASSES = 3

-- How often the norm and the residual addition of a sublayer at least read or write the activations between layers.
local RESIDUAL_ACCESSES = 5

-- The least that a norm moves for each element, forward and backward, as separate kernels in f32.
local UNFUSED_NORM_BYTES = 80

-- Matmuls of which we know only the weights may hide an all-to-all, unless they are less than this share of a layer.
local FEW = 0.01

local Layer = {}
Layer.__index = Layer

---How many weights a block has, and by how many of them each token is multiplied.
---@param block Block
---@return number all
---@return number active
function Layer.count_weights(block)
  local all, active = 0, 0
  weights.map(block, function(weight)
    local size = weights.is_table_of_integers(weight) and 0 or product(weight.shape)
    all, active = all + size, active + size * (weight.uses or 0)
  end)
  return all, active
end

---@param block Block
---@param settings table from `read` in estimate/settings.lua
---@param prices Prices
---@return table
function Layer.new(block, settings, prices)
  local layer = { block = block, settings = settings, prices = prices, by_tp = {} }
  layer.weights, layer.active_weights = Layer.count_weights(block)
  return setmetatable(layer, Layer)
end

---@param tp integer
---@return BlockCost[]
function Layer:sublayers(tp)
  if not self.by_tp[tp] then
    local training = { tp = tp, seq = self.settings.seq, fused_qkv = self.settings.switches.fused_qkv }
    self.by_tp[tp] = self.block.costs and self.block.costs(training) or {}
  end
  return self.by_tp[tp]
end

---The seconds of the arithmetic that some weights do in both passes, at the chip's best rate.
---@param prices Prices
---@param candidate table
---@param active_weights number
---@return number
function Layer.matmul_seconds(prices, candidate, active_weights)
  local tokens = candidate.micro_batch * candidate.seq / candidate.cp
  return FLOPS_PER_WEIGHT * active_weights * tokens / candidate.tp * prices.rates.product_flop
end

---The costs that are sure before micro_batch is fixed.
---@param candidate table
---@return LayerCosts
function Layer:arithmetic_costs(candidate)
  local prices, tokens = self.prices, candidate.micro_batch * candidate.seq / candidate.cp
  local seconds = Layer.matmul_seconds(prices, candidate, self.active_weights)
  for _, cost in ipairs(self:sublayers(candidate.tp)) do
    seconds = seconds + ATTENTION_PASSES * tokens * (cost.attention_flops or 0) * prices.rates.attention_flop
  end
  return { seconds = seconds, saved_bytes = tokens * candidate.config.hidden * prices.element_bytes / candidate.tp }
end

-- The seconds of a sublayer's matmuls with the collectives of tp. `first_half` is the forward pass up to the second.
function Layer:matmul_pair(candidate, cost, tokens, is_split)
  local prices, switches, tp = self.prices, candidate.switches, candidate.tp
  local linear = cost.visits and prices.grouped_linear or prices.linear
  local rows = linear(prices, tokens * (cost.visits or 1), cost.rows, cost.hidden)
  local columns = { forward = 0, backward = 0 }
  for _, outputs in ipairs(cost.columns) do
    local one = linear(prices, tokens * (cost.visits or 1), cost.hidden, outputs)
    columns = { forward = columns.forward + one.forward, backward = columns.backward + one.backward }
  end

  local bytes = tokens * cost.hidden * prices.element_bytes
  local gather = is_split and prices:collective("all_gather", bytes, tp, 1) or 0
  local reduce = prices:collective(is_split and "reduce_scatter" or "all_reduce", bytes, tp, 1)
  local overlapped_backward = max(columns.backward, gather + reduce)
  if switches.overlap_products then
    local first_half = max(columns.forward, gather)
    return {
      first_half = first_half,
      forward = first_half + max(rows.forward, reduce),
      backward = max(rows.backward, gather) + overlapped_backward,
    }
  end
  local columns_backward = switches.overlap_activations and overlapped_backward or gather + columns.backward + reduce
  return {
    first_half = gather + columns.forward,
    forward = gather + columns.forward + rows.forward + reduce,
    backward = gather + rows.backward + columns_backward,
  }
end

-- The seconds of a sublayer's norm, its residual addition and its activation function, which memory limits.
function Layer:elementwise_seconds(candidate, cost, tokens, residual)
  local bytes = (RESIDUAL_ACCESSES * residual + tokens * (cost.elementwise or 0)) * self.prices.element_bytes
  if not candidate.switches.fused_norms then bytes = bytes + UNFUSED_NORM_BYTES * residual end
  return bytes * self.prices.rates.byte
end

-- The seconds of a sublayer, with what recomputation repeats of it, and those of its matmuls alone.
function Layer:sublayer_seconds(candidate, cost, tokens, is_split, is_last)
  local prices, switches = self.prices, candidate.switches
  local matmuls = self:matmul_pair(candidate, cost, tokens, is_split)
  local attention = tokens * (cost.attention_flops or 0) * prices.rates.attention_flop

  -- Context parallelism gathers the keys and the values, and scatters their gradients.
  local all_keys = candidate.micro_batch * candidate.seq * (cost.key_width or 0) * prices.element_bytes
  local key_group = cost.key_width and candidate.cp or 1
  local gather_keys = 2 * prices:collective("all_gather", all_keys, key_group, candidate.tp)
  local scatter_keys = prices:collective("reduce_scatter", all_keys, key_group, candidate.tp)

  local seconds = matmuls.forward + matmuls.backward + ATTENTION_PASSES * attention + gather_keys + scatter_keys
  if candidate.recompute == "full" then
    local stops_early = is_last and not switches.recompute_tail
    seconds = seconds + attention + gather_keys + (stops_early and matmuls.first_half or matmuls.forward)
  elseif candidate.recompute == "selective" and switches.selective ~= "alternate" then
    seconds = seconds + attention
  end
  return seconds, matmuls
end

-- Tokens go to their experts and back in each pass, and only matmuls can hide that.
function Layer:exposed_all_to_all_seconds(candidate, bytes, forward_seconds, backward_seconds)
  local round_trip = 2 * self.prices:collective("all_to_all", bytes, candidate.ep, candidate.cp * candidate.tp)
  local hides_forward = candidate.switches.overlap_products and forward_seconds or 0
  return max(round_trip - hides_forward, 0) + max(round_trip - backward_seconds, 0)
end

-- In elements. `residual` counts those between layers.
local function saved_elements(candidate, sublayers, tokens, residual)
  if candidate.recompute == "full" then return residual end
  local selective = candidate.recompute == "selective" and candidate.switches.selective
  local kept = (selective == "alternate" or selective == "products") and selective or "all"
  local residuals = { all = 2 * #sublayers, products = #sublayers, alternate = 1 }
  local saved = max(residuals[kept], 1) * residual
  for _, cost in ipairs(sublayers) do saved = saved + tokens * cost.saved[kept] end
  return saved
end

-- The active weights that no sublayer's cost covers, such as a router's or a shared expert's.
function Layer:other_weights(tp)
  local others = self.active_weights
  for _, cost in ipairs(self:sublayers(tp)) do
    local width = cost.rows
    for _, outputs in ipairs(cost.columns) do width = width + outputs end
    others = others - tp * width * cost.hidden * (cost.visits or 1)
  end
  return max(others, 0)
end

---@param candidate table one that has fixed micro_batch
---@param is_split boolean whether tp splits the activations between layers
---@return LayerCosts
function Layer:costs(candidate, is_split)
  local sublayers, element_bytes = self:sublayers(candidate.tp), self.prices.element_bytes
  local tokens = candidate.micro_batch * ceil(candidate.seq / candidate.cp)
  local residual = tokens * candidate.config.hidden / (is_split and candidate.tp or 1)
  local other_weights = self:other_weights(candidate.tp)
  local seconds, backward_matmuls = Layer.matmul_seconds(self.prices, candidate, other_weights), 0
  for i, cost in ipairs(sublayers) do
    local own, matmuls = self:sublayer_seconds(candidate, cost, tokens, is_split, i == #sublayers)
    seconds = seconds + own + self:elementwise_seconds(candidate, cost, tokens, residual)
    backward_matmuls = backward_matmuls + matmuls.backward
    if cost.visits and other_weights < FEW * self.active_weights then
      local routed_bytes = cost.visits * tokens * cost.hidden * element_bytes / candidate.tp
      seconds = seconds + self:exposed_all_to_all_seconds(candidate, routed_bytes, matmuls.forward, backward_matmuls)
    end
  end
  return { seconds = seconds, saved_bytes = saved_elements(candidate, sublayers, tokens, residual) * element_bytes }
end

return Layer
