-- How each training framework, or stack, runs a step. A switch is one physical fact, such as whether all-gathers
-- overlap with compute, and holds for all of a framework's runs.
local _, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged
local losses = host.load("estimate/losses")

-- The switches of tl.simulate, which docs/simulation.md describes, with their defaults in an estimate.
local SIMULATOR_SWITCHES = {
  eager = false,
  dispatch = 0,
  exposed_dispatch = 0,
  launch_each_expert = false,
  handover = 0,
  sustained = true,
  fused_rounding = false,
  indexing_cost = 0,
  flash = 0,
  balance_attention = true,
  overlap_gathers = true,
  overlap_gradients = true,
  overlap_activations = true,
  overlap_products = false,
  overlap_sends = true,
  overlap_all_to_all = false,
  overlap_hops = false,
  copies = 0,
  narrow_activations = false,
  buckets = false,
  gradient_buckets = false,
  caching_allocator = false,
  fragmentation = 0,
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

-- These are fitted to published runs. They are copied from scripts/fit/fitted.json, and a test there compares them.
local DISPATCH = 39e-6
local DEEPSPEED_DISPATCH = 114e-6
local NANOTRON_DISPATCH = 57.7e-6
local EXPOSED_DISPATCH = 0.136
local HANDOVER = 139e-6
local FSDP_COPIES = 3.65
local FSDP2_COPIES = 4.62
local FRAGMENTATION = 0.0825
local XLA_INDEXING = 23.3

local PYTORCH = {
  dispatch = DISPATCH, exposed_dispatch = EXPOSED_DISPATCH, handover = HANDOVER,
  buckets = true, caching_allocator = true, fragmentation = FRAGMENTATION,
}
local MEGATRON = merged(PYTORCH, { loss = "wide", wide_gradients = false, recompute_tail = true })
local EARLY_MEGATRON = merged(MEGATRON, {
  flash = 1, dropout = 0.1, overlap_gathers = false, overlap_gradients = false, overlap_sends = false,
})
local TRANSFORMER_ENGINE = {
  overlap_products = true, fused_rounding = true, narrow_activations = true, launch_each_expert = true,
}
local DEEP_EP = { deduplicate_tokens = true, overlap_hops = true }
local TORCHTITAN = merged(PYTORCH, DEEP_EP, {
  flash = 2, copies = FSDP2_COPIES, shard_over_context = true, fused_qkv = false, loss = "unfused",
  selective = "alternate",
})

local STACKS = {
  megatron = merged(MEGATRON, TRANSFORMER_ENGINE, DEEP_EP, { shard_optimizer = true, overlap_all_to_all = true }),
  megatron_2022 = EARLY_MEGATRON,
  megatron_deepspeed = merged(EARLY_MEGATRON, { dispatch = DEEPSPEED_DISPATCH, overlap_activations = false }),
  llm_foundry = merged(PYTORCH, {
    eager = true, flash = 1, copies = FSDP_COPIES, wide_gradients = false, recompute_tail = true,
  }),
  nanotron = merged(PYTORCH, {
    eager = true, dispatch = NANOTRON_DISPATCH, flash = 2, overlap_gathers = false, overlap_gradients = false,
    shard_optimizer = true, gradient_buckets = true, fused_activations = false, loss = "wide", recompute_tail = true,
  }),
  torchtitan = merged(TORCHTITAN, { eager = true, fused_norms = false, fused_activations = false }),
  torchtitan_compiled = TORCHTITAN,
  maxtext = {
    overlap_products = true, indexing_cost = XLA_INDEXING, split_activations = true, shard_over_context = true,
    fused_qkv = false, selective = "products",
  },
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
