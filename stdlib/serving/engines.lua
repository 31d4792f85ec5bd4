-- How each serving engine runs a model. A switch is one fact, such as whether a step mixes prompts with decoding, and
-- holds for all of an engine's runs. docs/serving.md describes them.
local _, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged

local DEFAULTS = {
  max_batch = 1024, max_tokens = 8192, chunked_prefill = true, mixed_steps = true, lookahead = true,
  preemption = true, page_tokens = 16, memory_share = 0.9, cache_share = 1,

  -- These, and the engines' seconds below, are fitted to published runs by scripts/fit.
  reserve = 0.02, request_seconds = 0.01, dispatch = 20e-6, step_seconds = 0.5e-3, sequence_seconds = 5e-6,
  weight_time = 1, product_time = 1, attention_time = 1, traffic_share = 0.5, launch_share = 0.5,
  latency_share = 0.5, collective_time = 1,
}

local ENGINES = {
  vllm = {},
  trtllm = {
    max_batch = 2048, chunked_prefill = false, preemption = false, page_tokens = 32, memory_share = 1,
    cache_share = 0.9,
  },
  sglang = { max_batch = 2048, mixed_steps = false, page_tokens = 1 },
}

local function within(wanted, low, high)
  return check.numbers(wanted, function(n) return n >= low and n <= high end)
end

local function whole(low, high)
  local wanted = ("a whole number from %d to %d"):format(low, high)
  return check.numbers(wanted, function(n) return n % 1 == 0 and n >= low and n <= high end)
end

local SHARE, SECONDS = within("a share from 0 to 1", 0, 1), within("from 0 to 10 seconds", 0, 10)
local MULTIPLE = within("a multiple from 0.01 to 100", 0.01, 100)

local KINDS = {
  max_batch = whole(1, 2 ^ 16), max_tokens = whole(16, 2 ^ 20), page_tokens = whole(1, 2 ^ 16),
  memory_share = SHARE, cache_share = SHARE, reserve = SHARE,
  request_seconds = SECONDS, dispatch = SECONDS, step_seconds = SECONDS, sequence_seconds = SECONDS,
  weight_time = MULTIPLE, product_time = MULTIPLE, attention_time = MULTIPLE, traffic_share = MULTIPLE, launch_share = MULTIPLE,
  latency_share = MULTIPLE, collective_time = MULTIPLE,
  chunked_prefill = check.boolean, mixed_steps = check.boolean, lookahead = check.boolean, preemption = check.boolean,
}

---@param caller string for errors
---@param engine string|table a name, or some switches and the name of an engine that it is `like`
---@param changes table further switches
---@return table switches
return function(caller, engine, changes)
  check.argument(caller, "engine", engine, check.either(check.text, check.table))
  local given = merged(type(engine) == "table" and engine or { like = engine }, changes)
  local name = check.argument(caller, "like", given.like or "vllm", check.text)
  if not ENGINES[name] then host.fail(caller, host.unknown("engine", name, ENGINES)) end
  given.like = nil
  return check.options(caller, given, merged(DEFAULTS, ENGINES[name]), KINDS)
end
