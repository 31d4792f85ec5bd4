local _, host = ...
local check = host.load("arguments/check")

---@class Flag
---@field [1] string The name, like "steps" for `--steps`. A dash becomes an underscore in the result.
---@field [2] string What it is for.
---@field default? string|number|boolean Its type is the flag's. With none, the flag takes a string.
---@field min? number For a number: the least that is allowed.
---@field whole? boolean For a number: only whole ones are allowed.

local FLAGS = check.list(check.fields {
  check.text, check.text, min = check.optional(check.number), whole = check.optional(check.boolean),
  default = check.optional(check.either(check.either(check.text, check.number), check.boolean)),
})

local function usage(flags, program)
  local lines = { flags.about, flags.about and "" or nil }
  lines[#lines + 1] = "usage: tlua " .. program .. " [flags]"
  for _, flag in ipairs(flags) do
    local value = ({ boolean = "", number = " N" })[type(flag.default)] or " TEXT"
    local default = flag.default and " (default: " .. tostring(flag.default) .. ")" or ""
    lines[#lines + 1] = ("  %-18s %s%s"):format("--" .. flag[1] .. value, flag[2], default)
  end
  return table.concat(lines, "\n") .. "\n"
end

-- Returns the value of a flag, or nil and what it should have been.
local function convert(flag, text)
  if type(flag.default) == "boolean" then
    return ({ ["true"] = true, ["false"] = false })[text], "true or false"
  elseif type(flag.default) ~= "number" then
    return text, "a value"
  end
  local number = tonumber(text or "")
  local fits = number and math.abs(number) < math.huge and number >= (flag.min or -math.huge)
    and (not flag.whole or number % 1 == 0)
  local wanted = (flag.whole and "a whole number" or "a number") .. (flag.min and " from " .. flag.min or "")
  return fits and number or nil, wanted
end

---Reads a script's flags, written `--name value` or `--name=value`, or `--name` alone for a boolean.
---`--help` prints them and exits. Wrong usage exits with status 2.
---@param flags Flag[]|{ about: string? }
---@param words? string[] `arg` by default
---@return table<string, any>
local function parse(flags, words)
  check.argument("flags", "flags", { unpack(check.argument("flags", "flags", flags, check.table)) }, FLAGS)
  check.argument("flags", "about", flags.about, check.optional(check.text))
  words = words and check.argument("flags", "words", words, check.list(check.text)) or arg or {}
  local program = words[0] or "SCRIPT"
  local function refuse(problem)
    io.stderr:write(program, ": ", problem, "\n", usage(flags, program))
    os.exit(2)
  end
  local values, by_name, names = {}, {}, { "--help" }
  for _, flag in ipairs(flags) do
    values[flag[1]:gsub("-", "_")], by_name["--" .. flag[1]], names[#names + 1] = flag.default, flag, "--" .. flag[1]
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
    local value, wanted = convert(flag, text)
    if value == nil then refuse(name .. " takes " .. wanted .. (text and ", got " .. ("%q"):format(text) or "")) end
    values[flag[1]:gsub("-", "_")] = value
    i = i + 1
  end
  return values
end

return parse
