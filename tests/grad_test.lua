-- Gradients and control flow.
local test, support = require "tl.test", require "support"
support.suite("grad")

local T, grad, wave = tl.tensor, tl.grad, support.wave

local function cube(x) return x * x * x end

test.case("a power of 0", function(t)
  t:equal(grad(function(x) return (x ^ 0):sum() end)(T { 0, 2, math.huge }), { 0, 0, 0 })
  local function slope(y) return grad(function(x) return x ^ y end)(T(4)) end
  t:close(grad(slope)(T(0)), 0.25)
end)

test.case("a gradient is like its parameter", function(t)
  local function f(p, x) return (p.w * x):sum() + p[1] ^ 2, "more", x end
  local params = { T(3, "f64"), w = T({ 1, 2 }, "bf16"), unused = T { 5 } }
  local want = { T(6, "f64"), w = T({ 3, 4 }, "bf16"), unused = T { 0 } }
  t:equal({ tl.value_and_grad(f)(params, T { 3, 4 }) }, { 20, want, "more", { 3, 4 } })
  t:equal({ tl.jit(grad(f))(params, T { 3, 4 }) }, { want, "more", { 3, 4 } })
end)

test.case("higher orders", function(t)
  local derivative = cube
  for _, want in ipairs { 12, 12, 6, 0 } do
    derivative = grad(derivative)
    t:close(derivative(2), want)
  end
  t:close(grad(grad(tl.jit(tl.sin)))(1), -math.sin(1))
  -- The inner gradient must not see the outer variable as its own.
  t:close(grad(function(x) return x * grad(function(y) return x + y end)(x) end)(3), 1)
  t:close(grad(function(x) return grad(function(y) return x * y * y end)(x) end)(3), 12)
  local function first(x) return grad(tl.logsumexp)(x)[0] end
  t:close(grad(first)(T { 0, 0 }), { 0.25, -0.25 })
end)

test.case("broadcasts, ties and stops", function(t)
  t:equal(grad(function(b) return (tl.ones { 3, 2 } * b):sum() end)(T { { 0, 0 } }), { { 3, 3 } })
  t:equal(grad(tl.max)(T { 2, 2, 1 }), { 0.5, 0.5, 0 })
  t:equal(grad(tl.prod)(T { 2, 0, 3 }), { 0, 6, 0 })
  t:equal(grad(function(x) return (x ^ 2):sum() end)(T { 0, -3 }), { 0, -6 })
  t:equal(grad(function(x) return x * tl.stop_gradient(x) end)(3), 3)
  t:equal(grad(function(w) return w:take(T({ 1, 1 }, "i32"), 0):sum() end)(T { 5, 6 }), { 0, 2 })
end)

test.case("cond runs one branch", function(t)
  local pick = tl.jit(function(x, i)
    return tl.cond(i:lt(2), function(a) return { y = a:take(i, 0) } end, function(a) return { y = a:sum() } end, x)
  end)
  t:equal({ pick(T { 3, 4 }, T(1, "i32")).y, pick(T { 3, 4 }, T(9, "i32")).y }, { 4, 7 })
  t:fails("f32[2]", tl.cond, true, tl.neg, tl.sum, T { 1, 2 })
  t:fails("lacks the leaf a", tl.cond, true, function() return { a = 1 } end, function() return { b = 1 } end)
end)

test.case("gradients through cond", function(t)
  local function f(x) return tl.cond(x:gt(0), function() return cube(x) end, function(y) return (-y):sqrt() end, x) end
  t:close({ grad(f)(2), grad(f)(-4), grad(grad(f))(2), grad(grad(f))(-4) }, { 12, -0.25, 12, -1 / 32 })
end)

test.case("while_loop", function(t)
  local function collatz(n)
    return tl.while_loop(function(s) return s.n:ne(1) end, function(s)
      return { n = tl.where((s.n % 2):eq(0), s.n:floor_div(2), 3 * s.n + 1), steps = s.steps + 1 }
    end, { n = n, steps = 0 }).steps
  end
  t:equal({ collatz(T(27, "i32")), tl.jit(collatz)(T(1, "i32")) }, { 111, 0 })
  local function small(x) return x:sum():lt(10) end
  t:fails({ "while_loop", "f32[2]", "f32[]" }, tl.while_loop, small, tl.sum, T { 1, 2 })
  t:fails({ "while_loop", "gradient" }, grad(function(x) return tl.while_loop(small, cube, x) end), 2)
  t:equal(grad(function(x) return x * tl.while_loop(small, cube, T(2)) end)(1), 512)
end)

test.case("scan", function(t)
  local function total(carry, x) return carry + x.a, { carry * x.b } end
  local xs = { a = T { 1, 2, 3 }, b = T { 1, 10, 100 } }
  t:equal({ tl.scan(total, 0, xs) }, { 6, { { 0, 10, 300 } } })
  t:equal({ tl.scan(total, 0, xs, { reverse = true }) }, { 6, { { 5, 30, 0 } } })
  t:equal({ tl.scan(function(c) return c * 2 end, 1, nil, { length = 10 }) }, { 1024 })
  t:equal({ tl.scan(total, 5, { a = T {}, b = T {} }) }, { 5, { {} } })
  t:fails({ "scan", "f32[2]" }, tl.scan, total, 0, { a = T { 1, 2, 3 }, b = T { 1, 2 } })
end)

test.case("gradients through scan", function(t)
  local function horner(p)
    local y, partial = tl.scan(function(c, a) return c * p.x + a, c end, 0, p.coefficients, { reverse = true })
    return y + partial[0]
  end
  local coefficients = T { 1, 2, 3, 4 }
  t:close({ tl.value_and_grad(horner) { x = T(2), coefficients = coefficients } },
    { 49 + 24, { x = 62 + 19, coefficients = { 1, 3, 6, 12 } } })
  t:close(grad(grad(function(x) return horner { x = x, coefficients = coefficients } end))(2), 54 + 8)
end)

test.case("checkpoint changes memory, not gradients", function(t)
  t:close({ grad(tl.checkpoint(cube))(2), grad(grad(tl.checkpoint(tl.checkpoint(cube))))(2) }, { 12, 12 })
  local function peak(wrap)
    local block = wrap(function(x, w) return x:matmul(w):tanh():matmul(w):tanh():matmul(w):tanh() end)
    return tl.simulate(grad(function(w, x)
      for _ = 1, 8 do x = block(x, w) end
      return x:sum()
    end), tl.abstract { 64, 64 }, tl.abstract { 4096, 64 }).peak_bytes
  end
  assert(peak(tl.checkpoint) < 0.7 * peak(function(f) return f end))
end)

test.case("sharded gradients through scan, cond and checkpoint", function(t)
  local function loss(p, x)
    local layer = tl.checkpoint(function(h, w) return (h:matmul(w) + p.b):tanh() end)
    local y = tl.scan(function(h, w) return tl.cond(h:sum():gt(0), layer, tl.matmul, h, w) end, x, p.w)
    return (y ^ 2):mean()
  end
  local function curvature(p, x) return (grad(loss)(p, x).b ^ 2):sum() end
  local mesh, params, x = support.line(), { w = wave({ 3, 5, 5 }, 1), b = wave { 5 } }, wave({ 4, 5 }, 1)
  for _, f in ipairs { loss, curvature } do
    local want = grad(f)(params, x)
    assert(want.b:abs():max():item() > 1e-3)
    for _, specs in ipairs {
      { w = "-,-,-", b = "-", x = "x,-" }, { w = "-,-,x", b = "x", x = "-,-" }, { w = "x,-,-", b = "-", x = "-,x" },
    } do
      local sharded = { w = params.w:shard(mesh:spec(specs.w)), b = params.b:shard(mesh:spec(specs.b)) }
      local got = tl.jit(grad(f))(sharded, x:shard(mesh:spec(specs.x)))
      t:sharded(got.w, specs.w, want.w)
      t:sharded(got.b, specs.b, want.b)
    end
  end
end)

test.case("a sharded loop", function(t)
  local x = T { 1, 2, 3, 4, 5 }:shard(support.line():spec("x"))
  local doubled = tl.while_loop(function(y) return y:sum():lt(100) end, function(y) return y * 2 end, x)
  t:sharded(doubled, "x", { 8, 16, 24, 32, 40 })
end)

test.case("what has no gradient", function(t)
  t:fails("0-d float, but returns [f32[2]]", grad(cube), T { 1, 2 })
  t:fails("only floats, but has i32[]", grad(cube), T(1, "i32"))
  t:fails('the string "x" at "name"', grad(cube), { name = "x" })
end)
