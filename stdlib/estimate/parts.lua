-- Makes the blocks of a model the parts of a pipeline, with abstract parameters.
local _, host = ...
local trained = host.load("estimate/model").parameters

---@class PartFunctions
---@field embed Part
---@field layer fun(block: Block): Part
---@field loss Part

-- All layers are alike, so one stack serves all stages.
local function of_one_kind(definition, functions)
  local layer = definition.kinds[1]
  local model = { first = functions.embed, layer = functions.layer(layer), last = functions.loss }
  local params = {
    first = trained(definition.embed),
    layers = trained(layer, #definition.layers),
    last = trained(definition.head),
  }
  return model, params, { false, layer }
end

-- How many layers each chunk has, as a pipeline cuts a stack. 7 layers on 2 stages, interleaved twice: 2, 2, 2, 1.
local function chunk_sizes(layers, stages, interleave)
  local per_round, sizes = stages * math.ceil(layers / (stages * interleave)), {}
  for round = 0, interleave - 1 do
    local in_round = math.min(layers - round * per_round, per_round)
    local per_stage = math.ceil(in_round / stages)
    for stage = 0, stages - 1 do table.insert(sizes, math.max(math.min(in_round - stage * per_stage, per_stage), 0)) end
  end
  return sizes
end

-- The like layers of a chunk are one run, wherever they lie in it: their order changes neither the work nor what is
-- kept for the backward pass. The model's first layer of each kind is apart, since it may hand on more than it takes.
local function runs_of(layers, sizes)
  local runs, is_known, first = {}, {}, 1
  for i, size in ipairs(sizes) do
    local open_runs = {}
    for index = first, first + size - 1 do
      local layer = layers[index]
      if open_runs[layer] then
        open_runs[layer].count = open_runs[layer].count + 1
      else
        table.insert(runs, { layer = layer, chunk = i - 1, count = 1 })
        open_runs[layer] = is_known[layer] and runs[#runs]
      end
      is_known[layer] = true
    end
    first = first + size
  end
  return runs
end

local function of_several_kinds(definition, functions, settings)
  local model = { stages = { functions.embed }, chunks = { 0 }, stacks = {} }
  local params, layers = { trained(definition.embed) }, { false }
  local sizes = chunk_sizes(#definition.layers, settings.pp, settings.interleave)
  for _, run in ipairs(runs_of(definition.layers, sizes)) do
    table.insert(model.stages, functions.layer(run.layer))
    table.insert(model.chunks, run.chunk)
    table.insert(layers, run.layer)
    if run.count > 1 then table.insert(model.stacks, #model.stages) end
    table.insert(params, trained(run.layer, run.count > 1 and run.count))
  end
  table.insert(model.stages, functions.loss)
  table.insert(model.chunks, #sizes - 1)
  table.insert(params, trained(definition.head))
  return model, params, layers
end

---@param definition Definition
---@param functions PartFunctions
---@param settings table
---@return table model the options of `tl.pipeline.new` that describe it
---@return table params
---@return (Block|false)[] layers which layer each of the first parts is
return function(definition, functions, settings)
  if #definition.kinds == 1 then return of_one_kind(definition, functions) end
  return of_several_kinds(definition, functions, settings)
end
