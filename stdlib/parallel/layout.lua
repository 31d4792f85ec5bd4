-- Lays trees out as recipes ask.
local tl, host = ...
local check = host.load("arguments/check")

-- The mesh axes that split each axis of a shape. A mesh axis splits a tensor only once.
--
-- With tensor("tp") and fsdp("dp") in the roles weight and stored, "up.w" of shape {8, 32} gets {{"dp"}, {"tp"}}.
local function dims_mapping(shape, path, recipes, roles)
  local dims, used = {}, {}
  if #shape == 0 then return dims end
  for i = 1, #shape do dims[i] = {} end
  for _, role in ipairs(roles) do
    for _, recipe in ipairs(recipes) do
      local may_split = recipe[role] and not used[recipe.axis]
      local axis = may_split and recipe[role](shape, dims, path)
      if axis then
        check.argument("parallel", "the axis that a recipe splits", axis, check.whole)
        local mesh_axes = dims[axis < 0 and #shape + axis + 1 or axis + 1]
        if not mesh_axes then
          host.fail("parallel", ("%s has no axis %d for %s to split"):format(path, axis, recipe.axis))
        end
        table.insert(mesh_axes, recipe.axis)
        used[recipe.axis] = true
      end
    end
  end
  return dims
end

-- Reports name the all-gathers of weights by this scope.
local map_weights = tl.scope("weights", tl.tree.map_with_path)

---@param tree table|Tensor
---@param recipes Recipe[]
---@param roles string[] the fields of the recipes to ask, in order
---@param place fun(path: string): Mesh, string[][]? the mesh of a tensor, and the splits of any leading axes of layers
---@return table|Tensor
return function(tree, recipes, roles, place)
  check.argument("parallel", roles[1] == "batch" and "inputs" or "params", tree, check.tensors)
  local map = roles[1] == "weight" and map_weights or tl.tree.map_with_path
  return map(function(path, x)
    local mesh, leading = place(path)
    leading = leading or {}
    local shape_of_one_layer = { unpack(x:shape(), #leading + 1) }
    local dims = dims_mapping(shape_of_one_layer, path, recipes, roles)
    for i, mesh_axes in ipairs(leading) do table.insert(dims, i, mesh_axes) end
    return x:shard(tl.dist_attr { mesh = mesh, dims_mapping = dims })
  end, tree)
end
