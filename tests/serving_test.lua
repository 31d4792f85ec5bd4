-- tl.serving and tl.serving_search on real models, against figures worked out by hand.
local test, support = require "tl.test", require "support"
test.suite { name = "serving", disable = { "gpu", "tpu" }, disable_ref = { "cpu" }, size = "medium" }

local merged = support.library().load("common/helpers").merged
local h100_8, b200_8 = tl.backend("h100_8"), tl.backend("b200_8") -- Calls on one backend share their traces.

local function serving(more)
  local settings = { model = "llama3-8b", backend = h100_8, replicas = 1, prompt = 64, output = 64, concurrency = 1 }
  return tl.serving(merged(settings, { spread = 0, max_tokens = 64, curve = false }, more))
end

local function has(text, part) return text:find(part, 1, true) ~= nil end
local function notes_of(r) return table.concat(r.notes, "\n") end

-- What a request takes of a device's cache, as the count of those that fit shows it.
local function request_bytes(more)
  local r = serving(merged({ engine = { page_tokens = 1 }, output = 1 }, more))
  return r.memory.cache_bytes / r.cache_sequences
end

local WEIGHTS, LAYER_WEIGHTS, EMBEDDING = 8030261248, 32 * 218103808, 4096 * 128256

test.case("a device holds its share of the weights, in their format", function(t)
  local function weight_bytes(more) return serving(more).memory.weight_bytes end
  t:equal(weight_bytes {}, 2 * WEIGHTS)
  t:close(weight_bytes { tp = 4 }, 2 * WEIGHTS / 4, { rtol = 1e-3 })
  t:close(weight_bytes { pp = 2 }, WEIGHTS, { rtol = 1e-3 })
  t:close(weight_bytes { matmul_dtype = "fp8" }, LAYER_WEIGHTS + 4 * EMBEDDING, { rtol = 1e-3 })
  t:close(weight_bytes { quantize = "int4" }, 4.5 / 8 * LAYER_WEIGHTS + 4 * EMBEDDING, { rtol = 1e-3 })
end)

test.case("a grouped cache is split by its heads, and copied to spare devices", function(t)
  local of_head = 2 * 128 * 2 * 65
  t:close(request_bytes {}, 32 * 8 * of_head, { rtol = 1e-3 })
  t:close(request_bytes { tp = 4, kv_dtype = "fp8" }, 32 * 2 * of_head / 2, { rtol = 1e-3 })
  t:close(request_bytes { model = "qwen3-30b-a3b", tp = 8 }, 48 * of_head, { rtol = 1e-3 })
end)

test.case("a latent cache is whole on every device", function(t)
  local deepseek = { model = "deepseek-v3", backend = b200_8, tp = 8, ep = 8, matmul_dtype = "fp8" }
  t:close(request_bytes(deepseek), 61 * (512 + 64) * 2 * 65, { rtol = 1e-3 })
end)

test.case("a window keeps only its last tokens", function(t)
  local oss = { model = "gpt-oss-120b", tp = 2, quantize = "mxfp4", prompt = 255 }
  t:close(request_bytes(oss), 18 * (256 + 128) * 4 * 2 * 64 * 2, { rtol = 1e-3 })
end)

test.case("a recurrent state has one size at any length", function(t)
  local function at(prompt)
    return request_bytes { model = "nemotron3-nano-30b-a3b", backend = b200_8, prompt = prompt }
  end
  local of_attention, least_state = 6 * 2 * 2 * 128 * 2, 23 * 64 * 64 * 128 * 2
  t:close(at(1063) - at(63), 1000 * of_attention, { rtol = 0.01 })
  t:equal(at(63) > least_state, true)
end)

test.case("a lone client is bound by memory as it decodes, and by arithmetic in a long prompt", function(t)
  local r = serving { prompt = 8192, max_tokens = 8192 }
  local reading = (2 * (WEIGHTS - EMBEDDING) + 8192 * 32 * 8 * 2 * 128 * 2) / 3.35e12
  local multiplying = (2 * 8192 * LAYER_WEIGHTS + 32 * 2 * 8192 * 8192 * 4096) / 989e12
  t:equal({ r.tpot_seconds > reading, r.tpot_seconds < 1.8 * reading }, { true, true })
  t:equal({ r.ttft_seconds > multiplying, r.ttft_seconds < 2 * multiplying }, { true, true })
  t:equal(r.bottleneck, "decode matmuls")
end)

test.case("a step reads the experts that its tokens visit", function(t)
  local function tpot(clients)
    return serving({ model = "qwen3-30b-a3b", static = true, concurrency = clients }).tpot_seconds
  end
  local all_experts = 2 * 48 * 128 * 3 * 2048 * 768 / 3.35e12
  t:equal({ tpot(1) < all_experts / 2, tpot(64) > all_experts * 0.8 }, { true, true })
end)

test.case("a chip without a format keeps the narrow weights, and says so", function(t)
  local function on_a100(more) return serving(merged({ backend = "a100_1" }, more)) end
  local narrow = on_a100 { matmul_dtype = "fp8" }
  t:equal(narrow.tpot_seconds, on_a100({ quantize = "int8" }).tpot_seconds)
  t:equal(has(notes_of(narrow), "the chip has no fp8"), true)
end)

test.case("a script's own chip serves by its figures", function(t)
  tl.define_chip("slow_memory", { like = "h100", memory_bandwidth = 3.35e11 })
  local r = serving { backend = tl.cluster { chip = "slow_memory", devices = 1 } }
  t:close(r.tpot_seconds, 2 * (WEIGHTS - EMBEDDING) / 3.35e11, { rtol = 0.35 })
  t:equal(has(notes_of(r), "no measured run checks this chip"), true)
end)

test.case("what no measured run has is named", function(t)
  t:equal(serving({}).notes, {})
  local r = serving { pp = 2, prefix = 32, prefill = { pp = 1 }, concurrency = false, rate = 1 }
  t:equal(r.notes, { "no measured run checks pipeline stages; a prefill pool; a shared prefix; a rate of arrivals" })
  t:equal({ r.devices, r.prefill_replicas, r.transfer_seconds > 0 }, { 3, 1, true })
end)

test.case("a load repeats with its seed", function(t)
  local function at(seed) return serving({ concurrency = false, rate = 20, spread = 0.5, seed = seed }):totable() end
  t:equal(at(1), at(1))
  t:equal(at(1).ttft_seconds == at(2).ttft_seconds, false)
end)

test.case("what cannot be served has a problem, and no figures", function(t)
  for problem, more in pairs {
    ["the weights take 141 GB of each device"] = { model = "llama3-70b" },
    ["a request has 1,000,064 tokens"] = { prompt = 1e6 },
    ["so the queue keeps growing"] = { concurrency = false, rate = 1e9 },
  } do
    local r = serving(more)
    t:equal({ has(r.problem, problem), r.sustainable }, { true, false })
    t:equal(r.tokens_per_second or r.ttft_seconds or r.tpot, nil)
  end
end)

test.case("settings that cannot be say what to change", function(t)
  for message, more in pairs {
    ["give rate or concurrency, not both"] = { rate = 1 },
    ["but h100_8 has 8"] = { tp = 4, replicas = 3 },
    ["the model has no experts"] = { tp = 2, ep = 2 },
    ["must be shorter"] = { prefix = 64 },
    ['did you mean "vllm"'] = { engine = "vlm" },
  } do
    t:fails(message, serving, more)
  end
end)

local SIZED = {
  model = "llama3-8b", backend = h100_8, prompt = 200, output = 20, max_tokens = 256, pp = 1, rate = 300, curve = false,
}

test.case("each result of a search meets the limits, and one replica fewer does not", function(t)
  local function meets(r) return r.sustainable and r.ttft.p90 <= 0.2 and r.tpot.p90 <= 0.03 end
  local results = tl.serving_search(merged(SIZED, { max_ttft = 0.2, max_tpot = 0.03, count = 2 }))
  t:equal(results[1].report.devices <= results[#results].report.devices, true)
  for _, result in ipairs(results) do
    local again = tl.serving(result.settings)
    t:equal({ meets(again), again.ttft }, { true, result.report.ttft })
    t:equal(meets(tl.serving(merged(result.settings, { replicas = result.settings.replicas - 1 }))), false)
  end
end)

test.case("a search that finds nothing names the limit, and the closest result", function(t)
  local results = tl.serving_search(merged(SIZED, { max_ttft = 1, max_tpot = 0.001, tp = 1 }))
  t:equal({ #results, results.closest.report.devices }, { 0, 8 })
  t:equal(has(tostring(results), "the limit on TPOT fails"), true)
end)
