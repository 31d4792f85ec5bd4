-- Checks the settings of serving, and fills in what they leave out. An error says which one to change.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local define, models = host.load("models/definition"), host.load("estimate/model")
local read_engine = host.load("serving/engines")
local exports = {}

local DEFAULTS = {
  model = false, backend = false, tp = 1, pp = 1, ep = 1, replicas = false, prefill = false,
  dtype = "bf16", matmul_dtype = false, quantize = false, kv_dtype = false,
  engine = false, max_batch = false, max_tokens = false,
  prompt = false, output = false, spread = false, prefix = 0, trace = false, time_unit = false,
  concurrency = false, static = false, rate = false, seed = 0, curve = true,
}

local function whole(low, power)
  local wanted = ("a whole number from %d to 2^%d"):format(low, power)
  return check.numbers(wanted, function(n) return n % 1 == 0 and n >= low and n <= 2 ^ power end)
end

local DEGREE, REPLICAS, TOKENS = whole(1, 10), whole(1, 16), whole(1, 23)

local KINDS = {
  tp = DEGREE, pp = DEGREE, ep = DEGREE, replicas = REPLICAS, prefill = check.table,
  prompt = TOKENS, output = TOKENS, spread = check.fraction, prefix = whole(0, 23), trace = check.text,
  matmul_dtype = check.text, quantize = check.text, kv_dtype = check.text, time_unit = check.text,
  concurrency = whole(1, 20), static = check.boolean, seed = whole(0, 32),
  rate = check.numbers("from 1e-4 to 1e9 requests a second", function(n) return n >= 1e-4 and n <= 1e9 end),
}

local CHOICES = {
  dtype = { "bf16", "f16", "f32" },
  matmul_dtype = { "fp8", "fp4", "int8" },
  quantize = { "int8", "int4", "mxfp4" },
  kv_dtype = { "fp8" },
  time_unit = { "days", "s", "ms", "us", "ns" },
}

local function fail(settings, message, ...) host.fail(settings.caller, message:format(...)) end

local function check_choices(settings)
  for _, key in ipairs { "matmul_dtype", "kv_dtype" } do
    if settings[key] == settings.dtype then settings[key] = false end
  end
  for _, key in ipairs(helpers.sorted_keys(CHOICES)) do
    if settings[key] and not helpers.contains(CHOICES[key], settings[key]) then
      fail(settings, "%s", host.unknown(key, settings[key], CHOICES[key]))
    end
  end
end

-- Pairs of settings that exclude each other, with the reason.
local CLASHES = {
  { "rate", "concurrency", "a load is either clients or a rate" },
  { "rate", "static", "a static batch comes all at once" },
  { "static", "prefill", "a static batch runs on one pool" },
  { "trace", "prompt", "the trace has the lengths" },
  { "trace", "output", "the trace has the lengths" },
  { "trace", "spread", "the trace has the lengths" },
  { "trace", "static", "a static batch has one length" },
  { "matmul_dtype", "quantize", "each says how the weights are stored" },
}

local function check_load(settings)
  for _, clash in ipairs(CLASHES) do
    if settings[clash[1]] and settings[clash[2]] then fail(settings, "give %s or %s, not both: %s", unpack(clash)) end
  end
  if settings.trace then return end
  if settings.time_unit then fail(settings, "time_unit is for the times of a trace; give one") end
  for _, key in ipairs { "prompt", "output" } do
    if not settings[key] then fail(settings, "%s is missing: give its mean number of tokens, or a trace", key) end
  end
  if settings.prefix >= settings.prompt then
    fail(settings, "prefix (%d) is a part of prompt (%d), and must be shorter", settings.prefix, settings.prompt)
  end
end

local function read_model(settings)
  if not settings.model then
    fail(settings, 'model is missing: give a preset such as "llama3-8b", a config.json or a table')
  end
  local config = tl.models.config(settings.model)
  if config.task ~= "lm" or config.causal == false then
    fail(settings, "it predicts the generation of text, which this %s model does not do", config.family)
  end
  local definition = define(config)
  settings.config, settings.experts = config, models.experts(definition)
  settings.tp_problem = models.split_checker(definition)

  -- A checkpoint is served as it is stored, unless the settings say otherwise.
  if settings.matmul_dtype or settings.quantize then return end
  settings.matmul_dtype = config.quantization == "fp8" and "fp8"
  settings.quantize = helpers.contains(CHOICES.quantize, config.quantization) and config.quantization
end

-- For each narrow format, the next wider one, and the quantisation that stores a weight in about as many bits.
local NARROW = {
  fp8 = { wider = "16-bit", stored = "int8" },
  int8 = { wider = "16-bit", stored = "int8" },
  fp4 = { wider = "fp8", stored = "int4" },
}

-- On a chip that cannot multiply in a format, an engine keeps the weights in it and widens them as it reads them.
local function widen_missing_format(settings)
  local format, flops = settings.matmul_dtype, settings.backend:spec().flops
  local is_missing = format and flops[format] <= flops[NARROW[format].wider]
  settings.widened_as = is_missing and NARROW[format].stored
end

---Says what is wrong with a layout of a replica, if anything is.
---@param settings table
---@param layout { tp: integer, pp: integer, ep: integer }
---@return string?
function exports.layout_problem(settings, layout)
  local tp, pp, ep, experts = layout.tp, layout.pp, layout.ep, settings.experts
  if pp > settings.config.layers then
    return ("pp (%d) must be at most the model's %d layers; lower pp"):format(pp, settings.config.layers)
  end
  if ep > 1 and not experts then return "the model has no experts; set ep = 1" end
  if ep > 1 and (tp % ep ~= 0 or experts % ep ~= 0) then
    return ("ep (%d) uses the devices of tp, so it must divide tp (%d) and the %d experts"):format(ep, tp, experts)
  end
  return settings.tp_problem(tp) or nil
end

local function check_layout(settings, layout, place)
  local problem = exports.layout_problem(settings, layout)
  if problem then fail(settings, "%s%s", place, problem) end
end

-- The pool that reads the prompts is laid out as the other one, unless it says otherwise.
local function complete_prefill(settings)
  local defaults = { replicas = 1, tp = settings.tp, pp = settings.pp, ep = false }
  local kinds = { replicas = REPLICAS, tp = DEGREE, pp = DEGREE, ep = DEGREE }
  local pool = check.options(settings.caller, settings.prefill, defaults, kinds)
  pool.ep = pool.ep or helpers.gcd(settings.ep, pool.tp)
  check_layout(settings, pool, "in prefill, ")
  settings.prefill = pool
end

local function count_replicas(settings)
  local prefill, backend, each = settings.prefill, settings.backend, settings.tp * settings.pp
  local for_prefill = prefill and prefill.replicas * prefill.tp * prefill.pp or 0
  local has_any_number = backend:count() == 0
  local room = has_any_number and 1 or math.floor((backend:count() - for_prefill) / each)
  local fills_cluster = not (settings.replicas or has_any_number)
  settings.spare_devices = fills_cluster and (backend:count() - for_prefill) % each or 0
  settings.replicas = settings.replicas or math.min(math.max(room, 1), 2 ^ 16)
  if has_any_number or settings.replicas <= room then return end
  local besides = prefill and (", and the prefill pool %d more"):format(for_prefill) or ""
  fail(settings, "replicas*tp*pp is %d*%d*%d = %d devices%s, but %s has %d; lower them, or take a larger cluster",
    settings.replicas, settings.tp, settings.pp, settings.replicas * each, besides, backend:name(), backend:count())
end

-- A static batch is as large as it is said to be, whatever the engine would admit from a queue.
local function engine_limits(settings)
  local limits = { max_batch = settings.max_batch or nil, max_tokens = settings.max_tokens or nil }
  if settings.static and settings.concurrency then
    limits.max_batch = limits.max_batch or math.min(settings.concurrency, 2 ^ 16)
  end
  return limits
end

-- Simulated clients with requests of one length would move in lockstep for ever. Real ones drift apart by small delays,
-- for which a little spread stands. But an engine that stops decoding for each prompt lets the late ones catch up.
local function default_spread(settings)
  local stays_in_lockstep = settings.static or not settings.switches.mixed_steps
  return stays_in_lockstep and 0 or 0.03
end

---Checks all but the layout. It adds the model's `config` and its count of `experts`, and the trace's `requests`.
---@param caller string for errors
---@param given ServingSettings
---@return table
function exports.read(caller, given)
  local settings = check.options(caller, given, DEFAULTS, KINDS)
  settings.caller = caller
  check_choices(settings)
  check_load(settings)
  read_model(settings)
  settings.backend = tl.backend(settings.backend or nil)
  widen_missing_format(settings)
  settings.engine = settings.engine or "vllm"
  settings.requests = settings.trace and host.serving.read_trace(caller, settings.trace, settings.time_unit or "")
  return settings
end

---Checks the layout of settings that have been read. It adds the engine's `switches`, and the settings to be `shown`.
---@param read table
---@return table
function exports.laid_out(read)
  local settings = helpers.merged(read)
  check_layout(settings, settings, "")
  if settings.prefill then complete_prefill(settings) end
  count_replicas(settings)
  settings.switches, settings.expert_skew = read_engine(settings.caller, settings.engine, engine_limits(settings))
  if not settings.trace then settings.spread = settings.spread or default_spread(settings) end

  local shown = {}
  for key in pairs(DEFAULTS) do shown[key] = settings[key] or nil end
  shown.backend, shown.curve = settings.backend:name(), nil
  shown.max_batch, shown.max_tokens = settings.switches.max_batch, settings.switches.max_tokens
  settings.shown = shown
  return settings
end

---@param caller string
---@param given ServingSettings
---@return table
function exports.complete(caller, given) return exports.laid_out(exports.read(caller, given)) end

return exports
