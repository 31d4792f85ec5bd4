-- Compares estimates with the published training runs of runs.json.
local runs = {}

-- Fewer measured layouts than this say little about a ranking.
local MIN_LAYOUTS = 3

---Every run, with its `group` and its `number` in that.
---@return table[]
function runs.load()
  local path = debug.getinfo(1, "S").source:match("^@?(.*)%.lua$") .. ".json"
  local all = {}
  for _, group in ipairs(tl.json.load(path)) do
    for number, run in ipairs(group.runs) do
      run.group, run.number = group.group, number
      table.insert(all, run)
    end
  end
  return all
end

local function copy(original)
  local copied = {}
  for key, value in pairs(original) do copied[key] = value end
  return copied
end

---The predicted time of a run over the measured one.
---@param run table
---@param chip? string in place of its own
---@param stack? table in place of its own
---@return number
function runs.ratio(run, chip, stack)
  local cluster, settings = copy(run.cluster), copy(run.settings)
  cluster.chip = chip or cluster.chip
  settings.stack = stack or settings.stack
  settings.backend, settings.advice = tl.cluster(cluster), false
  return tl.estimate(settings).step_seconds / run.step_seconds
end

-- Sorts runs into sets by a name. Each set has its `name`, and lists its runs' `measured` times and `ratio`s.
local function grouped(list, ratios, name_of)
  local sets, by_name = {}, {}
  for i, run in ipairs(list) do
    local name = name_of(run)
    if not by_name[name] then
      by_name[name] = { name = name }
      table.insert(sets, by_name[name])
    end
    table.insert(by_name[name], { measured = run.step_seconds, ratio = ratios[i] })
  end
  return sets
end

---Lists, for each group, its `count` of runs and their `mean` and `worst` error in percent.
---@param list table[] runs
---@param ratios number[]
---@return table[] groups
---@return number mean over the groups
function runs.errors(list, ratios)
  local groups, sum_of_means = {}, 0
  for i, set in ipairs(grouped(list, ratios, function(run) return run.group end)) do
    local sum, worst = 0, 0
    for _, run in ipairs(set) do
      local percent = 100 * math.abs(run.ratio - 1)
      sum = sum + percent
      worst = math.max(worst, percent)
    end
    groups[i] = { name = set.name, count = #set, mean = sum / #set, worst = worst }
    sum_of_means = sum_of_means + groups[i].mean
  end
  return groups, sum_of_means / #groups
end

local function workload_of(run)
  local settings, cluster = run.settings, run.cluster
  return ("%s, %d layers of %d, %d %s, batch %d of %d"):format(run.group, settings.model.layers, settings.model.hidden,
    cluster.devices, cluster.chip, settings.global_batch, settings.seq)
end

---Lists each model, cluster and batch that was measured in several layouts. `regret` is how many percent longer
---the layout with the best prediction took than the fastest.
---@param list table[] runs
---@param ratios number[]
---@return { name: string, count: integer, regret: number }[]
function runs.rankings(list, ratios)
  local rankings = {}
  for _, set in ipairs(grouped(list, ratios, workload_of)) do
    local fastest, ranked_first = set[1], set[1]
    for _, run in ipairs(set) do
      if run.measured < fastest.measured then fastest = run end
      if run.ratio * run.measured < ranked_first.ratio * ranked_first.measured then ranked_first = run end
    end
    local regret = 100 * (ranked_first.measured / fastest.measured - 1)
    if #set >= MIN_LAYOUTS then table.insert(rankings, { name = set.name, count = #set, regret = regret }) end
  end
  return rankings
end

return runs
