-- The first constants and layouts follow XLA's tests of ComputeConstant.
local test, support = require "tl.test", require "support"
support.suite("builder")

local T = tl.tensor
local FIRST_DEVICE = tl.backend():devices()[1]

for _, kind in ipairs { "local", "compile_only" } do
  test.case("constants, " .. kind, function(t)
    local b = tl.client { kind = kind }:builder("constants")
    local function folds(value, want)
      local computed = b:compute_constant(value)
      t:equal({ b:is_constant(value), computed, computed:device() }, { true, want, "cpu:0" })
    end
    local function depends(value, cause)
      t:equal(b:is_constant(value), false)
      t:fails("depends on " .. cause, b.compute_constant, b, value)
    end
    folds(b:constant(42, "i32"), T(42, "i32"))
    folds(b:constant(42.5) + b:constant(1.5), 44)
    folds(b:constant({ 1, 2 }, "i32") + b:constant({ 3, 4 }, "i32"), { 4, 6 })
    folds(b:constant(15, "i32"):div(b:constant(3, "i32")), 5)
    folds(b:constant({ -7, 1 }, "i32"):div(b:constant({ 2, 0 }, "i32")), { -3, -1 })
    depends(b:rng_uniform(b:constant(1.1), b:constant(2.1), {}), "a random value")
    depends(b:rng_normal(0, 1, { 2 }) * 0, "a random value")

    local p, q = b:parameter(10, {}, "f32", "p"), b:parameter(1, {}, "f32", "q")
    local four, nine = b:constant(2.5) + b:constant(1.5), b:constant(2) * b:constant(4.5)
    for _, value in ipairs { p, four + p, 0 * p, tl.where(b:constant(true), four, p) } do
      depends(value, "parameter 10 (p)")
    end
    depends((q + nine) + (four + p), "parameter")
    folds(four + nine, 13)
    folds(four * tl.ones { 2 }:shard(support.line():spec("x")):sum(), 8)
    folds(tl.while_loop(function(x) return x:lt(100) end, function(x) return x * x end, four), 256)
    folds(tl.scan(function(c) return c + nine end, four, nil, { length = 2 }), 22)
    folds(tl.cond(four:gt(0), function(x) return x:on_device(FIRST_DEVICE) + 1 end, tl.neg, four), 5)
    folds(tl.grad(function(x) return x * x end)(four), 8)
  end)
end

test.case("a layout changes storage order, not values", function(t)
  local b = tl.builder("layouts")
  local sum = b:constant({ { 1, 2 }, { 3, 4 } }, "i32") + b:constant({ { 10, 20 }, { 30, 40 } }, "i32")
  for layout, storage in pairs { [{ 1, 0 }] = { 11, 22, 33, 44 }, [{ 0, 1 }] = { 11, 33, 22, 44 } } do
    local x = b:compute_constant(sum, { layout = layout })
    t:equal({ x, x:layout(), x:storage() }, { { { 11, 22 }, { 33, 44 } }, layout, storage })
    t:equal({ x + x, tl.jit(tl.sum)(x, 1), x:to(FIRST_DEVICE)[0] },
      { { { 22, 44 }, { 66, 88 } }, { 33, 77 }, { 11, 22 } })
  end
  local cube = tl.arange(12):reshape { 2, 3, 2 }
  local x = b:compute_constant(b:constant(cube), { layout = { 1, 0, 2 } })
  t:equal({ x, x:storage() }, { cube, { 0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11 } })
  t:fails("layout [0,0] must list each axis of i32[2,2] once", b.compute_constant, b, sum, { layout = { 0, 0 } })
end)

test.case("parameters come in any order, and results in any number", function(t)
  local client = tl.client()
  local b = client:builder("affine")
  local y, x = b:parameter(1, {}, "f32", "y"), b:parameter(0, { 2 }, "f32", "x")
  local computation = b:build(x - y, { total = x:sum() }, b:constant(7))
  local args, want = { T { 5, 6 }, T(1) }, { { 4, 5 }, { total = 11 }, 7 }
  t:equal({ computation(unpack(args)) }, want)
  t:equal({ client:execute(computation, args) }, want)
  t:equal({ client:compile(computation)(unpack(args)) }, want)
  t:equal(b:build(x * y)(unpack(args)), { 5, 6 })
  t:equal(tl.jit(function(a) return computation(computation(a, T(1)), T(2)) end)(args[1]), { 2, 3 })
  t:equal(tl.simulate(computation, unpack(computation:parameters())).memory.arguments, 12)
  t:fails("takes 2 arguments, got 1", computation, args[1])
end)

test.case("a computation draws afresh", function(t)
  local b = tl.builder("noise")
  local noise = b:build(b:rng_uniform(b:parameter(0, {}), 3, { 2 }))
  local got = { noise(T(2)), noise(T(2)) }
  tl.random.seed(0)
  t:close(got, { tl.random.uniform({ 2 }, { low = 2, high = 3 }), tl.random.uniform({ 2 }, { low = 2, high = 3 }) })
end)

test.case("whole bounds draw whole numbers", function(t)
  local b = tl.builder("dice")
  local rolls = b:build(b:rng_uniform(b:constant(-1, "i32"), b:parameter(0, {}, "i32"), { 200 }))(T(3, "i32"))
  t:equal({ rolls:min(), rolls:max() }, { T(-1, "i32"), T(2, "i32") })
end)

test.case("constants fold when compiled", function(t)
  local b = tl.builder("fold")
  local computation = b:build(b:parameter(0, {}) + b:constant(2):exp())
  t:equal({ tostring(computation):find("exp") ~= nil, computation:partitioned():find("exp") ~= nil }, { true, false })
end)

test.case("sharded parameters", function(t)
  t:need_devices(2)
  local b, mesh = tl.builder("total"), tl.mesh("x=2")
  local computation = b:build(b:parameter(0, { 3 }, "f32", "x", mesh:spec("x")):sum())
  assert(computation:partitioned():find("all_reduce") and not tostring(computation):find("all_reduce"))
  t:sharded(computation(T { 1, 2, 3 }), "", 6)
end)

test.case("mistakes", function(t)
  local b, other = tl.builder("one"), tl.builder("two")
  local p, q = b:parameter(1, {}), other:parameter(0, {})
  t:fails('builder "one" has parameter 1 but no parameter 0', b.build, b, p)
  t:fails("already has a parameter 1", b.parameter, b, 1, {})
  t:fails({ "add:", "builder" }, tl.add, p, q)
  t:fails({ "build:", "builder" }, other.build, other, p)
  t:fails({ "is_constant:", "builder" }, other.is_constant, other, p)
  t:fails({ "add:", "[2]", "[3]" }, tl.add, other:constant { 1, 2 }, other:constant { 1, 2, 3 })
  t:equal(other:build(-q)(T(1)), -1)
  t:fails('"compile_only"', tl.client, { kind = "compile-only" })
end)

test.case("a host constant is not a device argument", function(t)
  local client = tl.client { backend = FIRST_DEVICE == "cpu:0" and "gpu" or tl.backend() }
  local device = client:backend():devices()[1]
  local constants, b = client:builder("constants"), client:builder("negate")
  local x = constants:compute_constant(constants:constant(42, "i32"))
  local negate = b:build(-b:parameter(0, {}, "i32"))
  local problem = "argument 0 is on device cpu:0 but computation will be executed on device " .. device
  t:fails(problem, client.execute, client, negate, { x })
  local y = client:execute(negate, { x:to(device) })
  t:equal({ y:device(), client:transfer(y), client:transfer(y):device() }, { device, -42, "cpu:0" })
end)

test.case("a compile-only client runs nothing", function(t)
  local compiler = tl.client { kind = "compile_only" }
  local b = compiler:builder("negate")
  local negate, x = b:build(-b:parameter(0, {})), T(1)
  t:fails("compile-only", compiler.execute, compiler, negate, { x })
  t:fails("compile-only", negate, x)
  t:fails("compile-only", compiler:compile(negate), x)
  t:equal(tl.client():execute(negate, { x }), -1)
  assert(tl.simulate(negate, x).step_seconds > 0)
end)

test.case("a compile-only client takes a program that this machine could not hold", function(t)
  local compiler = tl.client { kind = "compile_only", backend = "h100_512" }
  local b = compiler:builder("large")
  local total = b:build(b:parameter(0, { 2 ^ 20, 2 ^ 20 }, "f32", "x", tl.mesh("x=512"):spec("x,-")):sum(0))
  t:fails("compile-only", compiler:compile(total))
end)
