-- Lower bounds on the time and memory of every layout that a candidate can become. They only prune and order: every
-- figure that a search shows comes from an estimate. Those of the layers are in model.lua, and of the weights in
-- state.lua.
local _, host = ...
local new_model, new_placement = host.load("search/model"), host.load("search/placement")
local state = host.load("search/state")
local max, min = math.max, math.min

local DEFERS_WEIGHT_GRADIENTS = { zero_bubble = true, dualpipe = true }

local Bounds = {}
Bounds.__index = Bounds

-- The sum of one field of the costs, over some layers of each kind.
local function total(costs, field, layers)
  local sum = 0
  for i = 1, #layers do sum = sum + layers[i] * costs[i][field] end
  return sum
end

-- A stage cannot start until a micro-batch has reached it, nor the step end until the last has gone back. Where the
-- gradients of the weights are put off, they may fill the second wait.
function Bounds:schedule_seconds(candidate, micro_batches, costs, stages)
  local defers = DEFERS_WEIGHT_GRADIENTS[candidate.schedule]
  local waits_for = defers and "forward_seconds" or "seconds"
  local handover = candidate.pp > 1 and candidate.switches.handover or 0
  local handovers = candidate.schedule == "dualpipe" and 2 or 2 * candidate.interleave
  local seconds = total(costs, waits_for, self.placement.totals) -- The trip of one micro-batch.
  for _, stage in ipairs(stages) do
    local trip = total(costs, waits_for, stage.before) + stage.index * handover * (defers and 1 or 2)
    local work = total(costs, "seconds", stage.layers) + stage.heads * costs.head_seconds + handovers * handover
    seconds = max(seconds, trip + micro_batches * work)
  end
  return seconds
end

-- The one stage of FSDP gathers each layer for each micro-batch.
function Bounds:gathering_seconds(candidate, micro_batches, costs, groups)
  local seconds = costs.head_seconds
  for i, count in ipairs(self.placement.totals) do
    local weights = self.placement.weights[i]
    seconds = seconds + count * state.with_gathers(self.prices, candidate, groups, weights, costs[i].seconds)
  end
  return micro_batches * seconds
end

-- Weights can come in during the first micro-batches, and gradients go out during the last.
function Bounds:once_a_step_seconds(candidate, micro_batches, costs, groups, stage)
  local seconds = state.update_seconds(self.prices, candidate, groups, stage)
  if not candidate.fixed.fsdp or state.may_gather_each_layer(candidate) then return seconds end
  local is_drawn_out = candidate.interleave > 1 or DEFERS_WEIGHT_GRADIENTS[candidate.schedule]
  local overlapping = min(is_drawn_out and 2 * candidate.pp or 1, micro_batches)
  local overlap_seconds = overlapping * (total(costs, "seconds", stage.layers) + stage.heads * costs.head_seconds)
  return seconds + state.exposed_seconds(self.prices, candidate, groups, stage, overlap_seconds)
end

-- For how many micro-batches a stage holds activations at the end of its warm-up: in its first chunk, in those between,
-- and in its last. Interleaving takes a group of them through each round.
local function in_flight(candidate, micro_batches, index)
  local pp, later_stages = candidate.pp, candidate.pp - 1 - index
  if candidate.schedule == "gpipe" then return micro_batches, micro_batches, micro_batches end
  if candidate.schedule == "dualpipe" then
    local way_back = min(micro_batches, index + 1)
    return min(micro_batches, pp + later_stages), way_back, way_back
  end
  if candidate.interleave == 1 then
    local all = min(micro_batches, later_stages + 1)
    return all, all, all
  end
  local group, further = math.ceil(micro_batches / max(math.floor(micro_batches / pp), 1)), 2 * later_stages + 1
  return min(micro_batches, max(group, further)), group, min(group, further)
end

local function activation_bytes(candidate, micro_batches, costs, stage, logits_bytes)
  local working = stage.heads * logits_bytes
  for i = 1, #costs do
    if stage.layers[i] > 0 then working = max(working, costs[i].working_bytes) end
  end
  if candidate.simulator.offload_activations then return working end
  local in_first, between, in_last = in_flight(candidate, micro_batches, stage.index)
  local function saved(layers) return total(costs, "saved_bytes", layers) end
  local first, last = saved(stage.chunks[1]), saved(stage.chunks[#stage.chunks])
  return between * saved(stage.layers) + (in_first - between) * first + (in_last - between) * last + working
end

---@param candidate table
---@param for_guess? boolean asks for the closed form that a guess scales, which no estimate changes
---@return { seconds: number, bytes: number } bound the bytes are those of the fullest device
function Bounds:of(candidate, for_guess)
  local costs, stages = self.model:costs(candidate, for_guess), self.placement:of(candidate)
  local micro_batches = candidate.global_batch / candidate.replicas / candidate.micro_batch
  local logits_bytes = self.model:logits_bytes(candidate, for_guess)
  if not candidate.fixed.pp then
    local work = total(costs, "seconds", self.placement.totals) + costs.head_seconds
    return { seconds = micro_batches * work, bytes = logits_bytes }
  end

  local groups, bytes = state.groups(candidate), 0
  for _, stage in ipairs(stages) do
    local lasting = state.bytes(self.prices, candidate, groups, stage)
    bytes = max(bytes, lasting + activation_bytes(candidate, micro_batches, costs, stage, logits_bytes))
  end
  local gathers_each_layer = candidate.fixed.fsdp and state.may_gather_each_layer(candidate)
  local seconds = gathers_each_layer and self:gathering_seconds(candidate, micro_batches, costs, groups)
    or self:schedule_seconds(candidate, micro_batches, costs, stages)
  -- The first stage starts the step and ends it.
  local around = self:once_a_step_seconds(candidate, micro_batches, costs, groups, stages[1])
  return { seconds = seconds + around, bytes = bytes }
end

---@param settings table from `read` in estimate/settings.lua
---@return table bounds with the `model` whose layers estimates measure
return function(settings)
  local model = new_model(settings)
  return setmetatable({ model = model, prices = model.prices, placement = new_placement(settings.definition) }, Bounds)
end
