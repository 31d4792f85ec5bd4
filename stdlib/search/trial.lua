-- One estimate of a search, cut down to what the search asks of it.
local _, host = ...
local settings, step = host.load("estimate/settings"), host.load("estimate/step")

---@param given EstimateSettings
---@return { seconds: number, bytes: number, layer: number, head: number, kept: number }
return function(given)
  local r = step(settings.complete(given), false)
  local parts = r.parts
  local layer, head = parts[2], parts[#parts]
  return {
    seconds = r.step_seconds, bytes = r.peak_bytes, kept = layer.kept_bytes,
    layer = layer.forward_seconds + layer.backward_seconds, head = head.forward_seconds + head.backward_seconds,
  }
end
