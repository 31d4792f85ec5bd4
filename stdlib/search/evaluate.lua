-- One estimate of a search, cut down to what the search asks of it. It runs on a worker.
local _, host = ...
local settings, step = host.load("estimate/settings"), host.load("estimate/step")

local function both_passes(part) return part.forward_seconds + part.backward_seconds end

---@param given EstimateSettings
---@return table estimate the `seconds` and peak `bytes` of the step, and the `costs` of its layer, as in layer.lua
return function(given)
  local report = step(settings.complete(given), false)
  local layer, head = report.parts[2], report.parts[#report.parts] -- The first part is the embedding.
  return {
    seconds = report.step_seconds,
    bytes = report.peak_bytes,
    costs = { layer_seconds = both_passes(layer), head_seconds = both_passes(head), saved_bytes = layer.kept_bytes },
  }
end
