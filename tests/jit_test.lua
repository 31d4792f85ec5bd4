-- tl.jit: its cache, donation, and traces as computations.
local test, support = require "tl.test", require "support"
support.suite("jit")

local T = tl.tensor

-- Returns a jitted function, and one that says how often it has been traced.
local function counted(f)
  local traces = 0
  return tl.jit(function(...)
    traces = traces + 1
    return f(...)
  end), function() return traces end
end

test.case("it traces once for each kind of arguments", function(t)
  local scale, traces = counted(function(x, by) return x * by end)
  local function call(x, by, traces_so_far) t:equal({ scale(x, by), traces() }, { x * by, traces_so_far }) end
  local split = support.line():spec("x")
  call(T { 1, 2 }, 2, 1)
  call(T { 3, 4 }, 2, 1)
  call(T { 1, 2 }, 3, 2)
  call(T { 1 }, 2, 3)
  call(T({ 1 }, "f16"), 2, 4)
  call(T { 1, 2 }:shard(split), 2, 5)
  call(T { 5, 6 }:shard(split), 2, 5)
  call(T { 1, 2 }, T(5), 6)
  call(T { 1, 2 }, T(6), 6)
  call(T { 5, 6 }, 2, 6)
  local host_is_another_device = tl.backend():name() ~= "cpu"
  call(T { 1, 2 }:to("cpu:0"), 2, host_is_another_device and 7 or 6)
end)

test.case("trees and plain values pass through", function(t)
  local f = tl.jit(function(p, name, none, g) return { sum = g(p.a, p[1].b), name = name }, none, p.a, 4 end)
  t:equal({ f({ a = T(1), { b = T(2) } }, "n", nil, tl.add) }, { { sum = 3, name = "n" }, nil, 1, 4 })
  t:equal(f({ a = T(1), { b = T(2) } }, "m", nil, tl.sub), { sum = -1, name = "m" })
  t:equal(select("#", tl.jit(function() end)()), 0)
end)

test.case("the cache is bounded, and retracing warns once", function(t)
  local f, traces = counted(function(x, n) return x + n end)
  for n = 1, 40 do f(T(0), n) end
  t:equal({ f(T(0), 40), traces() }, { 40, 40 })
  t:equal({ f(T(0), 1), traces() }, { 1, 41 })
  t:equal(select(2, t:output():gsub("warning: [^\n]*jit_test.lua:%d+: [^\n]*argument 1 keeps changing", "")), 1)
end)

test.case("donation", function(t)
  local step = tl.jit(function(state, by) return { w = (state.w + by):unshard() }, by end, { donate = { 0 } })
  local attr, by = support.line():spec("x"), T(1)
  local old = { w = tl.zeros({ 5 }, "f32", { attr = attr }) }
  local new, line = step(old, by), support.here()
  t:sharded(step(new, by).w, attr, { 2, 2, 2, 2, 2 })
  t:fails("was donated to the call at " .. line, tl.neg, old.w)
  t:fails("was donated", old.w.totable, old.w)
  t:fails("was donated", step, old, by)
  t:fails("argument 2 is donated", tl.jit(tl.neg, { donate = { 2 } }), by)
end)

test.case("donation harms no other tensor", function(t)
  local bump = tl.jit(function(x) return x + 1 end, { donate = { 0 } })
  for _, alias in ipairs {
    function(x) return x:reshape { 2, -1 } end, tl.jit(function(x) return x end), function(x) return x:shards()[1] end,
    function(x) return x:shard(support.line():spec("-")) end, function(x) return x:to("cpu:0") end,
  } do
    local x = tl.arange(4096):cast("f32") * 0
    local other = alias(x)
    t:equal({ bump(bump(bump(x))):min(), other:max() }, { 3, 0 })
  end
  local x = T { 1, 2 }
  t:equal(tl.jit(function(a, b) return a + b, b end, { donate = { 0, 1 } })(x, x), { 2, 4 })
end)

test.case("a failed call loses nothing", function(t)
  local x, pick = T { 1, 2 }, tl.jit(function(a, i) return a + a:take(i, 0) end, { donate = { 0 } })
  t:fails("out of range", pick, x, T(2, "i32"))
  t:fails("boom", tl.jit(function() error("boom") end), x)
  t:equal(pick(x, T(1, "i32")), { 3, 4 })
end)

test.case("jit nests, also in a coroutine", function(t)
  local inner = tl.jit(function(x) return x * 2 end)
  t:equal(coroutine.wrap(tl.jit(function(x) return inner(inner(x)) + tl.ones {} end))(T(3)), 13)
end)

test.case("a trace is a computation", function(t)
  local w = T { 1, 10 }
  local dot = tl.trace(function(p) return { y = p.x:matmul(w) } end, { x = tl.abstract { 2 } })
  t:equal(dot { x = T { 2, 3 } }, { y = 32 })
  t:equal(tl.grad(function(x) return dot(x).y end)(T { 2, 3 }), { 1, 10 })
  t:fails("argument 0 is f32[3], but the computation takes f32[2]", dot, T { 1, 2, 3 })
end)

test.case("a slice that a scan hands on outlives its stack", function(t)
  local x = tl.arange(3 * 8192):cast("f32"):reshape { 3, 8192 }
  for _, part in ipairs { function(row) return row end, function(row) return row:slice(0, 4096) end } do
    local function kept(v)
      local last = tl.scan(function(_, row) return part(row) end, part(v[0]), v + 1)
      -- These stacks have the size of the first, and so take over its memory.
      local _, negated = tl.scan(function(carry, row) return carry, -row end, 0, v * last:min())
      return last, negated
    end
    t:equal(tl.jit(kept)(x), part(x[2]) + 1)
  end
end)
