-- How the results of a search are shown.
local tl = ...
local show = {}

---What costs a step most besides its arithmetic, or "compute" if nothing costs a tenth of it.
---@param r Report
---@return string
function show.bottleneck(r)
  if math.max(r.exposed_seconds, r.idle_seconds) < r.step_seconds / 10 then return "compute" end
  if r.idle_seconds > r.exposed_seconds then return r.settings.pp > 1 and "pipeline bubble" or "launches" end
  local seconds, worst = {}, nil
  for _, c in ipairs(r.collectives) do
    local axes = table.concat(c.axes, ",")
    seconds[axes] = (seconds[axes] or 0) + c.seconds
    if not worst or seconds[axes] > seconds[worst] then worst = axes end
  end
  return worst .. " traffic"
end

local function quoted(text) return text:find("^[%w_./=,+-]+$") and text or "'" .. text:gsub("'", [['\'']]) .. "'" end

local FLAGS = {
  "model", "backend", "stack", "seq", "global_batch", "dtype", "flash_attention", "schedule",
  "dp", "fsdp", "tp", "pp", "cp", "ep", "micro_batch", "interleave", "sequence_parallel", "recompute",
}

local DEFAULTS = { sequence_parallel = true, recompute = "none" }

---The command for a POSIX shell that makes an estimate again, unless its backend has no name to give it.
---@param settings EstimateSettings
---@return string?
function show.command(settings)
  local words = { "tlua estimate" }
  for _, key in ipairs(FLAGS) do
    local value, flag = settings[key], "--" .. key:gsub("_", "-")
    if key == "backend" then value = tl.backend(value):name() end
    if key == "backend" and not pcall(tl.backend, value) then return nil end
    if type(value) == "boolean" and value ~= DEFAULTS[key] then
      words[#words + 1] = flag .. "=" .. tostring(value)
    elseif value ~= nil and value ~= DEFAULTS[key] and (value ~= 1 or key == "seq" or key == "global_batch") then
      words[#words + 1] = flag .. " " .. quoted(type(value) == "table" and tl.json.encode(value) or tostring(value))
    end
  end
  return table.concat(words, " ")
end

---@param s EstimateSettings
---@return string
function show.degrees(s)
  return ("dp=%d fsdp=%d tp=%d pp=%d cp=%d ep=%d recompute=%s"):format(s.dp, s.fsdp, s.tp, s.pp, s.cp, s.ep,
    s.recompute)
end

local function aligned(rows)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for i, cell in ipairs(row) do widths[i] = math.max(widths[i] or 0, #tostring(cell)) end
  end
  for k, row in ipairs(rows) do
    for i = 1, #row - 1 do row[i] = ("%" .. widths[i] .. "s"):format(tostring(row[i])) end
    lines[k] = table.concat(row, "  ")
  end
  return lines
end

---@param bytes number
---@return string
function show.gigabytes(bytes) return ("%.1f GB"):format(bytes / 1e9) end

---@param results SearchResult[]
---@return string
function show.table(results)
  local rows = { {
    "#", "step", "MFU", "memory", "dp", "fsdp", "tp", "pp", "cp", "ep", "micro", "interleave", "sp", "recompute",
    "bottleneck",
  } }
  for i, result in ipairs(results) do
    local r, s = result.report, result.settings
    rows[i + 1] = {
      i, ("%#.4g s"):format(r.step_seconds), ("%.1f%%"):format(100 * r.mfu), show.gigabytes(r.peak_bytes), s.dp, s.fsdp,
      s.tp, s.pp, s.cp, s.ep, s.micro_batch, s.interleave, s.sequence_parallel and "yes" or "no", s.recompute,
      result.bottleneck,
    }
  end
  local lines = aligned(rows)
  table.insert(lines, 1, ("Predictions for %s, the fastest first"):format(results[1].report.backend))
  for i, result in ipairs(results) do
    lines[#lines + 1] = result.command and ("%s%2d  %s"):format(i == 1 and "\n" or "", i, result.command)
  end
  return table.concat(lines, "\n")
end

return show
