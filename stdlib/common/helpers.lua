-- Small functions that Lua's own library lacks.
local helpers = {}

---A new table with the entries of all of these. Later ones win.
---@param ... table
---@return table
function helpers.merged(...)
  local all = {}
  for _, each in ipairs { ... } do
    for key, value in pairs(each) do all[key] = value end
  end
  return all
end

---@param list any[]
---@param wanted any
---@return boolean
function helpers.contains(list, wanted)
  for _, item in ipairs(list) do
    if item == wanted then return true end
  end
  return false
end

---A new list with the items of one and then of the other.
---@param first any[]
---@param second any[]
---@return any[]
function helpers.joined(first, second)
  local all = {}
  for _, item in ipairs(first) do table.insert(all, item) end
  for _, item in ipairs(second) do table.insert(all, item) end
  return all
end

---@param numbers number[]
---@return number
function helpers.product(numbers)
  local product = 1
  for _, n in ipairs(numbers) do product = product * n end
  return product
end

---@param t table<string, any>
---@return string[]
function helpers.sorted_keys(t)
  local keys = {}
  for key in pairs(t) do table.insert(keys, key) end
  table.sort(keys)
  return keys
end

---The greatest common divisor.
---@param a integer
---@param b integer
---@return integer
function helpers.gcd(a, b)
  while b ~= 0 do a, b = b, a % b end
  return a
end

---@param n integer
---@param at_most number
---@return integer
function helpers.largest_divisor(n, at_most)
  for divisor = math.floor(math.min(n, at_most)), 2, -1 do
    if n % divisor == 0 then return divisor end
  end
  return 1
end

---Whether a parameter is under a key `frozen`. Training then neither decays nor rounds it.
---@param path string such as "layers.0.mlp.router.frozen.correction"
---@return boolean
function helpers.is_frozen(path) return ("." .. path):find("%.frozen%.") ~= nil end

---Whether a parameter's first axis is the layers. That of "layers.mlp.up.w" is, while "layers.0.mlp.up.w" is in a list.
---@param path string
---@return boolean
function helpers.is_stack(path) return ("." .. path):find("%.layers%.%a") ~= nil end

---Such as "f32[2,3]".
---@param x Tensor
---@return string
function helpers.type_text(x) return x:dtype() .. "[" .. table.concat(x:shape(), ",") .. "]" end

return helpers
