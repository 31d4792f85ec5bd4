-- Reads a script's command-line flags.
local _, host = ...
local check = host.load("arguments/check")

---@class Flag
---@field [1] string The name, like "steps" for `--steps`. A dash becomes an underscore in the result.
---@field [2] string What it is for.
---@field default? string|number|boolean Its type is the flag's. With none, the flag takes a string.
---@field min? number For a number: the least that is allowed.
---@field whole? boolean For a number: only whole ones are allowed.

local FLAGS = check.list(check.record {
  check.text,
  check.text,
  default = check.optional(check.either(check.either(check.text, check.number), check.boolean)),
  min = check.optional(check.number),
  whole = check.optional(check.boolean),
})

local BOOLEANS = { ["true"] = true, ["false"] = false }
local PLACEHOLDERS = { boolean = "", number = " N" }
local WRONG_USAGE = 2

local function key_of(flag) return (flag[1]:gsub("-", "_")) end

local function check_flags(flags)
  check.argument("flags", "flags", flags, check.table)
  check.argument("flags", "about", flags.about, check.optional(check.text))
  local list = {}
  for key, flag in pairs(flags) do
    if type(key) == "number" then
      list[key] = flag
    elseif key ~= "about" then
      host.fail("flags", host.unknown("field", tostring(key), { "about" }))
    end
  end
  check.argument("flags", "flags", list, FLAGS)
  local taken = { help = true }
  for _, flag in ipairs(flags) do
    if taken[key_of(flag)] then host.fail("flags", ("there is already a flag --%s"):format(flag[1])) end
    taken[key_of(flag)] = true
    if (flag.min or flag.whole) and type(flag.default) ~= "number" then
      host.fail("flags", ("--%s has min or whole, so it needs a number as its default"):format(flag[1]))
    end
  end
end

local function usage(flags, program)
  local lines = flags.about and { flags.about, "" } or {}
  table.insert(lines, "usage: tlua " .. program .. " [flags]")
  for _, flag in ipairs(flags) do
    local placeholder = PLACEHOLDERS[type(flag.default)] or " TEXT"
    local default = flag.default and " (default: " .. tostring(flag.default) .. ")" or ""
    table.insert(lines, ("  %-18s %s%s"):format("--" .. flag[1] .. placeholder, flag[2], default))
  end
  return table.concat(lines, "\n") .. "\n"
end

local function number_of(flag, text)
  local number = tonumber(text or "")
  local is_finite = number and math.abs(number) < math.huge
  if not is_finite or flag.min and number < flag.min or flag.whole and number % 1 ~= 0 then return nil end
  return number
end

-- Returns the value of a flag, or nil if the text is not one, and then what the flag takes.
local function value_of(flag, text)
  if type(flag.default) == "boolean" then return BOOLEANS[text], "true or false" end
  if type(flag.default) ~= "number" then return text, "a value" end
  local wanted = (flag.whole and "a whole number" or "a number") .. (flag.min and " from " .. flag.min or "")
  return number_of(flag, text), wanted
end

---Reads a script's flags, written `--name value` or `--name=value`, or `--name` alone for a boolean.
---`--help` prints them and exits. Wrong usage exits with status 2.
---@param flags Flag[]|{ about: string? }
---@param words? string[] `arg` by default
---@return table<string, any>
local function parse(flags, words)
  check_flags(flags)
  words = words or arg or {}
  check.argument("flags", "words", words, check.values(check.text)) -- Not a list, since `arg` starts at 0 or below.
  local program = words[0] or "SCRIPT"
  local function refuse(problem)
    io.stderr:write(program, ": ", problem, "\n", usage(flags, program))
    os.exit(WRONG_USAGE)
  end

  local values, by_name, names = {}, {}, { "--help" }
  for _, flag in ipairs(flags) do
    values[key_of(flag)] = flag.default
    by_name["--" .. flag[1]] = flag
    table.insert(names, "--" .. flag[1])
  end

  local i = 1
  while words[i] do
    local name, text = words[i]:match("^([^=]*)=(.*)$")
    name = name or words[i]
    if name == "--help" or name == "-h" then
      io.stdout:write(usage(flags, program))
      os.exit(0)
    end
    local flag = by_name[name] or refuse(host.unknown("flag", name, names))
    if not text and type(flag.default) == "boolean" then
      text = "true"
    elseif not text then
      i = i + 1
      text = words[i]
    end
    local value, wanted = value_of(flag, text)
    if value == nil then refuse(name .. " takes " .. wanted .. (text and (", got %q"):format(text) or "")) end
    values[key_of(flag)] = value
    i = i + 1
  end
  return values
end

return parse
