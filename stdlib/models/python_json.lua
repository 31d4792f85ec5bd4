-- JSON as Python reads and writes it, where 30.0 is not 30 and a number may be infinite.
local tl, host = ...
local sorted_keys = host.load("common/helpers").sorted_keys
local python_json = {}

local SPECIAL = { Infinity = math.huge, ["-Infinity"] = -math.huge }

local function with_infinities(value)
  if type(value) ~= "table" then return value end
  if SPECIAL[value.__float__] then return SPECIAL[value.__float__] end
  for key, part in pairs(value) do value[key] = with_infinities(part) end
  return value
end

---@param path string
---@return any
function python_json.load(path) return with_infinities(host.python_json(path)) end

---@param text string from `python_json.text`
---@return any
function python_json.decode(text) return with_infinities(tl.json.decode(text)) end

local function number_text(n, is_float)
  if math.abs(n) == math.huge then return ('{"__float__": "%sInfinity"}'):format(n < 0 and "-" or "") end
  local text = tl.json.encode(n)
  return is_float and text:find("^%-?%d+$") and text .. ".0" or text
end

local function text_of(value, is_float, key, indent)
  if type(value) == "number" then return number_text(value, is_float(key)) end
  if type(value) ~= "table" or next(value) == nil then return tl.json.encode(value) end
  local items = {}
  if #value > 0 then
    for i, item in ipairs(value) do items[i] = text_of(item, is_float, key, indent) end
    return "[" .. table.concat(items, ", ") .. "]"
  end
  local deeper = indent .. "  "
  for i, name in ipairs(sorted_keys(value)) do
    items[i] = deeper .. tl.json.encode(name) .. ": " .. text_of(value[name], is_float, name, deeper)
  end
  return "{\n" .. table.concat(items, ",\n") .. "\n" .. indent .. "}"
end

---@param value any
---@param is_float? fun(key: string): any whether the whole numbers under a key are to be floats
---@return string
function python_json.text(value, is_float) return text_of(value, is_float or function() end, "", "") end

---The start of a value's text on one line, for an error.
---@param value any
---@return string
function python_json.excerpt(value) return (python_json.text(value):gsub("\n%s*", " ")):sub(1, 60) end

return python_json
