-- Checks the arguments of a model's functions.
local tl, host = ...
local check, type_text = host.load("arguments/check"), host.load("common/helpers").type_text
local upgrade, weights = host.load("models/upgrade"), host.load("models/weights")
local arguments = {}

-- The kind of the trees that have a tensor for each weight of a block.
local function kind_of(block)
  local kinds, has_weights = {}, weights.map(block, function() return true end)
  for key, part in pairs(block.parts or {}) do
    if has_weights[key] and not part.optional then kinds[key] = part.shape and check.tensor or kind_of(part) end
  end
  return next(kinds) and check.fields(kinds) or check.optional(check.table)
end

local TIED_OUTPUT = check.absent("the config has tied = true")

---Returns the function that checks the parameters of a model, and gives them in today's layout.
---@param network table
---@return fun(name: string, params: any): table
function arguments.params_reader(network)
  local definition, of_layer, layers = network.definition, {}, {}
  for _, layer in ipairs(definition.kinds) do of_layer[layer] = kind_of(layer) end
  for i, layer in ipairs(definition.layers) do layers[i] = of_layer[layer] end
  layers[#layers + 1] = check.absent(("the model has %d layers"):format(#layers))
  local kind = check.fields {
    embed = kind_of(definition.embed), layers = check.fields(layers), head = kind_of(definition.head),
  }
  local lacks_output = network.config.tied and not (definition.head.parts or {}).output

  return function(name, params)
    local is_model = type(params) == "table" and host.callable(params.forward)
    if is_model then host.fail(name, "it takes model.params, not the model; call it with a dot, not a colon") end
    if type(params) ~= "table" or type(params.embed) ~= "table" then
      host.fail(name, ("the first argument must be parameters, as in %s(model.params, ids)"):format(name))
    end
    if upgrade.is_needed(params) then params = upgrade.params(name, params) end
    check.argument(name, "params", params, kind)
    if lacks_output and params.head then check.argument(name, "params.head.output", params.head.output, TIED_OUTPUT) end
    return params
  end
end

local function is_integer(x) return check.is_tensor(x) and x:dtype():find("^[iu]") ~= nil end

local function described(x) return check.is_tensor(x) and type_text(x) or type(x) end

---Ids as a tensor, [batch, seq] or [seq], though they may be given as lists.
---@param name string of the function
---@param ids any
---@return Tensor
function arguments.ids(name, ids)
  if type(ids) == "table" then
    for _, id in ipairs(tl.tree.leaves(ids)) do
      if type(id) == "number" then check.argument(name, "each id", id, check.size) end
    end
    ids = tl.tensor(ids, "i32")
  end
  local are_ids = is_integer(ids) and (ids:rank() == 1 or ids:rank() == 2) and ids:size(-1) > 0
  if not are_ids then
    host.fail(name, "ids must be integers, [batch, seq] or [seq], with at least one token; got " .. described(ids))
  end
  return ids
end

---An option that has a boolean or an integer for each id, as a tensor.
---@param name string of the function
---@param key string of the option
---@param value any
---@param ids Tensor
---@return Tensor
function arguments.for_each_id(name, key, value, ids)
  if type(value) == "table" then
    value = tl.tensor(value, type(tl.tree.leaves(value)[1]) == "boolean" and "bool" or "i32")
  end
  local has_dtype = is_integer(value) or check.is_tensor(value) and value:dtype() == "bool"
  local shape = table.concat(ids:shape(), ",")
  if not has_dtype or table.concat(value:shape(), ",") ~= shape then
    local problem = "%s must be booleans or integers with the shape of ids, [%s]; got %s"
    host.fail(name, problem:format(key, shape, described(value)))
  end
  return value
end

return arguments
