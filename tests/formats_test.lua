-- What products cost in each number format.
local test = require "tl.test"
test.suite { name = "formats", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

-- A chip without overheads, on which a matmul of two squares of 1000 takes 2 ms in 16 bits.
local ROUND = {
  kind = "tpu", tile = 1, torus_axes = 1, memory = 16e9, memory_bandwidth = 1e15,
  flops = 1e12, flops_f64 = 1e10, flops_f32 = 1e11, flops_tf32 = 5e11, flops_fp8 = 2e12, flops_int8 = 2.5e12,
  flops_fp4 = 4e12, link_bandwidth = 1e9, network_bandwidth = 1e9, host_bandwidth = 1e9,
  matmul_efficiency = 1, memory_efficiency = 1, kernel_latency = 0, unhidden = 0,
}
tl.define_chip("arithmetic", ROUND)
-- On this one only bytes cost time: a millisecond for each megabyte.
tl.define_chip("bytes", { like = "arithmetic", flops = 1e20, flops_f32 = 1e20, flops_fp8 = 1e20, flops_fp4 = 1e20,
  memory_bandwidth = 1e9 })

local function milliseconds(chip, f, ...) return 1e3 * tl.simulate({ backend = chip .. "_1" }, f, ...).step_seconds end
local function square(dtype) return tl.abstract({ 1000, 1000 }, dtype) end
local function product(precision) return function(x, w) return x:matmul(w, { precision = precision }) end end
local NEARLY = { rtol = 1e-3 }

test.case("the rate goes by dtype", function(t)
  for dtype, want in pairs { bf16 = 2, f16 = 2, f32 = 20, f64 = 200, f8e4m3 = 1, i8 = 0.8, i32 = 20 } do
    local got = milliseconds("arithmetic", product(), square(dtype), square(dtype))
    t:close({ [dtype] = got }, { [dtype] = want }, NEARLY)
  end
end)

test.case("a precision raises the rate, and never lowers it", function(t)
  for precision, want in pairs { tf32 = 4, f32_fast = 4, fp8 = 1, int8 = 0.8, fp4 = 0.5 } do
    t:close(milliseconds("arithmetic", product(precision), square("f32"), square("f32")), want, NEARLY)
  end
  t:close(milliseconds("arithmetic", product("tf32"), square("bf16"), square("bf16")), 2, NEARLY)
end)

test.case("the gradient of each kind of product has its precision", function(t)
  local groups = tl.abstract({ 1000, 1 }, "i32")
  local fp8 = { precision = "fp8" }
  for _, multiply in ipairs {
    function(x, w) return x:matmul(w, fp8) end,
    function(x, w) return tl.einsum("ti,oi->to", x, w, fp8) end,
    function(x, w, g) return tl.grouped_matmul(x:unsqueeze(1), w:unsqueeze(0), g, fp8) end,
  } do
    local function step(p, g) return tl.grad(function(q) return multiply(q.x, q.w, g):sin():sum() end)(p) end
    t:close(milliseconds("arithmetic", step, { x = square("bf16"), w = square("bf16") }, groups), 3, NEARLY)
  end
end)

test.case("a precision changes no value here", function(t)
  local x, w = tl.random.normal { 5, 7 }, tl.random.normal { 7, 3 }
  t:equal(product("fp4")(x, w), x:matmul(w))
end)

test.case("an unknown precision is refused", function(t)
  local ok, message = pcall(product("fp9"), tl.ones { 2, 2 }, tl.ones { 2, 2 })
  t:equal({ ok, message:find('unknown precision "fp9"', 1, true) ~= nil }, { false, true })
end)

test.case("factors are read in their format, and only the first is rounded on the way", function(t)
  local x = square("bf16")
  local result, rounding = 2, 2 + 1
  t:close(milliseconds("bytes", product(), x, x), 2 + 2 + result, NEARLY)
  t:close(milliseconds("bytes", product("fp8"), x, x), rounding + 1 + 1 + result, NEARLY)
  t:close(milliseconds("bytes", product("fp8"), x, square("f8e4m3")), rounding + 1 + 1 + result, NEARLY)
  t:close(milliseconds("bytes", product(), x, square("f8e4m3")), 2 + 1 + result, NEARLY)
end)

test.case("a weight of 4 bits takes 4.5 in memory and in time", function(t)
  local x, weights = tl.abstract({ 1, 3200 }, "bf16"), 3200 * 1600
  local codes, scales = tl.abstract({ 100, 100, 4, 16 }, "u32"), tl.abstract({ 100, 100, 16 }, "bf16")
  local function decode(a, b, c) return tl.quantized_matmul(a, b, c, { precision = "fp4" }) end
  local r = tl.simulate({ backend = "bytes_1" }, decode, x, codes, scales)
  t:close({ r.peak_bytes, 1e9 * r.step_seconds }, { weights * 4.5 / 8, weights * 4.5 / 8 }, { rtol = 0.01 })
end)

test.case("attention streams a cache in its own dtype, and keeps no wide copy", function(t)
  local q = tl.abstract({ 1, 1, 1, 100 }, "bf16")
  for dtype, megabytes in pairs { bf16 = 4, f8e4m3 = 2 } do
    local cache = tl.abstract({ 1, 1, 10000, 100 }, dtype)
    local r = tl.simulate({ backend = "bytes_1" }, tl.attention, q, cache, tl.abstract(cache:shape(), dtype))
    t:close({ 1e3 * r.step_seconds, r.peak_bytes / 1e6 }, { megabytes, megabytes }, NEARLY)
  end
end)

test.case("a chip that lacks a format takes the next wider one, and says so", function(t)
  local x = tl.abstract({ 8192, 8192 }, "bf16")
  local function on(backend, precision) return tl.simulate({ backend = backend }, product(precision), x, x) end
  t:equal(on("a100_1", "fp4").step_seconds, on("a100_1").step_seconds)
  t:equal(on("h100_1", "fp4").step_seconds, on("h100_1", "fp8").step_seconds)
  t:equal(on("h100_1", "fp4").notes, { "this chip has no fp4, so such products are priced in fp8" })
  t:equal(#on("b200_1", "fp4").notes, 0)
end)

test.case("an imported product of f32 is priced at its precision, and exported with it", function(t)
  local exported = tl.trace(product(), square("f32"), square("f32")):stablehlo()
  local function on(backend, precision)
    local f = tl.stablehlo.parse((exported:gsub("HIGHEST", precision)))
    assert(tl.trace(f, square("f32"), square("f32")):stablehlo():find("[" .. precision .. ",", 1, true))
    return 2e9 / tl.simulate({ backend = backend }, f, square("f32"), square("f32")).step_seconds
  end
  t:equal({ on("a100_1", "HIGHEST") < 19.5e12, on("a100_1", "HIGH") > 60e12 }, { true, true })
  t:equal(on("a100_1", "DEFAULT"), on("a100_1", "HIGH"))
  t:equal(on("tpu_v5p_1", "DEFAULT") > 1.5 * on("tpu_v5p_1", "HIGH"), true)
end)
