-- Compares estimates with the published training runs of runs.json.
local constants = require "constants"
local runs = {}

---@class Run
---@field name string
---@field source string
---@field stack string The name of the one that it is like.
---@field cluster table
---@field settings EstimateSettings
---@field step_seconds? number
---@field peak_bytes? integer
---@field reserved_bytes? integer
---@field assumed? string[] The settings that its source does not state.
---@field more_memory? string Why it had room that its settings do not show.

---What may have been measured.
runs.FIGURES = { "step_seconds", "peak_bytes", "reserved_bytes" }

-- Fewer measured layouts than this say little about a ranking.
local MIN_LAYOUTS = 3

---The path of a file, from this folder.
---@param name string
---@return string
function runs.path(name) return debug.getinfo(1, "S").source:match("^@?(.-)[^/\\]*$") .. name end

---@return Run[] runs
---@return string[] sources
function runs.load()
  local all, sources = {}, {}
  for i, group in ipairs(tl.json.load(runs.path("runs.json"))) do
    sources[i] = group.source
    for _, run in ipairs(group.runs) do
      local stack = run.settings.stack
      run.source, run.stack = group.source, type(stack) == "table" and stack.like or stack
      table.insert(all, run)
    end
  end
  return all, sources
end

---The values of the constants by name: those fitted to `all` runs, and by source those fitted `without` it.
---@return { all: table<string, number>, without: table<string, table<string, number>> }
function runs.fitted() return tl.json.load(runs.path("fitted.json")) end

---A table with the fields of some others. The later win.
---@param ... table
---@return table
function runs.merged(...)
  local all = {}
  for _, part in ipairs { ... } do
    for key, value in pairs(part) do all[key] = value end
  end
  return all
end

local merged, chips_defined = runs.merged, 0

---@param run Run
---@param values? table<string, number> of the constants; tlua's own by default
---@return Report
function runs.estimate(run, values)
  local cluster, settings = merged(run.cluster), merged(run.settings, { advice = false })
  if values then
    local fields, switches = constants.apply(run, values)
    chips_defined = chips_defined + 1
    cluster.chip = "fitted" .. chips_defined
    tl.define_chip(cluster.chip, merged(fields, { like = run.cluster.chip }))
    settings.stack = merged(switches, type(settings.stack) == "table" and settings.stack or { like = run.stack })
  end
  settings.backend = tl.cluster(cluster)
  return tl.estimate(settings)
end

---@class Outcome
---@field run Run
---@field ratios table<string, number> Of each predicted figure to the measured one.
---@field fits boolean

---As `estimate`, but keeps only what is compared.
---@param run Run
---@param values? table<string, number>
---@return Outcome
function runs.compare(run, values)
  local report, ratios = runs.estimate(run, values), {}
  for _, figure in ipairs(runs.FIGURES) do ratios[figure] = run[figure] and report[figure] / run[figure] end
  return { run = run, ratios = ratios, fits = report.fits }
end

---The errors of a figure in percent, over the runs that measured it.
---@param outcomes Outcome[]
---@param figure string
---@param source? string all by default
---@return { count: integer, mean: number, worst: number }
function runs.errors(outcomes, figure, source)
  local count, sum, worst = 0, 0, 0
  for _, outcome in ipairs(outcomes) do
    local ratio = outcome.ratios[figure]
    if ratio and (not source or outcome.run.source == source) then
      local percent = 100 * math.abs(ratio - 1)
      count, sum, worst = count + 1, sum + percent, math.max(worst, percent)
    end
  end
  return { count = count, mean = sum / count, worst = worst }
end

---Every run did fit. This counts the false alarms, among those that had no more room than their settings show.
---@param outcomes Outcome[]
---@return integer count
---@return integer refused those predicted not to fit
function runs.refusals(outcomes)
  local count, refused = 0, 0
  for _, outcome in ipairs(outcomes) do
    if not outcome.run.more_memory then count, refused = count + 1, refused + (outcome.fits and 0 or 1) end
  end
  return count, refused
end

local function workload_of(run)
  local settings, cluster = run.settings, run.cluster
  local model = settings.model
  if type(model) == "table" then model = ("%d layers of %d"):format(model.layers, model.hidden) end
  return ("%s, %s in %s, %d %s, batch %d of %d"):format(run.source, model, settings.matmul_dtype or "16 bits",
    cluster.devices, cluster.chip, settings.global_batch, settings.seq)
end

---Lists each model, cluster and batch that was timed in several layouts. `regret` is how many percent longer the
---layout with the best prediction took than the fastest.
---@param outcomes Outcome[]
---@return { name: string, count: integer, regret: number }[]
function runs.rankings(outcomes)
  local workloads, by_name = {}, {}
  for _, outcome in ipairs(outcomes) do
    local name, measured = workload_of(outcome.run), outcome.run.step_seconds
    if measured then
      if not by_name[name] then
        by_name[name] = { name = name }
        table.insert(workloads, by_name[name])
      end
      table.insert(by_name[name], { measured = measured, predicted = measured * outcome.ratios.step_seconds })
    end
  end
  local rankings = {}
  for _, layouts in ipairs(workloads) do
    local fastest, ranked_first = layouts[1], layouts[1]
    for _, layout in ipairs(layouts) do
      if layout.measured < fastest.measured then fastest = layout end
      if layout.predicted < ranked_first.predicted then ranked_first = layout end
    end
    local regret = 100 * (ranked_first.measured / fastest.measured - 1)
    local ranking = { name = layouts.name, count = #layouts, regret = regret }
    if #layouts >= MIN_LAYOUTS then table.insert(rankings, ranking) end
  end
  return rankings
end

return runs
