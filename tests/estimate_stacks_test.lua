-- What narrow products, adapters and the switches of a stack do to the time of a step.
local test = require "tl.test"
test.suite { name = "estimate_stacks", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local function estimate(...)
  local settings = { model = "llama3-8b", backend = "h100_8", seq = 8192, global_batch = 32, dp = 8, advice = false }
  for _, more in ipairs { ... } do
    for key, value in pairs(more) do settings[key] = value end
  end
  return tl.estimate(settings)
end

local function simulated_seconds(backend, stack, f, ...)
  return tl.simulate({ backend = backend, stack = stack }, f, ...).step_seconds
end

test.case("a narrow product is as fast as the nearest format that the chip has", function(t)
  local function seconds(backend, format) return estimate { backend = backend, matmul_dtype = format }.step_seconds end
  local in_fp8 = seconds("b200_8", "fp8")
  t:equal({ seconds("b200_8", "fp4") < in_fp8, in_fp8 < seconds "b200_8" }, { true, true })
  t:equal(seconds("h100_8", "fp4"), seconds("h100_8", "fp8"))
  t:equal(seconds("a100_8", "fp8"), seconds "a100_8")
end)

test.case("rounding takes kernels of its own unless the stack fuses it", function(t)
  local function slowdown(format)
    local unfused = { stack = { like = "megatron", fused_rounding = false } }
    return estimate({ matmul_dtype = format }, unfused).step_seconds / estimate { matmul_dtype = format }.step_seconds
  end
  t:equal({ slowdown "fp8" > 1.05, slowdown(nil) }, { true, 1 })
end)

test.case("LoRA computes no gradient of a frozen matrix", function(t)
  local tokens, matrices = 32 * 8192, 32 * 218103808 + 4096 * 128256
  t:close(estimate {}.flops - estimate { lora_rank = 16 }.flops, 2 * tokens * matrices, { rtol = 0.03 })
end)

test.case("a sustained load slows the matrix units by the chip's share", function(t)
  tl.define_chip("hot", { like = "h100", sustained_efficiency = 0.5, kernel_latency = 0, unhidden = 0 })
  local x = tl.abstract({ 8192, 8192 }, "bf16")
  local function slowdown(f, ...)
    return simulated_seconds("hot_1", { sustained = true }, f, ...) / simulated_seconds("hot_1", {}, f, ...)
  end
  t:close({ slowdown(tl.matmul, x, x), slowdown(tl.tanh, x) }, { 2, 1 })
end)

test.case("a device waits for its share of the launches, or for all of them if they take longer", function(t)
  local x = tl.abstract({ 8192, 8192 }, "bf16")
  local function seconds(stack) return simulated_seconds("h100_1", stack, tl.matmul, x, x) end
  t:close(seconds { dispatch = 1e-4, exposed_dispatch = 0.25 }, seconds {} + 0.25e-4, { rtol = 1e-9, atol = 0 })
  t:close(seconds { dispatch = 0.5, exposed_dispatch = 0.25 }, 0.5, { rtol = 1e-9, atol = 0 })
  t:fails("exposed_dispatch must be from 0 to 1", seconds, { exposed_dispatch = 2 })
end)

test.case("a grouped matmul may be launched once for each expert", function(t)
  local function launches(each_expert)
    local stack = { like = "megatron", dispatch = 1, launch_each_expert = each_expert }
    return estimate { model = "mixtral-8x7b", global_batch = 8, ep = 2, stack = stack }.step_seconds
  end
  -- A device has 4 experts. A layer has 2 grouped matmuls, each with 2 more for its gradients.
  t:close(launches(true) - launches(false), 32 * 2 * 3 * (4 - 1), { atol = 0.5 })
end)

test.case("indexing costs further passes over the rows that it fetches, whatever the size of the table", function(t)
  tl.define_chip("plain", { like = "h100", memory_bandwidth = 1e12, memory_efficiency = 1 })
  local rows, ids = tl.abstract({ 100000, 1000 }, "f32"), tl.abstract({ 500 }, "i32")
  local function seconds(cost) return simulated_seconds("plain_1", { indexing_cost = cost }, tl.take, rows, ids, 0) end
  t:close(seconds(10) - seconds(0), 10 * 500 * 1000 * 4 / 1e12, { rtol = 1e-6, atol = 0 })
end)

test.case("tokens that cross the network go on within the node meanwhile", function(t)
  tl.define_chip("dragless", { like = "h100", link_drag = 0, network_drag = 0 })
  local function with_hops(overlap_hops)
    local stack = { like = "megatron", dispatch = 0, overlap_hops = overlap_hops }
    local job = { model = "qwen3-30b-a3b", backend = "dragless_32", seq = 4096, dp = 32, ep = 32 }
    return estimate(job, { stack = stack, lora_rank = 1 }) -- No gradient of an expert's weights hides a hop.
  end
  local apart, within_nodes = with_hops(false), 0
  for _, row in ipairs(apart.collectives) do
    if row.kind == "all_to_all" and row.axes[1] == "ep" then within_nodes = within_nodes + row.seconds end
  end
  local share_hidden = (apart.step_seconds - with_hops(true).step_seconds) / within_nodes
  t:close(share_hidden, 1, { atol = 0.02 })
end)
