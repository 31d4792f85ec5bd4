-- How each training framework, or stack, runs a step. A switch is one physical fact, such as whether all-gathers
-- overlap with compute, and holds for all of a framework's runs.
local _, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged
local losses = host.load("estimate/losses")

-- The switches of tl.simulate, which docs/simulation.md describes, with their defaults.
local SIMULATOR_SWITCHES = {
  eager = false,
  dispatch = 0,
  handover = 0,
  flash = 0,
  balance_attention = true,
  overlap_gathers = true,
  overlap_gradients = true,
  overlap_activations = true,
  overlap_products = false,
  overlap_sends = true,
  overlap_all_to_all = false,
  copies = 0,
  fragmentation = 0,
  runtime_bytes = 0,
}

-- The switches that change the program that is traced.
local PROGRAM_SWITCHES = {
  -- The rate on the attention weights and on each sublayer's output.
  dropout = 0,
  -- Whether gradients add up and are reduced in f32, or in the model's dtype.
  wide_gradients = true,
  -- Whether dp splits the f32 weights and the optimiser's state, as ZeRO-1 does.
  shard_optimizer = false,
  -- Whether cp splits the weights and the state as fsdp does, even where fsdp is 1.
  shard_over_context = false,
  -- Whether tp always splits the activations between layers, as sequence parallelism does.
  split_activations = false,
  -- Whether one matmul makes queries, keys and values, and whether a norm is one kernel.
  fused_qkv = true,
  fused_norms = true,
  -- Whether the backward pass computes an MLP's activation again from its inputs, as a fused SwiGLU does.
  fused_activations = true,
  -- How the cross-entropy is computed: one of losses.lua.
  loss = "fused",
  -- What selective recomputation repeats: "attention" alone, all but the matmuls ("products"), or all but the
  -- attention and every other matmul ("alternate").
  selective = "attention",
  -- Whether recomputation runs a whole layer, or stops at the last value that the gradient needs.
  recompute_tail = false,
  -- The tokens of the busiest device of an expert group, over an even share. It is 1 if routing is forced to balance.
  imbalance = 1,
  -- Whether a token travels to a node once, however many experts it has chosen there, as with DeepEP.
  deduplicate_tokens = false,
}

local KINDS = {
  dropout = check.fraction,
  imbalance = check.numbers("a number from 1 to 64", function(n) return n >= 1 and n <= 64 end),
}
for key, default in pairs(merged(SIMULATOR_SWITCHES, PROGRAM_SWITCHES)) do
  if type(default) == "boolean" then KINDS[key] = check.boolean end
end

local SELECTIVE = { attention = true, products = true, alternate = true }

-- The seconds to launch a kernel: a round figure for PyTorch, which matters only where kernels are very short.
local DISPATCH = 20e-6

-- These four are fitted to published runs, by scripts/fit.
local SLOW_DISPATCH = 114e-6
local HANDOVER = 200e-6
local OVERLAPPED_HANDOVER = 790e-6
local FSDP_COPIES = 5.4

local STACKS = {
  megatron = {
    loss = "wide",
    dispatch = DISPATCH, handover = OVERLAPPED_HANDOVER, overlap_products = true, wide_gradients = false,
    shard_optimizer = true, recompute_tail = true, deduplicate_tokens = true, overlap_all_to_all = true,
  },
  megatron_2022 = {
    dispatch = DISPATCH, handover = HANDOVER, flash = 1, dropout = 0.1, wide_gradients = false, recompute_tail = true,
    overlap_gathers = false, overlap_gradients = false, overlap_sends = false,
  },
  megatron_deepspeed = {
    dispatch = SLOW_DISPATCH, handover = HANDOVER, flash = 1, dropout = 0.1, wide_gradients = false,
    recompute_tail = true, overlap_gathers = false, overlap_gradients = false, overlap_activations = false,
    overlap_sends = false,
  },
  llm_foundry = {
    eager = true, dispatch = DISPATCH, flash = 1, copies = FSDP_COPIES, wide_gradients = false, recompute_tail = true,
  },
  torchtitan = {
    loss = "unfused", shard_over_context = true, fused_activations = false,
    eager = true, dispatch = DISPATCH, flash = 2, copies = FSDP_COPIES, fused_qkv = false, fused_norms = false,
    selective = "alternate", deduplicate_tokens = true,
  },
  nanotron = {
    eager = true, dispatch = 50e-6, flash = 2, loss = "unfused", shard_optimizer = true, fused_activations = false,
    overlap_gathers = false, recompute_tail = true,
  },
  torchtitan_compiled = {
    loss = "unfused", shard_over_context = true,
    dispatch = DISPATCH, flash = 2, copies = FSDP_COPIES, fused_qkv = false, selective = "alternate",
    deduplicate_tokens = true,
  },
  maxtext = { overlap_products = true, split_activations = true, fused_qkv = false, selective = "products" },
}

local function switches_of(name)
  if name == nil then return {} end
  check.argument("estimate", "like", name, check.text)
  return STACKS[name] or host.fail("estimate", host.unknown("stack", name, STACKS))
end

---@param stack string|table a name, or some switches and the name of a stack that it is `like`
---@return table switches
---@return table simulator_switches those for `tl.simulate`
return function(stack)
  check.argument("estimate", "stack", stack, check.either(check.text, check.table))
  local given = type(stack) == "table" and stack or { like = stack }
  local defaults = merged({ like = false }, SIMULATOR_SWITCHES, PROGRAM_SWITCHES, switches_of(given.like))
  local switches = check.options("estimate", given, defaults, KINDS)
  if not SELECTIVE[switches.selective] then
    host.fail("estimate", host.unknown("kind of selective", switches.selective, SELECTIVE))
  end
  if not losses[switches.loss] then host.fail("estimate", host.unknown("kind of loss", switches.loss, losses)) end
  local simulator_switches = {}
  for key in pairs(SIMULATOR_SWITCHES) do simulator_switches[key] = switches[key] end
  return switches, simulator_switches
end
