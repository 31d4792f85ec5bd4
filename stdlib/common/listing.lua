-- How the searches list their results: as a table, and as the commands that make each again.
local tl, host = ...
local listing = {}

local function shell_word(text)
  if text:find("^[%w_./=,+-]+$") then return text end
  return "'" .. text:gsub("'", [['\'']]) .. "'"
end

local function flag_text(key, value)
  local flag = "--" .. key:gsub("_", "-")
  if type(value) == "boolean" then return flag .. "=" .. tostring(value) end
  return flag .. " " .. shell_word(type(value) == "table" and tl.json.encode(value) or tostring(value))
end

---The command for a POSIX shell that gives some settings as flags, unless their chip is a script's or a host's own.
---@param name string such as "tlua estimate"
---@param keys string[] of the settings, in the order of the flags
---@param settings table
---@param defaults table the values that go without saying
---@return string?
function listing.command(name, keys, settings, defaults)
  local backend = host.backend_argument(tl.backend(settings.backend))
  if not backend then return nil end
  local words = { name }
  for _, key in ipairs(keys) do
    local value = key == "backend" and backend or settings[key]
    if value ~= nil and value ~= defaults[key] then table.insert(words, flag_text(key, value)) end
  end
  return table.concat(words, " ")
end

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

---A title, a numbered row for each result, and then the `command` of each that has one.
---@param title string
---@param heading string[]
---@param results { command: string? }[]
---@param cells_of fun(result: table): (string|number)[]
---@return string
function listing.table(title, heading, results, cells_of)
  local rows, commands = { { "#", unpack(heading) } }, {}
  for rank, result in ipairs(results) do
    table.insert(rows, { rank, unpack(cells_of(result)) })
    if result.command then table.insert(commands, ("%2d  %s"):format(rank, result.command)) end
  end
  local text = title .. "\n" .. table.concat(aligned(rows), "\n")
  if #commands == 0 then return text end
  return text .. "\n\n" .. table.concat(commands, "\n")
end

return listing
