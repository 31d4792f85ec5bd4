-- The memory of an estimate: what each stack keeps, what it reserves, and what it can move to the host.
local test = require "tl.test"
test.suite { name = "estimate_memory", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local WEIGHTS, LAYERS, HIDDEN, FFN, VOCABULARY = 8030261248, 32, 4096, 14336, 128256
local LAYER_WEIGHTS, SEQ = 218103808, 4096

local function estimate(...)
  local settings = { model = "llama3-8b", backend = "h100_8", seq = SEQ, global_batch = 8, advice = false }
  for _, more in ipairs { ... } do
    for key, value in pairs(more) do settings[key] = value end
  end
  return tl.estimate(settings)
end

-- Some layers of the same model, with next to no vocabulary.
local function only_layers(count)
  return { family = "llama", layers = count, hidden = HIDDEN, ffn = FFN, heads = 32, kv_heads = 8, vocab = 64 }
end

test.case("a step fits only if its reserved bytes and the runtime's share do", function(t)
  local function on_chip_of(memory)
    local name = "sized" .. math.floor(memory)
    tl.define_chip(name, { like = "h100", memory = memory, runtime_memory = 1.5e9 })
    return estimate { backend = name .. "_8", dp = 8 }
  end
  local r = estimate { dp = 8 }
  t:equal({ r.reserved_bytes > r.peak_bytes, r.runtime_bytes, r.capacity_bytes }, { true, 1.5e9, 81559 * 2 ^ 20 })
  local needed = r.reserved_bytes + r.runtime_bytes
  t:equal({ on_chip_of(needed).fits, on_chip_of(needed - 1).fits }, { true, false })
end)

test.case("an allocator reserves a share of the activations, and room for the largest of them", function(t)
  local function spare(switches)
    switches.like = "megatron"
    local r = estimate { dp = 8, stack = switches }
    return r.reserved_bytes - r.peak_bytes, r.memory.activations + r.memory.temporaries
  end
  t:equal(spare { caching_allocator = false, fragmentation = 0 }, 0)
  t:equal(spare { fragmentation = 0 }, SEQ * VOCABULARY * 4) -- The logits in f32.
  local gaps, transient = spare { caching_allocator = false, fragmentation = 0.25 }
  t:close(gaps, transient / 4, { rtol = 1e-6 })
end)

test.case("a TorchTitan run that reserved 88.5 GB does not fit an H100", function(t)
  local batch = { seq = 8192, global_batch = 16, micro_batch = 2 }
  local r = estimate(batch, { fsdp = 8, recompute = "selective", stack = "torchtitan" })
  t:close(r.reserved_bytes, 88.5e9, { rtol = 0.05 })
  t:equal(r.fits, false)
end)

test.case("Llama 3 405B fits with the degrees that Meta used", function(t)
  local job = { model = "llama3-405b", backend = "h100_16384", seq = 8192, global_batch = 2048 }
  t:equal(estimate(job, { tp = 8, pp = 16, fsdp = 128 }).fits, true)
end)

test.case("a fused SwiGLU keeps no result of its SiLU", function(t)
  local function activations(fused)
    return estimate { dp = 8, stack = { like = "megatron", fused_activations = fused } }.memory.activations
  end
  local of_silu = LAYERS * SEQ * FFN * 2
  t:equal(activations(false) - activations(true) >= of_silu, true)
  -- For each token: the input and the result of two norms, queries, keys, values, attention, and three of the MLP.
  local of_layer = 2 * (4 * HIDDEN + 1.5 * HIDDEN + HIDDEN + 3 * FFN)
  t:close(activations(true), SEQ * (LAYERS * of_layer + 4 * VOCABULARY), { rtol = 0.01 })
end)

test.case("FSDP holds the weights that it prefetches", function(t)
  local function parameters(overlap_gathers)
    local stack = { like = "torchtitan", overlap_gathers = overlap_gathers }
    return estimate { model = only_layers(4), fsdp = 8, stack = stack }.memory.parameters
  end
  t:close(parameters(true) - parameters(false), 2 * LAYER_WEIGHTS, { rtol = 1e-3 })
end)

test.case("each way to compute the loss has its bytes a logit, split over tp", function(t)
  local model = { family = "llama", layers = 1, hidden = 16, ffn = 16, heads = 8, vocab = 2 ^ 18 }
  local function bytes_a_logit(loss, tp)
    local r = estimate { model = model, backend = "h100_" .. tp, tp = tp, global_batch = 1, stack = { loss = loss } }
    return r.peak_bytes / (SEQ * model.vocab / tp)
  end
  for loss, bytes in pairs { fused = { 4, 6 }, wide = { 6, 6 }, unfused = { 10, 10 } } do
    t:close({ [loss] = { bytes_a_logit(loss, 1), bytes_a_logit(loss, 8) } }, { [loss] = bytes }, { atol = 0.2 })
  end
end)

test.case("under FSDP, cp splits the weights and the state too", function(t)
  local function memory(cp)
    return estimate { fsdp = 8 / cp, cp = cp, seq = SEQ * cp, global_batch = 8 / cp, stack = "torchtitan" }.memory
  end
  local of_context, of_data = memory(8), memory(1)
  t:close(of_context.optimizer, 8 * WEIGHTS / 8, { rtol = 1e-3 })
  t:close(of_context.parameters, of_data.parameters, { rtol = 1e-3 })
end)

test.case("Megatron keeps in fp8 what only fp8 products read again, and TorchTitan does not", function(t)
  local function saved(settings)
    return estimate(settings).memory.activations - estimate(settings, { matmul_dtype = "fp8" }).memory.activations
  end
  t:equal(saved { dp = 8 }, LAYERS * SEQ * (2 * HIDDEN + FFN)) -- The results of two norms and of the SwiGLU.
  t:equal(saved { dp = 8, backend = "a100_8" }, 0)
  t:equal(saved { fsdp = 8, stack = "torchtitan" }, 0)
end)

test.case("an offloaded optimiser leaves the device, and comes back over the host link for each update", function(t)
  local plain, offloaded = estimate { dp = 8 }, estimate { dp = 8, offload = "optimizer" }
  local state = 12 * WEIGHTS / 8 -- The f32 weights and two moments.
  t:equal(offloaded.memory.optimizer, 0)
  t:close(plain.peak_bytes - offloaded.peak_bytes, state, { rtol = 1e-3 })
  t:close(offloaded.step_seconds - plain.step_seconds, state / 64e9, { rtol = 0.02 })
  t:equal(offloaded.notes[1]:match("needs about (.-) of the host's memory"), "12 GB")
end)

test.case("offloaded weights and activations take no more room for more layers, and wait for the host link", function(t)
  local function offloaded(layers)
    local job = { model = only_layers(layers), backend = "rtx_4090_1", seq = 128, global_batch = 1 }
    return estimate(job, { offload = "all" })
  end
  local few, many = offloaded(4), offloaded(36)
  t:close(many.peak_bytes, few.peak_bytes, { rtol = 0.01 })
  -- Each weight comes in bf16 for two passes. The update fetches its gradient, its f32 master and two moments.
  t:close(many.step_seconds - few.step_seconds, 32 * LAYER_WEIGHTS * (2 * 2 + 2 + 12) / 32e9, { rtol = 0.2 })
  t:fails('"activations"', estimate, { dp = 8, offload = "activation" })
end)

test.case("each optimiser has its bytes of state for a weight", function(t)
  for optimizer, bytes in pairs { adamw = 8, adamw_bf16 = 4, adamw_8bit = 2, sgd = 4, adafactor = 0 } do
    local r = estimate { dp = 8, optimizer = optimizer }
    t:close({ [optimizer] = r.memory.optimizer / (WEIGHTS / 8) }, { [optimizer] = bytes }, { atol = 0.02 })
  end
  local of_layers = LAYERS * LAYER_WEIGHTS
  local muon = estimate { dp = 8, optimizer = "muon" }
  t:close(muon.memory.optimizer, (4 * of_layers + 8 * (WEIGHTS - of_layers)) / 8, { rtol = 1e-3 })
  t:equal(muon.flops > estimate { dp = 8 }.flops, true)
end)

test.case("LoRA keeps state only for its adapters, and QLoRA packs the frozen matrices", function(t)
  local settings = { backend = "h100_1", global_batch = 1, lora_rank = 16 }
  local lora, qlora = estimate(settings), estimate(settings, { quantize = "int4" })
  local adapters = LAYERS * 16 * ((HIDDEN + 1.5 * HIDDEN) + (HIDDEN + HIDDEN)) -- On the fused QKV, and on the output.
  t:close(lora.memory.optimizer, 8 * adapters, { rtol = 1e-3 })
  t:close(lora.memory.parameters, 2 * WEIGHTS + 6 * adapters, { rtol = 1e-3 })
  local bits_a_weight = 16 - 8 * (lora.memory.parameters - qlora.memory.parameters) / (LAYERS * LAYER_WEIGHTS)
  t:close(bits_a_weight, 4.5, { atol = 0.01 })
  t:fails("give lora_rank too", estimate, { dp = 8, quantize = "int4" })
end)
