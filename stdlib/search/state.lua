-- Lower bounds on the memory of a stage's weights, gradients and optimiser, and on the time to move and update them.
local _, host = ...
local experts, optimizers = host.load("search/experts"), host.load("estimate/optimizers")
local gcd, max = host.load("common/helpers").gcd, math.max
local state = {}

local F32_BYTES = 4
local QUANTIZED_BYTES = { int8 = 1, int4 = 0.5 }

local function is_fully_sharded(candidate)
  return candidate.fsdp > 1 or candidate.switches.shard_over_context and candidate.cp > 1
end

---@param candidate table
---@return boolean
function state.may_gather_each_layer(candidate)
  return candidate.pp == 1 and (is_fully_sharded(candidate) or not candidate.fixed.fsdp)
end

-- The fewest devices that can have the same piece of the state, or false if none of it is split.
local function copies_of_state(candidate)
  if not candidate.fixed.fsdp then return 1 end
  local shards_optimizer = candidate.switches.shard_optimizer and not candidate.lora_rank
  if shards_optimizer and not state.may_gather_each_layer(candidate) then return 1 end
  if not is_fully_sharded(candidate) then return false end
  -- The experts take the closest devices first, and those that they take of dp split the state too.
  local spread, closer = experts.spread(candidate), candidate.tp * candidate.fsdp
  if candidate.expert_tp then closer = closer * candidate.cp end
  return candidate.dp / gcd(candidate.dp, spread / gcd(spread, closer))
end

---Weights that the same devices hold: the experts, or all the others.
---@class WeightGroup
---@field parts integer How many ways the layers split them. Devices with the same part are that far apart.
---@field shards integer How many ways those split its state.
---@field copies integer How many have each shard.

---@param candidate table one that has fixed pp
---@return { dense: WeightGroup, routed: WeightGroup }
function state.groups(candidate)
  local stage, copies = candidate.devices / candidate.pp, copies_of_state(candidate)
  local function group(parts)
    local own_copies = copies or stage / parts
    return { parts = parts, shards = stage / parts / own_copies, copies = own_copies }
  end
  local dense = group(candidate.tp)
  return { dense = dense, routed = candidate.experts and group(experts.spread(candidate)) or dense }
end

-- Returns how many weights of a stage a device computes with, and of how many it keeps the state.
local function weights_on_device(groups, stage)
  local dense, routed = stage.dense / groups.dense.parts, stage.routed / groups.routed.parts
  return dense + routed, dense / groups.dense.shards + routed / groups.routed.shards
end

local function frozen_bytes(prices, candidate) return QUANTIZED_BYTES[candidate.quantize] or prices.element_bytes end

local function gradient_bytes(prices, candidate)
  if candidate.lora_rank then return 0 end
  return candidate.switches.wide_gradients and F32_BYTES or prices.element_bytes
end

-- Of an f32 master weight and its moments, on the device.
local function optimizer_bytes(candidate)
  local is_on_host = candidate.simulator.offload_optimizer or candidate.simulator.offload_weights
  if is_on_host or candidate.lora_rank then return 0 end
  return F32_BYTES + optimizers[candidate.optimizer].moment_bytes
end

---@param prices Prices
---@param candidate table
---@param groups table<string, WeightGroup>
---@param stage Stage
---@return number bytes
function state.bytes(prices, candidate, groups, stage)
  if candidate.simulator.offload_weights then return 0 end
  local used, kept = weights_on_device(groups, stage)
  if candidate.lora_rank then return kept * frozen_bytes(prices, candidate) end
  local gradient = gradient_bytes(prices, candidate)
  if state.may_gather_each_layer(candidate) then return kept * (optimizer_bytes(candidate) + gradient) end
  local cast = prices.element_bytes < F32_BYTES and prices.element_bytes or 0
  return kept * optimizer_bytes(candidate) + used * (cast + gradient)
end

---The seconds of the optimiser, which reads and writes its state.
---@param prices Prices
---@param candidate table
---@param groups table<string, WeightGroup>
---@param stage Stage
---@return number
function state.update_seconds(prices, candidate, groups, stage)
  local _, kept = weights_on_device(groups, stage)
  return 2 * optimizer_bytes(candidate) * kept * prices.rates.byte
end

-- The seconds to all-gather some weights, to reduce their gradients, and to copy the gathered ones once. The two groups
-- may use different links at the same time.
local function traffic(prices, candidate, groups, weights, gradient_size)
  local weight_size = candidate.lora_rank and frozen_bytes(prices, candidate) or prices.factor_bytes
  local gather, reduce, copied = 0, 0, 0
  for name, group in pairs(groups) do
    local count, shards, stride = weights[name] / group.parts, group.shards, group.parts
    local reduce_scatter = prices:collective("reduce_scatter", count * gradient_size, shards, stride)
    local all_reduce = prices:collective("all_reduce", count * gradient_size / shards, group.copies, stride * shards)
    gather = max(gather, prices:collective("all_gather", count * weight_size, shards, stride))
    reduce = max(reduce, reduce_scatter, all_reduce)
    copied = copied + (shards > 1 and count * weight_size or 0)
  end
  return gather, reduce, 2 * candidate.switches.copies * copied * prices.rates.byte
end

---The seconds of a layer that FSDP gathers for each of its two passes. That may all overlap with its own seconds.
---@param prices Prices
---@param candidate table
---@param groups table<string, WeightGroup>
---@param weights { dense: number, routed: number }
---@param seconds number
---@return number
function state.with_gathers(prices, candidate, groups, weights, seconds)
  local gradient_size = candidate.lora_rank and 0 or prices.element_bytes
  local gather, reduce, copy = traffic(prices, candidate, groups, weights, gradient_size)
  return max(seconds + (1 + prices.gradients) * copy, 2 * gather + reduce)
end

---What is left of a gather and a reduction once a step, when each overlaps with up to `overlap_seconds` of work.
---@param prices Prices
---@param candidate table
---@param groups table<string, WeightGroup>
---@param stage Stage
---@param overlap_seconds number
---@return number
function state.exposed_seconds(prices, candidate, groups, stage, overlap_seconds)
  local gather, reduce, copy = traffic(prices, candidate, groups, stage, gradient_bytes(prices, candidate))
  if candidate.switches.overlap_gathers then gather = max(gather - overlap_seconds, 0) end
  if candidate.switches.overlap_gradients then reduce = max(reduce - overlap_seconds, 0) end
  return gather + reduce + copy
end

return state
