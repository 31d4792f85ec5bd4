-- Describes a deployment and its load as the simulation of an engine takes them.
local tl, host = ...
local memory, new_replica = host.load("serving/memory"), host.load("serving/replica")
local steps = host.load("serving/steps")

-- Tracing is most of the cost of a prediction, and neither the load nor the engine changes what it finds. So the
-- replicas of earlier calls are kept, up to some number.
local MOST_KEPT = 256
local kept, kept_count = {}, 0

local function replica_of(settings, layout)
  local backend = settings.backend
  local key = tl.json.encode {
    settings.config, backend:name(), layout.tp, layout.ep, settings.experts and settings.expert_skew or 0,
    settings.dtype, settings.matmul_dtype, settings.quantize, settings.kv_dtype,
  }
  if kept[key] and kept[key].backend == backend then return kept[key] end
  if kept_count == MOST_KEPT then kept, kept_count = {}, 0 end
  kept[key], kept_count = new_replica(settings, layout), kept_count + 1
  return kept[key]
end

local function pool_of(settings, layout)
  local replica = replica_of(settings, layout)
  return {
    figures = {
      replicas = layout.replicas,
      stage_devices = layout.tp,
      stages = memory.stages(replica, layout.pp),
      token_bytes = memory.sent_bytes(replica),
    },
    traces = replica.traces,
    layers = function(sequences, tokens, context) return steps.layers(replica, sequences, tokens, context) end,
    head = function(sequences) return steps.head(replica, sequences) end,
  }
end

---@param settings table complete ones
---@return table
return function(settings)
  return {
    caller = settings.caller,
    backend = settings.backend,
    positions = settings.config.positions,
    engine = settings.switches,
    decode = pool_of(settings, settings),
    prefill = settings.prefill and pool_of(settings, settings.prefill) or nil,
    trace = settings.requests or nil,
    load = {
      prompt = settings.prompt or nil,
      output = settings.output or nil,
      spread = settings.spread or nil,
      prefix = settings.prefix,
      concurrency = settings.concurrency or nil,
      static = settings.static,
      rate = settings.rate or nil,
      seed = settings.seed,
    },
  }
end
