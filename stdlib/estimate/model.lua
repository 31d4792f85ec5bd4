-- The model that an estimate trains, and what its blocks say about splitting it.
local tl, host = ...
local define, weights = host.load("models/definition"), host.load("models/weights")
local helpers = host.load("common/helpers")
local model = {}

---The blocks of a config. A decoder that learns its positions has as many as it is trained on.
---@param config ModelConfig
---@param seq integer
---@return Definition
function model.definition(config, seq)
  local learns_positions = config.task == "lm" and not config.rope
  return define(learns_positions and helpers.merged(config, { positions = seq }) or config)
end

local function each_block(definition, visit)
  for _, layer in ipairs(definition.kinds) do weights.each_block(layer, visit) end
end

---The count of experts that expert parallelism must divide, or nil if the model has none.
---@param definition Definition
---@return integer?
function model.experts(definition)
  local count
  each_block(definition, function(block)
    if block.experts then count = helpers.gcd(count or 0, block.experts) end
  end)
  return count
end

---A function that says why tensor parallelism cannot split the model so many ways, if it cannot.
---@param definition Definition
---@return fun(tp: integer): string|false
function model.split_checker(definition)
  local problems = {} -- A search asks about each degree thousands of times.
  return function(tp)
    if problems[tp] == nil then
      problems[tp] = false
      each_block(definition, function(block)
        problems[tp] = problems[tp] or block.split_problem and block.split_problem(tp) or false
      end)
    end
    return problems[tp]
  end
end

---A tree with the leaves of both.
---@param tree? table
---@param further table
---@return table
function model.overlaid(tree, further)
  local all = helpers.merged(tree or {})
  for key, part in pairs(further) do all[key] = type(part) == "table" and model.overlaid(all[key], part) or part end
  return all
end

-- The codes of a quantised matrix are integers too, but they are most of the model, and so count as parameters.
local function is_lookup_table(weight) return weights.is_table_of_integers(weight) and weight.name ~= "codes" end

---The abstract parameters of one use of a block, or of a stack of `count`. Floats are f32, as a framework's master
---weights are, so the optimiser keeps no further copy. A lookup table of integers does not train, and is left out.
---@param block Block
---@param count? integer|false
---@return table
function model.parameters(block, count)
  return weights.map(block, function(weight)
    if is_lookup_table(weight) then return nil end
    local dtype = weights.is_table_of_integers(weight) and weight.dtype or "f32"
    return tl.abstract(count and { count, unpack(weight.shape) } or weight.shape, dtype)
  end)
end

---The parameters of a block, with zeros for any lookup table that it has too.
---@param block Block
---@param p table
---@return table
function model.with_integer_tables(block, p)
  return model.overlaid(p, weights.map(block, function(weight)
    return is_lookup_table(weight) and tl.zeros(weight.shape, weight.dtype) or nil
  end))
end

---Rearranges the weights of the blocks, in place, as a training framework has them.
---@param definition Definition
---@param training Training
---@return string[] notes for the report
function model.arrange(definition, training)
  local notes = {}
  each_block(definition, function(block)
    if not block.as_trained then return end
    local trained, note = block.as_trained(training)
    for key, value in pairs(trained) do block[key] = value end
    if note and not helpers.contains(notes, note) then table.insert(notes, note) end
  end)
  return notes
end

return model
