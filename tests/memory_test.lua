-- Predicted memory against what tl.measure counts in a real run, and how a report splits it.
local test = require "tl.test"
local support = require "support"
local parallel, wave = tl.parallel, support.wave

test.suite { name = "memory", disable = { "gpu", "tpu" }, additional_backends = { "tpu_v3_2x2" }, size = "medium" }

-- Runs f, and checks the prediction of its peak against the devices' high-water mark.
local function measured(t, f, ...)
  local r = tl.simulate({ remedies = false }, f, ...)
  local m = tl.measure(f, ...)
  t:equal(r.peak_bytes, m.peak_bytes)
  return m, r
end

local function name(id) return tl.backend():devices()[1]:match("%a+:") .. id end

test.case("it gives the results, and counts what is stored", function(t)
  local x, w = wave { 10, 20 }, wave { 20, 30 }
  local function f(a, b) return (a:matmul(b) + 1):tanh(), { label = "kept" } end
  local m, y, rest = tl.measure(f, x, w)
  t:close(y, (f(x, w)))
  t:equal({ rest.label, m.peak_bytes, m.comm_bytes }, { "kept", 4 * (200 + 600 + 300), 0 })
end)

test.case("it draws as jit does", function(t)
  local function f() return tl.random.normal { 5 } end
  tl.random.seed(3)
  local want = { tl.jit(f)(), f() }
  tl.random.seed(3)
  t:close({ select(2, tl.measure(f)), f() }, want)
end)

test.case("a donated argument is overwritten, and then gone", function(t)
  local function double(x) return x * 2 end
  local x = wave { 100 }
  t:equal(measured(t, double, x).peak_bytes, 800)
  t:equal(measured(t, tl.jit(double, { donate = { 0 } }), x).peak_bytes, 400)
  t:fails("donated", function() return x + 1 end)
end)

test.case("each device counts its own blocks", function(t)
  local mesh = tl.mesh("x=3")
  local m = measured(t, function(x) return x:shard(mesh:spec("-")) end, wave { 7 }:shard(mesh:spec("x")))
  t:equal({ m.devices[name(0)], m.devices[name(2)], m.comm_bytes },
    { { peak_bytes = 40, comm_bytes = 16 }, { peak_bytes = 32, comm_bytes = 24 }, 24 })
end)

test.case("the fullest device may be the first of no mesh", function(t)
  local mesh = tl.mesh("x=2,y=2")
  local row, column = wave { 100 }:shard(mesh:sub("x", 1):spec("y")), wave { 100 }:shard(mesh:sub("y", 1):spec("x"))
  local m = measured(t, function(a, b) return -a, -b end, row, column)
  t:equal({ m.peak_bytes, m.devices[name(3)].peak_bytes, m.devices[name(1)].peak_bytes }, { 800, 800, 400 })
end)

test.case("the host has an account of its own", function(t)
  if tl.backend():name() == "cpu" then t:skip("the host is the device") end
  local m, r = measured(t, function(x) return x:sum(0):to(name(1)):exp() end, wave { 50, 10 }:to("cpu:0"))
  t:equal({ m.peak_bytes, m.devices["cpu:0"].peak_bytes, m.comm_bytes, r.comm_bytes }, { 40, 2040, 40, 40 })
end)

test.case("a loop overwrites its state", function(t)
  local function count(x)
    return tl.while_loop(function(s) return s.i:lt(3) end, function(s) return { i = s.i + 1, x = s.x * 2 } end,
      { i = tl.tensor(0), x = x })
  end
  t:equal(measured(t, count, wave { 100 }).peak_bytes, 400 + 400 + 4 + 1)
  t:equal(measured(t, tl.jit(count, { donate = { 0 } }), wave { 100 }).peak_bytes, 400 + 4 + 1)
  for length = 0, 2 do
    measured(t, function(x, xs) return tl.scan(function(c, row) return { row, c[1] }, c[2] end, { x, x }, xs) end,
      wave { 9 }, tl.ones { length, 9 })
  end
end)

test.case("the prediction of a cond is its larger branch", function(t)
  local function f(p, x) return tl.cond(p, function() return x:matmul(x):matmul(x) end, function() return x end) end
  local x = wave { 10, 10 }
  t:equal(measured(t, f, tl.tensor(true), x).peak_bytes, 1201)
  t:equal(tl.measure(f, tl.tensor(false), x).peak_bytes, 801)
end)

test.case("custom ops and shard_map count what they hold inside", function(t)
  local mesh = tl.mesh("x=2")
  local function spread(x) return (x:unsqueeze(2) * x:unsqueeze(1)):cumsum(1):sum { 1, 2 } end
  local op = tl.define_op("spread", { forward = spread, spmd = tl.spmd.factors("m k -> m", { whole = { "k" } }) })
  t:equal(measured(t, op, wave { 5, 10 }:shard(mesh:spec("x,-"))).peak_bytes, 4 * (30 + 300 + 3))
  measured(t, tl.shard_map(function(x) return spread(tl.comm.all_gather(x, "x", 1)) end, { mesh:spec("-,x") },
    mesh:spec("x")), wave { 4, 10 })
end)

test.case("it refuses what it cannot run", function(t)
  t:fails("abstract", function() tl.measure(tl.exp, tl.abstract { 3 }) end)
  t:fails("under tracing", function() tl.jit(function(x) return tl.measure(tl.exp, x) end)(wave { 3 }) end)
end)

-- An MLP of four layers, each WIDTH to HIDDEN and back. With many rows its peak is where the backward pass
-- starts, and with few where that ends.
local LAYERS, WIDTH, HIDDEN, ROWS = 4, 16, 32, 512
local MATRIX = 4 * WIDTH * HIDDEN
local WEIGHTS = 2 * LAYERS * MATRIX
local opt = tl.optim.adamw { lr = 0.1, clip = 1 }

local LINE, NEXT_LINE = support.here(2), support.here(3)
local function layer(p, x)
  local hidden = x:matmul(p.up.w)
  return hidden:sin():matmul(p.down.w)
end

-- Those of one layer, or of a stack of some.
local function weights(layers)
  local function matrix(rows, columns)
    return { w = wave(layers and { layers, rows, columns } or { rows, columns }) / 8 }
  end
  return { up = matrix(WIDTH, HIDDEN), down = matrix(HIDDEN, WIDTH) }
end

local function unrolled(each)
  return function(p, x)
    for _, own in ipairs(p) do x = each(own, x) end
    return x:sin():mean()
  end
end

local function train(t, plan, loss, params, rows)
  params = plan:params(params)
  local state, batch = plan:state(opt:init(params)), plan:batch(wave { rows, WIDTH })
  return select(2, measured(t, plan:step(loss, opt), params, state, batch))
end

local function four() return { weights(), weights(), weights(), weights() } end

-- Each plan divides the weights, the moments, the rows and the hidden units by some number.
for title, case in pairs {
  ["one device"] = { "dp=1", {}, weights = 1, moments = 1, rows = 1, hidden = 1 },
  ["data parallel"] = { "dp=4", { parallel.data("dp") }, weights = 1, moments = 1, rows = 4, hidden = 1 },
  ["FSDP"] = { "dp=4", { parallel.fsdp("dp") }, weights = 4, moments = 4, rows = 4, hidden = 1, gathered = MATRIX },
  ["tensor parallel"] = { "tp=2", { parallel.tensor("tp") }, weights = 2, moments = 2, rows = 1, hidden = 2 },
} do
  test.case("the split of a step: " .. title, function(t)
    local plan = parallel.plan(tl.mesh(case[1]), case[2])
    local few, many = train(t, plan, unrolled(layer), four(), 4).memory, train(t, plan, unrolled(layer), four(), ROWS)
    local own = WEIGHTS / case.weights
    local state = 2 * WEIGHTS / case.moments + 4 -- Two moments, and the count of steps.
    local unreduced = case.rows > 1 and MATRIX or 0
    t:equal({ few.parameters, few.gradients, few.optimizer, few.activations }, { own, own + unreduced, state, 0 })
    local column, m = 4 * ROWS / case.rows, many.memory
    local hidden = LAYERS * column * HIDDEN / case.hidden
    t:equal({ m.parameters, m.optimizer, m.arguments, m.activations },
      { own + (case.gathered or 0), state, column * WIDTH, 2 * hidden + (LAYERS - 1) * column * WIDTH })
    t:equal({ many.largest[1].where, many.largest[1].bytes }, { LINE, hidden })
  end)
end

test.case("ZeRO-1 splits only the optimiser's state", function(t)
  local plan = parallel.plan(tl.mesh("dp=4"), { parallel.fsdp("dp", { stage = 1 }) })
  local m = train(t, plan, unrolled(layer), four(), ROWS).memory
  t:equal({ m.parameters, m.optimizer }, { WEIGHTS, 2 * WEIGHTS / 4 + 4 })
end)

test.case("a checkpoint keeps the inputs of the layers, and what it is told to", function(t)
  local function activations(keep)
    local plan = parallel.plan(tl.mesh("dp=1"), {})
    return train(t, plan, unrolled(tl.checkpoint(layer, { keep = keep })), four(), ROWS).memory.activations
  end
  local inputs = (LAYERS - 1) * 4 * ROWS * WIDTH
  t:equal(activations(), inputs)
  t:equal(activations(function(_, number) return number == 1 end), inputs + LAYERS * 4 * ROWS * HIDDEN)
end)

test.case("a scan of layers under FSDP holds one gathered matrix", function(t)
  for _, devices in ipairs { 2, 8 } do
    local plan = parallel.plan(tl.mesh("dp=" .. devices), { parallel.fsdp("dp") })
    local params = plan:params { layers = weights(LAYERS) }
    local step = tl.jit(function(p, state, x)
      return opt:update(p, tl.grad(function(q)
        return tl.scan(function(h, own) return layer(plan:gathered(own), h) end, x, q.layers):sin():mean()
      end)(p), state)
    end, { donate = { 0, 1 } })
    local _, r = measured(t, step, params, plan:state(opt:init(params)), plan:batch(wave { ROWS, WIDTH }))
    local stack, m = LAYERS * 4 * ROWS / devices, r.memory
    t:equal({ m.parameters, m.optimizer, m.activations },
      { WEIGHTS / devices + MATRIX, 2 * WEIGHTS / devices + 4, stack * (WIDTH + 2 * HIDDEN) })
    t:equal({ [r.largest[1].where] = r.largest[1].bytes, [r.largest[2].where] = r.largest[2].bytes },
      { [LINE] = stack * HIDDEN, [NEXT_LINE] = stack * HIDDEN })
  end
end)

test.case("a scan stacks a value once, whatever views and widenings of it are needed", function(t)
  local function body(x)
    local wide = x:cast("f32")
    return x:sin() + (wide:sin() + wide:transpose():cos()):cast("bf16")
  end
  local function loss(x) return tl.scan(body, x, nil, { length = 10 }):cast("f32"):sum() end
  local function rounded(x) return x + (x:cast("bf16"):cast("f32") - x):stop_gradient() end
  local function in_a_row(x) -- It passes through the same values, and never rounds their gradients.
    for _ = 1, 10 do x = rounded(rounded(x:sin()) + rounded(x:sin() + x:transpose():cos())) end
    return x:sum()
  end
  local x = wave { 16, 16 }:cast("bf16")
  t:equal(select(2, measured(t, tl.grad(loss), x)).memory.activations, 10 * 2 * 256)
  t:close(tl.grad(loss)(x):cast("f32"), tl.jit(tl.grad(in_a_row))(x:cast("f32")), { rtol = 0.01, atol = 0.01 })
end)

test.case("gradients that a scan adds up are gradients", function(t)
  local step = tl.jit(function(p, state, batches)
    local function add(total, x) return tl.tree.map(tl.add, total, (tl.grad(unrolled(layer))(p, x))) end
    return opt:update(p, (tl.scan(add, tl.tree.map(tl.zeros_like, p), batches)), state)
  end, { donate = { 0, 1 } })
  local m = select(2, measured(t, step, four(), opt:init(four()), wave { 2, ROWS, WIDTH })).memory
  t:equal({ m.parameters, m.gradients, m.optimizer, m.arguments },
    { WEIGHTS, WEIGHTS + MATRIX, 2 * WEIGHTS + 4, 2 * 4 * ROWS * WIDTH })
end)

test.case("a pipeline keeps nothing for a weight that it does not use", function(t)
  local pipe = tl.pipeline.new {
    mesh = tl.mesh("pp=2,dp=2"), recipes = { parallel.fsdp("dp") }, schedule = "gpipe", micro_batches = 4,
    first = function(_, x) return x end, layer = function(_, x) return -x end,
    last = function(_, x) return x:mean() end,
  }
  local function loss(p, x) return pipe:loss(p, x) end
  local _, r = measured(t, tl.grad(loss), pipe:params { layers = weights(LAYERS) }, pipe:batch(wave { 8, WIDTH }))
  t:equal(r.memory.activations < MATRIX, true)
end)

-- What one layer keeps of one of four micro-batches, and how many of those the fullest stage has at once.
local KEPT = ROWS * (WIDTH + 2 * HIDDEN)
for schedule, activations in pairs {
  gpipe = 8 * KEPT + 3 * ROWS * WIDTH, -- The last stage, which also keeps three inputs of the loss.
  ["1f1b"] = 4 * KEPT,
  interleaved = 5 * KEPT,
} do
  test.case("the split of a pipeline: " .. schedule, function(t)
    local pipe = tl.pipeline.new {
      mesh = tl.mesh("pp=2"), schedule = schedule, micro_batches = 4,
      first = function(_, x) return x end, layer = layer, last = function(_, x) return x:sin():mean() end,
    }
    local params = pipe:params { layers = weights(LAYERS) }
    local m, r = measured(t, pipe:step(opt), params, pipe:state(opt:init(params)), pipe:batch(wave { ROWS, WIDTH }))
    local gradients = WEIGHTS / 2 + MATRIX -- One matrix's term is yet to be added to its total.
    t:equal({ r.memory.parameters, r.memory.gradients, r.memory.optimizer, r.memory.activations },
      { WEIGHTS / 2, gradients, WEIGHTS + (schedule == "gpipe" and 0 or 4), activations })
    t:equal({ r.largest[1].where, r.comm_bytes }, { LINE, m.comm_bytes })
  end)
end

for title, options in pairs {
  ["FSDP once a step"] = { recipes = { parallel.fsdp("dp"), parallel.tensor("tp") }, interleave = 2, dtype = "bf16" },
  ["FSDP for each layer"] = { recipes = { parallel.fsdp("dp") }, gather = "layer", schedule = "gpipe" },
  ["zero bubble"] = { recipes = { parallel.tensor("tp") }, schedule = "zero_bubble", micro_batches = 6 },
  ["dualpipe"] = { recipes = { parallel.fsdp("dp"), parallel.tensor("tp") }, schedule = "dualpipe", micro_batches = 6 },
  ["ZeRO-2 and dropout"] = {
    recipes = { parallel.fsdp("dp", { stage = 2 }) }, layer = function(p, x) return tl.dropout(layer(p, x), 0.1) end,
  },
} do
  test.case("a pipeline's peak under recipes: " .. title, function(t)
    options.mesh, options.layer = tl.mesh("dp=2,pp=2,tp=2"), options.layer or layer
    options.first = function(_, x) return x:cast(options.dtype or "f32") end
    options.last = function(_, x) return x:sin():mean() end
    local pipe = tl.pipeline.new(options)
    local params = pipe:params { layers = weights(7) }
    measured(t, pipe:step(opt), params, pipe:state(opt:init(params)), pipe:batch(wave { 24, WIDTH }))
  end)
end
