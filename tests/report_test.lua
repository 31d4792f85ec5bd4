-- What a report tells its reader: where the time goes, what training takes, and what to try next.
local test = require "tl.test"
test.suite { name = "report", size = "medium", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local function merged(base, changes)
  local all = {}
  for _, settings in ipairs { base, changes } do
    for key, value in pairs(settings) do all[key] = value end
  end
  return all
end

local LLAMA = { model = "llama3-8b", backend = "h100_8", seq = 4096, global_batch = 8 }

local function total_seconds(rows)
  local seconds = 0
  for _, row in ipairs(rows) do seconds = seconds + row.seconds end
  return seconds
end

local function by_scope(rows)
  local found = {}
  for _, row in ipairs(rows) do found[row.scope] = found[row.scope] or row end
  return found
end

local function has_text(r, text) return tostring(r):gsub("%s+", " "):find(text, 1, true) ~= nil end

test.case("a scope names its ops, their gradients and the scopes inside it", function(t)
  local project = tl.scope("projection", function(x, w) return (x:matmul(w)) end)
  local encoder = tl.scope("encoder", function(x, w) return (project(x, w):sin():matmul(w)) end)
  local function loss(w, x) return (encoder(x, w):cos():sum()) end
  local w = tl.abstract { 512, 512 }
  local r = tl.simulate({ backend = "h100_1" }, tl.grad(loss), w, w)
  local lines = by_scope(r.lines)
  t:equal({ lines["encoder/projection"].what, lines.encoder.what }, { "matmul", "matmul" })
  assert(lines["encoder/projection"].backward_seconds > 0)
  assert(lines.encoder.backward_seconds > 0 and lines.encoder.backward_seconds < lines.encoder.seconds)
  assert(lines.encoder.where:find("report_test.lua:%d+$"))
  t:close(total_seconds(r.blocks), r.compute_seconds)
  t:equal(r.parameters, 512 * 512)
end)

test.case("a scope passes everything on, and ends with an error", function(t)
  t:equal({ tl.scope("s", function(...) return select("#", ...), ... end)(1, "a") }, { 2, 1, "a" })
  t:fails("broken", tl.scope("s", function() error("broken") end))
  t:equal(tl.simulate(tl.exp, tl.abstract { 8 }).lines[1].scope, "")
  t:fails("1 to 100 bytes", tl.scope, "", tl.exp)

  local halve
  halve = tl.scope("recursion", function(x, n) return n == 0 and x or halve(x:matmul(x), n - 1) end)
  t:equal(#tl.simulate(function(x) return halve(x, 5) end, tl.abstract { 8, 8 }).blocks, 1)
end)

test.case("the ranking counts each iteration, and tells recomputation apart", function(t)
  local layer = tl.checkpoint(function(x, w) return (x:matmul(w):matmul(w)) end)
  local function loss(ws, x) return (tl.scan(layer, x, ws):sin():sum()) end
  local ws, x = tl.abstract { 10, 4096, 4096 }, tl.abstract { 4096, 4096 }
  local line = tl.simulate({ backend = "h100_1" }, tl.grad(loss), ws, x).lines[1]
  -- A layer has two matmuls forward, repeats the first, and has four for its gradients.
  t:equal({ line.what, line.count >= 10 * (2 + 1 + 4) }, { "matmul", true })
  t:close({ line.recomputed_seconds, line.backward_seconds }, { line.seconds / 7, 4 * line.seconds / 7 },
    { rtol = 0.1 })
end)

test.case("an estimate ranks the blocks of its model, and loses no time", function(t)
  for _, layout in ipairs { { fsdp = 8, stack = "torchtitan" }, { pp = 2, tp = 2, dp = 2, recompute = "full" } } do
    local r = tl.estimate(merged(LLAMA, merged(layout, { advice = false })))
    t:close({ total_seconds(r.blocks), total_seconds(r.lines) }, { r.compute_seconds, r.compute_seconds })
    t:equal({ r.blocks[1].scope, r.blocks[2].scope }, { "MLP", "attention" })
    assert(by_scope(r.blocks).logits and by_scope(r.blocks).optimizer and by_scope(r.collectives).weights)
    assert(has_text(r, "MLP, [tl]/models/blocks/mlp.lua:"))
    t:equal(r.bubble_seconds > 0, layout.pp ~= nil)
  end
end)

test.case("parameters are those of the published model", function(t)
  local tuned = tl.estimate(merged(LLAMA, { tp = 8, lora_rank = 8, advice = false }))
  t:equal({ tuned.parameters, tuned.active_parameters }, { 8030261248 })
  local mixtral = tl.estimate(merged(LLAMA, { model = "mixtral-8x7b", fsdp = 8, advice = false }))
  local skipped_experts = 32 * 6 * 3 * 4096 * 14336
  t:equal({ mixtral.parameters, mixtral.active_parameters }, { 46702792704, 46702792704 - skipped_experts })
  assert(has_text(mixtral, "46.7B parameters, 12.9B active for each token"))
end)

test.case("a budget of tokens gives the days and the cost", function(t)
  local settings = { model = "gpt2", backend = "h100_2", seq = 1000, global_batch = 10, dp = 2, advice = false }
  t:equal(tl.estimate(settings).training, nil)
  local r = tl.estimate(merged(settings, { tokens = 1e12 + 1 }))
  local hours = (1e8 + 1) * r.step_seconds / 3600
  t:equal(r.training.steps, 1e8 + 1)
  t:close({ r.training.days, r.training.device_hours, r.training.cost }, { hours / 24, 2 * hours, 0 })
  assert(has_text(r, "1T tokens take") and has_text(r, "give the cluster a price"))
  local priced = tl.cluster { chip = "h100", devices = 2, price = 2.5 }
  t:close(tl.estimate(merged(settings, { tokens = 1e12 + 1, backend = priced })).training.cost, 2.5 * 2 * hours)
  t:fails("tokens", tl.estimate, merged(settings, { tokens = 0 }))
end)

test.case("the advice on memory makes the step fit", function(t)
  for _, layout in ipairs {
    { dp = 8, stack = "torchtitan_compiled" },
    { fsdp = 8, micro_batch = 8, global_batch = 64 },
    { fsdp = 8, seq = 65536 },
    { pp = 8, schedule = "gpipe", global_batch = 128 },
    { model = "llama3-70b", backend = "h100_64", dp = 64, global_batch = 64 },
  } do
    local settings = merged(LLAMA, layout)
    local r = tl.estimate(settings)
    t:equal({ r.fits, r.advice[1].problem }, { false, "memory" })
    assert(r.advice[1].try:find("predicted to fit"), r.advice[1].try)
    assert(tl.estimate(merged(merged(settings, r.advice[1].changes), { advice = false })).fits)
  end
end)

test.case("a cluster that no layout fits is called too small", function(t)
  local advice = tl.estimate(merged(LLAMA, { model = "llama3-405b", fsdp = 8 })).advice[1]
  t:equal(advice.changes, {})
  assert(advice.cause:find("parameters, gradients and optimizer state") and advice.try:find("No layout can fit"))
end)

test.case("the advice on each kind of wait makes the step faster", function(t)
  for problem, layout in pairs {
    bubble = { pp = 8, micro_batch = 4, seq = 2048 },
    launches = { model = "gpt2", dp = 8, seq = 64, global_batch = 64, stack = { like = "megatron", dispatch = 1e-4 } },
    communication = { backend = "a100_32", tp = 32, stack = "megatron_2022" },
  } do
    local settings = merged(LLAMA, layout)
    local r = tl.estimate(settings)
    t:equal(r.advice[1].problem, problem)
    local followed = tl.estimate(merged(merged(settings, r.advice[1].changes), { advice = false }))
    assert(followed.fits and followed.tokens_per_second > 1.05 * r.tokens_per_second)
    assert(has_text(r, ("%.2f times"):format(followed.tokens_per_second / r.tokens_per_second)))
  end
end)

test.case("a step that fits and mostly computes gets no advice", function(t)
  t:equal(tl.estimate(merged(LLAMA, { fsdp = 8, global_batch = 64 })).advice, {})
end)

test.case("the advice for any program helps too", function(t)
  local function simulate(f, ...) return tl.simulate({ backend = "h100_8" }, f, ...) end
  local function layer(x, w) return (x:matmul(w):sin():matmul(w):sin():matmul(w):sin()) end
  local function step_of(f) return tl.grad(function(ws, x) return (tl.scan(f, x, ws):sum()) end) end
  local ws, x = tl.abstract { 40, 1024, 1024 }, tl.abstract { 2 ^ 18, 1024 }
  local advice = simulate(step_of(layer), ws, x).advice[1]
  assert(advice.cause:find("activations") and advice.try:find("tl.checkpoint", 1, true))
  assert(simulate(step_of(tl.checkpoint(layer)), ws, x).fits)

  local mesh = tl.mesh("x=8")
  local function huge(spec) return tl.abstract({ 2 ^ 17, 2 ^ 17 }, "f32", mesh:spec(spec)) end
  assert(simulate(tl.exp, huge("-,-")).advice[1].try:find("splitting the largest"))
  assert(simulate(tl.exp, huge("x,-")).fits)

  local function product(on, depth)
    return simulate(tl.matmul, tl.abstract({ 8192, depth }, "bf16", on:spec("-,x")),
      tl.abstract({ depth, 8192 }, "bf16", on:spec("x,-")))
  end
  local function share(r) return r.exposed_seconds / r.step_seconds end
  local waiting = product(mesh, 1024)
  t:equal({ waiting.advice[1].problem, waiting.advice[1].axes }, { "communication", { "x" } })
  assert(product(tl.mesh("x=2"), 1024).step_seconds < waiting.step_seconds)
  assert(share(product(mesh, 65536)) < share(waiting))
end)

test.case("a report says what has no measured run behind it", function(t)
  local function unmeasured(changes)
    local settings = merged({ model = "gpt2", backend = "h100_1", seq = 16, global_batch = 1, advice = false }, changes)
    local found = {}
    for _, note in ipairs(tl.estimate(settings).notes) do
      table.insert(found, note:match("^no measured run is behind the prediction for (.*)"))
    end
    return found
  end
  t:equal(unmeasured {}, {})
  t:equal(unmeasured { backend = "rtx_4090_1" }, { "the chip rtx_4090" })
  t:equal(unmeasured { stack = { like = "megatron", dropout = 0.1 } }, {})
  t:equal(unmeasured { stack = { eager = true } }, { "a stack that is like no known one" })
  local encoder = { family = "bert", layers = 1, hidden = 8, heads = 2, ffn = 8, vocab = 16 }
  t:equal(unmeasured { model = encoder }, { "a model like bert" })
end)
