-- tl.search against trying every setting.
local test, support = require "tl.test", require "support"
test.suite { name = "search", disable = { "gpu", "tpu" }, disable_ref = { "cpu" }, size = "medium" }

local LLAMA = { family = "llama", layers = 5, hidden = 2048, ffn = 8192, heads = 16, kv_heads = 2, vocab = 32000 }
local GPT = { family = "gpt", layers = 4, hidden = 4096, ffn = 16384, heads = 32, vocab = 50257 }
local MIXTRAL = { family = "mixtral", layers = 2, hidden = 2048, ffn = 4096, heads = 16, vocab = 8000, experts = 4 }

local function with(t, more)
  local all = {}
  for _, each in ipairs { t, more } do
    for key, value in pairs(each) do all[key] = value end
  end
  return all
end

-- The times of all settings that fit, by trying every one.
local function enumerate(given)
  local all, devices = { given }, tl.backend(given.backend):count()
  for key, values in pairs {
    dp = { 1, 2, 4 }, fsdp = { 1, 2, 4 }, tp = { 1, 2, 4 }, pp = { 1, 2, 4 }, cp = { 1, 2, 4 }, ep = { 1, 2, 4 },
    micro_batch = { 1, 2, 4 }, interleave = { 1, 2, 3 }, sequence_parallel = { true, false },
    recompute = { "none", "selective", "full" }, expert_tp = given.model.experts and { false, 1, 2, 4 } or { false },
  } do
    local longer = {}
    for _, s in ipairs(all) do
      for _, value in ipairs(given[key] == nil and values or { given[key] }) do
        local each = with(s, { [key] = value })
        local used = (each.dp or 1) * (each.fsdp or 1) * (each.tp or 1) * (each.pp or 1) * (each.cp or 1)
        if used <= devices then table.insert(longer, each) end
      end
    end
    all = longer
  end
  local times = {}
  for _, s in ipairs(all) do
    local ok, r = pcall(tl.estimate, with(s, { advice = false }))
    assert(ok or r:find("estimate: "), r)
    if ok and r.fits then table.insert(times, r.step_seconds) end
  end
  table.sort(times)
  return times
end

tl.define_chip("small", { like = "a100", memory = 6e9, node_size = 2 })

for name, given in pairs {
  ["short of memory"] = { model = LLAMA, backend = "small_4", seq = 8192, stack = "torchtitan",
    sequence_parallel = true, cp = 1, micro_batch = 1 },
  ["nothing overlaps"] = { model = GPT, backend = "a100_2", seq = 1024, stack = "megatron_deepspeed",
    flash_attention = false, recompute = "selective" },
  ["experts on a torus"] = { model = MIXTRAL, backend = "tpu_v5e_4", seq = 2048, recompute = "full",
    cp = 1, pp = 1, sequence_parallel = true, micro_batch = 1, dp = 1 },
  ["experts under dualpipe"] = { model = with(MIXTRAL, { layers = 4 }), backend = "small_4", seq = 2048, cp = 1,
    schedule = "dualpipe", recompute = "none", sequence_parallel = true, fsdp = 1, micro_batch = 1 },
  ["adapters with zero bubble"] = { model = LLAMA, backend = "small_2", seq = 4096, schedule = "zero_bubble", cp = 1,
    lora_rank = 8, quantize = "int4", sequence_parallel = true, micro_batch = 1, recompute = "none" },
} do
  test.case("it finds the optimum of the simulator: " .. name, function(t)
    given.global_batch = 4
    local results, times = tl.search(with(given, { quiet = true, count = 3 })), enumerate(given)
    t:equal(#results, 3)
    for i, result in ipairs(results) do
      t:equal({ result.report.fits, tl.estimate(result.settings).step_seconds }, { true, result.report.step_seconds })
      t:equal(result.report.step_seconds >= (i > 1 and results[i - 1].report.step_seconds or 0), true)
    end
    t:close(results[1].report.step_seconds, times[1], { rtol = 1e-9 })
  end)
end

test.case("the bounds of a candidate hold for the layouts under it", function(t)
  local host = support.library()
  local read, space = host.load("estimate/settings").read, host.load("search/space")
  local pipeline = { tp = 2, pp = 2, interleave = 2 }
  for i, given in ipairs {
    with(pipeline, { model = LLAMA, matmul_dtype = "fp8", optimizer = "adamw_8bit", schedule = "zero_bubble" }),
    with(pipeline, { model = LLAMA, lora_rank = 8, quantize = "int4", recompute = "full", stack = "torchtitan" }),
    { model = LLAMA, cp = 2, fsdp = 8, stack = "torchtitan_compiled", recompute = "selective" },
    with(pipeline, { model = "deepseek-v3.2", backend = "h100_64", ep = 32, expert_tp = 1, schedule = "dualpipe" }),
    with(pipeline, { model = "qwen3.5-122b-a10b", backend = "gb200_16", ep = 4, expert_tp = 2, matmul_dtype = "fp4" }),
    { model = "nemotron3-nano-30b-a3b", backend = "tpu_v5p_16", fsdp = 8, tp = 2, ep = 4, recompute = "full" },
  } do
    local step = { backend = "h100_16", seq = 16384, global_batch = 64, tp = 1, cp = 1, pp = 1, recompute = "none" }
    given = with(step, given)
    local settings = read(given)
    local bounds, path = host.load("search/bounds")(settings), { space.root(settings, given, settings.backend:count()) }
    while not space.is_leaf(path[#path]) do table.insert(path, space.children(path[#path])[1]) end
    local report = tl.estimate(with(space.settings(path[#path]), { advice = false }))
    for depth, candidate in ipairs(path) do
      local bound = bounds:of(candidate)
      local are_below = { bound.seconds <= report.step_seconds, bound.bytes <= report.peak_bytes }
      t:equal({ i, depth, are_below }, { i, depth, { true, true } })
    end
  end
end)

test.case("a search that is cut short says so, and its guesses have led it to the optimum", function(t)
  local given = { model = LLAMA, backend = "small_4", seq = 4096, global_batch = 8, count = 1, quiet = true, cp = 1 }
  local short = tl.search(with(given, { max_estimates = 8 }))
  local whole = tl.search(with(given, { max_estimates = 1000 }))
  t:equal({ tostring(short):find("max_estimates") ~= nil, tostring(whole):find("max_estimates") }, { true })
  t:close(short[1].report.step_seconds, whole[1].report.step_seconds, { rtol = 0.02 })
end)

test.case("a short search gets past many fast layouts that are all just too large", function(t)
  local host, given = support.library(), { model = "glm-5", backend = "b200_128", seq = 16384, global_batch = 256 }
  local settings = host.load("estimate/settings").read(given)
  local problem = { objective = "seconds", capacity = 190e9, count = 8, max_estimates = 32 }
  problem.root = host.load("search/space").root(settings, given, 128)
  problem.bounds = host.load("search/bounds")(settings)
  -- In these made-up estimates, the layouts without a pipeline are twice as fast, and all need 1% too much.
  function problem.estimate_all(leaves)
    local estimates = {}
    for i, leaf in ipairs(leaves) do
      local has_pipeline = leaf.pp > 1
      estimates[i] = {
        seconds = leaf.bound.seconds * (has_pipeline and 2 or 1),
        bytes = has_pipeline and leaf.bound.bytes or 1.01 * problem.capacity,
        kinds = { {}, {} },
        head_seconds = 0,
      }
    end
    return estimates
  end
  local best, _, estimates = host.load("search/branch_and_bound")(problem)
  t:equal({ #best, estimates < 48 }, { 8, true })
end)

test.case("only what fits with the allocator's and the runtime's share is ranked", function(t)
  local given = {
    model = LLAMA, backend = "a100_2", seq = 1024, global_batch = 8, count = 1, quiet = true, dp = 2,
    recompute = "none", stack = { like = "megatron", fragmentation = 0.5 },
  }
  local fastest = tl.search(given)[1].report
  local one_byte_too_many = fastest.capacity_bytes - fastest.reserved_bytes + 1
  tl.define_chip("crowded", { like = "a100", runtime_memory = one_byte_too_many })
  local leaner = tl.search(with(given, { backend = "crowded_2" }))[1].report
  t:equal({ leaner.fits, leaner.step_seconds > fastest.step_seconds }, { true, true })
end)

test.case("a result's command has every setting that was given", function(t)
  local command = tl.search {
    model = MIXTRAL, backend = "h100_2", seq = 64, global_batch = 2, count = 1, quiet = true, tp = 2, ep = 2,
    matmul_dtype = "fp8", optimizer = "sgd", recompute = "none", micro_batch = 1,
  }[1].command
  for _, flag in ipairs { "--matmul-dtype fp8", "--optimizer sgd", "--ep 2 --expert-tp 1" } do
    t:equal({ flag, command:find(flag, 1, true) ~= nil }, { flag, true })
  end
end)

test.case("close results are in the order of their reports", function(t)
  local results = tl.search {
    model = with(GPT, { layers = 6, hidden = 1024, ffn = 4096, heads = 16, vocab = 1000 }), backend = "a100_4",
    stack = "torchtitan", seq = 256, global_batch = 4, micro_batch = 4, recompute = "none", count = 8, quiet = true,
  }
  for i = 2, 8 do t:equal(results[i].report.step_seconds >= results[i - 1].report.step_seconds, true) end
end)

test.case("what is given is kept", function(t)
  local results = tl.search {
    model = GPT, backend = "h100_8", seq = 512, global_batch = 16, dp = 2, tp = 2, count = 2, quiet = true,
  }
  for _, result in ipairs(results) do t:equal({ result.settings.dp, result.settings.tp }, { 2, 2 }) end
  t:equal({ #results, tostring(results):find("^Predictions for h100_8") ~= nil }, { 2, true })
end)

test.case("with tokens, the table has the days and the cost", function(t)
  local results = tl.search {
    model = GPT, backend = tl.cluster { chip = "h100", devices = 1, price = 3 }, seq = 512, global_batch = 2,
    tokens = 1e12, count = 1, quiet = true,
  }
  local training = results[1].report.training
  local days, cost = tostring(results):match("step +days +cost .-\n1 +%S+ s +(%S+) +%$(%d+) ")
  t:equal({ days, cost }, { ("%.2f"):format(training.days), ("%.0f"):format(training.cost) })
end)

test.case("if nothing fits, it says what comes closest and how many devices would do", function(t)
  local given = {
    model = "llama3-8b", backend = "small_8", seq = 256, global_batch = 128, quiet = true, count = 1,
    pp = 1, cp = 1, tp = 1, micro_batch = 1,
  }
  local results = tl.search(given)
  local enough = tonumber(tostring(results):match("closest.*\n  dp=1 fsdp=8 .*would fit on (%d+) devices"))
  t:equal({ #results, #tl.search(with(given, { backend = "small_" .. enough })) }, { 0, 1 })
  t:equal(#tl.search(with(given, { backend = "small_" .. enough / 2 })), 0)
end)

test.case("bad settings", function(t)
  local given = { model = GPT, backend = "h100_8", seq = 512, global_batch = 16, quiet = true }
  t:fails("give a cluster", tl.search, with(given, { backend = "cpu" }))
  t:fails("count must be", tl.search, with(given, { count = 0 }))
  t:fails("max_estimates must be", tl.search, with(given, { max_estimates = 0 }))
  t:fails("set interleave = 2", tl.search, with(given, { schedule = "dualpipe", interleave = 3 }))
  t:fails("micro_batch", tl.search, with(given, { microbatch = 1 }))
  t:equal(tostring(tl.search(with(given, { tp = 3 }))):find("^No layout uses all 8 devices") ~= nil, true)
end)
