-- Integers give the right answer or an error, where a script cannot have meant them to wrap around.
local test = require "tl.test"
test.suite { name = "integers", disable = { "gpu", "tpu" } }

local T = tl.tensor
local function u8(data) return T(data, "u8") end
local function i32(data) return T(data, "i32") end

test.case("arithmetic with a Lua number widens a small integer", function(t)
  local extremes = { u8 = { 0, 255 }, i8 = { -128, 127 }, u16 = { 0, 65535 }, i16 = { -32768, 32767 } }
  local formulas = {
    function(x) return x + 200 end, function(x) return x - 128 end, function(x) return 1 - x end,
    function(x) return x * 65535 end, function(x) return -3 * x end, function(x) return x ^ 2 end,
    function(x) return x ^ 3 end, function(x) return x + 2 ^ 40 end, function(x) return -x + 255 end,
  }
  for dtype, values in pairs(extremes) do
    for _, f in ipairs(formulas) do
      t:equal(f(T(values, dtype)), { f(values[1]), f(values[2]) })
      t:equal(tl.jit(f)(T(values, dtype)), f(T(values, dtype)))
    end
    t:equal(T(values, dtype):floor_div(-1), { -values[1], -values[2] })
  end
  t:equal((u8 { 0, 100, 200 } - 128.0) / 128.0, T { -1, -0.21875, 0.5625 })
  t:equal({ u8(1) + 1, T(2, "u16") * 65535, 2 ^ u8(100) }, { i32(2), T(131070, "i64"), T(2 ^ 100, "f64") })
end)

test.case("what cannot overflow keeps its dtype", function(t)
  local x = u8(200)
  t:equal({ x % 16, x:floor_div(16), x:clip(0, 100), x:right_shift(4) }, { u8(8), u8(12), u8(100), u8(12) })
end)

test.case("arithmetic between small integers keeps their dtype, or fails", function(t)
  local three, five = u8 { 3, 200 }, u8 { 5, 200 }
  t:equal({ five - three, u8(15) * u8(17), u8(2) ^ u8(7) }, { u8 { 2, 0 }, u8(255), u8(128) })
  t:equal(T(-127, "i8"):abs(), T(127, "i8"))
  t:fails("would wrap around to 254", tl.sub, three, five)
  for _, f in ipairs { tl.add, tl.mul, tl.pow, tl.jit(tl.add) } do t:fails("does not fit in u8", f, three, five) end
  t:fails("does not fit in i8", tl.abs, T(-128, "i8"))
  t:fails("does not fit in u8", tl.index_add, three, { 1, 1 }, u8(50))
  t:equal(T(2 ^ 32 - 1, "u32") * T(3, "u32") + 4, T(1, "u32")) -- Hashes rely on this.
end)

test.case("sums and products of small integers are wide", function(t)
  local x = u8 { 200, 200 }
  t:equal({ x:cumsum(), x:cumprod() }, { T({ 200, 400 }, "u32"), T({ 200, 40000 }, "u32") })
  t:equal({ x:matmul(x), tl.einsum("i->", x) }, { T(80000, "u32"), T(400, "u32") })
  t:equal(tl.full({ 2 ^ 17 }, 65535, "u16"):sum(), T(2 ^ 17 * 65535, "u64"))
  local least = tl.full({ 4 }, -2 ^ 15, "i16")
  t:equal(least:matmul(least), T(2 ^ 32, "i64"))
  local image = T({ { { { -100, 100 } } } }, "i8")
  t:equal(image:conv2d(image), i32 { { { { 20000 } } } })
  t:equal(tl.zeros({ 1 }, "u8"):index_add(tl.zeros({ 300 }, "i32"), 1), i32 { 300 })
  t:equal(i32 { 1 }:index_add({ 0 }, 0.5), T { 1.5 })
end)

test.case("an integer tensor stores only what it holds", function(t)
  local x = u8 { 1, 2 }
  t:equal(x:update_slice(x[{ { 1, 2 } }] + 1, { 0 }), u8 { 3, 2 })
  t:fails("256 does not fit in u8", tl.update_slice, x, i32 { 256 }, { 0 })
  t:fails("-1 does not fit in u8", tl.jit(tl.put_along), x, i32 { 0 }, i32 { -1 }, 0)
  t:fails("0.5 does not fit in u8", tl.put_along, x, i32 { 0 }, T { 0.5 }, 0)
  t:fails("0.5 does not fit in u8", tl.pad, x, { { 1, 0 } }, 0.5)
end)

test.case("division by zero and negative powers are errors", function(t)
  for _, f in ipairs { tl.floor_div, tl.mod, tl.jit(tl.mod) } do
    t:fails("cannot divide an integer by 0", f, i32 { 7 }, 0)
    t:fails("cannot divide an integer by 0", f, i32 { 7, 7 }, i32 { 1, 0 })
  end
  t:fails("no negative powers", tl.pow, 2, -tl.arange(3))
  t:fails("no negative powers", tl.pow, i32 { 2 }, -1)
end)

test.case("a padding label is no class", function(t)
  t:fails("index -100 is out of range", tl.one_hot, i32 { 1, -100 }, 200)
  t:fails("index -1 is out of range", tl.one_hot, -1, 3)
end)

test.case("a box at a known place must fit", function(t)
  local x = tl.arange(4)
  t:equal(x:dynamic_slice({ -2 }, { 2 }), { 2, 3 })
  t:fails("out of range", tl.dynamic_slice, x, { 3 }, { 2 })
  t:fails("out of range", tl.update_slice, x, i32 { 7, 7 }, { -5 })
end)

test.case("a total of 32-bit integers does not wrap around", function(t)
  local split = i32({ 2e9, 2e9 }):shard(tl.mesh("x=2"):spec("x"))
  for _, total in ipairs { tl.sum, tl.cumsum, tl.prod, tl.cumprod } do
    t:fails("does not fit in i32", total, i32 { 2e9, 2e9 })
    t:fails("does not fit in i32", tl.jit(total), split)
    t:fails("does not fit in u32", total, T({ 3e9, 3e9 }, "u32"))
  end
  t:fails("does not fit in u32", tl.prod, u8 { 255, 255, 255, 255, 255 })
  t:equal({ i32({ 2e9, 2e9, -2e9 }):sum(), tl.arange(100000):cast("i64"):sum() }, { i32(2e9), T(4999950000, "i64") })
  t:equal(tl.concat({ tl.full({ 40 }, 2e9, "i32"), i32 { 0 } }):prod(), i32(0))
end)
