-- Searches the settings of tl.estimate for the fastest that fit.
local tl, host = ...
local settings, space, show = host.load("estimate/settings"), host.load("search/space"), host.load("search/table")
local best_of, bounds_of = host.load("search/best"), host.load("search/bounds")

local function fail(message, ...) host.fail("search", message:format(...)) end

local MOST_DEVICES, MOST_RESULTS = 2 ^ 20, 1000

-- Where the bounds on memory are loose, it takes thousands of estimates to prove that a cluster is too small.
local MOST_ESTIMATES = 64

---@class SearchSettings: EstimateSettings
---@field count? integer How many results are wanted; 10 by default.
---@field quiet? boolean Shows no progress.

---@class SearchResult
---@field settings EstimateSettings
---@field report Report
---@field bottleneck string
---@field command? string It makes the same estimate from a shell.

local function read(given)
  if type(given) ~= "table" then fail("it takes a table of settings, got %s", type(given)) end
  local pinned = {}
  for key, value in pairs(given) do pinned[key] = value end
  pinned.count, pinned.quiet = nil, nil
  local s, count = settings.read(pinned), given.count or 10
  if type(count) ~= "number" or not (count >= 1 and count <= MOST_RESULTS) or count % 1 ~= 0 then
    fail("count must be a whole number from 1 to %d, got %s", MOST_RESULTS, host.describe(count))
  elseif s.backend:count() == 0 then
    fail('backend %s has any number of devices; give a cluster, such as backend = "h100_64"', s.backend:name())
  end
  pinned.backend = pinned.backend or s.backend:name()
  return s, pinned, count
end

-- Says what comes closest to fitting, and how many devices would do. Memory does not depend on the
-- chip, so larger clusters are tried on cpu, which has any number of devices.
local function advice(s, quest, pinned)
  local capacity, devices = quest.bounds.capacity, s.backend:count()
  quest.count, quest.score = 1, function(_, bytes) return bytes end
  local closest = best_of(quest)[1]
  if not closest then
    return ("No layout uses all %d devices: dp*fsdp must divide global_batch, and tp, pp and cp the heads, layers and "
      .. "sequence. Change global_batch, the cluster, or a degree that you gave."):format(devices)
  end
  local text = ("Nothing fits in %s. The closest is predicted to need %s:\n  %s\n"):format(show.gigabytes(capacity),
    show.gigabytes(closest.trial.bytes), show.command(space.settings(closest)) or show.degrees(closest))
  s.backend, quest.first, quest.most = tl.backend("cpu"), true, MOST_ESTIMATES
  quest.score = function(_, bytes) return bytes <= capacity and bytes or nil end
  local too_few, proven = devices, true
  while 2 * devices <= MOST_DEVICES do
    devices = 2 * devices
    quest.root, quest.bounds = space.root(s, pinned, devices), bounds_of(s)
    local found, sure = best_of(quest)
    if found[1] then return text .. ("It would fit on %d devices, but not on %d."):format(devices, too_few) end
    too_few, proven = sure and devices or too_few, proven and sure
  end
  return text .. (proven and "More devices would not help" or "No larger cluster was found that it fits on")
    .. ": shorten seq, or give fewer settings."
end

---Searches the degrees of parallelism, micro_batch, interleave, sequence_parallel and recompute, other than
---those that are given. The list prints as a table. If nothing fits it is empty, and says what would.
---@param given SearchSettings
---@return SearchResult[] results the fastest first
local function search(given)
  local s, pinned, count = read(given)
  local bounds, bar = bounds_of(s), tl.progress(100, { label = "searching", quiet = given.quiet })
  return host.crew("search/trial", function(map, cores)
    local quest = { root = space.root(s, pinned, s.backend:count()), bounds = bounds, count = count, cores = cores }
    function quest.score(seconds, bytes) return bytes <= bounds.capacity and seconds or nil end
    function quest.progress(share, estimates) bar:update(math.floor(99 * share), estimates .. " estimates") end
    function quest.try(choices)
      local all = {}
      for i, c in ipairs(choices) do
        all[i] = space.settings(c)
        all[i].model, all[i].backend = s.config, s.backend
      end
      return map(all)
    end

    local results = {}
    for i, c in ipairs(best_of(quest)) do
      local own = space.settings(c)
      local report = tl.estimate(own)
      results[i] = {
        settings = own, report = report, bottleneck = show.bottleneck(report), command = show.command(own),
      }
    end
    bar:update(100)
    function quest.progress() end
    local text = #results > 0 and show.table(results) or advice(s, quest, pinned)
    return setmetatable(results, { __tostring = function() return text end })
  end)
end

return search
