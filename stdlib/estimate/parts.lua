-- Makes the blocks of a model the parts of a pipeline, with abstract parameters.
--
-- The like layers of all chunks are a few stacks that share one trace, so an estimate costs the same for any number of
-- chunks. Within a chunk the layers then run kind by kind, which changes neither the work nor the memory.
local _, host = ...
local stages, weights = host.load("estimate/stages"), host.load("models/weights")
local architectures, helpers = host.load("models/architectures"), host.load("common/helpers")
local trained = host.load("estimate/model").parameters

---@class PartFunctions
---@field embed Part
---@field layer fun(block: Block): Part
---@field loss Part

local function chunk_of_each_layer(settings, layers)
  local chunks = {}
  for chunk = 0, settings.pp * settings.interleave - 1 do
    for _ = 1, stages.layers_in(settings, layers, chunk) do table.insert(chunks, chunk) end
  end
  return chunks
end

-- The kinds of layer that may hand on more than they take. Of a script's own architecture that is not known.
local function kinds_that_hand_on(definition, config)
  local are_unknown = architectures.is_registered(config.family) and #definition.kinds > 1
  local found = {}
  for _, layer in ipairs(definition.kinds) do
    weights.each_block(layer, function(block) found[layer] = found[layer] or block.hands_on or are_unknown end)
  end
  return found
end

-- The stages of a stack have equally many of its layers, so the chunks of some like layers make a stack for each count.
-- On 3 stages, the chunks {0, 1, 2, 4, 5} make the stacks {0} and {1, 4, 2, 5}.
local function stacks_of(settings, chunks)
  local on_stage, of_count, stacks = {}, {}, {}
  for _, chunk in ipairs(chunks) do
    local stage = stages.of_chunk(settings, chunk)
    on_stage[stage] = on_stage[stage] or {}
    table.insert(on_stage[stage], chunk)
  end
  for _, stage in ipairs(helpers.sorted_keys(on_stage)) do
    local count = #on_stage[stage]
    if not of_count[count] then
      of_count[count] = {}
      table.insert(stacks, of_count[count])
    end
    for _, chunk in ipairs(on_stage[stage]) do table.insert(of_count[count], chunk) end
  end
  return stacks
end

-- The layers as a list of { layer, chunks }, where `chunks` is a list for a stack. The first layer that hands on
-- something new is a part by itself, and no stack reaches across it.
local function layer_parts(definition, settings)
  local parts, waiting = {}, {}
  local function stack_those_waiting()
    for _, layer in ipairs(definition.kinds) do
      for _, chunks in ipairs(stacks_of(settings, waiting[layer] or {})) do
        table.insert(parts, { layer = layer, chunks = chunks })
      end
    end
    waiting = {}
  end
  local stands_apart = kinds_that_hand_on(definition, settings.config)
  for i, chunk in ipairs(chunk_of_each_layer(settings, #definition.layers)) do
    local layer = definition.layers[i]
    if stands_apart[layer] then
      stack_those_waiting()
      table.insert(parts, { layer = layer, chunks = chunk })
      stands_apart[layer] = false
    else
      waiting[layer] = waiting[layer] or {}
      table.insert(waiting[layer], chunk)
    end
  end
  stack_those_waiting()
  return parts
end

---@param definition Definition
---@param functions PartFunctions
---@param settings table
---@return table model the options of `tl.pipeline.new` that describe it
---@return table params
---@return (Block|false)[] layers which layer each of the first parts is
return function(definition, functions, settings)
  local model = { stages = { functions.embed }, chunks = { 0 }, stacks = {} }
  local params, layers, function_of = { trained(definition.embed) }, { false }, {}
  for _, part in ipairs(layer_parts(definition, settings)) do
    local layer, is_stack = part.layer, type(part.chunks) == "table"
    function_of[layer] = function_of[layer] or functions.layer(layer)
    table.insert(model.stages, function_of[layer])
    table.insert(model.chunks, part.chunks)
    if is_stack then table.insert(model.stacks, #model.stages) end
    table.insert(params, trained(layer, is_stack and #part.chunks))
    table.insert(layers, layer)
  end
  table.insert(model.stages, functions.loss)
  table.insert(model.chunks, settings.pp * settings.interleave - 1)
  table.insert(params, trained(definition.head))
  return model, params, layers
end
