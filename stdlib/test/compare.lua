-- Compares the values of a test, and shows them in its failures.
local tl, host = ...

local function is_tensor(value) return getmetatable(value) == "tensor" end

local function show(value, depth)
  if type(value) == "string" then return (("%q"):format(value):gsub("\n", "n")) end
  if type(value) == "number" and tonumber(tostring(value)) ~= value then return ("%.17g"):format(value) end
  if is_tensor(value) then return value:dtype() .. "[" .. table.concat(value:shape(), ",") .. "]" end
  if type(value) ~= "table" then return tostring(value) end
  if depth == 3 or next(value) and #value == 0 then return "{...}" end
  local parts = {}
  for i = 1, math.min(#value, 8) do parts[i] = show(value[i], (depth or 0) + 1) end
  return "{" .. table.concat(parts, ", ") .. (#value > 8 and ", ...}" or "}")
end

-- One comparison of two trees. It walks all of both, to count the differences, and describes the first.
local function comparison(near, strict)
  local count, first, open = 0, nil, {}
  local function differ(path, got, want, note)
    count = count + 1
    first = first or ("%sgot %s, want %s%s"):format(path == "" and "" or "at " .. path .. ": ", got, want, note or "")
  end

  -- Elements are indexed from 0, as the tensor's are.
  local function elements(got, want, path, index, axes)
    if axes > 0 and type(got) == "table" and type(want) == "table" and #got == #want then
      for i = 1, #got do
        index[#index + 1] = i - 1
        elements(got[i], want[i], path, index, axes - 1)
        index[#index] = nil
      end
      return
    end
    local numbers = type(got) == "number" and type(want) == "number"
    if rawequal(got, want) or numbers and (got ~= got and want ~= want or near(got, want)) then return end
    local where = #index == 0 and "" or (path == "" and "" or " ") .. "element " .. table.concat(index, ",")
    differ(path .. where, show(got), show(want), numbers and (" (off by %.3g)"):format(math.abs(got - want)) or nil)
  end

  local function tensors(got, want, path)
    local x = is_tensor(got) and got or want
    if is_tensor(got) and is_tensor(want) then
      local alike = table.concat(got:shape(), ",") == table.concat(want:shape(), ",")
      if not alike or strict and got:dtype() ~= want:dtype() then return differ(path, show(got), show(want)) end
    end
    local function values(value)
      if is_tensor(value) then return value:totable() end
      if not (strict and x:dtype():find("f")) then return value end
      -- A literal such as 0.1 stands for the nearest value of the tensor's dtype.
      local function round(n) return type(n) == "number" and tl.tensor(n, x:dtype()):item() or n end
      return tl.tree.map(round, value)
    end
    elements(values(got), values(want), path, {}, x:rank())
  end

  local function trees(got, want, path)
    if is_tensor(got) or is_tensor(want) then return tensors(got, want, path) end
    if type(got) ~= "table" or type(want) ~= "table" then
      if type(got) ~= "userdata" or got ~= want then elements(got, want, path, {}, 0) end
      return
    end
    if #got ~= #want then return differ(path, show(got), show(want), (" (%d entries, not %d)"):format(#got, #want)) end
    if open[got] == want then return end -- The tables contain themselves.
    open[got] = want
    local keys = {}
    for key in pairs(want) do keys[#keys + 1] = key end
    for key in pairs(got) do keys[#keys + 1] = rawequal(want[key], nil) and key or nil end
    for _, key in ipairs(keys) do
      trees(got[key], want[key], path .. (type(key) == "string" and "." .. key or "[" .. show(key) .. "]"))
    end
  end

  return function(name, got, want)
    trees(got, want, "")
    if first then host.fail(name, first .. (count > 1 and ("; %d differences in all"):format(count) or "")) end
  end
end

return { is_tensor = is_tensor, show = show, comparison = comparison }
