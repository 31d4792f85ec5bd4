-- The next settings to try, for an estimate that does not fit or waits for much of its step. Rough formulas choose
-- what is worth trying, and nothing is advised until another estimate has shown that it helps.
local _, host = ...
local helpers = host.load("common/helpers")
local complete, simulate_step = host.load("estimate/settings").complete, host.load("estimate/step")
local memory_moves, speed_moves = host.load("estimate/advice/memory"), host.load("estimate/advice/speed")
local optimizers = host.load("estimate/optimizers")
local merged = helpers.merged

local MASTER_BYTES = 4

-- Each trial takes as long as the estimate itself.
local MAX_TRIALS = 3

-- A smaller gain is within the error of a prediction.
local LEAST_GAIN = 1.05

local SEARCH = "tl.search, or the command tlua search, tries every layout"

---@class Trial
---@field changes table From the settings that the user gave.
---@field settings table Complete ones.
---@field report Report

local function needed_bytes(report) return report.reserved_bytes + report.runtime_bytes end

local function tokens_per_second(trial)
  return trial.settings.global_batch * trial.settings.seq / trial.report.step_seconds
end

-- Returns a function that estimates with some changes. It gives nil for changes that the model or the batch does not
-- allow, and once the trials are used up.
local function new_estimator(given)
  local trials_left = MAX_TRIALS
  return function(changes)
    if trials_left == 0 then return nil end
    local is_valid, settings = pcall(complete, merged(given, changes))
    if not is_valid then return nil end
    trials_left = trials_left - 1
    local is_traced, report = pcall(simulate_step, settings, false)
    return is_traced and { changes = changes, settings = settings, report = report } or nil
  end
end

-- { tp = 8, recompute = "full" } gives `recompute = "full", tp = 8`.
local function describe(changes)
  local assignments = {}
  for i, key in ipairs(helpers.sorted_keys(changes)) do
    local value = changes[key]
    assignments[i] = key .. " = " .. (type(value) == "string" and ("%q"):format(value) or tostring(value))
  end
  return table.concat(assignments, ", ")
end

local function gigabytes(report) return ("%.1f GB"):format(needed_bytes(report) / 1e9) end

-- The first move from a trial that is shown to need less memory.
local function smaller_than(trial, estimate)
  local excess = needed_bytes(trial.report) - trial.report.capacity_bytes
  for _, changes in ipairs(memory_moves(trial.settings, trial.report.memory, excess)) do
    local next_trial = estimate(merged(trial.changes, changes))
    if next_trial and needed_bytes(next_trial.report) < needed_bytes(trial.report) then return next_trial end
  end
end

-- Says so if no layout can fit, since all the devices together cannot hold what an optimiser keeps for each weight.
local function too_few_devices(original, parameters)
  local settings, report = original.settings, original.report
  if settings.lora_rank or settings.offload then return nil end
  local state_bytes = parameters * (MASTER_BYTES + optimizers[settings.optimizer].moment_bytes)
  local least_devices = math.ceil(state_bytes / report.capacity_bytes)
  if least_devices <= report.devices then return nil end
  local sentence = "No layout can fit: the f32 weights and the optimizer's state alone fill %d such devices. "
    .. "Try a larger cluster, or train adapters with lora_rank; tlua search says how many devices would do."
  return sentence:format(least_devices)
end

local function advise_on_memory(original, estimate)
  local best = original
  while not best.report.fits do
    local smaller = smaller_than(best, estimate)
    if not smaller then break end
    best = smaller
  end
  local or_else = SEARCH .. ", and says how many devices would do if none fits."
  if best == original then return "None of the nearest settings needs less. " .. or_else end
  local changes, size = describe(best.changes), gigabytes(best.report)
  if not best.report.fits then
    local sentence = "With %s it is predicted to need %s, which is still too much. %s"
    return sentence:format(changes, size, or_else), best.changes
  end
  local sentence = "Try %s: that is predicted to fit, in %s, at %.3g s a step."
  return sentence:format(changes, size, best.report.step_seconds), best.changes
end

local function advise_on_speed(original, estimate)
  local advice = original.report.advice[1]
  local function try(changes)
    local trial = estimate(changes)
    local gain = trial and trial.report.fits and tokens_per_second(trial) / tokens_per_second(original)
    if not gain or gain < LEAST_GAIN then return nil end
    local sentence = "Try %s: that is predicted to give %.2f times the tokens a second, in %s."
    return sentence:format(describe(changes), gain, gigabytes(trial.report))
  end
  local spare = original.report.capacity_bytes - needed_bytes(original.report)
  for _, changes in ipairs(speed_moves(original.settings, advice, original.report.memory, spare)) do
    local sentence = try(changes)
    if sentence then return sentence, changes end
  end
  return "None of the nearest settings is faster and fits. " .. SEARCH .. "."
end

---@param given EstimateSettings
---@param settings table the same, complete
---@param report Report one that has advice
---@param parameters number of the model
---@return string sentence
---@return table? changes the settings that it names
return function(given, settings, report, parameters)
  local original = { changes = {}, settings = settings, report = report }
  if report.fits then return advise_on_speed(original, new_estimator(given)) end
  local hopeless = too_few_devices(original, parameters)
  if hopeless then return hopeless end
  return advise_on_memory(original, new_estimator(given))
end
