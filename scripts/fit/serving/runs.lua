-- Compares tl.serving with the published runs of runs.json.
local runs = { FIGURES = { "tokens_per_second", "tpot_seconds", "ttft_seconds" } }

---Every run, with its `group` and its cluster. Runs on one cluster share it, and so the traces of their steps.
---@return table[]
function runs.load()
  local path = debug.getinfo(1, "S").source:match("^@?(.*)%.lua$") .. ".json"
  local all, clusters = {}, {}
  for _, group in ipairs(tl.json.load(path)) do
    for _, run in ipairs(group.runs) do
      local devices = run.settings.tp or 1
      local name = run.chip .. "_" .. devices
      clusters[name] = clusters[name] or tl.cluster { chip = run.chip, devices = devices }
      run.group, run.settings.backend, run.settings.curve = group.group, clusters[name], false
      table.insert(all, run)
    end
  end
  return all
end

---A prediction of one figure of a run, over the measurement.
---@alias Comparison { run: table, figure: string, ratio: number }

---@param list table[] runs
---@param engine_of? fun(name: string): table the switches of an engine, in place of its own
---@return Comparison[]
function runs.compare(list, engine_of)
  local comparisons = {}
  for _, run in ipairs(list) do
    local settings = {}
    for key, value in pairs(run.settings) do settings[key] = value end
    if engine_of then settings.engine = engine_of(settings.engine) end
    local report = tl.serving(settings)
    assert(report.sustainable, report.problem)
    for _, figure in ipairs(runs.FIGURES) do
      local measured = run.measured[figure]
      if measured then table.insert(comparisons, { run = run, figure = figure, ratio = report[figure] / measured }) end
    end
  end
  return comparisons
end

---The error of a figure in percent, or nil if no run has it. It is the mean, but for TTFT, whose errors have a long
---tail, the median.
---@param comparisons Comparison[]
---@param figure string
---@param group? string all of them by default
---@return number?
function runs.error(comparisons, figure, group)
  local percents, sum = {}, 0
  for _, comparison in ipairs(comparisons) do
    if comparison.figure == figure and (not group or comparison.run.group == group) then
      table.insert(percents, 100 * math.abs(comparison.ratio - 1))
      sum = sum + percents[#percents]
    end
  end
  if #percents == 0 then return nil end
  table.sort(percents)
  return figure == "ttft_seconds" and percents[math.ceil(#percents / 2)] or sum / #percents
end

---@param list table[] runs
---@return string[] the names of their groups, in order
function runs.groups(list)
  local names = {}
  for _, run in ipairs(list) do
    if names[#names] ~= run.group then table.insert(names, run.group) end
  end
  return names
end

return runs
