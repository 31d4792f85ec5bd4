-- The ops and forms of StableHLO that JAX does not write. jax_test.go has those that it does.
local test, support = require "tl.test", require "support"
test.suite { name = "stablehlo_ops", disable = { "gpu", "tpu" } }

local wave = support.wave

-- Runs a body on tensors called %a, %b and so on. Its last line defines %y. <2xf32> is short for tensor<2xf32>.
local function run(body, results, ...)
  local params = {}
  for i, x in ipairs { ... } do
    local dtype = x:dtype():gsub("^u", "ui"):gsub("bool", "i1")
    local sizes = table.concat(x:shape(), "x") .. (x:rank() > 0 and "x" or "")
    params[i] = ("%%%s: <%s%s>"):format(string.char(96 + i), sizes, dtype)
  end
  local names = {}
  for i = 0, #results - 1 do names[i + 1] = "%y#" .. i end
  local types = table.concat(results, ", ")
  local text = ("func.func @main(%s) -> (%s) {\n%s\nreturn %s : %s\n}"):format(table.concat(params, ", "), types, body,
    table.concat(names, ", "), types)
  return tl.stablehlo.parse((text:gsub("([^%w_.])(<%w+>)", "%1tensor%2")))(...)
end

local function ints(values) return tl.tensor(values, "i32") end

test.case("constants", function(t)
  local function constant(values, type)
    return run("%y = stablehlo.constant dense<" .. values .. "> : " .. type, { type })
  end
  t:equal(constant("[0xFF800000, -1.5e+00, 3]", "<3xf32>"), { -math.huge, -1.5, 3 })
  t:equal(constant('"0x0100FFFF"', "<2xi16>"), { 1, -1 })
  t:equal(constant('"0x803F"', "<2xbf16>"), { 1, 1 })
  t:equal(constant('"0x05"', "<3xi1>"), { true, false, true })
  t:equal(constant('"0x000100"', "<3xi1>"), { false, true, false })
  t:equal(constant("[[255], [-128]]", "<2x1xi8>"), { { -1 }, { -128 } })
  t:equal(constant("", "<0x3xf32>"):shape(), { 0, 3 })
end)

test.case("tuples, tokens and if", function(t)
  local body = [[
    %token = stablehlo.create_token : !stablehlo.token
    %inner = stablehlo.tuple %b, %token : tuple<<2xf32>, !stablehlo.token>
    %outer = stablehlo.tuple %inner, %c : tuple<tuple<<2xf32>, !stablehlo.token>, <2xf32>>
    %y = "stablehlo.if"(%a) ({
      %0 = stablehlo.get_tuple_element %outer[1] : (tuple<tuple<<2xf32>, !stablehlo.token>, <2xf32>>) -> <2xf32>
      stablehlo.return %0 : <2xf32>
    }, {
      %0 = stablehlo.get_tuple_element %inner[0] : (tuple<<2xf32>, !stablehlo.token>) -> <2xf32>
      stablehlo.return %0 : <2xf32>
    }) : (<i1>) -> <2xf32>]]
  t:equal(run(body, { "<2xf32>" }, tl.tensor(true), tl.tensor { 1, 2 }, tl.tensor { 3, 4 }), { 3, 4 })
  t:equal(run(body, { "<2xf32>" }, tl.tensor(false), tl.tensor { 1, 2 }, tl.tensor { 3, 4 }), { 1, 2 })
end)

test.case("broadcasts", function(t)
  local x = wave { 2, 3 }
  t:equal(run("%y = stablehlo.broadcast_in_dim %a, dims = [2, 0] : (<2x3xf32>) -> <3x4x2xf32>", { "<3x4x2xf32>" }, x),
    x:transpose():unsqueeze(1):broadcast_to { 3, 4, 2 })
  t:equal(run("%y = stablehlo.broadcast %a, sizes = [2] : (<2x3xf32>) -> <2x2x3xf32>", { "<2x2x3xf32>" }, x),
    tl.stack { x, x })
  t:close(run("%y = chlo.broadcast_add %a, %b {broadcast_dimensions = array<i64: 0>}"
    .. " : (<2x3xf32>, <2xf32>) -> <2x3xf32>", { "<2x3xf32>" }, x, tl.tensor { 1, 2 }),
    x + tl.tensor { { 1 }, { 2 } })
end)

test.case("products", function(t)
  local x, w = wave { 2, 3 }, wave({ 3, 4 }, 9)
  for _, product in ipairs { "dot %a, %b", 'einsum %a, %b, config = "ab,bc->ac"' } do
    t:close(run("%y = stablehlo." .. product .. " : (<2x3xf32>, <3x4xf32>) -> <2x4xf32>", { "<2x4xf32>" }, x, w),
      x:matmul(w))
  end
  t:equal(run([=[%y = stablehlo.convolution(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[f, b, 0],
    window = {reverse = [true], pad = [[1, -1]]} {batch_group_count = 1, feature_group_count = 1}
    : (<1x3x1xi32>, <2x1x1xi32>) -> <1x1x2xi32>]=], { "<1x1x2xi32>" },
    ints { 1, 2, 3 }:reshape { 1, 3, 1 }, ints { 1, 10 }:reshape { 2, 1, 1 }), { { { 1, 12 } } })
  t:close(run("%y = stablehlo.cholesky %a, lower = false : <2x2xf32>", { "<2x2xf32>" },
    tl.tensor { { 4, 2 }, { 99, 10 } }),
    { { 2, 1 }, { 0, 3 } })
end)

test.case("batch norm", function(t)
  local x, scale, offset, dy = wave { 5, 3 }, wave({ 3 }, 1), wave({ 3 }, 2), wave({ 5, 3 }, 7)
  local function norm(p) return (p[1] - p[1]:mean(0)) / (p[1]:var(0) + 0.25):sqrt() * p[2] + p[3] end
  local all, each = "<5x3xf32>", "<3xf32>"
  local function call(kind, operands, types, results, ...)
    return run(('%%y:%d = "stablehlo.batch_norm_%s"(%s) {epsilon = 0.25 : f32, feature_index = 1 : i64} : (%s) -> (%s)')
      :format(#results, kind, operands, table.concat(types, ", "), table.concat(results, ", ")), results, ...)
  end
  local y, mean, variance = call("training", "%a, %b, %c", { all, each, each }, { all, each, each }, x, scale, offset)
  t:close({ y, mean, variance }, { norm { x, scale, offset }, x:mean(0), x:var(0) })
  local five = "%a, %b, %c, %d, %e"
  t:close(call("inference", five, { all, each, each, each, each }, { all }, x, scale, offset, mean, variance), y)
  t:close({ call("grad", five, { all, each, each, each, all }, { all, each, each }, x, scale, mean, variance, dy) },
    tl.grad(function(p) return (norm(p) * dy):sum() end) { x, scale, offset })
end)

-- A region on two scalars of a type, whose last line defines %r.
local function region(type, body, result)
  return ("{\n^bb0(%%p: %s, %%q: %s):\n%s\nstablehlo.return %%r : %s\n}"):format(type, type, body, result or type)
end
local digits = region("<i32>", [[%ten = stablehlo.constant dense<10> : <i32>
  %0 = stablehlo.multiply %p, %ten : <i32>
  %r = stablehlo.add %0, %q : <i32>]])

test.case("regions of no known kind keep their order", function(t)
  t:equal(run('%y = "stablehlo.map"(%a, %b) (' .. digits
    .. ") {dimensions = array<i64: 0>} : (<2xi32>, <2xi32>) -> <2xi32>",
    { "<2xi32>" }, ints { 1, 2 }, ints { 3, 4 }), { 13, 24 })
  local last_nonzero = region("<i32>", [[%0 = stablehlo.convert %q : (<i32>) -> <i1>
    %r = stablehlo.select %0, %q, %p : <i1>, <i32>]])
  for last = 1, 7 do
    local x = tl.where(tl.arange(7):lt(last), tl.arange(1, 8), 0)
    t:equal(run('%y = "stablehlo.reduce"(%a, %b) (' .. last_nonzero .. ") {dimensions = dense<0> : <1xi64>}"
      .. " : (<7xi32>, <i32>) -> <i32>", { "<i32>" }, x, ints(0)), last)
  end
  t:equal(run('%y = "stablehlo.scatter"(%a, %b, %c) (' .. digits .. [[) {scatter_dimension_numbers =
    #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
    : (<2xi32>, <4xui64>, <4xi32>) -> <2xi32>]], { "<2xi32>" },
    ints { 1, 2 }, tl.tensor({ 1, 2 ^ 63, 1, 0 }, "u64"), ints { 3, 4, 5, 6 }), { 16, 235 })
  local keeps = region("<i32>", "%r = stablehlo.compare GE, %p, %q : (<i32>, <i32>) -> <i1>", "<i1>")
  t:equal(run('%y = "stablehlo.select_and_scatter"(%a, %b, %c) (' .. keeps .. ", " .. digits .. [=[) {
    window_dimensions = array<i64: 2>, padding = dense<[[1, 0]]> : <1x2xi64>} : (<3xi32>, <3xi32>, <i32>) -> <3xi32>]=],
    { "<3xi32>" }, ints { -5, -1, -1 }, ints { 1, 2, 3 }, ints(7)), { 71, 723, 7 })
end)

test.case("a sort by any comparator is stable", function(t)
  local function sort(body, x)
    return run('%y = "stablehlo.sort"(%a) (' .. region("<i32>", body, "<i1>") .. ") : (<5xi32>) -> <5xi32>",
      { "<5xi32>" }, x)
  end
  local x, by_size = ints { 2, -1, -2, 1, 0 }, "%0 = stablehlo.abs %p : <i32>\n%1 = stablehlo.abs %q : <i32>\n"
  local types = " : (<i32>, <i32>) -> <i1>"
  t:equal(sort(by_size .. "%r = stablehlo.compare LT, %1, %0" .. types, x), { 2, -2, -1, 1, 0 })
  t:equal(sort(by_size .. "%2 = stablehlo.compare GE, %0, %1" .. types .. "\n%r = stablehlo.not %2 : <i1>", x),
    { 0, -1, 1, 2, -2 })
end)

test.case("the total order tells zeros and NaNs apart", function(t)
  t:equal(run([[%0 = stablehlo.constant dense<[0x8000, 0x7C00, 0xFE00, 0xC000]> : <4xf16>
    %1 = stablehlo.constant dense<[0x0000, 0x7E00, 0xFC00, 0xC400]> : <4xf16>
    %y = stablehlo.compare LT, %0, %1, TOTALORDER : (<4xf16>, <4xf16>) -> <4xi1>]], { "<4xi1>" }),
      { true, true, true, false })
end)

test.case("top-k goes by the total order, in each of its spellings", function(t)
  local values = "%0 = stablehlo.constant dense<[0x8000, 0xFE00, 0x0000, 0x7C00, 0x7E00, 0xFC00, 0x0000]> : <7xf16>\n"
  local function indices(op)
    local line = "%y:2 = " .. op .. " : (<7xf16>) -> (<6xf16>, <6xi32>)"
    return (select(2, run(values .. line, { "<6xf16>", "<6xi32>" })))
  end
  local wrapped = "stablehlo.custom_call @mhlo.topk(%%0) {mhlo.attributes = {k = 6, largest = %s}, mhlo.version = 1}"
  for _, op in ipairs { "chlo.top_k(%0, k = 6)", "stablehlo.custom_call @TopK(%0)", wrapped:format "true" } do
    t:equal(indices(op), { 4, 3, 2, 6, 0, 5 })
  end
  t:equal(indices(wrapped:format "false"), { 1, 5, 0, 2, 6, 3 })
  t:fails("k is [5], but the types say [6]", indices, "chlo.top_k(%0, k = 5)")
end)

test.case("the upper half of a product", function(t)
  local function high(type, x, y)
    local typed = "<2x" .. type:gsub("u", "ui") .. ">"
    return run("%y = chlo.mulhi %a, %b : " .. typed, { typed }, tl.tensor(x, "i64"):cast(type), tl.tensor(y, type))
  end
  t:equal(high("i8", { -128, 100 }, { 3, 100 }), { -2, 39 })
  t:equal(high("u8", { 255, 16 }, { 255, 16 }), { 254, 1 })
  t:equal(high("i64", { -1, -2 ^ 40 }, { 5, -3 * 2 ^ 30 }), { -1, 192 })
  t:equal(high("u64", { -1, 2 ^ 40 }, { 2 ^ 32 + 5, 2 ^ 30 }), { 2 ^ 32 + 4, 64 })
end)

test.case("a future holds the results of its region", function(t)
  t:equal(run([[%0 = "stablehlo.async_start"(%a) ({
    ^bb0(%p: <i32>):
      %1 = stablehlo.negate %p : <i32>
      stablehlo.return %1 : <i32>
    }) : (<i32>) -> !stablehlo.future<<i32>>
    %y = "stablehlo.async_done"(%0) : (!stablehlo.future<<i32>>) -> <i32>]], { "<i32>" }, ints(3)), -3)
end)

test.case("rng draws from the stream", function(t)
  local function draw(kind, type, a, b)
    return run(("%%s = stablehlo.constant dense<4000> : <1xi64>\n%%y = stablehlo.rng %%a, %%b, %%s, distribution = %s"
      .. " : (<%s>, <%s>, <1xi64>) -> <4000x%s>"):format(kind, type, type, type), { "<4000x" .. type .. ">" },
      tl.tensor(a, type), tl.tensor(b, type))
  end
  local whole, normal = draw("UNIFORM", "i32", -2, 3), draw("NORMAL", "f32", 5, 2)
  t:equal({ whole:min(), whole:max() }, { -2, 2 })
  t:close({ normal:mean(), normal:std() }, { 5, 2 }, { atol = 0.15 })
end)

test.case("a loop that counts has as many iterations as it would take", function(t)
  local function iterations(start, comparison, limit, step)
    return run(([[%%0 = stablehlo.constant dense<%d> : <i8>
      %%1:2 = stablehlo.while(%%i = %%0, %%n = %%a) : <i8>, <i32> cond {
        %%limit = stablehlo.constant dense<%d> : <i8>
        %%2 = stablehlo.compare %s : (<i8>, <i8>) -> <i1>
        stablehlo.return %%2 : <i1>
      } do {
        %%step = stablehlo.constant dense<%d> : <i8>
        %%one = stablehlo.constant dense<1> : <i32>
        %%2 = stablehlo.add %%step, %%i : <i8>
        %%3 = stablehlo.add %%n, %%one : <i32>
        stablehlo.return %%2, %%3 : <i8>, <i32>
      }
      %%y = stablehlo.convert %%1#1 : <i32>]]):format(start, limit, comparison, step), { "<i32>" }, ints(0)):item()
  end
  t:equal(iterations(1, "LT, %i, %limit", 10, 3), 3)
  t:equal(iterations(1, "LE, %i, %limit", 10, 3), 4)
  t:equal(iterations(9, "LT, %limit, %i", 0, -2), 5)
  t:equal(iterations(9, "GE, %i, %limit", -1, -2), 6)
  t:equal(iterations(9, "LT, %i, %limit", 2, 1), 0)
  t:equal(iterations(100, "LT, %i, %limit", 126, 22), 71) -- It wraps around until it lands on 126.
end)
