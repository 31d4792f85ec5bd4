-- The settings that a search may try, as a tree: a choice fixes them one after another.
local _, host = ...
local settings = host.load("estimate/settings")
local space = {}

---The order in which they are fixed. `dp` is what the others leave.
space.KEYS = { "tp", "cp", "pp", "ep", "micro_batch", "recompute", "sequence_parallel", "interleave", "fsdp" }

local function divisors(n)
  local low, high = {}, {}
  for d = 1, math.floor(math.sqrt(n)) do
    if n % d == 0 then low[#low + 1], high[#high + 1] = d, d * d < n and n / d or nil end
  end
  for i = #high, 1, -1 do low[#low + 1] = high[i] end
  return low
end

local function upto(n)
  local list = {}
  for i = 1, n do list[i] = i end
  return list
end

-- The values of each key, given those before it. Those that would repeat another's program are left out.
local VALUES = {
  tp = function(c) return divisors(c.devices) end,
  cp = function(c) return divisors(c.devices / c.tp) end,
  pp = function(c) return divisors(c.devices / c.tp / c.cp) end,
  ep = function(c) return divisors(c.config.experts or 1) end,
  micro_batch = function(c) return divisors(c.global_batch / c.replicas) end,
  recompute = function() return { "none", "selective", "full" } end,
  sequence_parallel = function(c)
    return (c.tp == 1 or c.switches.split_activations) and { false } or { true, false }
  end,
  interleave = function(c)
    return upto(c.pp > 1 and c.schedule ~= "gpipe" and math.ceil(c.config.layers / c.pp) or 1)
  end,
  fsdp = function(c)
    if c.pinned.dp then return { c.replicas / c.pinned.dp } end
    return c.switches.shard_optimizer and c.pp > 1 and { 1 } or divisors(c.replicas)
  end,
}

local function possible(c, key)
  if key == "pp" then c.replicas = c.devices / c.tp / c.cp / c.pp end
  if key == "fsdp" then c.dp = c.replicas / c.fsdp end
  if c.devices % (c.tp * c.cp * c.pp) ~= 0 then return false end
  if not c.replicas then return not settings.misfit(c) end
  if not c.fixed.fsdp then c.dp = c.replicas end
  return c.dp % 1 == 0 and c.fsdp % 1 == 0 and c.dp == (c.fixed.fsdp and c.pinned.dp or c.dp)
    and c.global_batch % (c.replicas * c.micro_batch) == 0 and not settings.misfit(c)
end

-- The keys that are fixed at each depth.
local FIXED = { [0] = {} }
for depth, key in ipairs(space.KEYS) do
  FIXED[depth] = setmetatable({ [key] = true }, { __index = FIXED[depth - 1] })
end

local OPEN = {
  tp = 1, cp = 1, pp = 1, ep = 1, micro_batch = 1, recompute = "none", sequence_parallel = false, interleave = 1,
  fsdp = 1,
}

---The choice that has fixed nothing. A choice is settings, in which those that are not yet `fixed` split nothing.
---@param s table from `settings.read`
---@param pinned table the settings that the user gave
---@param devices integer
---@return table
function space.root(s, pinned, devices)
  local root = { pinned = pinned, devices = devices, depth = 0, fixed = FIXED[0], dp = 1 }
  for key, value in pairs(OPEN) do root[key] = value end
  return setmetatable(root, { __index = s })
end

---The choices that fix one key more.
---@param c table
---@return table[]
function space.children(c)
  local key, children, inherited = space.KEYS[c.depth + 1], {}, getmetatable(c)
  local values = c.pinned[key] ~= nil and { c.pinned[key] } or VALUES[key](c)
  for _, value in ipairs(values) do
    local child = {}
    for own, kept in pairs(c) do child[own] = kept end
    child[key], child.depth, child.fixed = value, c.depth + 1, FIXED[c.depth + 1]
    children[#children + 1] = possible(setmetatable(child, inherited), key) and child or nil
  end
  return children
end

---The settings of a choice that has fixed every key.
---@param c table
---@return EstimateSettings
function space.settings(c)
  local all = { dp = c.dp }
  for key, value in pairs(c.pinned) do all[key] = value end
  for _, key in ipairs(space.KEYS) do all[key] = c[key] end
  return all
end

return space
