-- How the results of a search of serving are shown.
local _, host = ...
local candidates, listing = host.load("serving/candidates"), host.load("common/listing")
local format = {}

local FLAGS = {
  "model", "backend", "dtype", "matmul_dtype", "quantize", "kv_dtype", "engine",
  "prompt", "output", "spread", "prefix", "trace", "time_unit", "rate", "seed",
  "tp", "pp", "ep", "replicas", "max_batch", "max_tokens",
}

---The command for a POSIX shell that makes a prediction again, unless its chip is a script's or a host's own.
---@param settings ServingSettings
---@return string?
function format.command(settings)
  return listing.command("tlua serving", FLAGS, settings, { tp = 1, pp = 1, ep = 1 })
end

local function seconds_text(seconds)
  if seconds >= 1000 then return ("%.0f s"):format(seconds) end
  return seconds < 0.9995 and ("%.3g ms"):format(1000 * seconds) or ("%.3g s"):format(seconds)
end

local function goal_text(goal)
  local limits = {}
  for _, key in ipairs { "ttft", "tpot" } do
    local limit = goal["max_" .. key]
    if limit then table.insert(limits, ("%s within %s"):format(key:upper(), seconds_text(limit))) end
  end
  return ("p%d %s"):format(goal.percentile, table.concat(limits, " and "))
end

local function cost_text(report)
  if report.cost_per_million then return ("$%.3g"):format(report.cost_per_million) end
  return ("%.3g h"):format(report.device_hours_per_million)
end

---@param results ServingResult[]
---@param goal table
---@return string
function format.table(results, goal)
  local percentile = "p" .. goal.percentile
  local function cells_of(result)
    local report, settings = result.report, result.settings
    return {
      report.devices, settings.replicas, settings.tp, settings.pp, settings.ep, settings.max_batch, settings.max_tokens,
      seconds_text(report.ttft[percentile]),
      report.tpot and seconds_text(report.tpot[percentile]) or "-",
      ("%.3g"):format(report.max_rate),
      cost_text(report),
      report.bottleneck,
    }
  end
  local heading = {
    "devices", "replicas", "tp", "pp", "ep", "batch", "tokens", "TTFT", "TPOT", "max rate", "1M out", "bottleneck",
  }
  local best = results[1].report
  local title = ("Predictions for %s with %s, the fewest devices first"):format(best.backend, goal_text(goal))
  local lines = { listing.table(title, heading, results, cells_of) }
  for _, note in ipairs(best.notes) do table.insert(lines, (#lines == 1 and "\n" or "") .. "Note on 1: " .. note) end
  return table.concat(lines, "\n")
end

local function layout_text(choice)
  return ("tp=%d pp=%d ep=%d replicas=%d"):format(choice.tp, choice.pp, choice.ep, choice.replicas)
end

-- What a report fails, and the figures of that.
local function misses(report, goal)
  if not report.fits then return "the model and its requests do not fit", report.problem end
  if not report.sustainable then return "the rate is not sustained", report.problem end
  local failed, figures = {}, {}
  for _, latency in ipairs(candidates.latencies(report, goal)) do
    if latency.seconds > latency.limit then table.insert(failed, latency.name) end
    table.insert(figures, ("p%d %s %s"):format(goal.percentile, latency.name, seconds_text(latency.seconds)))
  end
  return ("the limit on %s fails"):format(table.concat(failed, " and on ")), table.concat(figures, ", ")
end

---Says why nothing meets a goal.
---@param closest ServingResult
---@param goal table
---@param beyond? table the best choice that meets it on a larger cluster
---@return string
function format.failure(closest, goal, beyond)
  local failed, figures = misses(closest.report, goal)
  local lines = {
    ("Nothing on %s has %s: %s."):format(closest.report.backend, goal_text(goal), failed),
    ("The closest is %s: %s."):format(layout_text(closest.settings), figures),
  }
  if closest.command then table.insert(lines, "  " .. closest.command) end
  if beyond then
    local advice = "It takes %d devices, as %s."
    table.insert(lines, advice:format(candidates.devices(beyond), layout_text(beyond)))
  elseif closest.report.fits then
    table.insert(lines, "More replicas would not meet it either; try narrower dtypes, a faster chip or looser limits.")
  end
  return table.concat(lines, "\n")
end

return format
