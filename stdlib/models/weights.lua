-- Walks a tree of blocks, whose leaves are weights.
local tl, host = ...
local joined = host.load("common/helpers").joined
local weights = {}

local function is_weight(part) return part.shape ~= nil end

---@param weight Weight
---@return boolean
function weights.is_table_of_integers(weight) return weight.dtype ~= nil and weight.dtype:find("^[iu]") ~= nil end

---Calls a function with a block and with each block under it, parents first.
---@param block Block
---@param visit fun(block: Block)
function weights.each_block(block, visit)
  visit(block)
  for _, part in pairs(block.parts or {}) do
    if not is_weight(part) then weights.each_block(part, visit) end
  end
end

---Has the products with the matrices under a block run in a narrow format, in predictions. Those that are `exact`, such
---as a router's, stay as they are.
---@param block Block
---@param precision? string as `tl.matmul` takes it
function weights.set_precision(block, precision)
  weights.each_block(block, function(part) part.precision = precision end)
end

---A tree that mirrors a block, with what a function gives for each weight. Parts without weights are left out.
---@param block Block
---@param f fun(weight: Weight): any
---@return table
function weights.map(block, f)
  local tree = {}
  for key, part in pairs(block.parts or {}) do
    if is_weight(part) then
      tree[key] = f(part)
    else
      local subtree = weights.map(part, f)
      if next(subtree) or part.always then tree[key] = subtree end
    end
  end
  return tree
end

---The parameters of a block, with no values.
---@param block Block
---@param dtype string
---@return table
function weights.abstract(block, dtype)
  return weights.map(block, function(weight) return tl.abstract(weight.shape, weight.dtype or dtype) end)
end

---A tensor in the dtype and the layout of an abstract parameter.
---@param x Tensor
---@param wanted Tensor
---@return Tensor
function weights.like(x, wanted)
  local layout = wanted:dist_attr()
  x = x:cast(wanted:dtype())
  return layout and x:shard(layout) or x
end

---The weights of a block by the paths of their parameters, such as "layers.0.mlp.up.weight". The `owners` of one
---are the blocks from the root down to it.
---@param block Block
---@return table<string, { weight: Weight, owners: Block[] }>
function weights.by_path(block)
  local found = {}
  local function collect(owner, stem, above)
    local owners = joined(above, { owner })
    for key, part in pairs(owner.parts or {}) do
      local path = stem .. (type(key) == "number" and key - 1 or key)
      if is_weight(part) then
        found[path] = { weight = part, owners = owners }
      else
        collect(part, path .. ".", owners)
      end
    end
  end
  collect(block, "", {})
  return found
end

return weights
