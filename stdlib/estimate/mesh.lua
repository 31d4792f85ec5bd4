-- The mesh of an estimate, and the recipes of its axes.
--
-- Layers of experts divide the same devices in a way of their own, which Megatron calls parallel folding: `expert_tp`
-- takes the closest devices and `ep` the next, whatever those do in attention. So a degree is cut into as many mesh
-- axes as it has roles. With dp=8, tp=2, ep=8 and expert_tp=1 the mesh is dp=2, ep=4, tp=2, and the experts are spread
-- over the axes ep and tp.
local tl, host = ...
local helpers = host.load("common/helpers")
local gcd, merged = helpers.gcd, helpers.merged
local parallel = tl.parallel

---@class MeshAxis
---@field name string
---@field size integer
---@field degree "dp"|"fsdp"|"cp"|"tp" What it does outside the experts.
---@field role "copies"|"ep"|"expert_tp" Its devices have the same experts, different ones, or parts of each.
---@field between_nodes? boolean Of an axis of `ep`: it crosses the network.

-- From the farthest devices to the closest, since the last communicate most.
local DEGREES = { "dp", "fsdp", "cp", "tp" }
local ROLES = { "copies", "ep", "expert_tp" }

local function is_data(degree) return degree == "dp" or degree == "fsdp" end

-- How many of each degree's devices have each role. Without expert_tp, tp splits the experts, and ep leaves cp alone.
local function shares_of_roles(settings)
  local wanted = { expert_tp = settings.expert_tp or settings.tp, ep = settings.ep }
  local shares = {}
  for i = #DEGREES, 1, -1 do
    local degree = DEGREES[i]
    local share = { copies = settings[degree] }
    local is_available = settings.expert_tp or degree ~= "cp"
    for _, role in ipairs { "expert_tp", "ep" } do
      share[role] = is_available and gcd(wanted[role], share.copies) or 1
      share.copies, wanted[role] = share.copies / share[role], wanted[role] / share[role]
    end
    shares[degree] = share
  end
  return shares
end

local function axes_by_role(settings)
  local shares, axes = shares_of_roles(settings), {}
  local function add(name, size, degree, role)
    if size > 1 then table.insert(axes, { name = name, size = size, degree = degree, role = role }) end
  end
  add("dp", shares.dp.copies, "dp", "copies")
  add("fsdp", shares.fsdp.copies, "fsdp", "copies")
  for _, role in ipairs { "ep", "expert_tp" } do
    add(role, shares.dp[role] * shares.fsdp[role], settings.fsdp > 1 and "fsdp" or "dp", role)
  end
  for _, degree in ipairs { "cp", "tp" } do
    for _, role in ipairs(ROLES) do
      local size = shares[degree][role]
      local keeps_name = role == "copies" or size == settings[degree]
      add(keeps_name and degree or degree .. "_" .. role, size, degree, role)
    end
  end
  return axes
end

-- Marks the axes of ep that cross the network, and cuts the one that does so in part: in nodes of 8 devices, ep=32
-- becomes ep_nodes=4 and ep=8.
local function cut_at_nodes(axes, node_size)
  local stride = 1
  for i = #axes, 1, -1 do
    local axis = axes[i]
    local size, within_node = axis.size, helpers.largest_divisor(axis.size, node_size / stride)
    if axis.role == "ep" and within_node == 1 then
      axis.between_nodes = true
    elseif axis.role == "ep" and within_node < size then
      axis.size = within_node
      local outer = { name = axis.name .. "_nodes", size = size / within_node, between_nodes = true }
      table.insert(axes, i, merged(axis, outer))
    end
    stride = stride * size
  end
end

local function is_of_experts(path) return ("." .. path):find("%.experts%.") ~= nil end

-- A recipe that leaves alone the parameters whose paths fail a test.
local function only_where(applies, recipe)
  local restricted = { axis = recipe.axis }
  for _, field in ipairs { "weight", "stored", "gradient", "moment" } do
    restricted[field] = recipe[field] and function(shape, dims, path)
      if applies(path) then return recipe[field](shape, dims, path) end
    end
  end
  return restricted
end

-- For each axis the first recipe that splits a parameter wins, so what the experts do comes first.
local function recipes_of(axis, settings)
  local name, switches = axis.name, settings.switches
  local shards_state = settings.cp_shards -- That is so wherever devices beside those of dp hold the same weights.
  if name == "dp" then shards_state = settings.dp_shards end
  if name == "fsdp" then shards_state = true end
  local replicas = shards_state and parallel.fsdp(name) or parallel.data(name)

  local recipes = {}
  if axis.role == "ep" then table.insert(recipes, parallel.expert(name)) end
  if axis.role == "expert_tp" then table.insert(recipes, only_where(is_of_experts, parallel.tensor(name))) end
  if is_data(axis.degree) then return helpers.joined(recipes, { replicas }) end
  if axis.degree == "cp" then -- Its devices are replicas too, but split the sequence.
    return helpers.joined(recipes, { merged(replicas, { batch = parallel.context(name).batch }) })
  end
  table.insert(recipes, only_where(function(path) return not is_of_experts(path) end, parallel.tensor(name)))
  if axis.role == "copies" then table.insert(recipes, only_where(is_of_experts, replicas)) end
  if settings.sequence_parallel or switches.split_activations then table.insert(recipes, parallel.sequence(name)) end
  return recipes
end

---@param settings table complete ones
---@return Mesh mesh with the axis pp first
---@return Recipe[] recipes
---@return MeshAxis[] axes all but pp
return function(settings)
  local axes = axes_by_role(settings)
  if settings.switches.deduplicate_tokens then cut_at_nodes(axes, settings.node_size) end
  local names, sizes, recipes = { "pp" }, { settings.pp }, {}
  for _, axis in ipairs(axes) do
    table.insert(names, axis.name)
    table.insert(sizes, axis.size)
    recipes = helpers.joined(recipes, recipes_of(axis, settings))
  end
  return tl.mesh { shape = sizes, names = names }, recipes, axes
end
