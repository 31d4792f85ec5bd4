-- The axes that the blocks of tl.models ask tensor parallelism to split. A recipe sees only a tree of tensors, which
-- may be a model's parameters, their gradients or an optimiser's state. So it finds a weight by its name and shape.
local _, host = ...
local splits = {}

local declared = {}

local function key_of(name, shape) return name .. " " .. table.concat(shape, ",") end

---Records the splits of a model's weights, by their paths within the embedding, a layer or the head.
---@param definition Definition
function splits.declare(definition)
  local weights = host.load("models/weights")
  for _, block in ipairs { definition.embed, definition.head, unpack(definition.kinds) } do
    for path, found in pairs(weights.by_path(block)) do
      declared[key_of(path, found.weight.shape)] = found.weight.split
    end
  end
end

---@param name string the end of a path, such as "mlp.up.weight"
---@param shape integer[]
---@return integer? axis
function splits.find(name, shape) return declared[key_of(name, shape)] end

return splits
