-- What one device of a replica holds: its blocks of the weights, and of each sequence's cache.
local tl, host = ...
local helpers, weights = host.load("common/helpers"), host.load("models/weights")
local memory = {}

-- The bits of a weight in a narrow format. That of 4 bits has a scale of 8 for every 16 weights.
local BITS = { fp8 = 8, int8 = 8, fp4 = 4.5 }

local function bits_of(dtype) return tonumber(dtype:match("%d+")) end

-- The first device has the largest block.
local function block_size(shape, attr) return helpers.product(attr:local_shape(shape)) end

local function weight_bytes(part, precision)
  local declared, bytes = weights.by_path(part.block), 0
  for path, x in pairs(tl.tree.flatten(part.params)) do
    local is_narrow = precision and declared[path].weight.matrix
    bytes = bytes + block_size(x:shape(), x:dist_attr()) * (is_narrow and BITS[precision] or bits_of(x:dtype())) / 8
  end
  return bytes
end

-- A length that any compression of the cache divides.
local LONG = 2 ^ 20

-- The bytes of a tensor of the cache: those at any length, and those of each token.
local function cache_bytes(replica, key, entry)
  local function at(length)
    local shape = entry.block.cache(1, length, replica.dtype)[key]:shape()
    return block_size(shape, entry.attr) * bits_of(entry.dtype) / 8
  end
  local of_token = (at(2 * LONG) - at(LONG)) / LONG
  return at(LONG) - LONG * of_token, of_token
end

local function add_layers(stage, replica, part, count)
  stage.weight_bytes = stage.weight_bytes + count * weight_bytes(part, replica.precision)
  for key, entry in pairs(part.cache) do
    local of_state, of_token = cache_bytes(replica, key, entry)
    local token_bytes, reach = math.ceil(count * of_token), entry.block.reach
    stage.state_bytes = stage.state_bytes + count * of_state
    if reach then
      stage.windows = helpers.joined(stage.windows or {}, { { tokens = reach, token_bytes = token_bytes } })
    else
      stage.token_bytes = stage.token_bytes + token_bytes
    end
  end
end

local function stage_of(replica, first, last)
  local stage, counts = { layers = last - first + 1, weight_bytes = 0, state_bytes = 0, token_bytes = 0 }, {}
  for index = first, last do
    local layer = replica.definition.layers[index]
    counts[layer] = (counts[layer] or 0) + 1
  end
  for _, part in ipairs(replica.parts) do
    if counts[part.block] then add_layers(stage, replica, part, counts[part.block]) end
  end
  return stage
end

---The memory of a device of each stage of a pipeline, whose stages share the layers evenly.
---@param replica Replica
---@param count integer of stages
---@return table[]
function memory.stages(replica, count)
  local layers, stages = #replica.definition.layers, {}
  for i = 1, count do
    stages[i] = stage_of(replica, math.floor((i - 1) * layers / count) + 1, math.floor(i * layers / count))
  end
  local own_head = replica.head
  if count == 1 then -- The weights that are tied to the embedding's are there once.
    own_head = helpers.merged(own_head, { params = helpers.merged(own_head.params) })
    for _, key in ipairs(replica.definition.tied) do own_head.params[key] = nil end
  end
  stages[1].weight_bytes = stages[1].weight_bytes + weight_bytes(replica.parts[1])
  stages[count].weight_bytes = stages[count].weight_bytes + weight_bytes(own_head)
  for _, stage in ipairs(stages) do stage.weight_bytes = math.ceil(stage.weight_bytes) end
  return stages
end

---What a stage sends to the next for each token.
---@param replica Replica
---@return integer
function memory.sent_bytes(replica)
  local stream = replica.stream
  return stream:size() / stream:size(1) * bits_of(stream:dtype()) / 8
end

return memory
