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

-- An estimate takes about as long as the model's kinds of layer have tensors, so that is the unit of a search's work.
local WORK = 1600
local FEWEST_ESTIMATES, ESTIMATES_PER_RESULT = 40, 4

---@class SearchSettings: EstimateSettings
---@field count? integer How many results are wanted; 10 by default.
---@field max_estimates? integer It stops after about so many; by default a few seconds' worth.
---@field quiet? boolean Shows no progress.

---@class SearchResult
---@field settings EstimateSettings
---@field report Report
---@field bottleneck string
---@field command? string It makes the same estimate from a shell.

-- Returns the settings that the user gave for the estimates, and the same with all defaults.
local function read(options)
  local given = merged(options)
  given.count, given.max_estimates, given.quiet = nil, nil, nil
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

-- Calls `f(evaluate_all)`. Other Lua states do not know an architecture that a script has registered.
local function with_workers(config, f)
  if not host.load("models/architectures").is_registered(config.family) then
    return host.parallel("search/evaluate", f)
  end
  return f(function(jobs)
    local estimates = {}
    for i, job in ipairs(jobs) do estimates[i] = host.load("search/evaluate")(job) end
    return estimates
  end)
end

local function result_of(leaf)
  local settings = space.settings(leaf)
  local report = tl.estimate(merged(settings, { advice = false })) -- No other layout is better.
  return {
    settings = settings, report = report, bottleneck = format.bottleneck(report), command = format.command(settings),
  }
end

local function default_max_estimates(bounds, count)
  local tensors = 0
  for _, weights in ipairs(bounds.placement.weights) do tensors = tensors + weights.tensors end
  return math.max(math.floor(WORK / math.max(tensors, 1)), FEWEST_ESTIMATES, ESTIMATES_PER_RESULT * count)
end

-- What a device has left for the framework's allocator.
local function capacity_of(settings)
  local spec = settings.backend:spec()
  return spec.memory - spec.runtime_memory
end

-- Returns the fastest leaves, and a text to show in place of their table or after it.
local function solve(settings, problem, progress)
  local fastest, is_proven, estimates = branch_and_bound(merged(problem, { progress = progress }))
  local note = not is_proven and format.cut_short(estimates) or nil
  if #fastest > 0 then return fastest, note end
  local advice, leanest = host.load("search/advice")(settings, problem, is_proven)
  return { leanest }, advice or note
end

---Searches the degrees of parallelism, micro_batch, interleave, sequence_parallel and recompute, other than
---those that are given. The list prints as a table. If nothing fits it is empty, and says what would.
---@param options SearchSettings
---@return SearchResult[] results the fastest first
local function search(options)
  if type(options) ~= "table" then fail("it takes a table of settings, got %s", type(options)) end
  local given, settings = read(options)
  local count, bounds = check.argument("search", "count", options.count or DEFAULT_COUNT, COUNT), new_bounds(settings)
  local max_estimates = options.max_estimates or default_max_estimates(bounds, count)
  local problem = {
    root = space.root(settings, given, settings.backend:count()),
    bounds = bounds,
    objective = "seconds",
    capacity = capacity_of(settings),
    count = count,
    max_estimates = check.argument("search", "max_estimates", max_estimates, check.count),
  }
  local bar = tl.progress(100, { label = "searching", quiet = options.quiet })
  local function show_progress(estimates)
    bar:update(math.floor(99 * math.min(estimates / max_estimates, 1)), estimates .. " estimates")
  end

  return with_workers(settings.config, function(evaluate_all)
    function problem.estimate_all(leaves)
      local jobs = {}
      for i, leaf in ipairs(leaves) do jobs[i] = for_worker(leaf) end
      return evaluate_all(jobs)
    end
    local fastest, note = solve(settings, problem, show_progress)
    local results = {}
    for i, leaf in ipairs(fastest) do results[i] = result_of(leaf) end
    bar:update(100)
    local text = #results > 0 and format.table(results, note) or note
    return setmetatable(results, { __tostring = function() return text end })
  end)
end

return search
