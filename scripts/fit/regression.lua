-- Fits the constants to the runs by Gauss-Newton, on the logarithms of the constants and of the figures.
--
-- Only the slopes cost estimates: one for each run and each constant that matters to it. The fits that leave out a
-- source share them, and take a slope again only where its constant has moved far.
local constants, runs = require "constants", require "runs"
local regression = {}

local DIFFERENCE = 0.05 -- The step of the finite differences.
local FAR = 0.4 -- A slope is trusted up to this change of the logarithm.
local MAX_STEPS = 4

local PRIOR_WEIGHT, BOUND_WEIGHT = 0.04, 100
local NOISE = 0.03 -- A residual below this counts by its square, and one above by its size, as in Huber's loss.
local REWEIGHTINGS = 12

---A linear equation in the logarithms of the constants, which a perfect fit makes 0.
---@class Equation
---@field residual number Its value at `values`.
---@field slopes table<string, number> By the constants' names.
---@field values table<string, number>

---One whose residual is the logarithm of a predicted figure over the measured one.
---@class Observation: Equation
---@field run Run
---@field figure string

local function residual_at(equation, values)
  local residual = equation.residual
  for name, slope in pairs(equation.slopes) do
    residual = residual + slope * math.log(values[name] / equation.values[name])
  end
  return residual
end

-- Measures a figure at some values, and its slopes by the constants in `names`. The others are those of `earlier`.
local function measure(earlier, values, names)
  local run, figure = earlier.run, earlier.figure
  local function residual_with(tried) return math.log(runs.compare(run, tried).ratios[figure]) end
  local residual, slopes = residual_with(values), runs.merged(earlier.slopes)
  for _, name in ipairs(names) do
    local nudged = runs.merged(values, { [name] = values[name] * math.exp(-DIFFERENCE) })
    slopes[name] = (residual - residual_with(nudged)) / DIFFERENCE
  end
  return { run = run, figure = figure, values = values, residual = residual, slopes = slopes }
end

---@param all Run[]
---@param values table<string, number>
---@return Observation[] observations one for each measured figure that some constant changes
function regression.observe(all, values)
  local observations = {}
  for _, run in ipairs(all) do
    for _, figure in ipairs(runs.FIGURES) do
      local names = run[figure] and constants.changing(run, figure) or {}
      local unmeasured = { run = run, figure = figure, slopes = {} }
      if #names > 0 then table.insert(observations, measure(unmeasured, values, names)) end
    end
  end
  return observations
end

-- Each run counts alike, unless its settings cannot say what ran.
local function trust_in(run)
  if run.more_memory == "recomputing some modules" then return 0.5 end
  for _, setting in ipairs(run.assumed or {}) do
    if setting == "micro_batch" then return 0.5 end
  end
  return 1
end

-- The equation that makes a constant equal to a number, or to the constant of some name.
local function equal_to(target, name, values)
  local slopes = { [name] = 1 }
  if type(target) == "string" then slopes[target], target = -1, values[target] end
  return { values = values, residual = math.log(values[name] / target), slopes = slopes }
end

-- The values that best meet some equations, each with its weight.
local function least_squares(equations, weights, values)
  local rows, targets = {}, {}
  for i, equation in ipairs(equations) do
    rows[i], targets[i] = {}, -weights[i] * residual_at(equation, values)
    for j, constant in ipairs(constants.list) do rows[i][j] = weights[i] * (equation.slopes[constant.name] or 0) end
  end
  local changes, best = tl.linalg.lstsq(tl.tensor(rows, "f64"), tl.tensor(targets, "f64")):totable(), {}
  for j, constant in ipairs(constants.list) do best[constant.name] = values[constant.name] * math.exp(changes[j]) end
  return best
end

-- The best values if the observations were linear, by iteratively reweighted least squares.
local function step(observations, values)
  local is_at_bound = {}
  for _ = 1, REWEIGHTINGS do
    local equations, weights = {}, {}
    local function add(equation, weight)
      table.insert(equations, equation)
      table.insert(weights, weight)
    end
    for _, observation in ipairs(observations) do
      local size = math.max(math.abs(residual_at(observation, values)) / NOISE, 1)
      add(observation, trust_in(observation.run) / math.sqrt(size))
    end
    for _, constant in ipairs(constants.list) do
      local name, most = constant.name, constant.most or 1
      is_at_bound[name] = is_at_bound[name] or values[name] > most
      add(equal_to(constant.prior, name, values), PRIOR_WEIGHT)
      if is_at_bound[name] then add(equal_to(most, name, values), BOUND_WEIGHT) end
    end
    values = least_squares(equations, weights, values)
  end
  for _, constant in ipairs(constants.list) do
    values[constant.name] = tonumber(("%.3g"):format(math.min(values[constant.name], constant.most or 1)))
  end
  return values
end

local function moved_far(observation, values)
  local names = {}
  for name in pairs(observation.slopes) do
    if math.abs(math.log(values[name] / observation.values[name])) > FAR then table.insert(names, name) end
  end
  return names
end

---@param observations Observation[]
---@param values table<string, number> to start from
---@param left_out? string a source
---@return table<string, number> values to three digits
function regression.fit(observations, values, left_out)
  local kept = {}
  for _, observation in ipairs(observations) do
    if observation.run.source ~= left_out then table.insert(kept, observation) end
  end
  values = step(kept, values)
  for _ = 2, MAX_STEPS do
    local has_settled = true
    for i, observation in ipairs(kept) do
      local names = moved_far(observation, values)
      if #names > 0 then kept[i], has_settled = measure(observation, values, names), false end
    end
    if has_settled then break end
    values = step(kept, values)
  end
  return values
end

return regression
