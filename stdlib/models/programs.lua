-- A jitted function for each of a few shapes. One `tl.jit` would keep fewer programs, and warn of a loop that keeps
-- changing its shapes, where here they are drawn from a small set on purpose.
local tl = ...

local MOST_PROGRAMS = 64

---@param f function
---@param options? { donate: integer[]? } as for `tl.jit`
---@return fun(...: string|integer): function jitted gives the same function for the same names and sizes
return function(f, options)
  local by_key, keys = {}, {}
  return function(...)
    local key = table.concat({ ... }, " ")
    if not by_key[key] then
      if #keys == MOST_PROGRAMS then by_key[table.remove(keys, 1)] = nil end
      by_key[key] = tl.jit(f, options)
      table.insert(keys, key)
    end
    return by_key[key]
  end
end
