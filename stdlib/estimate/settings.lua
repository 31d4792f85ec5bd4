-- Checks the settings of an estimate, and fills in what they leave out. An error says which number to change.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local model, read_stack = host.load("estimate/model"), host.load("estimate/stacks")
local adapters, optimizers = host.load("estimate/adapters"), host.load("estimate/optimizers")
local prediction = host.load("estimate/prediction")
local exports = {}

local function fail(message, ...) host.fail("estimate", message:format(...)) end

local DEFAULTS = {
  model = false, backend = false, seq = false, global_batch = false, micro_batch = 1,
  dp = 1, fsdp = 1, tp = 1, pp = 1, cp = 1, ep = 1, expert_tp = false, interleave = 1, schedule = "1f1b",
  sequence_parallel = true, recompute = "none", flash_attention = true, dtype = "bf16", stack = false,
  matmul_dtype = false, optimizer = "adamw", lora_rank = false, lora_targets = false, quantize = false,
  offload = false, tokens = false, advice = true,
}

local COUNTS = { "seq", "global_batch", "micro_batch", "dp", "fsdp", "tp", "pp", "cp", "ep", "interleave" }
local COUNT = check.numbers("a whole number from 1 to 2^30", function(n) return n % 1 == 0 and n >= 1 and n <= 2^30 end)

local TOKENS = check.numbers("a number from 1 to 1e18", function(n) return n >= 1 and n <= 1e18 end)

local CHOICES = {
  recompute = { "none", "selective", "full" },
  dtype = { "bf16", "f16", "f32" },
  matmul_dtype = { "fp8", "fp4", "int8" },
  optimizer = helpers.sorted_keys(optimizers),
  lora_targets = { "attention", "all" },
  quantize = { "int8", "int4" },
  offload = { "optimizer", "weights", "activations", "all" },
  schedule = { "1f1b", "gpipe", "zero_bubble", "dualpipe" },
}

local function check_values(settings)
  if not settings.model then fail('model is missing: give a preset such as "llama3-8b", a config.json or a table') end
  for _, key in ipairs(COUNTS) do check.argument("estimate", key, settings[key] or nil, COUNT) end
  check.argument("estimate", "expert_tp", settings.expert_tp or nil, check.optional(COUNT))
  for key, choices in pairs(CHOICES) do
    local is_known = settings[key] == DEFAULTS[key] or helpers.contains(choices, settings[key])
    if not is_known then fail("%s", host.unknown(key, tostring(settings[key]), choices)) end
  end
  check.argument("estimate", "tokens", settings.tokens or nil, check.optional(TOKENS))
  check.argument("estimate", "lora_rank", settings.lora_rank or nil, check.optional(COUNT))
  for _, key in ipairs { "lora_targets", "quantize" } do
    if settings[key] and not settings.lora_rank then fail("%s is for fine-tuning; give lora_rank too", key) end
  end
end

-- Which degree to change, so that they multiply to `devices` and not to `used`.
local function advice_on_degrees(settings, used, devices)
  for _, key in ipairs { "dp", "fsdp", "pp", "tp" } do
    local wanted = settings[key] * devices / used
    if wanted % 1 == 0 then return ("set %s = %d"):format(key, wanted) end
  end
  return "change them so that their product is that"
end

local function check_devices(settings)
  local dp, fsdp, tp, pp, cp = settings.dp, settings.fsdp, settings.tp, settings.pp, settings.cp
  local used, devices = dp * fsdp * tp * pp * cp, settings.backend:count()
  local has_any_number = devices == 0
  if used == devices or has_any_number then return end
  fail("dp*fsdp*tp*pp*cp is %d*%d*%d*%d*%d = %d, but %s has %d devices; %s, or let search choose",
    dp, fsdp, tp, pp, cp, used, settings.backend:name(), devices, advice_on_degrees(settings, used, devices))
end

local function count_micro_batches(settings)
  local global_batch, replicas = settings.global_batch, settings.dp * settings.fsdp
  local at_once = replicas * settings.micro_batch
  if global_batch % at_once == 0 then return global_batch / at_once end
  if global_batch % replicas == 0 then
    fail("micro_batch (%d) must divide the %d sequences of each replica; change micro_batch",
      settings.micro_batch, global_batch / replicas)
  end
  fail("global_batch (%d) must be a multiple of dp*fsdp*micro_batch = %d; set global_batch = %d, or lower dp or fsdp",
    global_batch, at_once, at_once * math.ceil(global_batch / at_once))
end

local function pipeline_problem(settings)
  local layers, pp, interleave = #settings.definition.layers, settings.pp, settings.interleave
  if pp > layers then return ("pp (%d) must be at most the model's %d layers; lower pp"):format(pp, layers) end
  if settings.schedule == "dualpipe" then
    return pp == 1 and 'dualpipe needs several stages; raise pp, or set schedule = "1f1b"' or nil
  end
  local most = pp == 1 and 1 or math.ceil(layers / pp)
  if interleave > most then
    local problem = "%d layers on %d stages cannot be interleaved %d times; set interleave to at most %d"
    return problem:format(layers, pp, interleave, most)
  end
end

local function sequence_problem(settings)
  local pieces = settings.cp * (settings.sequence_parallel and settings.tp or 1)
  if pieces > settings.seq then
    return ("seq (%d) is too short to split %d ways; lower cp or tp"):format(settings.seq, pieces)
  end
end

local function experts_problem(settings)
  local experts, ep, expert_tp = settings.experts, settings.ep, settings.expert_tp
  if not experts then return ep > 1 and "the model has no experts; set ep = 1" or nil end
  if experts % ep ~= 0 then return ("ep (%d) must divide the %d experts; change ep"):format(ep, experts) end
  local replicas = settings.dp * settings.fsdp
  if not expert_tp and replicas % ep ~= 0 then
    local problem = "ep (%d) must divide dp*fsdp = %d; change ep, or set expert_tp so that it may use tp and cp too"
    return problem:format(ep, replicas)
  end
  local stage = replicas * settings.cp * settings.tp
  if expert_tp and stage % (ep * expert_tp) ~= 0 then
    local problem = "ep*expert_tp (%d*%d) must divide the %d devices of a stage, dp*fsdp*cp*tp; change ep or expert_tp"
    return problem:format(ep, expert_tp, stage)
  end
end

-- The limit of tl.pipeline on the passes of a micro-batch through a chunk.
local MAX_PASSES = 2 ^ 22

---Says so if a step has too many micro-batches to play its schedule out.
---@param settings table
---@return string?
function exports.length_problem(settings)
  local micro_batches = settings.global_batch / (settings.dp * settings.fsdp * settings.micro_batch)
  local most = math.floor(MAX_PASSES / (settings.pp * settings.interleave))
  if micro_batches <= most then return nil end
  local problem = "a step of %d micro-batches is too long, as at most %d are simulated; raise micro_batch"
  return problem:format(micro_batches, most)
end

---Says what is wrong with how the settings split the model, if anything is.
---@param settings table
---@return string?
function exports.split_problem(settings)
  return pipeline_problem(settings) or settings.tp_problem(settings.tp) or sequence_problem(settings)
    or experts_problem(settings)
end

-- The simulator does the offloading, so that the program is the same with and without it.
local function choose_offloading(settings)
  for _, what in ipairs { "optimizer", "weights", "activations" } do
    settings.simulator["offload_" .. what] = settings.offload == what or settings.offload == "all"
  end
end

---Checks each setting by itself. It adds the model's `config`, its `definition` and its count of `experts`, all the
---`switches` of the stack, and those of them that are for the `simulator`.
---@param given EstimateSettings
---@return table
function exports.read(given)
  local settings = host.options("estimate", given, DEFAULTS)
  check_values(settings)
  if settings.schedule == "dualpipe" then
    if (given.interleave or 2) ~= 2 then fail("dualpipe goes through the stages and back; set interleave = 2") end
    settings.interleave = 2
  end
  settings.lora_targets = settings.lora_rank and (settings.lora_targets or "attention")
  settings.backend = tl.backend(settings.backend or nil)
  settings.stack = settings.stack or (settings.backend:kind() == "tpu" and "maxtext" or "megatron")
  settings.node_size = settings.backend:spec().node_size
  settings.config = tl.models.config(settings.model)
  settings.definition = model.definition(settings.config, settings.seq)
  prediction.add(settings.definition, settings.lora_rank and {} or settings.config) -- Fine-tuning does without.
  settings.experts, settings.tp_problem = model.experts(settings.definition), model.split_checker(settings.definition)
  settings.switches, settings.simulator = read_stack(settings.stack)
  choose_offloading(settings)
  return settings
end

-- Which data-parallel axes split the f32 weights and the optimiser's state, and how often the weights are gathered.
local function choose_sharding(settings)
  local switches = settings.switches
  local is_fully_sharded = settings.fsdp > 1 or switches.shard_over_context and settings.cp > 1
  settings.gather = (is_fully_sharded and settings.pp == 1) and "layer" or "step"
  -- Frozen weights have no state to split, and that of adapters is too small to matter.
  settings.dp_shards = switches.shard_optimizer and settings.gather == "step" and not settings.lora_rank
  settings.cp_shards = is_fully_sharded or settings.dp_shards
end

-- Gives the blocks the weights that they train with, and returns notes for the report.
local function prepare_blocks(settings)
  local definition = settings.definition
  local training = { tp = settings.tp, seq = settings.seq, fused_qkv = settings.switches.fused_qkv }
  local notes = model.arrange(definition, training)
  if settings.lora_rank then adapters.attach(definition, settings.lora_rank, settings.lora_targets) end
  for _, layer in ipairs(definition.kinds) do
    if settings.quantize then host.load("models/quantization").pack_all(layer, settings.quantize) end
    if settings.matmul_dtype then host.load("models/weights").set_precision(layer, settings.matmul_dtype) end
  end
  return notes
end

local function choose_routing(settings)
  local switches = settings.switches
  -- Frameworks pair the passes of two micro-batches only where a stage has several chunks. DualPipe does so itself.
  local can_pair_passes = settings.interleave > 1 and settings.schedule ~= "dualpipe"
  settings.simulator.overlap_all_to_all = switches.overlap_all_to_all and can_pair_passes
  if settings.ep == 1 then
    switches.imbalance = 1 -- A device with all the experts does the work of its own tokens, whichever they choose.
  elseif switches.imbalance == 1 then
    table.insert(settings.notes, "routing is taken to be balanced; for a learned router, raise the stack's imbalance")
  end
end

---As `read`, and also checks the settings against each other. It adds `micro_batches` and `gather` for the pipeline,
---`dp_shards` and `cp_shards` for the mesh, and for the report its `notes` and the settings to be `shown`.
---@param given EstimateSettings
---@return table
function exports.complete(given)
  local settings = exports.read(given)
  check_devices(settings)
  settings.micro_batches = count_micro_batches(settings)
  local problem = exports.split_problem(settings) or exports.length_problem(settings)
  if problem then fail("%s", problem) end
  choose_sharding(settings)

  settings.shown = {}
  for key, default in pairs(DEFAULTS) do
    local is_unset = not default and not settings[key]
    if not is_unset then settings.shown[key] = settings[key] end
  end
  settings.shown.backend, settings.shown.advice = settings.backend:name(), nil
  settings.notes = prepare_blocks(settings)
  choose_routing(settings)
  if #settings.definition.predictions > 0 then
    table.insert(settings.notes, "it trains multi-token prediction too, unless the model's prediction_layers is 0")
  end
  return settings
end

return exports
