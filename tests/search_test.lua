-- tl.search against trying every setting.
local test = require "tl.test"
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
    recompute = { "none", "selective", "full" },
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
    local ok, r = pcall(tl.estimate, s)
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
    cp = 1, pp = 1, sequence_parallel = true },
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

test.case("if nothing fits, it says what comes closest and how many devices would do", function(t)
  local given = {
    model = "llama3-8b", backend = "small_8", seq = 256, global_batch = 64, quiet = true, count = 1,
    pp = 1, cp = 1, tp = 1, micro_batch = 1,
  }
  local results = tl.search(given)
  local enough = tonumber(tostring(results):match("closest.*\n  tlua estimate .*would fit on (%d+) devices"))
  t:equal({ #results, #tl.search(with(given, { backend = "small_" .. enough })) }, { 0, 1 })
  t:equal(#tl.search(with(given, { backend = "small_" .. enough / 2 })), 0)
end)

test.case("bad settings", function(t)
  local given = { model = GPT, backend = "h100_8", seq = 512, global_batch = 16, quiet = true }
  t:fails("give a cluster", tl.search, with(given, { backend = "cpu" }))
  t:fails("count must be", tl.search, with(given, { count = 0 }))
  t:fails("micro_batch", tl.search, with(given, { microbatch = 1 }))
  t:equal(tostring(tl.search(with(given, { tp = 3 }))):find("^No layout uses all 8 devices") ~= nil, true)
end)
