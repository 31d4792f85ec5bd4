-- jvp, vjp, jacobian and hessian. The tests of the op table check each op alone.
local test, support = require "tl.test", require "support"
test.suite { name = "derivatives" }

local T, grad, wave = tl.tensor, tl.grad, support.wave

local function cube(x) return x * x * x end

---The derivative of f along ones, in forward mode.
local function slope(f)
  return function(x) return (select(2, tl.jvp(f, { x }, { tl.ones_like(x) }))) end
end

test.case("jvp takes trees, and passes further results on", function(t)
  local function f(p, x) return { y = p.w * x, n = x:argmax() }, "more" end
  local primals, tangents = { { w = T(3) }, T { 1, 2 } }, { { w = T(1) }, T { 10, 20 } }
  local want = { { y = { 3, 6 }, n = 1 }, { y = { 31, 62 }, n = 0 }, "more" }
  t:equal({ tl.jvp(f, primals, tangents) }, want)
  t:equal({ tl.jit(tl.jvp)(f, primals, tangents) }, want)
  t:equal({ tl.jvp(cube, { 2 }, { 1 }) }, { 8, 12 })
  t:equal(slope(tl.exp)(T(0, "bf16")), T(1, "bf16"))
end)

test.case("the modes nest in any order", function(t)
  for _, outer in ipairs { slope, grad, tl.jacobian } do
    for _, inner in ipairs { slope, grad, tl.jacobian } do
      t:close(outer(inner(cube))(T(2)), 12)
      t:close(outer(tl.jit(inner(tl.checkpoint(cube))))(T(2)), 12)
      -- The inner derivative must not take the outer variable for its own.
      t:close(outer(function(x) return x * inner(function(y) return x + y end)(x) end)(T(3)), 1)
    end
  end
  t:close(tl.vmap(slope(cube))(T { 1, 2 }), { 3, 12 })
  t:close(slope(tl.vmap(cube))(T { 1, 2 }), { 3, 12 })
end)

test.case("jvp through control flow", function(t)
  local function f(x) return tl.cond(x:gt(0), cube, function(y) return (-y):sqrt() end, x) end
  t:close({ slope(f)(T(2)), slope(f)(T(-4)), grad(slope(f))(2) }, { 12, -0.25, 12 })

  local function newton_root(a)
    local function is_off(x) return (x * x - a):abs():gt(1e-6) end
    return tl.while_loop(is_off, function(x) return (x + a / x) / 2 end, T(1))
  end
  t:close({ slope(newton_root)(T(4)), tl.hessian(newton_root)(T(4)) }, { 0.25, -1 / 32 }, { atol = 1e-3 })
  t:close(tl.jacobian(function(a) return newton_root(a:sum()) end)(T { 1, 3 }), { 0.25, 0.25 })

  local function running_product(xs) return (select(2, tl.scan(function(p, x) return p * x, p * x end, 1, xs))) end
  t:close(slope(running_product)(T { 2, 3, 4 }), { 1, 5, 26 })
  t:close(slope(grad(function(xs) return running_product(xs):sum() end))(T { 2, 3, 4 }), { 8, 7, 5 })
end)

test.case("the value and its derivative share their random draws", function(t)
  local function noisy(x) return tl.dropout(x, 0.5) end
  local ones = tl.ones { 32 }
  local y, dy = tl.jvp(noisy, { ones }, { ones })
  t:equal(dy, y)
  local z, pullback = tl.vjp(noisy, ones)
  t:equal({ pullback(ones), pullback(ones) }, { z, z })
  assert(z:ne(y):any())
  local matrix, value = tl.jacobian(function(x)
    local kept = noisy(x)
    return kept, kept
  end)(ones)
  t:equal(matrix:sum(1), value)
end)

test.case("forward mode follows a custom gradient", function(t)
  local snap = tl.define_op("snap", { forward = tl.round, grad = function(dy) return 2 * dy end })
  t:equal({ tl.jvp(snap, { T { 0.3, 1.7 } }, { T { 1, 5 } }) }, { { 0, 2 }, { 2, 10 } })
  t:equal(slope(tl.vmap(snap))(T { 0.3, 1.7 }), { 2, 2 })
  t:equal(slope(function(x) return x * x:stop_gradient() end)(T(3)), 3)
end)

test.case("vjp", function(t)
  local w = T { 1, 2 }
  local y, pullback, more = tl.vjp(function(a, b) return { a * b * w, a:sum() }, "more" end, T { 3, 4 }, T(2))
  t:equal({ y, more }, { { { 6, 16 }, 7 }, "more" })
  t:equal({ pullback { T { 1, 1 }, T(10) } }, { { 12, 14 }, 11 })
  t:equal({ tl.vmap(function(dy) return pullback { dy, T(0) } end)(tl.eye(2)) }, { { { 2, 0 }, { 0, 4 } }, { 3, 8 } })
  t:close(grad(function(x) return select(2, tl.vjp(cube, x))(1) end)(2), 12)
end)

test.case("a jitted function sees which pullback it is given", function(t)
  local apply = tl.jit(function(pullback, dy) return pullback(dy) end)
  for _, x in ipairs { 2, 3 } do
    t:equal(apply(select(2, tl.vjp(cube, T(x))), T(1)), 3 * x * x)
  end
end)

test.case("jacobian, tall and wide", function(t)
  for _, shape in ipairs { { 2, 5 }, { 5, 2 } } do
    local a = wave(shape)
    local jacobian = tl.jacobian(function(x) return a:matmul(x) end)
    t:close({ jacobian(wave { shape[2] }), tl.jit(jacobian)(wave { shape[2] }) }, { a, a })
  end
  t:equal(tl.jacobian(tl.transpose)(wave { 2, 3 }), tl.eye(6):reshape { 2, 3, 2, 3 }:transpose { 1, 0, 2, 3 })
  local function f(p, scale) return { sum = p.a:sum() * scale, same = p.b } end
  local want = { sum = { a = { 5, 5 }, b = 0 }, same = { a = { 0, 0 }, b = 1 } }
  t:equal(tl.jacobian(f)({ a = T { 1, 2 }, b = T(3) }, 5), want)
end)

test.case("hessian", function(t)
  local a = wave { 3, 3 }
  local function form(x) return x:matmul(a):matmul(x) end
  t:close(tl.hessian(form)(wave { 3 }), a + a:transpose())
  t:close(tl.vmap(tl.hessian(tl.logsumexp))(tl.zeros { 1, 2 }), { { { 0.25, -0.25 }, { -0.25, 0.25 } } })
  local want = { x = { x = 6, y = 4 }, y = { x = 4, y = 0 } }
  t:close(tl.hessian(function(p) return p.x * p.x * p.y end) { x = T(2), y = T(3) }, want)
end)

test.case("misuse is named", function(t)
  t:fails({ "jvp", "f32[2]", "f32[3]" }, tl.jvp, tl.neg, { tl.ones { 2 } }, { tl.ones { 3 } })
  t:fails("like the primals", tl.jvp, tl.add, { 1, 2 }, { 1 })
  t:fails("only floats", tl.jacobian(tl.neg), tl.arange(3):cast("i32"))
  t:fails("first result", tl.jacobian(function() return "text" end), T(1))
  t:fails({ "cotangent", "f32[2]" }, select(2, tl.vjp(tl.neg, T { 1, 2 })), T { 1 })
end)

test.case("sharding", function(t)
  local mesh = support.square(t)
  local x, w = wave { 5, 4 }, wave({ 4, 3 }, 1)
  local function layer(weights) return x:shard(mesh:spec("x,y")):matmul(weights):softmax():shard(mesh:spec("x,-")) end
  local function plain(weights) return x:matmul(weights):softmax() end
  local split = w:shard(mesh:spec("y,-"))
  t:sharded(select(2, tl.jvp(layer, { split }, { w })), "x,-", select(2, tl.jvp(plain, { w }, { w })))
  t:sharded(select(2, tl.vjp(layer, split))(x:matmul(w)), "y,-", select(2, tl.vjp(plain, w))(x:matmul(w)))
  t:close(tl.jacobian(layer)(split), tl.jacobian(plain)(w))

  local by_x, v = mesh:spec("x"), wave { 4 }
  local function normalised(block) return block / tl.comm.all_reduce((block * block):sum(), "x") end
  local function whole(u) return u / (u * u):sum() end
  local mapped = tl.shard_map(normalised, by_x, by_x)
  t:close(slope(mapped)(v), slope(whole)(v))
  t:close(tl.shard_map(slope(normalised), by_x, by_x)(v), slope(whole)(v))
  t:close(tl.hessian(function(u) return mapped(u):sum() end)(v), tl.hessian(function(u) return whole(u):sum() end)(v))
  t:close(tl.shard_map(tl.jacobian(cube), by_x, mesh:spec("x,-"))(v):sum(1), 3 * v * v)
end)
