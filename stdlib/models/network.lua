-- Runs the blocks of a model: the embedding, the layers and the head.
local tl, host = ...
local merged = host.load("common/helpers").merged
local quantization = host.load("models/quantization")
local define, passes = host.load("models/definition"), host.load("models/pass")
local weights = host.load("models/weights")

-- The blocks of some layers that have a field.
local function blocks_with(key, layers)
  local found = {}
  for _, layer in ipairs(layers) do
    weights.each_block(layer, function(block)
      if block[key] ~= nil then table.insert(found, block) end
    end)
  end
  return found
end

local function is_causal(config, definition)
  for _, block in ipairs(blocks_with("causal", definition.kinds)) do
    if not block.causal then return false end
  end
  return config.causal ~= false
end

local function empty_cache(layer, batch, length, dtype)
  local cache = {}
  for _, block in ipairs(blocks_with("cache", { layer })) do
    for key, x in pairs(block.cache(batch, length, dtype)) do
      if cache[key] then host.fail("models", ("two blocks of a layer keep a %s in its cache"):format(key)) end
      cache[key] = tl.zeros(x:shape(), x:dtype())
    end
  end
  return cache
end

-- For each pass through the model, this gives a function that runs any layer of one kind and traces
-- only the first. On tensors with values that is a jitted call. Within a trace it is a computation that is replayed.
local function layer_runner(layer, constants, recompute)
  local function run(p, x, tensors, shared, cache)
    local pass = merged(constants, tensors, { shared = merged(shared), cache = cache and merged(cache) })
    return layer.forward(p, x, pass), pass.shared, pass.cache
  end
  if recompute then run = tl.checkpoint(run) end
  local jitted = host.jit_for_shapes(run)

  return function()
    local computations = {}
    return function(...)
      local key = host.traced_key(...)
      if not key then return jitted(...) end
      computations[key] = computations[key] or tl.trace(run, ...)
      return computations[key](...)
    end
  end
end

-- Where each token goes when a row's real tokens move to its front, and how many those are. The mask 0 1 0 1 gives
-- 2 0 3 1, and 2.
local function packed_places(mask)
  local real_so_far = mask:cast("i32"):cumsum(1)
  local counts = real_so_far:slice(1, -1)
  local padding_so_far = tl.arange(mask:size(1)) + 1 - real_so_far
  return tl.where(mask, real_so_far, counts + padding_so_far) - 1, counts:squeeze(1)
end

local function take_tokens(x, places)
  while places:rank() < x:rank() do places = places:unsqueeze(-1) end
  return x:take_along(places, 1)
end

---@param config ModelConfig
---@param options? { hooks: table?, recompute: boolean?, dtype: string? }
---@return table
return function(config, options)
  options = options or {}
  local is_quantized = quantization.is_supported(config.quantization)
  local definition = is_quantized and quantization.definition(config) or define(config)
  local constants = { hooks = passes.hooks(options.hooks), bidirectional = config.causal == false }
  local network = { config = config, definition = definition, causal = is_causal(config, definition) }
  if is_quantized then constants.dtype, network.dtype = options.dtype, options.dtype end

  local runners = {}
  for _, layer in ipairs(definition.kinds) do runners[layer] = layer_runner(layer, constants, options.recompute) end

  ---What the last layer gives, and the new cache. `ids` is [batch, seq], with any padding at the end of a row.
  ---@param inputs? { counts: Tensor?, start: Tensor?, totals: Tensor?, cache: table?, types: Tensor? }
  function network.hidden(params, ids, inputs)
    inputs = merged(inputs or {}, { ids = ids })
    local tensors, shared, cache = passes.tensors(ids:size(1), inputs), {}, inputs.cache and {}
    local x = definition.embed.forward(params.embed, ids, merged(constants, tensors, { shared = shared }))
    local runs = {}
    for layer, runner in pairs(runners) do runs[layer] = runner() end
    for i, layer in ipairs(definition.layers) do
      local own = merged(tensors, { layer = tl.tensor(i - 1, "i32") })
      local new_cache
      x, shared, new_cache = runs[layer](params.layers[i], x, own, shared, cache and inputs.cache[i])
      if cache then cache[i] = new_cache end
    end
    return x, cache
  end

  ---@param inputs? { counts: Tensor? }
  function network.head(params, x, inputs)
    local p = merged(params.head or {})
    for _, key in ipairs(definition.tied) do p[key] = params.embed[key] end
    return definition.head.forward(p, x, merged(constants, passes.tensors(x:size(1), inputs or {}), { shared = {} }))
  end

  ---@param inputs? { mask: Tensor?, types: Tensor? } The mask may hide any tokens.
  function network.forward(params, ids, inputs)
    inputs = inputs or {}
    if not inputs.mask then return network.head(params, (network.hidden(params, ids, inputs))) end
    local places, counts = packed_places(inputs.mask)
    local order = places:argsort(1)
    local function packed(tokens) return take_tokens(tl.where(inputs.mask, tokens, 0), order) end
    local x = network.hidden(params, packed(ids), { counts = counts, types = inputs.types and packed(inputs.types) })
    if definition.head.pooled then return network.head(params, x, { counts = counts }) end
    return network.head(params, take_tokens(x, places))
  end

  ---Zeros, with a table for each layer.
  function network.new_cache(batch, length, dtype)
    local cache = {}
    for i, layer in ipairs(definition.layers) do cache[i] = empty_cache(layer, batch, length, dtype) end
    return cache
  end

  local length_dependent = blocks_with("regime", definition.kinds)

  ---Where this text changes as a row grows, the row's cache must be filled again.
  function network.regime(length)
    local regimes = {}
    for i, block in ipairs(length_dependent) do regimes[i] = block.regime(length) end
    return table.concat(regimes, " ")
  end

  return network
end
