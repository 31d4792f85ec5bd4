-- The layouts that a search of serving tries, and the order of its results.
local _, host = ...
local settings_of = host.load("serving/settings")
local candidates = { MOST_REPLICAS = 2 ^ 16 }

local TENSOR_DEGREES, STAGES = { 1, 2, 4, 8, 16, 32, 64 }, { 1, 2, 3, 4, 8, 16 }

-- A replica that is this many times as large as the smallest one that meets the goal only adds traffic.
local LARGEST_USEFUL = 4

local function replica_devices(layout) return layout.tp * layout.pp end

---@param choice { tp: integer, pp: integer, replicas: integer }
---@return integer
function candidates.devices(choice) return choice.replicas * replica_devices(choice) end

-- Of two layouts of one size, the one with fewer stages is simpler to run, and then the one with less ep.
local function is_smaller(a, b)
  if replica_devices(a) ~= replica_devices(b) then return replica_devices(a) < replica_devices(b) end
  if a.pp ~= b.pp then return a.pp < b.pp end
  return a.ep < b.ep
end

---The layouts of a replica that the model and the cluster allow, the smallest first.
---@param settings table
---@param given ServingSettings whose degrees are kept
---@return { tp: integer, pp: integer, ep: integer }[]
function candidates.layouts(settings, given)
  local layouts, devices, first_problem = {}, settings.backend:count(), nil
  local function try(layout)
    local problem = settings_of.layout_problem(settings, layout)
    if not problem and replica_devices(layout) > devices then
      problem = ("tp*pp is %d, but the cluster has %d devices"):format(replica_devices(layout), devices)
    end
    first_problem = first_problem or problem
    if not problem then table.insert(layouts, layout) end
  end
  for _, tp in ipairs(given.tp and { given.tp } or TENSOR_DEGREES) do
    for _, pp in ipairs(given.pp and { given.pp } or STAGES) do
      try { tp = tp, pp = pp, ep = given.ep or 1 }
      if not given.ep and tp > 1 then try { tp = tp, pp = pp, ep = tp } end
    end
  end
  if #layouts == 0 then host.fail(settings.caller, first_problem) end
  table.sort(layouts, is_smaller)
  return layouts
end

---The most replicas of a layout that would still be among the best results.
---@param layout table
---@param found table[] the choices so far, in order
---@param count integer of results that are wanted
---@return integer
function candidates.most_replicas(layout, found, count)
  for _, choice in ipairs(found) do
    if replica_devices(layout) > LARGEST_USEFUL * replica_devices(choice) then return 0 end
  end
  if not found[count] then return candidates.MOST_REPLICAS end
  return math.floor((candidates.devices(found[count]) - 1) / replica_devices(layout))
end

---Adds a choice after those that have no more devices.
---@param found table[]
---@param choice table
function candidates.insert(found, choice)
  local place = #found + 1
  while place > 1 and candidates.devices(found[place - 1]) > candidates.devices(choice) do place = place - 1 end
  table.insert(found, place, choice)
end

---The latencies of a report that a goal limits.
---@param report ServingReport
---@param goal table
---@return { name: string, seconds: number, limit: number }[]
function candidates.latencies(report, goal)
  local latencies = {}
  for _, key in ipairs { "ttft", "tpot" } do
    local limit = goal["max_" .. key]
    if limit and report[key] then
      table.insert(latencies, { name = key:upper(), seconds = report[key]["p" .. goal.percentile], limit = limit })
    end
  end
  return latencies
end

-- How far a report is from a goal: the first of three steps that it fails, and by how much.
local function distance(report, goal)
  if not report.fits then return 3, report.memory.weight_bytes - report.memory.cache_bytes end
  if not report.sustainable then return 2, -report.max_rate end
  local worst = 0
  for _, latency in ipairs(candidates.latencies(report, goal)) do
    worst = math.max(worst, latency.seconds / latency.limit)
  end
  return 1, worst
end

---Whether one report misses a goal by less than another. To fit comes first, then to keep up, and then the latencies.
---@param a ServingReport
---@param b ServingReport
---@param goal table
---@return boolean
function candidates.is_closer(a, b, goal)
  local step_of_a, amount_of_a = distance(a, goal)
  local step_of_b, amount_of_b = distance(b, goal)
  if step_of_a ~= step_of_b then return step_of_a < step_of_b end
  return amount_of_a < amount_of_b
end

return candidates
