-- Compares estimates with the published training runs of runs.json.
local runs = {}

---Every run, with its `group` and its `number` in that.
---@return table[]
function runs.load()
  local all = {}
  for _, group in ipairs(tl.json.load(debug.getinfo(1, "S").source:match("^@?(.*)lua$") .. "json")) do
    for number, run in ipairs(group.runs) do
      run.group, run.number, all[#all + 1] = group.group, number, run
    end
  end
  return all
end

local function with(t, key, value)
  local copy = {}
  for own, kept in pairs(t) do copy[own] = kept end
  copy[key] = value
  return copy
end

---The predicted time of a run over the measured one.
---@param run table
---@param chip? string in place of its own
---@param stack? table in place of its own
---@return number
function runs.ratio(run, chip, stack)
  local settings = with(run.settings, "backend", tl.cluster(with(run.cluster, "chip", chip or run.cluster.chip)))
  return tl.estimate(with(settings, "stack", stack or settings.stack)).step_seconds / run.step_seconds
end

---Lists, for each group, its `count` of runs and their `mean` and `worst` error in percent.
---@param list table[] runs
---@param ratios number[]
---@return table[] groups
---@return number mean over the groups
function runs.errors(list, ratios)
  local groups, mean = {}, 0
  for i, run in ipairs(list) do
    if i == 1 or run.group ~= list[i - 1].group then
      groups[#groups + 1] = { name = run.group, count = 0, mean = 0, worst = 0 }
    end
    local group, percent = groups[#groups], 100 * math.abs(ratios[i] - 1)
    group.count, group.worst = group.count + 1, math.max(group.worst, percent)
    group.mean = group.mean + (percent - group.mean) / group.count
  end
  for _, group in ipairs(groups) do mean = mean + group.mean / #groups end
  return groups, mean
end

---Lists each model, cluster and batch with three or more measured layouts. `regret` is how many percent longer
---the layout with the best prediction took than the fastest.
---@param list table[] runs
---@param ratios number[]
---@return { name: string, count: integer, regret: number }[]
function runs.contests(list, ratios)
  local by_name, contests = {}, {}
  for i, run in ipairs(list) do
    local s, measured = run.settings, run.step_seconds
    local name = ("%s, %d layers of %d, %d %s, batch %d of %d"):format(run.group, s.model.layers, s.model.hidden,
      run.cluster.devices, run.cluster.chip, s.global_batch, s.seq)
    local c = by_name[name] or { name = name, count = 0, fastest = math.huge, best = math.huge }
    by_name[name], c.count, c.fastest = c, c.count + 1, math.min(c.fastest, measured)
    if ratios[i] * measured < c.best then c.best, c.chosen = ratios[i] * measured, measured end
    c.regret, contests[#contests + 1] = 100 * (c.chosen / c.fastest - 1), c.count == 3 and c or nil
  end
  return contests
end

return runs
