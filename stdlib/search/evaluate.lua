-- One estimate of a search, cut down to what the search asks of it. It runs on a worker.
local _, host = ...
local settings, step = host.load("estimate/settings"), host.load("estimate/step")

local function both_passes(part) return part.forward_seconds + part.backward_seconds end

-- The least that any part of a kind of layer has cost.
local function costs_of(kind, layer_of_part, parts)
  local costs = { seconds = math.huge, forward_seconds = math.huge, saved_bytes = math.huge }
  for number, layer in ipairs(layer_of_part) do
    if layer == kind then
      costs.seconds = math.min(costs.seconds, both_passes(parts[number]))
      costs.forward_seconds = math.min(costs.forward_seconds, parts[number].forward_seconds)
      costs.saved_bytes = math.min(costs.saved_bytes, parts[number].kept_bytes)
    end
  end
  return costs
end

---@param given EstimateSettings
---@return table estimate the step's `seconds` and reserved `bytes`, the LayerCosts of its `kinds`, and `head_seconds`
return function(given)
  local complete = settings.complete(given)
  local report, layer_of_part = step(complete, false)
  local parts, kinds = report.parts, {}
  for i, kind in ipairs(complete.definition.kinds) do kinds[i] = costs_of(kind, layer_of_part, parts) end
  return {
    seconds = report.step_seconds,
    bytes = report.reserved_bytes,
    kinds = kinds,
    head_seconds = both_passes(parts[#parts]),
  }
end
