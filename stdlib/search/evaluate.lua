-- One estimate of a search, cut down to what the search asks of it. It runs on a worker.
local _, host = ...
local settings, step = host.load("estimate/settings"), host.load("estimate/step")

local function both_passes(part) return part.forward_seconds + part.backward_seconds end

-- The least that any part of each kind of layer has cost.
local function layer_costs(kinds, layer_of_part, parts)
  local costs = {}
  for i, kind in ipairs(kinds) do
    costs[i] = { seconds = math.huge, saved_bytes = math.huge }
    for number, layer in ipairs(layer_of_part) do
      if layer == kind then
        costs[i].seconds = math.min(costs[i].seconds, both_passes(parts[number]))
        costs[i].saved_bytes = math.min(costs[i].saved_bytes, parts[number].kept_bytes)
      end
    end
  end
  return costs
end

---@param given EstimateSettings
---@return table estimate the `seconds` and peak `bytes` of the step, the LayerCosts of its `kinds`, and `head_seconds`
return function(given)
  local complete = settings.complete(given)
  local report, layer_of_part = step(complete, false)
  local parts = report.parts
  return {
    seconds = report.step_seconds,
    bytes = report.peak_bytes,
    kinds = layer_costs(complete.definition.kinds, layer_of_part, parts),
    head_seconds = both_passes(parts[#parts]),
  }
end
