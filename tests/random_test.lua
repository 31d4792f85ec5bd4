-- tl.random: one stream, whose values depend on the seed and the order of the calls alone.
local test, support = require "tl.test", require "support"
support.suite("random")

local random = tl.random

local function seeded(f, ...)
  random.seed(7)
  return f(...)
end

local function draws(attr)
  return {
    random.uniform({ 5, 2 }, { attr = attr }), random.normal({ 5, 2 }, { attr = attr }),
    random.randint({ 5, 2 }, 0, 1000, { attr = attr }), random.bernoulli({ 5, 2 }, 0.5, { attr = attr }),
    tl.dropout(tl.ones({ 5, 2 }, "f32", { attr = attr }), 0.5),
    random.categorical(tl.zeros({ 5, 50 }, "f32", { attr = attr })), random.permutation(6),
  }
end

local function distinct(x)
  local seen, count = {}, 0
  for _, value in ipairs(tl.tree.leaves(x:totable())) do
    if not seen[value] then count = count + 1 end
    seen[value] = true
  end
  return count
end

test.case("values depend on the seed alone", function(t)
  local want = seeded(draws)
  t:equal(seeded(draws), want)
  t:close(seeded(tl.jit(draws)), want, { atol = 1e-6 })
  for _, spec in ipairs { "x,-", "-,x" } do
    t:close(seeded(draws, support.line():spec(spec)), want, { atol = 1e-6 })
    t:close(seeded(tl.jit(draws), support.line():spec(spec)), want, { atol = 1e-6 })
  end
  tl.use_backend("h100_8")
  t:close(seeded(draws, tl.mesh("x=4,y=2"):spec("x,y")), want, { atol = 1e-6 })
  random.seed(8)
  t:equal(distinct(tl.concat({ random.uniform { 5, 2 }:to("cpu:0"), want[1]:to("cpu:0") }, 0)), 20)
end)

test.case("no element is the same from one draw to the next", function(t)
  t:equal(random.uniform({ 4096 }, { dtype = "f64" }):eq(random.uniform({ 4096 }, { dtype = "f64" })):any(), false)
end)

test.case("distributions", function(t)
  local n, loose = { 4000 }, { atol = 0.1, rtol = 0 }
  local u, z = random.uniform(n, { low = 2, high = 4 }), random.normal(n, { mean = 1, std = 2 })
  t:close({ u:min(), u:mean(), u:max(), z:mean(), z:std() }, { 2, 3, 4, 1, 2 }, loose)
  local k = random.randint(n, -1, 2)
  t:equal({ k:min(), k:max(), k:dtype() }, { -1, 1, "i32" })
  t:close(random.bernoulli(n, 0.2):mean(), 0.2, { atol = 0.03 })
  local chosen = random.categorical(tl.tensor { 1, 0, 3 }:log():broadcast_to { 4000, 3 })
  t:close(tl.one_hot(chosen, 3):mean(0), { 0.25, 0, 0.75 }, { atol = 0.03 })
  t:equal(random.permutation(50):sort(0), tl.arange(50))
  t:equal(random.uniform(n, { dtype = "bf16" }):max():lt(1), true)
  local kept = tl.dropout(tl.ones(n), 0.75)
  t:close({ kept:max(), kept:gt(0):mean() }, { 4, 0.25 }, { atol = 0.03 })
end)

test.case("the state goes back", function(t)
  random.uniform { 3 }
  local state, first = random.state(), random.normal { 3 }
  random.set_state(state)
  t:equal(random.normal { 3 }, first)
  t:fails("under tracing", tl.jit(function() random.seed(1) end))
end)

test.case("each call and each iteration draws afresh", function(t)
  local function draw() return random.uniform {} end
  local want = seeded(function() return tl.stack({ draw(), draw(), draw(), draw() }, 0) end)
  t:equal(distinct(want), 4)
  local jitted = tl.jit(draw)
  t:equal(seeded(function() return tl.stack({ jitted(), jitted(), draw(), jitted() }, 0) end), want)
  local _, scanned = seeded(tl.scan, function(carry) return carry, draw() end, 0, nil, { length = 3 })
  t:equal({ scanned, draw() }, { want[{ { 0, 3 } }], want[3] })
  local looped = seeded(tl.while_loop, function(s) return s.i:lt(4) end, function(s)
    return { i = s.i + 1, all = s.all:update_slice(draw():unsqueeze(0), { s.i }) }
  end, { i = tl.tensor(0, "i32"), all = tl.zeros { 4 } })
  t:equal(looped.all, want)
  t:equal({ seeded(tl.cond, false, draw, function() return tl.tensor(0) end), draw() }, { 0, want[0] })
end)

test.case("checkpoint replays its draws", function(t)
  local function loss(x) return (tl.dropout(x, 0.5) ^ 2):sum() end
  local function step(f) return { tl.value_and_grad(f)(support.wave { 16 }) }, random.uniform {} end
  t:close({ seeded(step, tl.checkpoint(loss)) }, { seeded(step, loss) })
end)

test.case("trace and simulate draw nothing", function(t)
  local before = random.state()
  local computation = tl.trace(draws)
  tl.simulate(draws)
  t:equal(random.state(), before)
  t:close(seeded(computation), seeded(draws), { atol = 1e-6 })
end)
