-- Prints the error of tl.estimate on published runs. With --fit it first fits the constants below afresh,
-- which takes minutes, and with --halves it fits on every other run of each group and judges on the rest.
local runs = require "runs"
local flags = tl.flags {
  { "fit", "fit the constants to all runs, and print them", default = false },
  { "halves", "judge each half of the runs by a fit to the other", default = false },
  { "each", "print every run", default = false },
}

local A100, GPUS = { "a100", "a100_40gb" }, { "a100", "a100_40gb", "h100" }
local TPUS = { "tpu_v5e", "tpu_v5p", "tpu_v6e" }

-- Each starts from its `prior`, a published figure or a round guess, and is drawn towards that. None may pass `most`,
-- which is 1 unless given.
local CONSTANTS = {
  { chips = A100, key = "matmul_efficiency", prior = 0.87, most = 0.87 },
  { chips = { "h100" }, key = "matmul_efficiency", prior = 0.8, most = 0.8 },
  { chips = { "tpu_v5e" }, key = "matmul_efficiency", prior = 0.82 },
  { chips = { "tpu_v5p" }, key = "matmul_efficiency", prior = 0.82 },
  { chips = { "tpu_v6e" }, key = "matmul_efficiency", prior = 0.82 },
  { chips = A100, key = "attention_efficiency", prior = 0.35, later = { 0.55, 0.55 } },
  { chips = { "h100" }, key = "attention_efficiency", prior = 0.25, later = { 0.35, 0.6 } },
  { chips = TPUS, key = "attention_efficiency", prior = 0.35 },
  { chips = GPUS, key = "unhidden", prior = 0.3 },
  { chips = GPUS, key = "memory_efficiency", prior = 0.8 },
  { chips = A100, key = "network_efficiency", prior = 0.9 },
  { chips = TPUS, key = "network_drag", prior = 0.3 },
  { chips = TPUS, key = "network_efficiency", prior = 0.9 },
  { stacks = { "megatron_deepspeed" }, key = "dispatch", prior = 80e-6 },
  { stacks = { "megatron_2022", "megatron_deepspeed" }, key = "handover", prior = 200e-6 },
  { stacks = { "megatron" }, key = "handover", prior = 1e-3 },
  { stacks = { "llm_foundry", "torchtitan" }, key = "copies", prior = 2, most = 100 },
}

local function contains(list, wanted)
  for _, item in ipairs(list or {}) do
    if item == wanted then return true end
  end
  return false
end

local function applies(constant, run)
  return contains(constant.chips, run.cluster.chip) or contains(constant.stacks, run.settings.stack)
end

-- A chip has an attention_efficiency for each generation of FlashAttention. Only the first is fitted, where `later`
-- gives the others.
local function setting_of(constant, value)
  if constant.key ~= "attention_efficiency" then return value end
  return { value, unpack(constant.later or { value, value }) }
end

local chips_defined = 0

-- The predicted time of a run over the measured one, with a value for each of the constants.
local function ratio_with(run, values)
  local chip, stack = { like = run.cluster.chip }, { like = run.settings.stack }
  for i, constant in ipairs(CONSTANTS) do
    local owner = constant.chips and chip or stack
    if applies(constant, run) then owner[constant.key] = setting_of(constant, values[i]) end
  end
  chips_defined = chips_defined + 1
  local name = "fitted" .. chips_defined
  tl.define_chip(name, chip)
  return runs.ratio(run, name, stack)
end

-- The fit is by Gauss-Newton, on the logarithms of the constants and of the times.
local ITERATIONS = 3
local DIFFERENCE = 0.03 -- The step of the finite differences.
local MAX_CHANGE = 0.7 -- In one iteration.
local PRIOR_WEIGHT = 0.02
local NOISE = 0.03 -- A residual below this counts by its square, and one above by its size, as in Huber's loss.

-- The derivative of a run's residual by each constant.
local function jacobian_row(run, values, residual)
  local row = {}
  for i, constant in ipairs(CONSTANTS) do
    row[i] = 0
    if applies(constant, run) then
      local nudged = { unpack(values) }
      nudged[i] = values[i] * math.exp(-DIFFERENCE)
      row[i] = (residual - math.log(ratio_with(run, nudged))) / DIFFERENCE
    end
  end
  return row
end

-- Each group counts alike, however many runs it has.
local function weight_of(run, group_size, residual)
  local weight = (group_size * math.max(math.abs(residual) / NOISE, 1)) ^ -0.5
  if contains(run.assumed, "micro_batch") then return weight / 3 end -- Its source does not say what ran.
  return weight
end

local function iterate(list, values)
  local group_sizes = {}
  for _, run in ipairs(list) do group_sizes[run.group] = (group_sizes[run.group] or 0) + 1 end

  local rows, targets = {}, {}
  for _, run in ipairs(list) do
    local residual = math.log(ratio_with(run, values))
    local weight = weight_of(run, group_sizes[run.group], residual)
    table.insert(rows, tl.tree.map(function(slope) return weight * slope end, jacobian_row(run, values, residual)))
    table.insert(targets, -weight * residual)
  end
  for i, constant in ipairs(CONSTANTS) do
    table.insert(rows, (tl.one_hot(i - 1, #values) * PRIOR_WEIGHT):totable())
    table.insert(targets, PRIOR_WEIGHT * math.log(constant.prior / values[i]))
  end

  local changes = tl.linalg.lstsq(tl.tensor(rows, "f64"), tl.tensor(targets, "f64"))
  for i, change in ipairs(changes:clip(-MAX_CHANGE, MAX_CHANGE):totable()) do
    values[i] = math.min(values[i] * math.exp(change), CONSTANTS[i].most or 1)
  end
end

local function fit(list)
  local values = {}
  for i, constant in ipairs(CONSTANTS) do values[i] = constant.prior end
  for _ = 1, ITERATIONS do iterate(list, values) end
  for i, constant in ipairs(CONSTANTS) do
    print(("%-28s %-22s %.3g"):format(table.concat(constant.chips or constant.stacks, " "), constant.key, values[i]))
  end
  return values
end

local all = runs.load()

local function half_of(run) return run.number % 2 end

local function outside(half)
  local others = {}
  for _, run in ipairs(all) do
    if half_of(run) ~= half then table.insert(others, run) end
  end
  return others
end

-- The values that each half is judged with. With neither flag there are none, and tlua's own constants serve.
local fitted_to_all = flags.fit and fit(all)
local values_for = {}
for half = 0, 1 do values_for[half] = flags.halves and fit(outside(half)) or fitted_to_all end

local ratios = {}
for i, run in ipairs(all) do
  local values = values_for[half_of(run)]
  ratios[i] = values and ratio_with(run, values) or runs.ratio(run)
  if flags.each then print(("%-48s %+6.1f%%"):format(run.group .. "/" .. run.name, 100 * (ratios[i] - 1))) end
end

local groups, mean = runs.errors(all, ratios)
for _, group in ipairs(groups) do
  print(("%-14s %3d runs, mean %4.1f%%, worst %4.1f%%"):format(group.name, group.count, group.mean, group.worst))
end
print(("mean over the groups %.1f%%"):format(mean))
for _, ranking in ipairs(runs.rankings(all, ratios)) do
  local line = "%s: of %d layouts, the one ranked first took %.1f%% longer than the fastest"
  print(line:format(ranking.name, ranking.count, ranking.regret))
end
