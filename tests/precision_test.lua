-- Results that fit their dtype come out right, whatever the size of what lies on the way to them.
local test, support = require "tl.test", require "support"
test.suite { name = "precision", disable = { "gpu", "tpu" } }

local T, INF, NAN, linalg = tl.tensor, math.huge, 0 / 0, tl.linalg
local NARROW = { "f16", "bf16" }

local function slope(f, x) return (tl.grad(function(v) return f(v):cast("f32"):sum() end)(x)) end
local function near(t, got, want, rtol) t:close(got, want, { rtol = rtol or 1e-5, atol = 0 }) end
local function exported(f, ...) return tl.stablehlo.parse(tl.trace(f, ...):stablehlo())(...) end

-- Sweeps

local SMALLEST = { f16 = 2 ^ -14, bf16 = 2 ^ -100 } -- Below these a dtype, or f32 beside it, loses digits.
local LARGEST = { f16 = 65504, bf16 = 2 ^ 100 }
local ROUNDING = { f16 = 2 ^ -10, bf16 = 2 ^ -7 }

local function magnitudes(from, to, step)
  local numbers = {}
  for power = from, to, step do
    table.insert(numbers, 1.25 * 2 ^ power)
    table.insert(numbers, -1.75 * 2 ^ power)
  end
  return numbers
end

-- Where these level off, their slope is the difference of numbers near 1, which f32 holds to about this much.
local FLAT = { tanh = 2 ^ -22, sigmoid = 2 ^ -22, silu = 2 ^ -22, gelu = 2 ^ -22, gelu_tanh = 2 ^ -22 }

-- Compares the gradients of an elementwise f in a narrow dtype with those in f64, wherever those fit.
local function sweep(name, f, dtype, inputs, upstream)
  local function gradients(as)
    local function loss(xs) return (f(unpack(xs)):cast("f64") * upstream):sum() end
    return tl.grad(loss)(tl.tree.map(function(x) return x:cast(as) end, inputs))
  end
  local narrow, exact, compared = gradients(dtype), gradients("f64"), 0
  for argument in ipairs(inputs) do
    local got = narrow[argument]:totable()
    for i, want in ipairs(exact[argument]:totable()) do
      if math.abs(want) >= SMALLEST[dtype] and math.abs(want) <= LARGEST[dtype] then
        compared = compared + 1
        local allowed = 2 * ROUNDING[dtype] * math.abs(want) + (FLAT[name] or 0) * upstream
        if got[i] ~= got[i] or math.abs(got[i] - want) > allowed then
          local at = ("%g, %g"):format(inputs[1][i - 1]:item(), inputs[#inputs][i - 1]:item())
          error(("%s in %s at %s, times %g: got %g, want %g"):format(name, dtype, at, upstream, got[i], want))
        end
      end
    end
  end
  return compared
end

local function sweep_each(functions, inputs_of)
  for name, f in pairs(functions) do
    for _, dtype in ipairs(NARROW) do
      local compared = 0
      for _, upstream in ipairs { 2 ^ -12, 1, 2 ^ 12 } do
        compared = compared + sweep(name, f, dtype, inputs_of(dtype), upstream)
      end
      assert(compared > 0, name .. " has no gradient that fits " .. dtype)
    end
  end
end

local function by_name(names)
  local functions = {}
  for name in names:gmatch("%S+") do functions[name] = tl[name] end
  return functions
end

test.case("narrow gradients of one argument agree with f64", function()
  local functions = by_name "neg abs exp expm1 log log1p sqrt rsqrt sin cos tan tanh erf sigmoid relu silu gelu"
  functions.gelu_tanh = function(x) return x:gelu { approximate = true } end
  functions.cube = function(x) return x ^ 3 end
  functions.reciprocal = function(x) return 1 / x end
  functions.scaled = function(x) return x * 1e-7 end
  sweep_each(functions, function(dtype) return { T(magnitudes(-14, 15, 1), dtype) } end)
end)

test.case("narrow gradients of two arguments agree with f64", function()
  sweep_each(by_name "add sub mul div pow atan2 maximum minimum rem mod", function(dtype)
    local numbers = T(magnitudes(-14, 14, 4), dtype)
    local grid = numbers:broadcast_to { numbers:size(), numbers:size() }
    return { grid:reshape { -1 }, grid:transpose():reshape { -1 } }
  end)
end)

test.case("narrow gradients of whole rows agree with f64", function(t)
  local functions = by_name "sum mean prod max var std logsumexp cumsum cumprod softmax log_softmax layer_norm rms_norm"
  functions.norm, functions.cube_norm = linalg.norm, function(x) return linalg.norm(x, 0, { ord = 3 }) end
  functions.cross_entropy = function(x) return x:cross_entropy(1) end
  local weights = T({ 1, -2, 0.5, 3 }, "f64")
  for name, f in pairs(functions) do
    for _, dtype in ipairs(NARROW) do
      for _, size in ipairs { 2 ^ -8, 1, 3, 2 ^ 8 } do
        local x = T({ 1.25, -1.5, 0.375, -0.75 }, dtype) * size
        local function weighted(v) return f(v):cast("f64") * weights end
        local got, want = slope(weighted, x), slope(weighted, x:cast("f64"))
        local peak = want:abs():max():item()
        if peak >= SMALLEST[dtype] and peak <= LARGEST[dtype] then
          local ok, problem = pcall(t.close, t, got, want, { rtol = 0, atol = 4 * ROUNDING[dtype] * peak })
          assert(ok, ("%s in %s, times %g: %s"):format(name, dtype, size, tostring(problem)))
        end
      end
    end
  end
end)

-- Long sums

test.case("a narrow weight's gradient adds up over many uses", function(t)
  for dtype, count in pairs { bf16 = 512, f16 = 4096 } do
    local w, xs, ids = tl.ones({ 1 }, dtype), tl.ones({ count, 1 }, dtype), tl.zeros({ count }, "i32")
    local function captured(v) return select(2, tl.scan(function(c, x) return c, x * v end, 0, xs)) end
    local function carried(v) return select(2, tl.scan(function(c, x) return c, x * c.w end, { i = 0, w = v }, xs)) end
    local function unrolled(v)
      local total = T(0)
      for _ = 1, count do total = total + v:sum() end
      return total
    end
    for _, f in ipairs { captured, carried, unrolled, function(v) return xs * v end } do
      t:equal(slope(f, w), T({ count }, dtype))
    end
    t:equal(slope(function(v) return v:take(ids) end, w), T({ count }, dtype))
    t:equal(slope(function(v) return v:take(ids:shard(tl.mesh("x=8"):spec("x"))) end, w), { count })
  end
end)

test.case("the gradient of a narrow carry that changes adds up over many turns", function(t)
  for dtype, count in pairs { bf16 = 512, f16 = 4096 } do
    local xs, ids = tl.ones({ count, 1 }, dtype), tl.zeros({ count }, "i32")
    local function added(v) return select(2, tl.scan(function(c, x) return c + 0 * x, c end, v, xs)) end
    local function looked_up(v) return select(2, tl.scan(function(c, i) return c, v:take(i) end, 0, ids)) end
    for _, f in ipairs { added, looked_up } do
      t:equal(slope(f, tl.ones({ 1 }, dtype)), T({ count }, dtype))
    end
  end
end)

test.case("an unchanged carry also gets the gradient of its last value", function(t)
  local function f(w)
    local last, ys = tl.scan(function(c) return { c[1], c[2] * 2 }, c[1] * c[2] end, { w, w }, nil, { length = 2 })
    return 10 * last[1] + last[2] + ys:sum()
  end
  t:equal(slope(f, T(3, "bf16")), 10 + 4 + 6 * 3)
end)

test.case("devices reduce a long sum once", function(t)
  local rows = tl.abstract({ 64, 32 }, "bf16", tl.mesh("dp=4"):spec("dp,-"))
  local function traffic(uses)
    return tl.simulate(tl.grad(function(w, x)
      for _ = 1, uses do x = x:matmul(w):tanh() end
      return x:cast("f32"):sum()
    end), tl.abstract({ 32, 32 }, "bf16"), rows).comm_bytes
  end
  t:equal(traffic(20), traffic(1))
end)

test.case("scaling by a Lua number keeps nothing wide for the backward pass", function(t)
  local function peak(rate)
    local function loss(x)
      for _ = 1, 4 do x = tl.dropout(x:softmax(), rate):matmul(x) end
      return x:cast("f32"):sum()
    end
    return tl.simulate({ stack = { eager = true } }, tl.grad(loss), tl.abstract({ 1024, 1024 }, "bf16")).peak_bytes
  end
  t:equal(peak(0.1), peak(0.5)) -- Dropout divides by 1 - rate, and only 0.5 is a bf16.
end)

test.case("f16 gradients do not underflow or overflow on the way", function(t)
  local x = tl.full({ 2 ^ 16 }, 1000, "f16")
  near(t, slope(function(w) return (x * w):mean() * 2 ^ -10 end, T(1, "f16")), 1000 * 2 ^ -10, 1e-3)
  near(t, slope(function(v) return (v * 2 ^ -14) * 512 * 512 end, T(1, "f16")), 16)
  local small = T({ 2 ^ -10 }, "f16")
  near(t, slope(function(v) return v:matmul(small, { dtype = "f32" }) * 2 ^ 20 end, small), { 1024 })
end)

-- Lua numbers

test.case("a Lua number keeps its value beside a float", function(t)
  local quarter = T({ 0.25 }, "f16")
  t:equal({ quarter * 131072, 2 ^ 15 * quarter * 2 ^ -30 }, { T({ 32768 }, "f16"), T({ 2 ^ -17 }, "f16") })
  t:equal({ T(60000, "f16") - 70000, T(2 ^ 15, "f16") / 2 ^ 17, 2 ^ 17 / T(4, "f16") }, { -10000, 0.25, 2 ^ 15 })
  t:equal(T(1000, "bf16") - 999, T(1, "bf16"))
  t:equal(T({ 0, 1 }, "f16") * -1e9, { 0, -INF })
  near(t, { T(1e-10) * 1e40, T(1e30) * 1e-50 }, { T(1e30), T(1e-20) })
  t:equal({ T(0.1, "f16"):eq(0.1), T(0, "f16"):lt(1e-10), T(INF, "f16"):gt(1e5) }, { true, true, true })
  t:equal(T(2 ^ 15, "f16") / T(2 ^ 17, "i32"), T(0.25, "f16"))
  assert(tl.random.uniform({ 100 }, { low = -6e4, high = 6e4, dtype = "f16" }):isfinite():all():item())
end)

test.case("a number that a float cannot store is refused", function(t)
  t:fails("does not fit in f16", T, { 1e5 }, "f16")
  t:fails("math.huge", tl.where, T { true }, T({ 1 }, "f16"), -1e9)
  t:fails("does not fit in f32", tl.full, { 2 }, 1e39)
  t:equal(tl.where(T { false }, T({ 1 }, "f16"), -INF), { -INF })
end)

test.case("the steps of an einsum do not overflow", function(t)
  local large, small = T({ 1024, 1024 }, "f16"), T({ 2 ^ -10, 2 ^ -10 }, "f16")
  t:equal(tl.einsum("i,i,i", large, large, small), T(2048, "f16"))
  t:equal(tl.einsum("i,j->j", large * 48, small), T({ 96, 96 }, "f16"))
end)

-- Statistics and norms

local function whole_and_split(x) return { x, x:shard(support.line():spec(("-,"):rep(x:rank() - 1) .. "x")) } end

test.case("a large mean does not change the spread", function(t)
  local steps = (tl.arange(4096) % 2):cast("f32")
  for _, offset in ipairs { 1e6, -1e7 } do
    for _, x in ipairs(whole_and_split(steps + offset)) do
      near(t, { x:var(), x:std() }, { 0.25, 0.5 })
      near(t, x:layer_norm(), steps:layer_norm())
      near(t, slope(tl.var, x), slope(tl.var, steps))
      near(t, slope(tl.std, x), slope(tl.std, steps))
      local function first_two(v) return v:layer_norm()[{ { 0, 2 } }] end
      t:close(slope(first_two, x), slope(first_two, steps))
    end
  end
  for _, x in ipairs(whole_and_split(tl.full({ 3, 4096 }, 101325.3))) do
    t:equal({ x:layer_norm():abs():max(), x:var(), x:std(1), x:var(0):max() }, { 0, 0, { 0, 0, 0 }, 0 })
  end
  local empty = tl.zeros { 0 }
  t:equal({ empty:var(), empty:std(), T(3):std(), linalg.norm(empty), linalg.norm(T(-3)) }, { NAN, NAN, 0, 0, 3 })
  t:equal(T({ 1700000000, 1700000001 }, "i32"):var(), T(0.25))
end)

test.case("a norm fits wherever its result does", function(t)
  for _, size in ipairs { 1e-30, 1, 1e30 } do
    for _, x in ipairs(whole_and_split(T { 3, 4, 0 } * size)) do
      near(t, { linalg.norm(x), x:std() }, { 5 * size, math.sqrt(26) / 3 * size })
      near(t, linalg.norm(x, 0, { ord = 50 }), (3 ^ 50 + 4 ^ 50) ^ (1 / 50) * size)
      near(t, linalg.norm(x[{ { 0, 2 } }], 0, { ord = -3 }), (3 ^ -3 + 4 ^ -3) ^ (-1 / 3) * size)
      near(t, slope(linalg.norm, x), { 0.6, 0.8, 0 })
    end
  end
  local sizes = T { { 1, 1e30, 0 }, { 1e-30, 2, 1e25 } }
  local lines = sizes:unsqueeze(1) * T { { 3 }, { 4 } } -- Along the middle axis, and only some are extreme.
  near(t, { linalg.norm(lines, 1), lines:std(1) }, { sizes * 5, sizes / 2 })
  near(t, tl.jit(function(x) return linalg.norm(x:transpose(), 1) end)(lines), sizes:transpose() * 5)
  near(t, { exported(linalg.norm, T { 3e30, 4e30 }), exported(tl.std, T { 3e30, 4e30 }) }, { 5e30, 5e29 })
  near(t, linalg.norm(T({ 3e200, 4e200 }, "f64")), 5e200)
  t:equal({ linalg.norm(T { INF, 1 }), linalg.norm(T { NAN, 1 }), linalg.norm(T { 5, 12 }) }, { INF, NAN, 13 })
  t:equal(linalg.norm(T { 0, 2 }, 0, { ord = -2 }), 0)
end)

test.case("a corner has the gradient 0", function(t)
  local zeros = T { 0, 0 }
  for _, ord in ipairs { 0.5, 1, 2, 3, INF, -2 } do
    t:equal(slope(function(x) return linalg.norm(x, 0, { ord = ord }) end, zeros), zeros)
  end
  t:close(slope(function(x) return linalg.norm(x, 0, { ord = 0.5 }) end, T { 0, 4 }), { 0, 1 })
  t:close(slope(function(x) return x:std(1) end, T { { 2, 2 }, { 1, 3 } }), { { 0, 0 }, { -0.5, 0.5 } })
  t:equal(slope(function(x) return x:atan2(x * 2) end, zeros), zeros)
  t:equal(slope(function(x) return (x * x):sum():sqrt() ^ 2 end, zeros), zeros)
end)

test.case("a line of -inf passes no gradient", function(t)
  local x = T { { 0, 0 }, { -INF, -INF } }
  t:close(slope(function(v) return v:logsumexp(1) end, x), { { 0.5, 0.5 }, { 0, 0 } })
  t:close(slope(function(v) return v:exp():sum(1):log():logsumexp() end, x), { { 0.5, 0.5 }, { 0, 0 } })
end)

test.case("the branch that where does not choose passes no NaN", function(t)
  for _, dtype in ipairs { "f32", "bf16", "f16" } do
    t:equal(slope(function(x) return tl.where(x:gt(0), x:sqrt(), 0) end, T({ -1, 0, 4 }, dtype)), { 0, 0, 0.25 })
    t:equal(slope(function(p) return tl.where(p:eq(0), 0, p * (p:log() - 1)) end, T({ 0, 1 }, dtype)), { 0, 0 })
    t:equal(slope(function(x) return tl.where(x:lt(20), x:exp():log1p(), x) end, T({ 0, 200 }, dtype)), { 0.5, 1 })
  end
  t:equal(slope(tl.sqrt, T { -1, 0 }), { NAN, INF })
end)

test.case("categorical does not depend on an offset", function(t)
  local function draw(logits)
    tl.random.seed(3)
    return tl.random.categorical(T(logits):broadcast_to { 200, #logits })
  end
  t:equal(draw { 1e9, 1e9, 1e9 }, draw { 0, 0, 0 })
  t:equal(draw { -2 ^ 23, -2 ^ 23 + 1 }, draw { 0, 1 })
  t:equal(draw { INF, 0, INF }, draw { 0, -INF, 0 })
  t:fails("no class can be drawn", draw, { -INF, -INF })
  t:fails("no class can be drawn", draw, { 0, NAN })
end)

-- Counting

test.case("a Lua number counts past 2^24 in a loop", function(t)
  local start, stop = 2 ^ 24 - 1, 2 ^ 24 + 7
  local function count(going, advance)
    return tl.while_loop(function(s) return going(s.i):logical_and(s.steps:lt(100)) end,
      function(s) return { i = advance(s.i), steps = s.steps + 1 } end, { i = start, steps = 0 })
  end
  local function before_stop(i) return i:lt(stop) end
  local function next_number(i) return i + 1 end
  t:equal(count(before_stop, next_number), { i = T(stop), steps = T(8) })
  t:equal(tl.jit(count)(before_stop, next_number).steps, 8)
  t:equal(count(function(i) return i:ne(T(stop, "i32")) end, next_number).steps, 8)
  t:equal(count(before_stop, function(i) return tl.where(i:gt(0), i + 1, i) end).steps, 8)
  t:equal(count(before_stop, function(i) return tl.cond(i:gt(0), next_number, tl.neg, i) end).steps, 8)
  t:equal(count(before_stop, function(i) return (tl.scan(next_number, i, nil, { length = 2 })) end).steps, 4)
  local _, seen = tl.scan(function(i) return i + 1, i:cast("i32") end, start, nil, { length = 4 })
  t:equal(seen, tl.arange(start, start + 4))
end)

test.case("a counter survives an export", function(t)
  local function steps(x)
    local function going(s) return s.i:lt(2 ^ 24 + 4):logical_and(s.x:lt(100)) end
    return tl.while_loop(going, function(s) return { i = s.i + 1, x = s.x + 1 } end, { i = 2 ^ 24 - 2, x = x }).x
  end
  t:equal(exported(steps, T(0)), 6)
end)

test.case("a Lua number in a loop is an f32 beside tensors", function(t)
  local traces = 0
  local last = tl.scan(function(s, x)
    traces = traces + 1
    t:equal({ s.i:dtype(), (s.i + 1):dtype(), (x * s.i):dtype() }, { "f32", "f32", "f32" })
    return { i = s.i + 1, total = s.total + x * s.i, noise = s.noise + tl.random.uniform {} * 0 }
  end, { i = 0, total = 0.5, noise = 0 }, T { 1, 2, 3 })
  t:equal({ traces, last }, { 1, { i = T(3), total = T(8.5), noise = T(0) } })
  t:fails({ "f32[]", "f32[2]" }, tl.scan, function(c) return c + T { 1, 2 } end, 0, nil, { length = 2 })
end)

test.case("arange leaves out its stop", function(t)
  for tenths = 1, 40 do
    for _, start in ipairs { 0, 1, -2.3, 1000 } do
      t:equal({ start, tenths, tl.arange(start, start + tenths / 10, 0.1):size() }, { start, tenths, tenths })
    end
  end
  t:close(tl.arange(1.3, 1, -0.1), { 1.3, 1.2, 1.1 })
  t:equal({ tl.arange(0, 1e-20, 0.5):size(), tl.arange(0, 1.000001, 0.5):size() }, { 1, 3 })
  t:fails("299 does not fit in u8", tl.arange, 300, { dtype = "u8" })
end)

-- Matrices

test.case("a singular matrix has no inverse", function(t)
  local function all_nan(x) return x:isnan():all():item() end
  for _, dtype in ipairs { "f32", "f64" } do
    local counting = tl.arange(1, 10, { dtype = dtype }):reshape { 3, 3 }
    local singular = { counting, counting / 10, counting * 1e20 }
    for side = 2, 40, 3 do
      local factor = tl.random.randint({ side, side - 1 }, -9, 10):cast(dtype)
      table.insert(singular, factor:matmul(factor:transpose()))
    end
    for i, a in ipairs(singular) do
      t:equal({ dtype, i, all_nan(linalg.inv(a)), all_nan(linalg.solve(a, a[0])) }, { dtype, i, true, true })
    end
    assert(all_nan(exported(linalg.inv, counting)))
    assert(all_nan(linalg.cholesky(T({ { 2, 2, 2 }, { 2, 5, 8 }, { 2, 8, 14 } }, dtype))))
  end
end)

test.case("a badly scaled matrix has one", function(t)
  near(t, linalg.inv(T { { 1e-20, 0 }, { 0, 1 } }), { { 1e20, 0 }, { 0, 1 } })
  local close_rows = T { { 1e10, 1e10 }, { 1e-10, 1.001e-10 } }
  near(t, linalg.solve(close_rows, T { 2e10, 2.001e-10 }), { 1, 1 }, 1e-3)
  local steep = tl.eye(40) - tl.ones { 40, 40 }:tril(-1) -- Its condition number is 2^40.
  near(t, linalg.inv(steep)[{ -1, 0 }], 2 ^ 38)
  local places = tl.arange(10, { dtype = "f64" })
  local hilbert = 1 / (places:unsqueeze(1) + places + 1)
  near(t, linalg.inv(hilbert)[{ 0, 0 }], 100, 1e-3)
end)

test.case("a global norm is right wherever it fits", function(t)
  local optim, split = tl.optim, tl.mesh("x=2"):spec("x")
  for _, size in ipairs { 1e-30, 1, 1e20, 5e37 } do
    local tree = { T { 1, 2 } * size, (T { 2, 4 } * size):shard(split) }
    near(t, optim.global_norm(tree), 5 * size)
    near(t, tl.jit(optim.global_norm)(tree), 5 * size)
    near(t, tl.grad(optim.global_norm)(tree), { { 0.2, 0.4 }, { 0.4, 0.8 } })
  end
  near(t, exported(optim.global_norm, T { 3e20, 4e20 }), 5e20)
  near(t, (optim.clip_by_global_norm({ T { 3e20 }, T(4e20) }, 1)), { { 0.6 }, 0.8 })
  t:equal(tl.grad(optim.global_norm)(T { 0, 0 }), T { 0, 0 })
  t:equal({ optim.global_norm { T(3, "bf16"), T(4) }, optim.global_norm { T(3, "f64"), T(4) } }, { T(5), T(5, "f64") })
end)

test.case("a row is normalised though its squares overflow", function(t)
  local unit = { 3 / math.sqrt(12.5), 4 / math.sqrt(12.5) }
  local split = T({ 3e30, 4e30 }):shard(tl.mesh("x=2"):spec("x"))
  for _, x in ipairs { split, T({ 3e200, 4e200 }, "f64") } do
    near(t, x:rms_norm(), unit)
    near(t, x:layer_norm(), { -1, 1 })
  end
  near(t, exported(tl.rms_norm, T { 3e20, 4e20 }), unit)
  near(t, slope(tl.rms_norm, split) * 1e30, slope(tl.rms_norm, T { 3, 4 }), 1e-4)
  near(t, T({ 3e-4, 4e-4 }):shard(split:dist_attr()):rms_norm(), T { 3e-4, 4e-4 } / math.sqrt(12.5e-8 + 1e-5))
end)

test.case("the slope of gelu is 0 or 1 far from 0", function(t)
  for _, approximate in ipairs { false, true } do
    local function gelu(x) return x:gelu { approximate = approximate } end
    t:equal(slope(gelu, T { -3e38, -1e20, 1e20, 3e38 }), { 0, 0, 1, 1 })
  end
end)

test.case("integers keep their values in a product with narrow floats", function(t)
  local counts, half = T({ { 70000 } }, "i32"), T({ { 0.5 } }, "f16")
  local want = T({ { 35000 } }, "f16")
  t:equal({ counts:matmul(half), tl.einsum("ij,jk", half, counts) }, { want, want })
  t:equal(tl.conv2d(counts:reshape { 1, 1, 1, 1 }, half:reshape { 1, 1, 1, 1 }):reshape { 1, 1 }, want)
  t:equal(T({ 257, -256 }, "i16"):matmul(tl.ones({ 2 }, "bf16")), T(1, "bf16"))
  t:equal(slope(function(w) return (counts:matmul(w) / 4) end, half), T({ { 17500 } }, "f16"))
end)
