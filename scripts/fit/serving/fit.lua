-- Prints the error of tl.serving on published runs. With --fit it fits the engines' constants afresh, and then judges
-- each source by a fit that leaves it out. That takes a minute or two.
local runs = require "runs"
local flags = tl.flags {
  { "fit", "fit the constants, print them, and leave out each source in turn", default = false },
  { "each", "print every run", default = false },
}

-- Each starts from its `prior`, a round guess, and is drawn towards that. With `trtllm` it is that engine's own, and
-- takes the place of the one above it.
local CONSTANTS = {
  { key = "launch_share", prior = 0.5 },
  { key = "launch_share", prior = 0.5, trtllm = true },
  { key = "latency_share", prior = 0.5 },
  { key = "latency_share", prior = 0.5, trtllm = true },
  { key = "step_seconds", prior = 1e-3 },
  { key = "step_seconds", prior = 1e-3, trtllm = true },
  { key = "sequence_seconds", prior = 10e-6 },
  { key = "sequence_seconds", prior = 5e-6, trtllm = true },
  { key = "traffic_share", prior = 0.5 },
  { key = "transfer_time", prior = 1 },
  { key = "expert_skew", prior = 1 },
  { key = "dispatch", prior = 50e-6 },
  { key = "request_seconds", prior = 0.02 },
}

-- The fit is by Gauss-Newton, on the logarithms of the constants and of the figures. Slopes cost a prediction for each
-- run and constant, so those at the priors serve every iteration of every fit.
local ITERATIONS, REWEIGHTINGS = 3, 10
local DIFFERENCE = 0.3 -- The step of the finite differences. It is long, since events make the figures jagged.
local PRIOR_WEIGHT = 0.3
local NOISE = 0.05 -- A residual below this counts by its square, and one above by its size, as in Huber's loss.
local WEIGHTS = { tokens_per_second = 1, tpot_seconds = 1, ttft_seconds = 0.5 }

local all = runs.load()

local function value_of(i, changes) return CONSTANTS[i].prior * math.exp(changes[i]) end

-- Compares all runs, with the logarithm of each constant changed from its prior's.
local function compare(changes)
  return runs.compare(all, function(name)
    local engine = { like = name }
    for i, constant in ipairs(CONSTANTS) do
      if name == "trtllm" or not constant.trtllm then engine[constant.key] = value_of(i, changes) end
    end
    return engine
  end)
end

local function column(comparisons, f)
  local values = {}
  for i, comparison in ipairs(comparisons) do values[i] = f(comparison) end
  return tl.tensor(values, "f64"):unsqueeze(1)
end

local function residuals_of(comparisons) return column(comparisons, function(c) return math.log(c.ratio) end) end

local function slopes_at_priors(at_priors)
  local columns = {}
  for i = 1, #CONSTANTS do
    local nudged = compare((tl.one_hot(i - 1, #CONSTANTS) * DIFFERENCE):totable())
    columns[i] = (residuals_of(nudged) - residuals_of(at_priors)) / DIFFERENCE
  end
  return tl.concat(columns, 1)
end

-- The best changes if the residuals were linear in them, by iteratively reweighted least squares.
local function improved(changes, slopes, residuals, weights)
  local without_changes = residuals - slopes:matmul(changes)
  local priors = PRIOR_WEIGHT * tl.one_hot(tl.arange(#CONSTANTS), #CONSTANTS):cast("f64")
  for _ = 1, REWEIGHTINGS do
    local size = ((without_changes + slopes:matmul(changes)):abs() / NOISE):maximum(1)
    local scale = weights / size:sqrt()
    local targets = tl.concat({ -scale * without_changes, tl.zeros(changes:shape(), "f64") }, 0)
    changes = tl.linalg.lstsq(tl.concat({ scale * slopes, priors }, 0), targets)
  end
  return changes
end

-- Returns the changes that fit all groups but one, and the comparisons of all runs with them.
local function fit(at_priors, slopes, left_out)
  local weights = column(at_priors, function(c) return c.run.group == left_out and 0 or WEIGHTS[c.figure] end)
  local changes, comparisons = tl.zeros({ #CONSTANTS, 1 }, "f64"), at_priors
  for _ = 1, ITERATIONS do
    changes = improved(changes, slopes, residuals_of(comparisons), weights)
    comparisons = compare(changes:squeeze(1):totable())
  end
  return changes:squeeze(1):totable(), comparisons
end

local function print_errors(title, comparisons)
  local function print_row(name, group)
    local line = ("%-14s"):format(name)
    for _, figure in ipairs(runs.FIGURES) do
      local percent = runs.error(comparisons, figure, group)
      line = line .. ("%12s"):format(percent and ("%.1f%%"):format(percent) or "")
    end
    print(line)
  end
  print(("%-14s%12s%12s%12s"):format(title, "throughput", "TPOT", "TTFT"))
  for _, group in ipairs(runs.groups(all)) do print_row(group, group) end
  print_row("all")
  if not flags.each then return end
  for _, c in ipairs(comparisons) do
    print(("%-14s %-56s %-18s %+6.1f%%"):format(c.run.group, c.run.name, c.figure, 100 * (c.ratio - 1)))
  end
end

if not flags.fit then return print_errors("As built", runs.compare(all)) end

local at_priors = compare(tl.zeros({ #CONSTANTS }):totable())
local slopes = slopes_at_priors(at_priors)
local changes, fitted = fit(at_priors, slopes)
for i, constant in ipairs(CONSTANTS) do
  print(("%-18s %-8s %.3g"):format(constant.key, constant.trtllm and "trtllm" or "", value_of(i, changes)))
end
print_errors("Fitted to all", fitted)

local unseen = {}
for _, group in ipairs(runs.groups(all)) do
  local _, comparisons = fit(at_priors, slopes, group)
  for _, comparison in ipairs(comparisons) do
    if comparison.run.group == group then table.insert(unseen, comparison) end
  end
end
print_errors("Left out", unseen)
