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

-- Each starts from, and is drawn towards, a published figure or a round guess. None may pass `most`, or 1.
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

local function has(list, item)
  return (" " .. table.concat(list or {}, " ") .. " "):find(" " .. item .. " ", 1, true)
end

local function applies(constant, run)
  return has(constant.chips, run.cluster.chip) or has(constant.stacks, run.settings.stack)
end

local defined = 0

local function ratio(run, values)
  local chip, stack = { like = run.cluster.chip }, { like = run.settings.stack }
  for i, constant in ipairs(CONSTANTS) do
    local value = values[i]
    if constant.key == "attention_efficiency" then value = { value, unpack(constant.later or { value, value }) } end
    if applies(constant, run) then (constant.chips and chip or stack)[constant.key] = value end
  end
  defined = defined + 1
  tl.define_chip("fitted" .. defined, chip)
  return runs.ratio(run, "fitted" .. defined, stack)
end

local STEP, PULL, NOISE = 0.03, 0.02, 0.03

-- One step of Gauss-Newton on logarithms. Weights make it minimise the absolute error, with groups alike.
local function improve(list, values)
  local sizes, rows, targets = {}, {}, {}
  for _, run in ipairs(list) do sizes[run.group] = (sizes[run.group] or 0) + 1 end
  for _, run in ipairs(list) do
    local miss, row = math.log(ratio(run, values)), {}
    local weight = (sizes[run.group] * math.max(math.abs(miss) / NOISE, 1)) ^ -0.5
    if has(run.assumed, "micro_batch") then weight = weight / 3 end -- Its source does not say what ran.
    for i, value in ipairs(values) do
      values[i] = value * math.exp(-STEP)
      row[i] = applies(CONSTANTS[i], run) and weight * (miss - math.log(ratio(run, values))) / STEP or 0
      values[i] = value
    end
    rows[#rows + 1], targets[#targets + 1] = row, -weight * miss
  end
  for i, constant in ipairs(CONSTANTS) do
    rows[#rows + 1] = (tl.one_hot(i - 1, #values) * PULL):totable()
    targets[#targets + 1] = PULL * math.log(constant.prior / values[i])
  end
  for i, change in ipairs(tl.linalg.lstsq(tl.tensor(rows, "f64"), tl.tensor(targets, "f64")):clip(-0.7,
    0.7):totable()) do
    values[i] = math.min(values[i] * math.exp(change), CONSTANTS[i].most or 1)
  end
end

local function fit(list)
  local values = {}
  for i, constant in ipairs(CONSTANTS) do values[i] = constant.prior end
  for _ = 1, 3 do improve(list, values) end
  for i, constant in ipairs(CONSTANTS) do
    print(("%-28s %-22s %.3g"):format(table.concat(constant.chips or constant.stacks, " "), constant.key, values[i]))
  end
  return values
end

local all, ratios = runs.load(), {}
local fits = { [0] = flags.fit and fit(all) }
for half = 0, 1 do
  local others = {}
  for _, run in ipairs(all) do others[#others + 1] = run.number % 2 ~= half and run or nil end
  fits[half] = flags.halves and fit(others) or fits[0]
end
for i, run in ipairs(all) do
  ratios[i] = fits[run.number % 2] and ratio(run, fits[run.number % 2]) or runs.ratio(run)
  if flags.each then print(("%-48s %+6.1f%%"):format(run.group .. "/" .. run.name, 100 * (ratios[i] - 1))) end
end
local groups, mean = runs.errors(all, ratios)
for _, g in ipairs(groups) do
  print(("%-14s %3d runs, mean %4.1f%%, worst %4.1f%%"):format(g.name, g.count, g.mean, g.worst))
end
print(("mean over the groups %.1f%%"):format(mean))
for _, c in ipairs(runs.contests(all, ratios)) do
  print(("%s: of %d layouts, the one ranked first took %.1f%% longer than the fastest"):format(c.name, c.count,
    c.regret))
end
