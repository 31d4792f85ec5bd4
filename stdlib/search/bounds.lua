-- Lower bounds, in closed form, on the time and memory of every layout that a candidate can become. They only prune:
-- every figure that a search shows comes from an estimate. Those of the layers are in model.lua.
local _, host = ...
local new_model, helpers = host.load("search/model"), host.load("common/helpers")
local gcd, merged = helpers.gcd, helpers.merged
local ceil, floor, max, min = math.ceil, math.floor, math.max, math.min

-- Bytes for each weight. Its state is an f32 master weight and two moments, and Adam's update reads those and the
-- gradient, and writes them back.
local F32_BYTES = 4
local STATE_BYTES = 3 * F32_BYTES
local UPDATE_BYTES = 7 * F32_BYTES

local Bounds = {}
Bounds.__index = Bounds

-- Candidates with one key have the same layer, but for the all-gathers of FSDP, which only add to it.
local function layer_key(candidate, sequence_parallel)
  local split = sequence_parallel and "split" or "whole"
  local parts = { candidate.tp, candidate.cp, candidate.ep, candidate.micro_batch, candidate.recompute, split }
  return table.concat(parts, " ")
end

-- The costs of a layer as an estimate has measured them, or else their closed form.
function Bounds:known_costs(candidate, sequence_parallel)
  local key = layer_key(candidate, sequence_parallel)
  if self.measured[key] then return self.measured[key] end
  if not self.computed[key] then
    self.computed[key] = self.model:costs(candidate, sequence_parallel or candidate.switches.split_activations)
  end
  return self.computed[key]
end

-- The least costs of the layers that a candidate can still have.
function Bounds:layer_costs(candidate)
  local fixed = candidate.fixed
  if fixed.sequence_parallel then return self:known_costs(candidate, candidate.sequence_parallel) end
  local costs = self.model:costs(candidate)
  if not fixed.micro_batch then return costs end
  local split, whole = self:known_costs(candidate, true), self:known_costs(candidate, false)
  costs.layer_seconds = min(split.layer_seconds, whole.layer_seconds) -- Recomputation only adds to the time.
  costs.mean_seconds = min(split.mean_seconds, whole.mean_seconds)
  if fixed.recompute then costs.saved_bytes = min(split.saved_bytes, whole.saved_bytes) end
  return costs
end

-- How many layers a stage has in each full round, and at most in the last round. 7 layers on 2 stages, interleaved
-- twice, go 2 + 2 and then 2 + 1.
local function layers_per_chunk(candidate)
  local layers, pp = candidate.config.layers, candidate.pp
  local in_full_round = ceil(layers / (pp * candidate.interleave))
  local left_over = layers % (in_full_round * pp)
  return in_full_round, left_over > 0 and ceil(left_over / pp) or in_full_round
end

local function layers_on_stage(candidate, stage)
  local layers = candidate.config.layers
  local in_full_round, in_last_round = layers_per_chunk(candidate)
  local per_round = in_full_round * candidate.pp
  local of_left_over = min(max(layers % per_round - stage * in_last_round, 0), in_last_round)
  return floor(layers / per_round) * in_full_round + of_left_over
end

-- A stage cannot start until a micro-batch has reached it, nor the step end until the last has gone back. So the step
-- takes at least one trip to a stage and back, and all the work of that stage.
local function schedule_seconds(candidate, micro_batches, costs)
  local layers, pp, interleave = candidate.config.layers, candidate.pp, candidate.interleave
  local layer_seconds, head_seconds = costs.layer_seconds, costs.head_seconds
  local handover = pp > 1 and 2 * candidate.switches.handover or 0
  -- The mean over the stages, with as little as one layer in a chunk.
  local mean_work = (layers * costs.mean_seconds + head_seconds) / pp + handover
  local on_mean_stage = (pp - 1) / 2 * layer_seconds + micro_batches * mean_work
  if not candidate.fixed.interleave then return on_mean_stage end

  local in_full_round, in_last_round = layers_per_chunk(candidate)
  local function seconds_through(stage)
    local trip = min(stage * in_full_round, layers) * layer_seconds + stage * handover
    local head = stage == pp - 1 and head_seconds or 0
    local own_work = layers_on_stage(candidate, stage) * layer_seconds + interleave * handover + head
    return trip + micro_batches * own_work
  end
  local last_round_layers = layers - (interleave - 1) * in_full_round * pp
  local last_full_stage = max(floor(last_round_layers / in_last_round) - 1, 0)
  local one_micro_batch = layers * costs.mean_seconds + head_seconds
  local busiest = micro_batches * mean_work -- Where layers differ, this may be more than the quickest one gives.
  return max(one_micro_batch, busiest, seconds_through(pp - 1), seconds_through(last_full_stage))
end

local function may_gather_each_layer(candidate)
  return candidate.pp == 1 and (candidate.fsdp > 1 or not candidate.fixed.fsdp)
end

-- The most devices that can split the optimiser's state, besides tp and pp.
local function state_shards(candidate)
  local dp_shards = candidate.switches.shard_optimizer and not may_gather_each_layer(candidate)
  if dp_shards or not candidate.fixed.fsdp then return candidate.replicas * candidate.cp end
  if candidate.fsdp == 1 then return candidate.ep end
  return candidate.fsdp * candidate.cp * candidate.ep / gcd(candidate.ep, candidate.fsdp)
end

-- The seconds to all-gather some bytes of weights, and to reduce some bytes of gradients. Experts stay split by ep.
function Bounds:data_parallel_seconds(candidate, weight_bytes, gradient_bytes)
  local prices, tp = self.prices, candidate.tp
  local shards = state_shards(candidate) / candidate.ep
  local copies = candidate.replicas * candidate.cp / candidate.ep / shards
  local gather = prices:collective("all_gather", weight_bytes, shards, tp)
  local reduce_scatter = prices:collective("reduce_scatter", gradient_bytes, shards, tp)
  local all_reduce = prices:collective("all_reduce", gradient_bytes / shards, copies, tp * shards)
  return gather, max(reduce_scatter, all_reduce)
end

-- The seconds that the stack spends on copying some bytes into and out of a collective.
function Bounds:copy_seconds(candidate, bytes) return 2 * candidate.switches.copies * bytes * self.prices.rates.byte end

-- FSDP gathers a layer for each of its two passes, and reduces its gradient. That may all overlap with the layer.
function Bounds:with_gathers(candidate, layer_seconds, weight_bytes)
  local gather, reduce = self:data_parallel_seconds(candidate, weight_bytes, weight_bytes)
  local copying = gather > 0 and self:copy_seconds(candidate, 3 * weight_bytes) or 0
  return max(layer_seconds + copying, 2 * gather + reduce)
end

-- What is left of a gather and a reduction once a step, when each overlaps with up to `overlap_seconds` of work.
function Bounds:exposed_seconds(candidate, weight_bytes, gradient_bytes, overlap_seconds)
  local switches = candidate.switches
  local gather, reduce = self:data_parallel_seconds(candidate, weight_bytes, gradient_bytes)
  local copying = gather > 0 and self:copy_seconds(candidate, weight_bytes) or 0
  if switches.overlap_gathers then gather = max(gather - overlap_seconds, 0) end
  if switches.overlap_gradients then reduce = max(reduce - overlap_seconds, 0) end
  return gather + reduce + copying
end

-- For how many layers the first stage holds activations at once: its own, for each micro-batch in flight.
local function layers_in_flight(candidate, micro_batches, own_layers)
  local pp = candidate.pp
  local in_flight = candidate.schedule == "gpipe" and micro_batches or min(micro_batches, pp)
  local has_long_warm_up = candidate.interleave > 1 and micro_batches >= 2 * pp
  local further = has_long_warm_up and (pp - 1) * min(layers_per_chunk(candidate)) or 0
  return in_flight * own_layers + further
end

---@param candidate table
---@return number seconds
---@return number bytes on a device of the first stage
function Bounds:of(candidate)
  if not candidate.fixed.pp then return 0, 0 end
  local model, costs = self.model, self:layer_costs(candidate)
  local micro_batches = candidate.global_batch / candidate.replicas / candidate.micro_batch
  local own_layers = layers_on_stage(candidate, 0)
  local gathers_each_layer = may_gather_each_layer(candidate)

  -- Counts of weights on a device of the first stage: those whose state it keeps, and those that it computes with.
  local ep = candidate.fixed.ep and candidate.ep or candidate.experts or 1
  local own_weights = model.least_weights[own_layers] / candidate.tp
  local state_weights, stage_weights = own_weights / state_shards(candidate), own_weights / ep
  local weight_size = self.prices.element_bytes
  local gradient_size = candidate.switches.wide_gradients and F32_BYTES or weight_size

  local once_a_step = UPDATE_BYTES * state_weights * self.prices.rates.byte
  if candidate.fixed.fsdp and gathers_each_layer then
    local layer_bytes = stage_weights / own_layers * weight_size -- The one stage has all layers, so this is their mean.
    local seconds = self:with_gathers(candidate, costs.mean_seconds, layer_bytes)
    costs = merged(costs, { mean_seconds = seconds })
  elseif candidate.fixed.fsdp then
    -- Weights can come in during the first micro-batches, and gradients go out during the last.
    local overlapping = min(candidate.interleave > 1 and 2 * candidate.pp or 1, micro_batches)
    local overlap_seconds = overlapping * own_layers * costs.mean_seconds
    once_a_step = once_a_step
      + self:exposed_seconds(candidate, stage_weights * weight_size, stage_weights * gradient_size, overlap_seconds)
  end
  local seconds = schedule_seconds(candidate, micro_batches, costs) + once_a_step

  local bytes = STATE_BYTES * state_weights + layers_in_flight(candidate, micro_batches, own_layers) * costs.saved_bytes
  if gathers_each_layer then
    bytes = bytes + F32_BYTES * state_weights -- The gradients are split as the state is.
  else
    local cast_size = weight_size < F32_BYTES and weight_size or 0
    bytes = bytes + (cast_size + gradient_size) * stage_weights
  end
  return seconds, max(bytes, model:largest_tensor_bytes(candidate))
end

---@param candidate table
---@return string|false key of its layer, if that is fixed and no estimate has measured it
---@return boolean would_measure whether an estimate of the candidate would. With all-gathers in it, it would not
function Bounds:unmeasured_layer(candidate)
  local key = candidate.fixed.sequence_parallel and layer_key(candidate, candidate.sequence_parallel) or false
  return not self.measured[key] and key, not may_gather_each_layer(candidate)
end

---Tightens the bounds by what an estimate has found.
---@param leaf table
---@param estimate table from evaluate.lua
function Bounds:record(leaf, estimate)
  local key, would_measure = self:unmeasured_layer(leaf)
  if key and would_measure then self.measured[key] = self.model:summary(estimate.kinds, estimate.head_seconds) end
end

---@param settings table from `read` in estimate/settings.lua
---@return table bounds with the `capacity` of a device
return function(settings)
  local model = new_model(settings)
  local bounds = { model = model, prices = model.prices, computed = {}, measured = {} }
  bounds.capacity = model.prices.rates.capacity
  return setmetatable(bounds, Bounds)
end
