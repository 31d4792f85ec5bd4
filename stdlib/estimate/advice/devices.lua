-- Changes of the settings that hand devices from one degree of parallelism to another.
local devices = {}

---With tp = 8 and dp = 2, a factor of 4 from tp to dp gives { tp = 2, dp = 8 }.
---@param settings table
---@param from string
---@param to string
---@param factor number
---@return table? changes nil unless the factor is above 1 and divides the first degree
function devices.moved(settings, from, to, factor)
  if factor <= 1 or factor % 1 ~= 0 or settings[from] % factor ~= 0 then return nil end
  local changes = { [from] = settings[from] / factor, [to] = settings[to] * factor }
  if changes.pp == 1 and settings.interleave > 1 then changes.interleave = 1 end
  if changes.pp == 1 and settings.schedule ~= "1f1b" then changes.schedule = "1f1b" end
  return changes
end

---The degree of data parallelism that the settings lean on.
---@param settings table
---@return "dp"|"fsdp"
function devices.data_degree(settings) return settings.fsdp > 1 and "fsdp" or "dp" end

return devices
