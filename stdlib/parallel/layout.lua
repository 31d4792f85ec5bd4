-- Lays trees out as recipes ask.
local tl, host = ...
local check = host.load("arguments/check")

-- The mesh axes that split each axis of a shape. A mesh axis splits a tensor only once.
local function splits(shape, path, recipes, roles)
  local dims, used = {}, {}
  for i = 1, #shape do dims[i] = {} end
  for _, role in ipairs(#shape > 0 and roles or {}) do
    for _, recipe in ipairs(recipes) do
      local axis = recipe[role] and not used[recipe.axis] and recipe[role](shape, dims, path)
      if axis then
        check.argument("parallel", "the axis that a recipe splits", axis, check.whole)
        local split = dims[axis < 0 and #shape + axis + 1 or axis + 1]
          or host.fail("parallel", ("%s has no axis %d for %s to split"):format(path, axis, recipe.axis))
        split[#split + 1], used[recipe.axis] = recipe.axis, true
      end
    end
  end
  return dims
end

---@param tree table|Tensor
---@param recipes Recipe[]
---@param roles string[] the fields of the recipes to ask, in order
---@param place fun(path: string): Mesh, string[][]? the mesh of a tensor, and the splits of any axes of layers
---@return table|Tensor
return function(tree, recipes, roles, place)
  check.argument("parallel", roles[1] == "batch" and "inputs" or "params", tree, check.tensors)
  return tl.tree.map_with_path(function(path, x)
    local mesh, leading = place(path)
    leading = leading or {}
    local dims = splits({ unpack(x:shape(), #leading + 1) }, path, recipes, roles)
    for i, axes in ipairs(leading) do table.insert(dims, i, axes) end
    return x:shard(tl.dist_attr { mesh = mesh, dims_mapping = dims })
  end, tree)
end
