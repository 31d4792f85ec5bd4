-- How each serving engine runs a model. A switch is one fact, such as whether a step mixes prompts with decoding, and
-- holds for all of an engine's runs. docs/serving.md describes them.
local _, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged

local DEFAULTS = {
  max_batch = 1024, max_tokens = 8192, chunked_prefill = true, mixed_steps = true, lookahead = true,
  preemption = true, page_tokens = 16, memory_share = 0.9, reserve = 0.03, cache_share = 1,

  -- These, and the same ones of trtllm, are fitted to published runs by scripts/fit/serving.
  launch_share = 0.744, latency_share = 0.519, step_seconds = 1.44e-3, sequence_seconds = 9.83e-6,
  traffic_share = 0.486, transfer_time = 1.28, expert_skew = 1.12, dispatch = 51.7e-6, request_seconds = 16.6e-3,
}

local ENGINES = {
  vllm = {},
  trtllm = {
    max_batch = 2048, chunked_prefill = false, preemption = false, page_tokens = 32,
    memory_share = 1, cache_share = 0.9,
    launch_share = 0.58, latency_share = 0.467, step_seconds = 1.25e-3, sequence_seconds = 5e-6,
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
  launch_share = MULTIPLE, latency_share = MULTIPLE, traffic_share = MULTIPLE,
  transfer_time = MULTIPLE, expert_skew = within("a variance from 0 to 10", 0, 10),
  chunked_prefill = check.boolean, mixed_steps = check.boolean, lookahead = check.boolean, preemption = check.boolean,
}

---@param caller string for errors
---@param engine string|table a name, or some switches and the name of an engine that it is `like`
---@param changes table further switches
---@return table switches those of the simulation of events
---@return number expert_skew which changes the traced steps
return function(caller, engine, changes)
  check.argument(caller, "engine", engine, check.either(check.text, check.table))
  local given = merged(type(engine) == "table" and engine or { like = engine }, changes)
  local name = check.argument(caller, "like", given.like or "vllm", check.text)
  if not ENGINES[name] then host.fail(caller, host.unknown("engine", name, ENGINES)) end
  given.like = nil
  local switches = check.options(caller, given, merged(DEFAULTS, ENGINES[name]), KINDS)
  local expert_skew = switches.expert_skew
  switches.expert_skew = nil
  return switches, expert_skew
end
