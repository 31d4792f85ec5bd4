-- Makes something on its first use, and only once.
local _, host = ...

---In a pool it is made at the end of the set-up, if it can be, since the files that it reads may be replaced later.
---@generic T
---@param make fun(): T it must not return nil or false
---@return fun(): T
return function(make)
  local made
  local function fill() made = made or make() end
  host.fill_after_setup(fill)
  return function()
    if not made then host.fill_once(fill) end
    return made
  end
end
