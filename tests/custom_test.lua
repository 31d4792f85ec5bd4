-- Custom ops: their sharding rules, their gradients, and tl.spmd.verify.
local test, support = require "tl.test", require "support"
support.suite("custom")

local T, spmd = tl.tensor, tl.spmd

test.case("a rule can come later: Paddle's concat test", function(t)
  local mesh = tl.mesh("x=2,y=2")
  t:equal(tl.op("joined"), nil)
  tl.define_op("joined", { forward = tl.concat })
  t:equal(tl.op("joined"):spmd_rule(), nil)
  tl.op("joined"):set_spmd_rule(spmd.rule("concat"))
  assert(tl.op("joined"):spmd_rule())
  local want = mesh:spec("-,y,x")
  for _, partial in ipairs { {}, { "y" } } do
    local list = {
      tl.abstract({ 16, 16, 16 }, "f32", mesh:spec("-,x,y")), tl.abstract({ 4, 16, 16 }, "f32", want),
      tl.abstract({ 2, 16, 16 }, "f32", mesh:spec("-,-,x", { partial = partial })),
    }
    t:equal({ spmd.infer("joined", list, 0) }, { { { want, want, want } }, { want } })
  end
  t:need_devices(4)
  local x = tl.arange(4):reshape { 2, 2 }
  t:equal(tl.op("joined")({ x:shard(mesh:spec("x,y")), x:shard(mesh:spec("y,x")) }, 0), tl.concat({ x, x }, 0))
end)

local RULES = {
  factors = spmd.factors("m k, k n -> m n"),
  builtin = spmd.rule("matmul"),
  ["function"] = function(a, b) return spmd.infer("matmul", a, b) end,
}

for kind, rule in pairs(RULES) do
  -- A matmul that adds the inner size of each call to a set.
  local function product(seen)
    local function forward(a, b)
      seen[a:size(1)] = true
      return tl.einsum("mk,kn->mn", a, b)
    end
    return tl.define_op("product", { forward = forward, spmd = rule })
  end

  test.case("with a rule of kind " .. kind .. ", forward sees blocks", function(t)
    t:need_devices(2)
    local mesh, seen = tl.mesh("x=2"), {}
    local op, a, b = product(seen), T { { 1, 2, 3 } }, T { { 1 }, { 10 }, { 100 } }
    t:equal({ op(a, b), tl.jit(op)(a, b), seen }, { { { 321 } }, { { 321 } }, { [3] = true } })
    a = a:shard(mesh:spec("-,x"))
    t:equal({ op(a, b):shards(), seen }, { { { { 21 } }, { { 300 } } }, { true, true, true } })
    t:sharded(tl.jit(op)(a, b), "-,-", { { 321 } })
    t:sharded(tl.grad(function(x) return op(x, b):sum() end)(a), "-,x", { { 1, 10, 100 } })
    local rows = tl.abstract({ 64, 8 }, "f32", mesh:spec("x,-"))
    t:equal(t:traffic(0, op, rows, tl.abstract { 8, 4 }).flops, 2 * 64 * 8 * 4)
  end)

  test.case("a rule of kind " .. kind .. " is inferred both ways", function(t)
    local mesh, op = tl.mesh("x=2,y=3"), product {}
    local a, b = tl.abstract({ 6, 6 }, "f32", mesh:spec("y,x")), tl.abstract { 6, 6 }
    local needed, results = spmd.infer(op, a, b)
    t:equal(needed, { mesh:spec("y,x"), mesh:spec("x,-") })
    t:equal(results, { mesh:spec("y,-", { partial = { "x" } }) })
    t:equal({ spmd.infer_backward(op, { mesh:spec("x,y") }, a, b) },
      { { mesh:spec("x,-"), mesh:spec("-,y") }, { mesh:spec("x,y") } })
  end)
end

test.case("without a rule it runs whole, and the report says so", function(t)
  t:need_devices(2)
  local centre = tl.define_op("centre", { forward = function(x) return x - x:mean() end })
  local x = T { 1, 2, 3, 6 }:shard(tl.mesh("x=2"):spec("x"))
  t:sharded(centre(x), "-", { -2, -1, 0, 3 })
  local report = tl.simulate(centre, x)
  t:equal({ report.comm_bytes, report.collectives[1].kind }, { 8, "all_gather" })
  assert(tostring(report):find("centre has no sharding rule"), tostring(report))
end)

test.case("a builtin's rule keeps whole what the builtin exchanges", function(t)
  local x = T { { 1, 2, 3 }, { 4, 5, 6 } }
  local running = tl.define_op("running", { forward = tl.cumsum, spmd = spmd.rule("cumsum") })
  t:equal(running(x:shard(support.line():spec("-,x")), 1), { { 1, 3, 6 }, { 4, 9, 15 } })
  t:sharded(running(x:shard(support.line():spec("x,-")), 1), "x,-", { { 1, 3, 6 }, { 4, 9, 15 } })
end)

test.case("a gradient of its own", function(t)
  local function round_to(x, step) return (x / step):round() * step end
  local rounded = tl.define_op("rounded", { forward = round_to, spmd = "... -> ..." })
  local f = tl.jit(tl.grad(function(x) return (rounded(x, 0.5) ^ 2):sum() end))
  local x = T { 0.4, 1.1, 2 }:shard(support.line():spec("x"))
  t:sharded(f(x), "x", { 0, 0, 0 })
  rounded:set_grad(function(dy) return dy end)
  t:sharded(f(x), "x", { 1, 2, 4 })
  local exp = tl.define_op("my_exp", { forward = tl.exp, grad = function(dy, y) return dy * y end })
  t:close({ tl.grad(tl.grad(exp))(1), tl.grad(tl.checkpoint(exp))(1) }, { math.exp(1), math.exp(1) })
  local function twice(start) return (tl.scan(function(h) return exp(h) end, start, nil, { length = 2 })) end
  t:close(tl.grad(twice)(0), math.exp(1))
end)

test.case("several results, lists and nil gradients", function(t)
  local op = tl.define_op("both", {
    forward = function(pair, scale) return (pair[1] + pair[2]) * scale, pair[1] - pair[2] end,
    grad = function(dy, _, _, scale) return { dy[1] * scale + dy[2], dy[1] * scale - dy[2] }, nil end,
  })
  t:equal({ op({ T(3), T(1) }, T(10)) }, { 40, 2 })
  t:equal(tl.grad(function(p) return (op(p.pair, p.scale)) end) { pair = { T(3), T(1) }, scale = T(10) },
    { pair = { 10, 10 }, scale = 0 })
end)

test.case("a change of rule retraces", function(t)
  local op = tl.define_op("double", { forward = function(y) return y * 2 end })
  local x = tl.arange(3):shard(support.line():spec("x"))
  local f = tl.jit(op)
  t:sharded(f(x), "-", { 0, 2, 4 })
  op:set_spmd_rule("n -> n")
  t:sharded(f(x), "x", { 0, 2, 4 })
end)

test.case("verify gives the simplest counterexample", function(t)
  local function verdict(forward, rule, x, grad)
    return { spmd.verify(tl.define_op("op", { forward = forward, spmd = rule, grad = grad }), x) }
  end
  local function row_max(x) return x:max(1) end
  local x = T { { 1, 2, 3, 4 }, { 8, 7, 6, 5 } }
  t:equal(verdict(row_max, spmd.factors("m n -> m", { reduce = "max" }), x), { true })
  t:equal(verdict(row_max, spmd.factors("m n -> m", { whole = { "n" } }), x), { true })
  t:equal(verdict(row_max, "m n -> m", x),
    { false, "op on mesh x=2, given f32[2,4] as [-,x]: result 0 has 6 at element 0, where the whole op has 4" })
  assert(t:output():find("the whole op has 4", 1, true))
  -- Wrong only for a pending sum.
  local function as_given(y) return { y:dist_attr() }, { y:dist_attr() } end
  t:equal(verdict(tl.abs, as_given, x)[2]:match("given .-:"), "given f32[2,4] as [-,-] pending sum over x:")
end)

test.case("a custom op may have the name of a built-in, which stays as it is", function(t)
  local own = tl.define_op("softplus", {
    forward = function(x) return tl.softplus(2 * x) end, spmd = tl.spmd.rule("softplus"),
  })
  local x = T { 0, 1, 2 }:shard(support.line():spec("x"))
  t:close({ own(x), x:softplus() }, { (2 * x):exp():log1p(), x:exp():log1p() })
  t:close(tl.jit(tl.op("softplus"))(x), own(x))
end)

test.case("mistakes", function(t)
  local x = T { 1, 2, 3 }:shard(support.line():spec("x"))
  local function defined(definition) return tl.define_op("bad", definition) end
  t:fails("built-in", tl.define_op, "tl.matmul", {})
  t:fails({ "bad:", "no forward" }, defined {}, x)
  t:fails({ "bad:", "returns no tensor" }, defined { forward = function() end }, x)
  t:fails({ "bad:", "do not fit argument 0, which is f32[3]" }, defined { forward = tl.neg, spmd = "m n -> m n" }, x)
  t:fails({ "bad:", "0 and 0 dist-attrs" }, defined { forward = tl.neg, spmd = function() return {}, {} end }, x)
  t:fails("cannot name a device", defined { forward = function(y) return y:to("cpu:0") end }, x)
  t:fails("must not draw", defined { forward = function(y) return tl.dropout(y, 0.5) end }, x)
  t:fails({ "bad", "f32[]", "f32[3]" }, tl.grad(defined { forward = tl.sum, grad = function(dy) return dy end }), x)
  t:fails("boom", defined { forward = tl.neg, spmd = function() error("boom") end }, x)
  t:fails("m k, k n -> m n", spmd.factors, "m k")
  t:fails('"concat"', spmd.rule, "concatt")
  t:need_devices(2)
  t:fails({ "bad:", "f32[3]" }, defined { forward = function() return tl.ones { 3 } end, spmd = "n -> n" }, x)
end)
