-- Compares the values of a test, and shows them in its failures.
local tl, host = ...
local is_tensor = host.load("arguments/check").is_tensor
local type_text = host.load("common/helpers").type_text
local compare = {}

local MAX_DEPTH, MAX_ENTRIES = 3, 8

local function shape_text(x) return table.concat(x:shape(), ",") end

local function is_list(value)
  if type(value) ~= "table" then return false end
  local entries = 0
  for _ in pairs(value) do entries = entries + 1 end
  return entries == #value
end

local function show(value, depth)
  if type(value) == "string" then return (("%q"):format(value):gsub("\n", "n")) end -- %q breaks the line after a \.
  local needs_all_digits = type(value) == "number" and tonumber(tostring(value)) ~= value
  if needs_all_digits then return ("%.17g"):format(value) end
  if is_tensor(value) then return type_text(value) end
  if type(value) ~= "table" then return tostring(value) end
  local has_only_names = next(value) ~= nil and #value == 0
  if depth == MAX_DEPTH or has_only_names then return "{...}" end
  local has_more = #value > MAX_ENTRIES or not is_list(value)
  local entries = {}
  for i = 1, math.min(#value, MAX_ENTRIES) do entries[i] = show(value[i], depth + 1) end
  return "{" .. table.concat(entries, ", ") .. (has_more and ", ...}" or "}")
end

---A short text for any value.
---@param value any
---@return string
function compare.show(value) return show(value, 0) end

-- One comparison of two trees. It walks all of both, to count the differences, and describes the first.
-- `near(got, want)` says whether two unequal numbers will do. Without it, dtypes must be equal too.
local Comparison = {}
Comparison.__index = Comparison

function Comparison:differ(path, got, want, note)
  self.count = self.count + 1
  if self.first then return end
  local place = path == "" and "" or "at " .. path .. ": "
  self.first = ("%sgot %s, want %s%s"):format(place, got, want, note or "")
end

-- `index` is the place of the two values in their tensors, or is empty.
function Comparison:values(got, want, path, index)
  if rawequal(got, want) then return end
  local note
  if type(got) == "number" and type(want) == "number" then
    local both_nan = got ~= got and want ~= want
    if both_nan or self.near and self.near(got, want) then return end
    note = (" (off by %.3g)"):format(math.abs(got - want))
  end
  if #index > 0 then path = (path == "" and "" or path .. " ") .. "element " .. table.concat(index, ",") end
  self:differ(path, compare.show(got), compare.show(want), note)
end

-- Compares nested lists that are `rank` deep. Elements are indexed from 0, as a tensor's are.
function Comparison:elements(got, want, path, index, rank)
  local alike = rank > 0 and is_list(got) and is_list(want) and #got == #want
  if not alike then return self:values(got, want, path, index) end
  for i = 1, #got do
    table.insert(index, i - 1)
    self:elements(got[i], want[i], path, index, rank - 1)
    table.remove(index)
  end
end

-- The nested lists of a tensor, or of literals that stand for one.
function Comparison:lists(value, dtype)
  if is_tensor(value) then return value:totable() end
  local is_float = dtype:find("f")
  if self.near or not is_float then return value end
  -- A literal such as 0.1 stands for the nearest value of the tensor's dtype.
  return tl.tree.map(function(n) return type(n) == "number" and tl.tensor(n, dtype):item() or n end, value)
end

-- At least one of the two is a tensor.
function Comparison:tensors(got, want, path)
  local x = got
  if not is_tensor(x) then x = want end
  if is_tensor(got) and is_tensor(want) then
    local dtypes_agree = self.near or got:dtype() == want:dtype()
    if shape_text(got) ~= shape_text(want) or not dtypes_agree then
      return self:differ(path, compare.show(got), compare.show(want))
    end
  end
  self:elements(self:lists(got, x:dtype()), self:lists(want, x:dtype()), path, {}, x:rank())
end

local function keys_of_either(got, want)
  local keys = {}
  for key in pairs(want) do table.insert(keys, key) end
  for key in pairs(got) do
    if rawequal(want[key], nil) then table.insert(keys, key) end
  end
  return keys
end

function Comparison:tables(got, want, path)
  if #got ~= #want then
    return self:differ(path, compare.show(got), compare.show(want), (" (%d entries, not %d)"):format(#got, #want))
  end
  if self.visited[got] == want then return end -- The tables contain themselves.
  self.visited[got] = want
  for _, key in ipairs(keys_of_either(got, want)) do
    local step = type(key) == "string" and "." .. key or "[" .. compare.show(key) .. "]"
    self:trees(got[key], want[key], path .. step)
  end
end

function Comparison:trees(got, want, path)
  if is_tensor(got) or is_tensor(want) then return self:tensors(got, want, path) end
  if type(got) == "table" and type(want) == "table" then return self:tables(got, want, path) end
  local are_equal_objects = type(got) == "userdata" and got == want -- Meshes and dist-attrs define ==.
  if not are_equal_objects then self:values(got, want, path, {}) end
end

---Fails in the name of a check unless two values or trees agree.
---@param name string
---@param got any
---@param want any
---@param near? fun(got: number, want: number): boolean which unequal numbers agree. Without it, dtypes count too
function compare.assert_same(name, got, want, near)
  local comparison = setmetatable({ near = near, count = 0, visited = {} }, Comparison)
  comparison:trees(got, want, "")
  if comparison.count == 0 then return end
  local others = comparison.count > 1 and ("; %d differences in all"):format(comparison.count) or ""
  host.fail(name, comparison.first .. others)
end

return compare
