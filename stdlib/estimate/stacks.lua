-- The habits of training frameworks. Each switch is one physical fact, and holds for all of a framework's runs.
local _, host = ...
local check = host.load("arguments/check")

-- What the simulator is told.
local RUNNING = {
  eager = false, dispatch = 0, handover = 0, flash = 0, balance_attention = true, overlap_gathers = true,
  overlap_gradients = true,
  overlap_activations = true, overlap_products = false, overlap_sends = true, copies = 0,
}

-- What changes the program that is traced.
local TRACING = {
  -- The rate on the attention weights and on each sublayer's output.
  dropout = 0,
  -- Whether gradients add up and are reduced in f32, or in the model's dtype.
  wide_gradients = true,
  -- Whether dp splits the f32 weights and the optimiser's state, as ZeRO-1 does.
  shard_optimizer = false,
  -- Whether tp always splits the activations between layers, as sequence parallelism does.
  split_activations = false,
  -- Whether one product makes queries, keys and values, and whether a norm is one kernel.
  fused_qkv = true,
  fused_norms = true,
  -- What selective recomputation repeats: "attention", all but the "products", or also "alternate" products.
  selective = "attention",
  -- Whether recomputation runs a whole layer, or stops at the last value that the gradient needs.
  recompute_tail = false,
}

local SELECTIVE = { attention = true, products = true, alternate = true }

-- A round figure for PyTorch, which matters only where kernels are very short.
local DISPATCH = 20e-6

-- These four are fitted to published runs, by scripts/fit.
local SLOW_DISPATCH = 114e-6
local HANDOVER = 200e-6
local OVERLAPPED_HANDOVER = 790e-6
local FSDP_COPIES = 5.4

local STACKS = {
  megatron = {
    dispatch = DISPATCH, handover = OVERLAPPED_HANDOVER, overlap_products = true, wide_gradients = false,
    shard_optimizer = true, recompute_tail = true,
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
    eager = true, dispatch = DISPATCH, flash = 2, copies = FSDP_COPIES, fused_qkv = false, fused_norms = false,
    selective = "alternate",
  },
  torchtitan_compiled = {
    dispatch = DISPATCH, flash = 2, copies = FSDP_COPIES, fused_qkv = false, selective = "alternate",
  },
  maxtext = { overlap_products = true, split_activations = true, fused_qkv = false, selective = "products" },
}

local function named(name)
  return STACKS[check.argument("estimate", "like", name, check.text)]
    or host.fail("estimate", host.unknown("stack", name, STACKS))
end

---@param stack string|table a name, or some switches and the name of a stack that it is `like`
---@return table switches
---@return table running those for `tl.simulate`
return function(stack)
  check.argument("estimate", "stack", stack, check.either(check.text, check.table))
  local given = type(stack) == "table" and stack or { like = stack }
  local defaults, running = { like = false }, {}
  for _, layer in ipairs { RUNNING, TRACING, given.like ~= nil and named(given.like) or {} } do
    for key, value in pairs(layer) do defaults[key] = value end
  end
  local switches = check.options("estimate", given, defaults, { dropout = check.fraction })
  if not SELECTIVE[switches.selective] then
    host.fail("estimate", host.unknown("kind of selective", switches.selective, SELECTIVE))
  end
  for key in pairs(RUNNING) do running[key] = switches[key] end
  return switches, running
end
