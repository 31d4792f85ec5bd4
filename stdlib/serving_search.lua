-- Searches the settings of tl.serving for the fewest devices that serve a rate within limits on the latencies.
local _, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged
local settings_of, deployment_of = host.load("serving/settings"), host.load("serving/deployment")
local candidates, format = host.load("serving/candidates"), host.load("serving/format")
local notes_of = host.load("serving/notes")

local CALLER = "serving_search"

local function fail(message, ...) host.fail(CALLER, message:format(...)) end

---@class ServingSearchSettings: ServingSettings
---@field max_ttft? number The limit on the time to first token, in seconds.
---@field max_tpot? number The limit on the time per output token.
---@field percentile? 50|90|99 The share of requests that must be within each limit; 90 by default.
---@field count? integer How many results are wanted; 5 by default.

---@class ServingResult
---@field settings ServingSettings
---@field report ServingReport
---@field command? string It makes the same prediction from a shell.

local GOAL = { max_ttft = false, max_tpot = false, percentile = 90, count = 5 }
local GOAL_KINDS = {
  max_ttft = check.positive,
  max_tpot = check.positive,
  percentile = check.numbers("50, 90 or 99", function(n) return n == 50 or n == 90 or n == 99 end),
  count = check.count,
}

local NOT_SEARCHED = {
  concurrency = "the search is for a rate",
  static = "the search is for a rate",
  replicas = "the search finds the fewest",
  prefill = "the search is of one pool",
}

-- Returns the goal, and the settings that are given for each prediction.
local function split(options)
  if type(options) ~= "table" then fail("it takes a table of settings, got %s", host.describe(options)) end
  local of_goal, given = {}, merged(options)
  for key in pairs(GOAL) do of_goal[key], given[key] = options[key], nil end
  for key, reason in pairs(NOT_SEARCHED) do
    check.argument(CALLER, key, given[key] or nil, check.absent(reason))
  end
  local goal = check.options(CALLER, of_goal, GOAL, GOAL_KINDS)
  if not (goal.max_ttft or goal.max_tpot) then fail("give a limit in seconds: max_ttft, max_tpot or both") end
  return goal, given
end

local function check_load_and_cluster(settings)
  local is_timed = settings.rate or settings.requests and host.serving.has_times(settings.requests)
  if not is_timed then fail("rate is missing: give the requests a second, or a trace with times") end
  if settings.backend:count() == 0 then
    fail('backend %s has any number of devices; give a cluster, such as backend = "h100_64"', settings.backend:name())
  end
end

-- Lists the choices of a layout and a size that meet the goal, the fewest devices first. Some may exceed the cluster.
local function sized(read, given, goal, layouts)
  local switches = type(given.engine) == "table" and given.engine or {}
  local limits = {
    ttft = goal.max_ttft or 0, tpot = goal.max_tpot or 0, percentile = goal.percentile,
    tune_batch = not (given.max_batch or switches.max_batch),
    tune_tokens = not (given.max_tokens or switches.max_tokens),
  }
  local found = {}
  for _, layout in ipairs(layouts) do
    local most = candidates.most_replicas(layout, found, goal.count)
    local settings = most > 0 and settings_of.laid_out(merged(read, layout, { replicas = 1 }))
    local size = settings and host.serving.fewest(deployment_of(settings), limits, most)
    if size then candidates.insert(found, merged(layout, size)) end
  end
  return found
end

local function result_of(read, given, choice, with_curve)
  local settings = merged(given, choice, { backend = given.backend or read.backend:name() })
  local complete = settings_of.laid_out(merged(read, choice))
  local report = host.serving.predict(deployment_of(complete), complete.shown, notes_of(complete), with_curve)
  return { settings = settings, report = report, command = format.command(settings) }
end

-- The result that misses the goal by least, when each layout has the whole cluster.
local function closest(read, given, goal, layouts)
  local best
  for _, layout in ipairs(layouts) do
    local replicas = math.min(math.floor(read.backend:count() / (layout.tp * layout.pp)), candidates.MOST_REPLICAS)
    local result = result_of(read, given, merged(layout, { replicas = replicas }), false)
    if not best or candidates.is_closer(result.report, best.report, goal) then best = result end
  end
  return best
end

---Searches tp, pp, ep, replicas, max_batch and max_tokens, other than those that are given. The list prints as a table.
---If nothing meets the limits it is empty, says which one fails, and has the `closest` result.
---@param options ServingSearchSettings
---@return ServingResult[] results the fewest devices first
local function serving_search(options)
  local goal, given = split(options)
  local read = settings_of.read(CALLER, given)
  check_load_and_cluster(read)
  local layouts = candidates.layouts(read, given)
  local found, results = sized(read, given, goal, layouts), {}
  for i, choice in ipairs(found) do
    local is_within_cluster = candidates.devices(choice) <= read.backend:count()
    if is_within_cluster and i <= goal.count then results[i] = result_of(read, given, choice, read.curve and i == 1) end
  end
  if #results == 0 then results.closest = closest(read, given, goal, layouts) end
  local text = results.closest and format.failure(results.closest, goal, found[1]) or format.table(results, goal)
  return setmetatable(results, { __tostring = function() return text end })
end

return serving_search
