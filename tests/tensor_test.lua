-- Promotion and edge cases follow jax.numpy.
local test, support = require "tl.test", require "support"
support.suite("tensor")

local T, INF, NAN = tl.tensor, math.huge, 0 / 0
local function i32(data) return T(data, "i32") end

test.case("constructors", function(t)
  t:equal({ T(1):dtype(), T { true }:dtype() }, { "f32", "bool" })
  t:equal({ T({}):shape(), T({ {}, {} }):shape() }, { { 0 }, { 2, 0 } })
  t:equal(tl.zeros({ 2 }, "u8"), T({ 0, 0 }, "u8"))
  t:equal(tl.full({ 1, 2 }, 2.5), T { { 2.5, 2.5 } })
  t:equal(tl.ones_like(i32 { 4, 5 }), i32 { 1, 1 })
  t:equal(tl.arange(3), i32 { 0, 1, 2 })
  t:equal(tl.arange(5, 0, -2), i32 { 5, 3, 1 })
  t:equal(tl.arange(0, 1, 0.25), T { 0, 0.25, 0.5, 0.75 })
  t:equal(tl.arange(3, 1):shape(), { 0 })
  t:equal(tl.linspace(-1, 1, 5), T { -1, -0.5, 0, 0.5, 1 })
  t:equal(tl.linspace(2, 3, 1), { 2 })
  t:equal(tl.eye(2), T { { 1, 0 }, { 0, 1 } })
  t:equal(tl.from_bytes("Az\255"), T({ 65, 122, 255 }, "u8"))
  t:equal(tl.from_bytes(T({ 1.5, -2 }, "bf16"):bytes(), "bf16"), { 1.5, -2 })
end)

test.case("properties", function(t)
  local x = tl.ones({ 2, 3 }, "f16")
  t:equal({ x:shape(), x:rank(), x:size(), x:size(-1), x:layout(), #x:bytes() }, { { 2, 3 }, 2, 6, 3, { 1, 0 }, 12 })
  t:equal({ T(7):totable(), T({ { true } }):item(), x:device() }, { 7, true, tl.backend():devices()[1] })
  t:equal(x:to("cpu:0"):device(), "cpu:0")
  t:equal(tostring(i32 { 1, 2 }):match("%-%- .*"), "-- i32[2] on " .. x:device())
  assert(#tostring(tl.zeros { 300, 300 }) < 1000, "a large tensor is abridged")
end)

test.case("every dtype holds its extremes", function(t)
  for dtype, values in pairs {
    bool = { false, true }, i8 = { -128, 127 }, i16 = { -32768, 32767 }, i32 = { -2 ^ 31, 2 ^ 31 - 1 },
    i64 = { -2 ^ 63, 2 ^ 53 }, u8 = { 0, 255 }, u16 = { 0, 65535 }, u32 = { 0, 2 ^ 32 - 1 }, u64 = { 0, 2 ^ 63 },
    f16 = { 2 ^ -24, 65504 }, bf16 = { 2 ^ -126, 2 ^ 127 }, f32 = { 2 ^ -126, 2 ^ 127 }, f64 = { 2 ^ -1022, 2 ^ 1023 },
  } do
    t:equal({ T(values, dtype):dtype(), T(values, dtype):flip(0):totable() }, { dtype, { values[2], values[1] } })
  end
end)

test.case("promotion", function(t)
  local sums = [[
    bool+i8=i8 i8+u8=i16 u8+u16=u16 i16+u16=i32 i32+u32=i64 i64+f16=f16 i32+bf16=bf16 f16+bf16=f32
    f32+f64=f64 i32+f32=f32 bool+f16=f16 bool+bool=bool]]
  for a, b, want in sums:gmatch("(%w+)%+(%w+)=(%w+)") do
    t:equal({ a, b, (tl.ones({}, a) + tl.ones({ 1 }, b)):dtype() }, { a, b, want })
  end
  t:equal(T({ 1 }, "bf16") * 2.5, T({ 2.5 }, "bf16"))
  t:equal(T({ 250 }, "u8") + 10, i32 { 260 })
  t:equal(i32 { 3 } * 0.5, T { 1.5 })
  t:equal(i32 { 7 } / i32 { 2 }, T { 3.5 })
  t:equal(2 ^ i32 { 3, 0 }, i32 { 8, 1 })
  t:equal(T { true, true, false }:sum(), i32(2))
  t:equal(i32 { 1, 2 }:mean(), T(1.5))
  t:equal(i32 { 4 }:sqrt(), T { 2 })
  t:equal(tl.where(T { true, false }, 1.5, i32 { 7, 8 }), T { 1.5, 8 })
  t:equal(tl.concat({ i32 { 1 }, T { 2.5 } }, 0), T { 1, 2.5 })
end)

test.case("casts", function(t)
  t:equal(T { -1.9, 2.9, NAN, INF, -INF }:cast("i32"), { -1, 2, 0, 2 ^ 31 - 1, -2 ^ 31 })
  t:equal(T { 0, -0.5, NAN }:cast("bool"), { false, true, true })
  t:equal(i32 { 257, -1 }:cast("u8"), { 1, 255 })
  t:equal(T { 257, 259, 1e5 }:cast("bf16"):totable(), { 256, 260, 99840 })
  t:equal(T { 2049, 1e5 }:cast("f16"):totable(), { 2048, INF })
end)

test.case("division", function(t)
  local a, b = i32 { 7, -7, 7, -7 }, i32 { 2, 2, -2, -2 }
  t:equal({ a % b, a:floor_div(b) }, { { 1, 1, -1, -1 }, { 3, -4, -4, 3 } })
  t:equal({ a:rem(b), a:div(b) }, { { 1, -1, 1, -1 }, { 3, -3, -3, 3 } })
  t:equal({ a:div(0), a:rem(0) }, { { -1, -1, -1, -1 }, { 7, -7, 7, -7 } })
  t:equal({ i32(-2 ^ 31):div(-1), i32(-2 ^ 31):rem(-1) }, { -2 ^ 31, 0 })
  t:equal(T { 1, -1, 0 } / 0, { INF, -INF, NAN })
  t:equal(T { 5.5, -5.5 } % 2, { 1.5, 0.5 })
  t:equal({ T { 1, -1, 0 }:floor_div(0), T { 1, -1 }:floor_div(INF) }, { { INF, -INF, NAN }, { 0, -1 } })
  t:equal(T { 5.5, -5.5 }:floor_div(2), { 2, -3 })
end)

test.case("edges of floats", function(t)
  t:equal(T { 0.5, 1.5, 2.5, -0.5, -3.5 }:round(), { 0, 2, 2, 0, -4 })
  t:equal(T { -2, 0, NAN }:sign(), { -1, 0, NAN })
  t:equal(T { 1, NAN }:maximum(T { NAN, 2 }), { NAN, NAN })
  t:equal({ T { 1, NAN, 3 }:max(), T { 1, NAN, 3 }:argmax(0) }, { NAN, 1 })
  t:equal(T { 0, -1, INF }:log(), { -INF, NAN, INF })
  t:equal(T { -200, 200 }:sigmoid(), { 0, 1 })
  t:close({ T(1e-8):tanh(), T(1e-8):expm1(), T(1e-8):log1p() }, { 1e-8, 1e-8, 1e-8 }, { atol = 0 })
  t:equal({ T { -INF, -INF }:logsumexp(), T { 1000, -INF }:logsumexp() }, { -INF, 1000 })
  t:equal(T { 1000, 1000, -INF }:softmax(0), { 0.5, 0.5, 0 })
  t:equal(T { 0, -2, -2 } ^ T { 0, 3, 0.5 }, { 1, -8, NAN })
  t:equal({ T { NAN }:eq(NAN), T { NAN }:ne(NAN) }, { { false }, { true } })
end)

test.case("reductions", function(t)
  local x = T { { 1, 5, 5 }, { 4, 2, 0 } }
  t:equal({ x:sum(), x:sum(0), x:prod(-1) }, { 17, { 5, 7, 5 }, { 25, 0 } })
  t:equal(x:max({ 0, 1 }, { keepdims = true }), { { 5 } })
  t:equal({ x:argmax(1), x:argmin(0) }, { i32 { 1, 0 }, i32 { 0, 1, 1 } })
  t:close({ x:var(1), x:std(1, { ddof = 1 }) }, { { 32 / 9, 8 / 3 }, { 2.309401, 2 } })
  t:equal({ x:var(1, { ddof = 3 }), x:std(1, { ddof = 4 }) }, { { NAN, NAN }, { NAN, NAN } })
  t:equal({ x:cumsum(1), x:cumprod(0) }, { { { 1, 6, 11 }, { 4, 6, 6 } }, { { 1, 5, 5 }, { 4, 10, 0 } } })
  t:equal({ x:gt(0):all(1), x:gt(4):any(0) }, { { true, false }, { false, true, true } })
  local empty = tl.zeros { 0 }
  t:equal({ empty:sum(), empty:prod(), empty:mean(), empty:all(), empty:any() }, { 0, 1, NAN, true, false })
end)

test.case("16-bit floats accumulate in f32", function(t)
  local ones = tl.ones({ 4096 }, "bf16")
  t:equal({ ones:sum(), ones:matmul(ones), ones:cumsum(0)[-1] }, { T(4096, "bf16"), T(4096, "bf16"), T(4096, "bf16") })
  t:equal(ones[{ { 0, 257 } }]:matmul(ones[{ { 0, 257 } }], { dtype = "f32" }), T(257))
  local split = support.line():spec("x")
  t:equal(T({ 6e4, 6e4, 0, 0, -6e4, -6e4 }, "f16"):shard(split):sum(), T(0, "f16"))
  t:equal(T({ 256, 1, 0, 0, -256, 0 }, "bf16"):shard(split):sum(), T(1, "bf16"))
  t:equal(tl.cross_entropy(tl.zeros({ 1, 2 }, "f16"), i32 { 0 }):dtype(), "f32")
end)

test.case("a key holds one tensor of indices at most", function(t)
  local x = tl.arange(6):reshape { 2, 3 }
  t:equal(x[{ i32(1), i32 { 2, 0 } }], { 5, 3 })
  t:fails("one tensor of indices", tl.index, x, { i32 { 0, 1 }, i32 { 2, 0 } })
end)

test.case("order", function(t)
  local x = T { 2, NAN, 1, 2, -INF }
  t:equal({ x:sort(0), x:argsort(0) }, { { -INF, 1, 2, 2, NAN }, { 4, 2, 0, 3, 1 } })
  t:equal(x:argsort(0, { descending = true }), { 1, 0, 3, 2, 4 })
  t:equal({ T { 1, 3, 3, 2 }:topk(3) }, { { 3, 3, 2 }, i32 { 1, 2, 3 } })
end)

test.case("shapes", function(t)
  local x = tl.arange(6):reshape { 2, -1 }
  t:equal(x:transpose(), { { 0, 3 }, { 1, 4 }, { 2, 5 } })
  t:equal({ x:unsqueeze { 0, -1 }:shape(), x:unsqueeze(1):squeeze():shape() }, { { 1, 2, 3, 1 }, { 2, 3 } })
  t:equal(x:split({ 1, 2 }, 1), { { { 0 }, { 3 } }, { { 1, 2 }, { 4, 5 } } })
  t:equal(tl.stack({ x[0], x[1] }, -1), { { 0, 3 }, { 1, 4 }, { 2, 5 } })
  t:equal({ x[0]:pad({ { 1, 2 } }, 9), x[0]:roll(-4, 0) }, { { 9, 0, 1, 2, 9, 9 }, { 1, 2, 0 } })
  t:equal(x[1]:tile { 2, 2 }, { { 3, 4, 5, 3, 4, 5 }, { 3, 4, 5, 3, 4, 5 } })
  t:equal({ x:tril(), x:triu(1) }, { { { 0, 0, 0 }, { 3, 4, 0 } }, { { 0, 1, 2 }, { 0, 0, 5 } } })
  t:equal((tl.zeros { 0, 1 } + tl.ones { 3 }):shape(), { 0, 3 })
end)

test.case("indexing counts from 0, and ranges are clamped", function(t)
  local x = tl.arange(12):reshape { 3, 4 }
  t:equal({ x[-1], x[{ 0, { 1, -1 } }], x[{ {}, 2 }] }, { { 8, 9, 10, 11 }, { 1, 2 }, { 2, 6, 10 } })
  t:equal({ x[0]:slice(0, -99, 99, 2), x[0]:slice(0, 3, 1), x[0]:slice(0, 3, 0, -1) }, { { 0, 2 }, {}, { 3, 2, 1 } })
  t:equal(x:take(i32 { -1, 0 }, 1), { { 3, 0 }, { 7, 4 }, { 11, 8 } })
  t:equal(x:take_along(i32 { { 1 }, { 0 }, { 3 } }, 1), { { 1 }, { 4 }, { 11 } })
  t:equal(x[0]:put_along(i32 { 2 }, i32 { 9 }, 0), { 0, 1, 9, 3 })
  t:equal(x[0]:index_add(i32 { 1, 1 }, i32 { 10, 20 }, 0), { 0, 31, 2, 3 })
  t:equal(tl.one_hot(i32 { 2 }, 3), T { { 0, 0, 1 } })
  t:equal(x:dynamic_slice({ i32(9), 1 }, { 1, 2 }), { { 9, 10 } })
  t:equal(x[0]:update_slice(i32 { 7, 7 }, { i32(3) }), { 0, 1, 7, 7 })
end)

test.case("matmuls, convolutions and pooling", function(t)
  local a, v = T { { 1, 2 }, { 3, 4 } }, T { 1, 10 }
  t:equal({ a:matmul(v), v:matmul(a), v:matmul(v) }, { { 21, 43 }, { 31, 42 }, 101 })
  t:equal({ tl.einsum("ii", a), tl.einsum("i,j->ji", v, a[0]) }, { 5, { { 1, 10 }, { 2, 20 } } })
  t:equal(tl.zeros { 1, 0 }:matmul(tl.zeros { 0, 2 }), { { 0, 0 } })
  local image = a:reshape { 1, 1, 2, 2 }
  t:equal(tl.conv2d(image, tl.ones { 1, 1, 2, 2 }, { padding = 1 })[{ 0, 0 }],
    { { 1, 3, 2 }, { 4, 10, 6 }, { 3, 7, 4 } })
  t:equal({ image:max_pool2d(2):item(), image:avg_pool2d(2):item() }, { 4, 2.5 })
end)

test.case("attention's masks", function(t)
  local q, k, v = tl.zeros { 1, 1, 2, 1 }, tl.zeros { 1, 1, 3, 1 }, T { 2, 4, 9 }:reshape { 1, 1, 3, 1 }
  t:close(tl.attention(q, k, v, { causal = true }):squeeze(), { 3, 5 })
  t:close(tl.attention(q, k, v, { mask = T { { false, false, false }, { false, false, true } } }):squeeze(), { 0, 9 })
end)

test.case("abstract tensors take no memory", function(t)
  local y = tl.abstract({ 2 ^ 20, 2 ^ 20 }, "bf16"):matmul(tl.abstract({ 2 ^ 20, 8 }, "bf16")):sum(0)
  t:equal({ y:shape(), y:dtype(), y:device() }, { { 8 }, "bf16" })
  t:fails("has no values", y.totable, y)
end)

test.case("allclose", function(t)
  t:equal(tl.allclose(T { 1, INF }, T { 1 + 1e-6, INF }), true)
  t:equal({ tl.allclose(T { 1 }, T { 1.001 }), tl.allclose(T(NAN), T(NAN)), tl.allclose(1, INF) },
    { false, false, false })
  t:equal(tl.allclose(T { 1, 1.001 }, 1, { atol = 0.01 }), true)
  t:equal(tl.allclose(tl.ones { 5 }:shard(support.line():spec("x")):sum(), 5), true)
end)
