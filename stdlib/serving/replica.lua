-- A model as an engine lays it out on the devices of tensor parallelism, with abstract weights.
local tl, host = ...
local define, weights = host.load("models/definition"), host.load("models/weights")
local models, splits = host.load("estimate/model"), host.load("parallel/splits")
local quantization, steps = host.load("models/quantization"), host.load("serving/steps")
local parallel = tl.parallel

---The embedding, the head, or one kind of layer.
---@class ServedPart
---@field block Block
---@field params table
---@field count integer How often the model has it.
---@field experts? { count: integer, share: number } `share` is the part of them that one token visits.
---@field cache table<string, CacheEntry>

---@class CacheEntry
---@field block Block The one that keeps it.
---@field attr DistAttr
---@field dtype string

---@class Replica
---@field backend Backend
---@field mesh Mesh Its axes are ep, and tp for the rest of tensor parallelism.
---@field definition Definition
---@field dtype string
---@field precision? string That of the layers' products, if it is narrower.
---@field expert_skew number
---@field parts ServedPart[] The embedding, and then a layer of each kind.
---@field head ServedPart
---@field stream Tensor What the last layer gives for some tokens.
---@field traces userdata The prices of the steps that have been traced.

local function experts_of(layer)
  local experts
  weights.each_block(layer, function(block)
    if block.experts then experts = { count = block.experts, share = block.per_token / block.experts } end
  end)
  return experts
end

local function precision_of(settings) return not settings.widened_as and settings.matmul_dtype or nil end

-- A checkpoint in mxfp4 has only its experts in 4 bits.
local function pack(layer, format)
  if format ~= "mxfp4" then return quantization.pack_all(layer, format) end
  weights.each_block(layer, function(block)
    if block.experts then quantization.pack_all(block.parts.experts, "int4") end
  end)
end

-- Engines join the matrices that share an input, and copy heads of keys to spare devices, as trainers do.
local function definition_of(settings, tp)
  local definition, packing = define(settings.config), settings.quantize or settings.widened_as
  local splits_joined_gate = not packing -- A quantised matrix is split only along its flattened outputs.
  models.arrange(definition, { tp = tp, seq = 1, fused_qkv = true, fused_gate = splits_joined_gate })
  for _, layer in ipairs(definition.kinds) do
    if packing then pack(layer, packing) end
    weights.set_precision(layer, precision_of(settings))
  end
  splits.declare(definition)
  return definition
end

-- A tensor that grows with the sequence is kept in pages, in the cache's own dtype. A recurrent state keeps its own.
local function cache_of(layer, settings, mesh)
  local entries = {}
  weights.each_block(layer, function(block)
    if not block.cache then return end
    local longer = block.cache(1, 2 ^ 20, settings.dtype)
    for key, x in pairs(block.cache(1, 1, settings.dtype)) do
      local is_narrow = settings.kv_dtype and longer[key]:size() > x:size()
      entries[key] = { block = block, dtype = is_narrow and "f8e4m3" or x:dtype(), attr = steps.whole(mesh, x:rank()) }
    end
  end)
  return entries
end

local function count_of(layer, layers)
  local count = 0
  for _, other in ipairs(layers) do
    if other == layer then count = count + 1 end
  end
  return count
end

---@param settings table
---@param layout { tp: integer, ep: integer }
---@return Replica
return function(settings, layout)
  local definition = definition_of(settings, layout.tp)
  local mesh = tl.mesh { shape = { layout.ep, layout.tp / layout.ep }, names = { "ep", "tp" } }
  -- A mesh axis splits a weight only once, so ep splits the experts by number, and all else as tp does.
  local plan = parallel.plan(mesh, { parallel.expert("ep"), parallel.tensor("ep"), parallel.tensor("tp") })
  local function part_of(block, count)
    return {
      block = block,
      count = count,
      params = plan:params(weights.abstract(block, settings.dtype)),
      experts = experts_of(block),
      cache = cache_of(block, settings, mesh),
    }
  end

  local replica = {
    backend = settings.backend, mesh = mesh, definition = definition, dtype = settings.dtype,
    precision = precision_of(settings), expert_skew = settings.expert_skew,
    parts = { part_of(definition.embed, 1) },
    head = part_of(definition.head, 1), traces = host.serving.traces(),
  }
  for _, layer in ipairs(definition.kinds) do
    table.insert(replica.parts, part_of(layer, count_of(layer, definition.layers)))
  end
  for _, key in ipairs(definition.tied) do replica.head.params[key] = replica.parts[1].params[key] end
  steps.find_layouts(replica)
  return replica
end
