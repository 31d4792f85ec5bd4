-- The settings that a search may try, as a tree. Each level of it fixes one key, so the root's children are the
-- values of tp, theirs add a value of cp, and a leaf is a whole layout.
--
-- A node is called a candidate. It reads as settings, in which the keys that are not yet `fixed` split nothing.
local _, host = ...
local split_problem = host.load("estimate/settings").split_problem
local merged = host.load("common/helpers").merged
local space = {}

---The order in which they are fixed. `dp` is what the others leave.
space.KEYS = { "tp", "cp", "pp", "ep", "micro_batch", "recompute", "sequence_parallel", "interleave", "fsdp" }

-- In rising order.
local function divisors(n)
  local small, large = {}, {}
  for divisor = 1, math.floor(math.sqrt(n)) do
    if n % divisor == 0 then
      table.insert(small, divisor)
      if divisor * divisor < n then table.insert(large, n / divisor) end
    end
  end
  for i = #large, 1, -1 do table.insert(small, large[i]) end
  return small
end

local function one_to(n)
  local list = {}
  for i = 1, n do list[i] = i end
  return list
end

-- The values of each key, given those before it. Those that would repeat another's program are left out.
local VALUES = {}

function VALUES.tp(candidate) return divisors(candidate.devices) end

function VALUES.cp(candidate) return divisors(candidate.devices / candidate.tp) end

function VALUES.pp(candidate) return divisors(candidate.devices / candidate.tp / candidate.cp) end

function VALUES.ep(candidate) return divisors(candidate.experts or 1) end

function VALUES.micro_batch(candidate) return divisors(candidate.global_batch / candidate.replicas) end

function VALUES.recompute() return { "none", "selective", "full" } end

function VALUES.sequence_parallel(candidate)
  local has_no_effect = candidate.tp == 1 or candidate.switches.split_activations
  return has_no_effect and { false } or { true, false }
end

function VALUES.interleave(candidate)
  if candidate.pp == 1 or candidate.schedule == "gpipe" then return { 1 } end
  return one_to(math.ceil(candidate.config.layers / candidate.pp))
end

function VALUES.fsdp(candidate)
  if candidate.given.dp then return { candidate.replicas / candidate.given.dp } end
  local dp_already_shards = candidate.switches.shard_optimizer and candidate.pp > 1
  return dp_already_shards and { 1 } or divisors(candidate.replicas)
end

-- Once pp is fixed, the devices that are left are data-parallel `replicas`. They are all dp until fsdp takes some.
local function divide_replicas(candidate)
  if not candidate.fixed.pp then return end
  candidate.replicas = candidate.devices / candidate.tp / candidate.cp / candidate.pp
  candidate.dp = candidate.replicas / candidate.fsdp
end

local function is_valid(candidate)
  if candidate.devices % (candidate.tp * candidate.cp * candidate.pp) ~= 0 then return false end
  if candidate.fixed.pp then
    local degrees_are_whole = candidate.dp % 1 == 0 and candidate.fsdp % 1 == 0
    local batch_divides = candidate.global_batch % (candidate.replicas * candidate.micro_batch) == 0
    local given_dp = candidate.fixed.fsdp and candidate.given.dp
    if not degrees_are_whole or not batch_divides or given_dp and given_dp ~= candidate.dp then return false end
  end
  return not split_problem(candidate)
end

-- The set of keys that are fixed at each depth.
local FIXED = { [0] = {} }
for depth, key in ipairs(space.KEYS) do FIXED[depth] = merged(FIXED[depth - 1], { [key] = true }) end

local UNSPLIT = {
  dp = 1, tp = 1, cp = 1, pp = 1, ep = 1, micro_batch = 1, recompute = "none", sequence_parallel = false,
  interleave = 1, fsdp = 1,
}

---The candidate that has fixed nothing.
---@param settings table from `read` in estimate/settings.lua
---@param given table the settings that the user gave, which every candidate keeps
---@param devices integer
---@return table
function space.root(settings, given, devices)
  local root = merged(UNSPLIT, { given = given, devices = devices, depth = 0, fixed = FIXED[0] })
  return setmetatable(root, { __index = settings })
end

---@param candidate table
---@return boolean
function space.is_leaf(candidate) return candidate.depth == #space.KEYS end

---The valid candidates that fix one key more.
---@param parent table
---@return table[]
function space.children(parent)
  local depth = parent.depth + 1
  local key = space.KEYS[depth]
  local values = parent.given[key] ~= nil and { parent.given[key] } or VALUES[key](parent)
  local children = {}
  for _, value in ipairs(values) do
    local child = setmetatable(merged(parent), getmetatable(parent))
    child[key] = value
    child.depth, child.fixed = depth, FIXED[depth]
    divide_replicas(child)
    if is_valid(child) then table.insert(children, child) end
  end
  return children
end

---The settings of a leaf, for `tl.estimate`.
---@param leaf table
---@return EstimateSettings
function space.settings(leaf)
  local settings = merged({ dp = leaf.dp }, leaf.given)
  for _, key in ipairs(space.KEYS) do settings[key] = leaf[key] end
  return settings
end

return space
