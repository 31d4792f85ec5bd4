-- Chooses the weights of a model to quantise, and converts them. Saved models depend on these choices.
local tl, host = ...
local define, weights = host.load("models/definition"), host.load("models/weights")
local helpers = host.load("common/helpers")
local quantization = {}

local BITS = { int8 = 8, int4 = 4 }
local PANEL, BLOCK = 16, 32

---@param name? string the quantization of a config
---@return boolean
function quantization.is_supported(name) return BITS[name] ~= nil end

-- The count of a stack, if it is one, and the outputs and inputs of a weight that is a matrix.
local function sides_of(weight)
  local shape = weight.stored or weight.shape
  local rows, columns, stack = shape[#shape - 1], shape[#shape], { unpack(shape, 1, #shape - 2) }
  if weight.matrix.inputs_first then return stack, columns, rows end
  return stack, rows, columns
end

-- A narrow matrix, such as a gate or a classifier, takes little memory and decides much.
local function is_worth_packing(weight)
  if not weight.matrix then return false end
  local _, outputs, inputs = sides_of(weight)
  return outputs >= BLOCK and inputs >= BLOCK
end

-- The block of two weights that takes the place of a matrix.
local function packed(weight, format)
  local stack, outputs, inputs = sides_of(weight)
  local blocks = helpers.joined(stack, { math.ceil(outputs / PANEL), math.ceil(inputs / BLOCK) })
  local split = weight.split and #stack + (weight.matrix.splits_outputs and 0 or 1)
  return {
    name = weight.name,
    parts = {
      codes = { name = "codes", shape = helpers.joined(blocks, { BITS[format], PANEL }), dtype = "u32", split = split },
      scales = { name = "scales", shape = helpers.joined(blocks, { PANEL }), dtype = "bf16", split = split },
    },
  }
end

---Quantises every matrix under a block that is worth it, in place.
---@param root Block
---@param format "int8"|"int4"
function quantization.pack_all(root, format)
  weights.each_block(root, function(block)
    for key, part in pairs(block.parts or {}) do
      if is_worth_packing(part) then block.parts[key] = packed(part, format) end
    end
  end)
end

---The definition of a model whose config has a supported quantization. The embedding, the head and the matrices of
---attention's values always have 8 bits, since their errors cost the most accuracy for their size.
---@param config ModelConfig
---@return Definition
function quantization.definition(config)
  local definition = define(config)
  quantization.pack_all(definition.embed, "int8")
  quantization.pack_all(definition.head, "int8")
  for _, layer in ipairs(definition.kinds) do
    weights.each_block(layer, function(block)
      if block.kind == "attention" and block.parts.v then quantization.pack_all(block.parts.v, "int8") end
    end)
    quantization.pack_all(layer, config.quantization)
  end
  definition.head = helpers.merged(definition.head, { copies = {} }) -- A saved model has each tensor once.
  return definition
end

---Returns the function that makes a parameter of each weight of the plain model, given its path and its values.
---@param plain Definition
---@param params table abstract, of the quantised model
---@return fun(path: string, x: Tensor): Tensor|QuantizedMatrix
function quantization.converter(plain, params)
  local by_path, wanted = weights.by_path(plain.root), tl.tree.flatten(params)
  return function(path, x)
    if wanted[path] then return weights.like(x, wanted[path]) end
    local weight, codes, scales = by_path[path].weight, wanted[path .. ".codes"], wanted[path .. ".scales"]
    x = x:reshape(weight.stored or weight.shape)
    if weight.matrix.inputs_first then x = x:transpose(x:rank() == 3 and { 0, 2, 1 } or { 1, 0 }) end
    local own_codes, own_scales = tl.quantize(x, "int" .. codes:size(-2))
    return { codes = weights.like(own_codes, codes), scales = weights.like(own_scales, scales) }
  end
end

return quantization
