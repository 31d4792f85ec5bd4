-- The 8-bit floats, where their few bits and short range could show on the way to a result that fits.
local test, support = require "tl.test", require "support"
support.suite("float8")

local T, huge = tl.tensor, math.huge

local function for_both(name, body)
  for _, dtype in ipairs { "f8e4m3", "f8e5m2" } do
    test.case(name .. ", " .. dtype, function(t) body(t, dtype) end)
  end
end

test.case("casts round to nearest even, once", function(t)
  local x = T({ 1.0625, 1.0625 + 2 ^ -40, 464, 465, -2 ^ -10, 2 ^ -9, huge }, "f64")
  t:equal(x:cast("f8e4m3"):bytes(), "\56\57\126\127\128\1\127")
  t:equal(T({ 1.125, 61439, 61440, -huge }):cast("f8e5m2"):bytes(), "\60\123\124\252")
  t:equal(T({ 1000, -17 }, "i32"):cast("f8e5m2"):cast("i32"), { 1024, -16 })
end)

for_both("every value goes through the wider floats and back", function(t, dtype)
  local every = tl.from_bytes(tl.arange(256):cast("u8"):bytes(), dtype)
  for _, wider in ipairs { "f16", "bf16", "f32", "f64" } do
    t:equal(every:cast(wider):cast(dtype), every)
    t:equal(every:cast(wider):totable(), every:totable())
  end
end)

for_both("sums and products accumulate in f32", function(t, dtype)
  local ones = tl.ones({ 4096 }, dtype)
  t:equal((ones / 16):sum(), T(256, dtype))
  t:equal(ones:mean(), T(1, dtype))
  t:equal((ones / 16):cumsum()[-1], T(256, dtype))
  t:equal(ones:matmul(ones / 16), T(256, dtype))
  t:equal(ones:matmul(ones, { dtype = "f32" }), T(4096))
  t:equal(tl.zeros({ 1 }, dtype):index_add(tl.zeros({ 4096 }, "i32"), ones / 16, 0), T({ 256 }, dtype))
  t:equal(tl.linalg.norm(ones * 2), T(128, dtype))
  t:equal(tl.grad(function(w) return (w * ones):mean() end)(T(1, dtype)):dtype(), dtype)
end)

for_both("partial sums on devices do not overflow", function(t, dtype)
  local mesh, largest = support.line(), dtype == "f8e4m3" and 448 or 57344
  local x = T({ largest, largest, 0, 4, -largest, -largest }, dtype)
  local split, ones = x:shard(mesh:spec("x")), tl.ones({ 6 }, dtype)
  t:equal(split:sum(), T(4, dtype))
  t:equal(split:matmul(ones), T(4, dtype))
end)

for_both("a maximum needs no infinity", function(t, dtype)
  local x = T({ -3, -2 }, dtype)
  local split = x:shard(support.line():spec("x"))
  t:equal({ split:max(), split:min(), split:argmax(), (split:topk(1)) }, { -2, -3, 1, { -2 } })
  t:equal({ x:gt(-huge), x:maximum(-huge), x:clip(-huge, huge) }, { { true, true }, x, x })
  t:equal(tl.linalg.norm(x, nil, { ord = huge }), 3)
  local q = tl.ones({ 1, 1, 2, 4 }, dtype)
  t:equal(tl.attention(q, q, q, { causal = true }), q)
end)

test.case("infinity does not fit in f8e4m3", function(t)
  t:fails("does not fit in f8e4m3", tl.where, T { false }, T({ 1 }, "f8e4m3"), -huge)
  t:fails("does not fit in f8e4m3", T, 500, "f8e4m3")
  t:equal(T(-huge, "f8e5m2"):item(), -huge)
end)

test.case("the two together give bf16", function(t)
  t:equal(T(448, "f8e4m3") * T(57344, "f8e5m2"), T(448 * 57344, "bf16"))
end)

for_both("random numbers keep to their range", function(t, dtype)
  local x = tl.random.uniform({ 4096 }, { dtype = dtype })
  t:equal({ x:min():item(), x:max():item() < 1 }, { 0, true })
  t:close(tl.random.normal({ 4096 }, { dtype = dtype }):cast("f32"):std(), 1, { atol = 0.1 })
end)

for_both("files", function(t, dtype)
  local x = T({ 0.5, -448 }, dtype)
  support.with_file(".safetensors", function(path)
    tl.save(path, { x = x })
    t:equal(tl.load(path).x, x)
  end)
  support.with_file(".npy", function(path) t:fails("NumPy has no " .. dtype, tl.save, path, x) end)
end)

for_both("StableHLO, out and in again", function(t, dtype)
  local bias = T({ 0.5, -448, 3 }, dtype)
  local function f(x) return x:matmul(x), x:sum(0) + bias, x:max(), x:softmax() * 1.5, x:sort() end
  local x = support.wave { 3, 3 }:cast(dtype)
  local text = tl.trace(f, x):stablehlo()
  t:equal({ tl.stablehlo.parse(text)(x) }, { f(x) })
end)
