-- Searches the settings of tl.estimate for the fastest that fit.
local tl, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged
local read_settings = host.load("estimate/settings").read
local branch_and_bound, new_bounds = host.load("search/branch_and_bound"), host.load("search/bounds")
local format, space = host.load("search/format"), host.load("search/space")

local function fail(message, ...) host.fail("search", message:format(...)) end

local DEFAULT_COUNT, MAX_COUNT = 10, 1000

local COUNT = check.numbers("a whole number from 1 to " .. MAX_COUNT, function(n)
  return n % 1 == 0 and n >= 1 and n <= MAX_COUNT
end)

---@class SearchSettings: EstimateSettings
---@field count? integer How many results are wanted; 10 by default.
---@field quiet? boolean Shows no progress.

---@class SearchResult
---@field settings EstimateSettings
---@field report Report
---@field bottleneck string
---@field command? string It makes the same estimate from a shell.

-- Returns the settings that the user gave for the estimates, and the same with all defaults.
local function read(options)
  local given = merged(options)
  given.count, given.quiet = nil, nil
  local settings = read_settings(given)
  local backend = settings.backend
  if backend:count() == 0 then
    fail('backend %s has any number of devices; give a cluster, such as backend = "h100_64"', backend:name())
  end
  given.backend = given.backend or backend:name()
  return given, settings
end

-- A worker has a Lua state of its own, which knows neither the user's files nor their chips by name.
local function for_worker(leaf)
  return merged(space.settings(leaf), { model = leaf.config, backend = leaf.backend })
end

-- Calls `f(evaluate_all, workers)`. Other Lua states do not know an architecture that a script has registered.
local function with_workers(config, f)
  if not host.load("models/architectures").is_registered(config.family) then
    return host.parallel("search/evaluate", f)
  end
  return f(function(jobs)
    local estimates = {}
    for i, job in ipairs(jobs) do estimates[i] = host.load("search/evaluate")(job) end
    return estimates
  end, 1)
end

local function result_of(leaf)
  local settings = space.settings(leaf)
  local report = tl.estimate(merged(settings, { advice = false })) -- No other layout is better.
  return {
    settings = settings, report = report, bottleneck = format.bottleneck(report), command = format.command(settings),
  }
end

---Searches the degrees of parallelism, micro_batch, interleave, sequence_parallel and recompute, other than
---those that are given. The list prints as a table. If nothing fits it is empty, and says what would.
---@param options SearchSettings
---@return SearchResult[] results the fastest first
local function search(options)
  if type(options) ~= "table" then fail("it takes a table of settings, got %s", type(options)) end
  local given, settings = read(options)
  local count = check.argument("search", "count", options.count or DEFAULT_COUNT, COUNT)
  local bounds = new_bounds(settings)
  local bar = tl.progress(100, { label = "searching", quiet = options.quiet })
  local function show_progress(fraction, estimates) bar:update(math.floor(99 * fraction), estimates .. " estimates") end

  return with_workers(settings.config, function(evaluate_all, workers)
    local root = space.root(settings, given, settings.backend:count())
    local problem = { root = root, bounds = bounds, count = count, workers = workers }
    function problem.score(seconds, bytes) return bytes <= bounds.capacity and seconds or nil end
    function problem.estimate_all(leaves)
      local jobs = {}
      for i, leaf in ipairs(leaves) do jobs[i] = for_worker(leaf) end
      return evaluate_all(jobs)
    end

    local fastest = branch_and_bound(merged(problem, { progress = show_progress }))
    local results = {}
    for i, leaf in ipairs(fastest) do results[i] = result_of(leaf) end
    bar:update(100)
    local text = #results > 0 and format.table(results) or host.load("search/advice")(settings, problem)
    return setmetatable(results, { __tostring = function() return text end })
  end)
end

return search
