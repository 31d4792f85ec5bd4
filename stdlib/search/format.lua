-- How the results of a search are shown.
local tl = ...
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

local function shell_word(text)
  if text:find("^[%w_./=,+-]+$") then return text end
  return "'" .. text:gsub("'", [['\'']]) .. "'"
end

local FLAGS = {
  "model", "backend", "stack", "seq", "global_batch", "dtype", "flash_attention", "schedule",
  "dp", "fsdp", "tp", "pp", "cp", "ep", "micro_batch", "interleave", "sequence_parallel", "recompute",
}

-- Of the settings that a search chooses, the values that go without saying.
local DEFAULTS = {
  dp = 1, fsdp = 1, tp = 1, pp = 1, cp = 1, ep = 1, micro_batch = 1, interleave = 1, sequence_parallel = true,
  recompute = "none",
}

local function flag_text(key, value)
  local flag = "--" .. key:gsub("_", "-")
  if type(value) == "boolean" then return flag .. "=" .. tostring(value) end
  return flag .. " " .. shell_word(type(value) == "table" and tl.json.encode(value) or tostring(value))
end

---The command for a POSIX shell that makes an estimate again, unless its backend has no name to give it.
---@param settings EstimateSettings
---@return string?
function format.command(settings)
  local backend = tl.backend(settings.backend):name()
  local opens_by_name = pcall(tl.backend, backend)
  if not opens_by_name then return nil end
  local words = { "tlua estimate" }
  for _, key in ipairs(FLAGS) do
    local value = key == "backend" and backend or settings[key]
    if value ~= nil and value ~= DEFAULTS[key] then table.insert(words, flag_text(key, value)) end
  end
  return table.concat(words, " ")
end

---@param settings EstimateSettings
---@return string
function format.degrees(settings)
  local words = {}
  for _, key in ipairs { "dp", "fsdp", "tp", "pp", "cp", "ep", "recompute" } do
    table.insert(words, key .. "=" .. settings[key])
  end
  return table.concat(words, " ")
end

---@param bytes number
---@return string
function format.gigabytes(bytes) return ("%.1f GB"):format(bytes / 1e9) end

-- Joins each row into a line, with all cells but the last aligned on the right.
local function aligned(rows)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row) do widths[column] = math.max(widths[column] or 0, #tostring(cell)) end
  end
  for i, row in ipairs(rows) do
    for column = 1, #row - 1 do row[column] = ("%" .. widths[column] .. "s"):format(tostring(row[column])) end
    lines[i] = table.concat(row, "  ")
  end
  return lines
end

local function row_of(rank, result)
  local report, settings = result.report, result.settings
  return {
    rank,
    ("%#.4g s"):format(report.step_seconds),
    ("%.1f%%"):format(100 * report.mfu),
    format.gigabytes(report.peak_bytes),
    settings.dp, settings.fsdp, settings.tp, settings.pp, settings.cp, settings.ep,
    settings.micro_batch,
    settings.interleave,
    settings.sequence_parallel and "yes" or "no",
    settings.recompute,
    result.bottleneck,
  }
end

---@param results SearchResult[]
---@return string
function format.table(results)
  local heading = {
    "#", "step", "MFU", "memory", "dp", "fsdp", "tp", "pp", "cp", "ep", "micro", "interleave", "sp", "recompute",
    "bottleneck",
  }
  local rows, commands = { heading }, {}
  for rank, result in ipairs(results) do
    table.insert(rows, row_of(rank, result))
    if result.command then table.insert(commands, ("%2d  %s"):format(rank, result.command)) end
  end
  local title = ("Predictions for %s, the fastest first\n"):format(results[1].report.backend)
  local text = title .. table.concat(aligned(rows), "\n")
  if #commands == 0 then return text end
  return text .. "\n\n" .. table.concat(commands, "\n")
end

return format
