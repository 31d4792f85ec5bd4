-- Traces the steps of an engine: the model's own blocks, with their own caches. A layer of each kind stands for all.
local tl, host = ...
local passes, weights = host.load("models/pass"), host.load("models/weights")
local experts, merged = host.load("serving/experts"), host.load("common/helpers").merged
local steps = {}

-- An engine runs one kernel after the other, collectives included, and keeps the chip as hot as training does. Its
-- norms and activations give their results in the format of the matmul that follows.
local STACK = { overlap_gathers = false, overlap_activations = false, sustained = true, fused_rounding = true }

---The layout of a tensor that every device has all of.
---@param mesh Mesh
---@param rank integer
---@return DistAttr
function steps.whole(mesh, rank)
  local dims = {}
  for axis = 1, rank do dims[axis] = -1 end
  return tl.dist_attr { mesh = mesh, dims_mapping = dims }
end

-- How many keys the indexer of a layer lets a query see, with the window beside them.
local function sparse_keys(layer)
  local chosen, near = nil, 0
  weights.each_block(layer, function(block) chosen, near = block.keep or chosen, block.reach or near end)
  return chosen and chosen + near
end

-- An engine's attention reads the pages of each sequence, in their own dtype, and so needs no lengths. Where an indexer
-- has chosen the keys it reads only those, which costs what a window of so many does.
local function paged_attention(layer)
  local most_keys = sparse_keys(layer)
  return function(q, k, v, options)
    options = merged(options, { window = options.mask and most_keys or options.window })
    options.lengths = nil
    return tl.attention(q:cast(k:dtype()), k, v, options):cast(q:dtype())
  end
end

-- Runs the embedding and a layer of each kind. Returns the stream, and the cache of each part as the blocks leave it.
local function forward(replica, append, params, caches, inputs)
  local tensors, shared = passes.tensors(inputs.ids:size(1), inputs), {}
  local function on_every_device(x) return x:shard(steps.whole(replica.mesh, x:rank())) end
  local x, new_caches = inputs.ids, {}
  for i, part in ipairs(replica.parts) do
    local hooks = passes.hooks {
      layer_input = on_every_device,
      attention = paged_attention(part.block),
      experts = experts.hook(replica, part, inputs.ids:size()),
      append = append,
    }
    new_caches[i] = merged(caches[i])
    local pass = merged(tensors, { hooks = hooks, shared = shared, cache = new_caches[i], layer = 0 })
    x = tl.scope(tostring(i), part.block.forward)(params[i], x, pass)
  end
  return x, new_caches
end

-- The abstract weights, caches and inputs of a step.
local function arguments(replica, sequences, tokens, context)
  local params, caches = {}, {}
  for i, part in ipairs(replica.parts) do
    params[i], caches[i] = experts.visited_params(replica, part, sequences * tokens), {}
    for key, entry in pairs(part.cache) do
      local shape = entry.block.cache(sequences, context, replica.dtype)[key]:shape()
      caches[i][key] = tl.abstract(shape, entry.dtype, entry.attr)
    end
  end
  local function of_ids(shape) return tl.abstract(shape, "i32", steps.whole(replica.mesh, #shape)) end
  return params, caches, { ids = of_ids { sequences, tokens }, start = of_ids { sequences } }
end

local function simulate(replica, f, ...)
  return tl.simulate({ backend = replica.backend, stack = STACK, remedies = false }, f, ...)
end

---Predicts the embedding and the layers, for some sequences that each read some tokens.
---@param replica Replica
---@param sequences integer
---@param tokens integer
---@param context integer the positions of each sequence after the step
---@return Report
---@return integer[] counts how often the model has each part, whose scope in the report is its number
function steps.layers(replica, sequences, tokens, context)
  local function step(params, caches, inputs)
    -- A paged cache takes only the new positions, so those are results, and the cache itself stays as it is.
    local written = {}
    local function append(past, new)
      table.insert(written, new:cast(past:dtype()))
      return past
    end
    local x, new_caches = forward(replica, append, params, caches, inputs)
    for i, cache in ipairs(new_caches) do
      for key, state in pairs(cache) do
        if not rawequal(state, caches[i][key]) then table.insert(written, state) end
      end
    end
    return x, written
  end
  local counts = {}
  for i, part in ipairs(replica.parts) do counts[i] = part.count end
  return simulate(replica, step, arguments(replica, sequences, tokens, context)), counts
end

---Predicts the choice of the next token of some sequences.
---@param replica Replica
---@param sequences integer
---@return Report
function steps.head(replica, sequences)
  local function choose(params, x)
    local pass = merged(passes.tensors(1, {}), { hooks = passes.hooks(), shared = {} })
    local logits = replica.head.block.forward(params, x, pass)
    return logits:shard(steps.whole(replica.mesh, logits:rank())):argmax(-1)
  end
  local shape = { sequences, 1, unpack(replica.stream:shape(), 3) }
  local x = tl.abstract(shape, replica.stream:dtype(), steps.whole(replica.mesh, #shape))
  return simulate(replica, choose, replica.head.params, x)
end

---Gives each tensor of the cache the layout in which the partitioner makes its new values, and the replica its
---`stream`.
---@param replica Replica
function steps.find_layouts(replica)
  local function step(params, caches, inputs)
    return forward(replica, function(_, new) return new end, params, caches, inputs)
  end
  local TOKENS = 2
  local before = tl.backend()
  tl.use_backend(replica.backend)
  local succeeded, stream, caches = pcall(tl.jit(step), arguments(replica, 1, TOKENS, TOKENS))
  tl.use_backend(before)
  if not succeeded then error(stream, 0) end

  replica.stream = stream
  for i, part in ipairs(replica.parts) do
    for key, entry in pairs(part.cache) do
      entry.attr = tl.dist_attr { mesh = replica.mesh, dims_mapping = caches[i][key]:dist_attr():dims_mapping() }
    end
  end
end

return steps
