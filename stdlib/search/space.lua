-- The settings that a search may try, as a tree. Each level of it fixes one key, so the root's children are the
-- values of tp, theirs add a value of cp, and a leaf is a whole layout.
--
-- A node is called a candidate. It reads as settings, in which the keys that are not yet `fixed` split nothing.
local _, host = ...
local split_problem = host.load("estimate/settings").split_problem
local length_problem = host.load("estimate/settings").length_problem
local merged = host.load("common/helpers").merged
local space = {}

---The order in which they are fixed. `dp` is what the others leave.
space.KEYS = {
  "tp", "cp", "pp", "recompute", "expert_tp", "ep", "micro_batch", "sequence_parallel", "interleave", "fsdp",
}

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

-- Beyond this, a further chunk is tried only if it makes the longest one shorter.
local FEW_CHUNKS = 8

-- The values of each key, given those before it. Those that would repeat another's program are left out.
local VALUES = {}

function VALUES.tp(candidate) return divisors(candidate.devices) end

function VALUES.cp(candidate) return divisors(candidate.devices / candidate.tp) end

function VALUES.pp(candidate) return divisors(candidate.devices / candidate.tp / candidate.cp) end

-- With false, tp splits the experts. That differs from an equal expert_tp only in that ep leaves cp alone.
function VALUES.expert_tp(candidate)
  local values = { false }
  if not candidate.experts then return values end
  for _, parts in ipairs(divisors(candidate.devices / candidate.pp)) do
    if parts ~= candidate.tp or candidate.cp > 1 then table.insert(values, parts) end
  end
  return values
end

function VALUES.ep(candidate)
  local values = divisors(candidate.experts or 1)
  local is_default_without_ep = candidate.expert_tp == candidate.tp and candidate.given.expert_tp == nil
  if is_default_without_ep then table.remove(values, 1) end
  return values
end

function VALUES.micro_batch(candidate) return divisors(candidate.global_batch / candidate.replicas) end

function VALUES.recompute() return { "none", "selective", "full" } end

function VALUES.sequence_parallel(candidate)
  local has_no_effect = candidate.tp == 1 or candidate.switches.split_activations
  return has_no_effect and { false } or { true, false }
end

function VALUES.interleave(candidate)
  if candidate.schedule == "dualpipe" then return { 2 } end
  if candidate.pp == 1 or candidate.schedule == "gpipe" then return { 1 } end
  local values, on_stage = {}, math.ceil(#candidate.definition.layers / candidate.pp)
  for chunks = 1, on_stage do
    local shortens = math.ceil(on_stage / chunks) < math.ceil(on_stage / (chunks - 1))
    if chunks <= FEW_CHUNKS or shortens then table.insert(values, chunks) end
  end
  return values
end

function VALUES.fsdp(candidate)
  if candidate.given.dp then return { candidate.replicas / candidate.given.dp } end
  local dp_already_shards = candidate.switches.shard_optimizer and candidate.pp > 1 and not candidate.lora_rank
  return dp_already_shards and { 1 } or divisors(candidate.replicas)
end

-- The devices that are left are data-parallel `replicas`. They are all dp until fsdp takes some.
local function divide_replicas(candidate)
  candidate.replicas = candidate.devices / candidate.tp / candidate.cp / candidate.pp
  candidate.dp = candidate.replicas / candidate.fsdp
end

local function is_valid(candidate)
  if candidate.devices % (candidate.tp * candidate.cp * candidate.pp) ~= 0 then return false end
  if not candidate.fixed.pp then return not candidate.tp_problem(candidate.tp) end
  local degrees_are_whole = candidate.dp % 1 == 0 and candidate.fsdp % 1 == 0
  local batch_divides = candidate.global_batch % (candidate.replicas * candidate.micro_batch) == 0
  local given_dp = candidate.fixed.fsdp and candidate.given.dp
  if not degrees_are_whole or not batch_divides or given_dp and given_dp ~= candidate.dp then return false end
  if candidate.fixed.micro_batch and length_problem(candidate) then return false end
  return not split_problem(candidate)
end

-- The set of keys that are fixed at each depth.
local FIXED = { [0] = {} }
for depth, key in ipairs(space.KEYS) do FIXED[depth] = merged(FIXED[depth - 1], { [key] = true }) end

local UNSPLIT = {
  dp = 1, tp = 1, cp = 1, pp = 1, ep = 1, micro_batch = 1, recompute = "none", sequence_parallel = false,
  interleave = 1, fsdp = 1, expert_tp = false,
}

---The candidate that has fixed nothing.
---@param settings table from `read` in estimate/settings.lua
---@param given table the settings that the user gave, which every candidate keeps
---@param devices integer
---@return table
function space.root(settings, given, devices)
  local root = merged(UNSPLIT, { given = given, devices = devices, depth = 0, fixed = FIXED[0], branches = false })
  if settings.schedule == "dualpipe" then root.interleave = 2 end
  divide_replicas(root)
  return setmetatable(root, { __index = settings })
end

---@param candidate table
---@return boolean
function space.is_leaf(candidate) return candidate.depth == #space.KEYS end

-- What is known of the candidates under one: the `values` of their key, and for each value that was tried its `child`.
local function branches_of(parent)
  if not parent.branches then
    local key = space.KEYS[parent.depth + 1]
    local values = parent.given[key] ~= nil and { parent.given[key] } or VALUES[key](parent)
    parent.branches = { values = values, child = {} }
  end
  return parent.branches
end

local function new_child(parent, value)
  local depth, child = parent.depth + 1, setmetatable({}, getmetatable(parent))
  for key, own in pairs(parent) do child[key] = own end
  child[space.KEYS[depth]] = value
  child.parent, child.depth, child.fixed, child.branches = parent, depth, FIXED[depth], false
  divide_replicas(child)
  return is_valid(child) and child
end

---The values that the next key may take, in rising order. Some may make no valid candidate.
---@param parent table
---@return any[]
function space.values(parent) return branches_of(parent).values end

---The candidate that fixes the next key at the i-th of its values. Asking again gives the same table.
---@param parent table
---@param i integer
---@return table|false child false if it is not valid
function space.child(parent, i)
  local branches = branches_of(parent)
  if branches.child[i] == nil then branches.child[i] = new_child(parent, branches.values[i]) end
  return branches.child[i]
end

---The valid candidates that fix one key more.
---@param parent table
---@return table[]
function space.children(parent)
  local children = {}
  for i = 1, #space.values(parent) do children[#children + 1] = space.child(parent, i) or nil end
  return children
end

---The settings of a leaf, for `tl.estimate`.
---@param leaf table
---@return EstimateSettings
function space.settings(leaf)
  local settings = merged({ dp = leaf.dp }, leaf.given)
  for _, key in ipairs(space.KEYS) do settings[key] = leaf[key] end
  settings.expert_tp = settings.expert_tp or nil
  return settings
end

return space
