-- How the results of a search are shown.
local _, host = ...
local joined, listing = host.load("common/helpers").joined, host.load("common/listing")
local format = {}

-- The mesh axes, such as "dp,fsdp", whose collectives take longest.
local function busiest_axes(report)
  local seconds, busiest = {}, nil
  for _, collective in ipairs(report.collectives) do
    local axes = table.concat(collective.axes, ",")
    seconds[axes] = (seconds[axes] or 0) + collective.seconds
    if not busiest or seconds[axes] > seconds[busiest] then busiest = axes end
  end
  return busiest
end

---What costs a step most besides its arithmetic, or "compute" if nothing costs a tenth of it.
---@param report Report
---@return string
function format.bottleneck(report)
  if math.max(report.exposed_seconds, report.idle_seconds) < report.step_seconds / 10 then return "compute" end
  if report.exposed_seconds >= report.idle_seconds then return busiest_axes(report) .. " traffic" end
  return report.settings.pp > 1 and "pipeline bubble" or "launches"
end

local FLAGS = {
  "model", "backend", "stack", "seq", "global_batch", "tokens", "dtype", "matmul_dtype", "flash_attention", "optimizer",
  "lora_rank", "lora_targets", "quantize", "offload", "schedule",
  "dp", "fsdp", "tp", "pp", "cp", "ep", "expert_tp", "micro_batch", "interleave", "sequence_parallel", "recompute",
}

-- Of the settings that a search chooses, the values that go without saying.
local DEFAULTS = {
  dp = 1, fsdp = 1, tp = 1, pp = 1, cp = 1, ep = 1, micro_batch = 1, interleave = 1, sequence_parallel = true,
  recompute = "none",
}

---The command for a POSIX shell that makes an estimate again, unless its backend has no name to give it.
---@param settings EstimateSettings
---@return string?
function format.command(settings) return listing.command("tlua estimate", FLAGS, settings, DEFAULTS) end

---@param settings EstimateSettings
---@return string
function format.degrees(settings)
  local words = {}
  for _, key in ipairs { "dp", "fsdp", "tp", "pp", "cp", "ep", "expert_tp", "recompute" } do
    if settings[key] then table.insert(words, key .. "=" .. settings[key]) end
  end
  return table.concat(words, " ")
end

---@param bytes number
---@return string
function format.gigabytes(bytes) return ("%.1f GB"):format(bytes / 1e9) end

-- The heading and the cells of a step's time. With `tokens` they have the days too, and with a price the cost.
local function time_columns(report)
  local heading, cells, training = { "step" }, { ("%#.4g s"):format(report.step_seconds) }, report.training
  if training then heading[2], cells[2] = "days", ("%.2f"):format(training.days) end
  if training and training.price > 0 then heading[3], cells[3] = "cost", ("$%.0f"):format(training.cost) end
  return heading, cells
end

local function cells_of(result)
  local report, settings = result.report, result.settings
  local _, times = time_columns(report)
  return joined(times, {
    ("%.1f%%"):format(100 * report.mfu),
    format.gigabytes(report.reserved_bytes + report.runtime_bytes),
    settings.dp, settings.fsdp, settings.tp, settings.pp, settings.cp, settings.ep,
    settings.expert_tp or "-",
    settings.micro_batch,
    settings.interleave,
    settings.sequence_parallel and "yes" or "no",
    settings.recompute,
    result.bottleneck,
  })
end

---@param estimates integer
---@return string
function format.cut_short(estimates)
  local note = "These are the best of the %d most promising layouts. A higher max_estimates may find a faster one."
  return note:format(estimates)
end

---@param results SearchResult[]
---@param note? string
---@return string
function format.table(results, note)
  local best = results[1].report
  local heading = joined(time_columns(best), {
    "MFU", "memory", "dp", "fsdp", "tp", "pp", "cp", "ep", "expert_tp", "micro", "interleave", "sp", "recompute",
    "bottleneck",
  })
  local title = ("Predictions for %s, the fastest first"):format(best.backend)
  local text = listing.table(title, heading, results, cells_of)
  return note and text .. "\n\n" .. note or text
end

return format
