-- Attention's options and the grouped matmul: against PyTorch, sharded, exported and priced.
local test, support = require "tl.test", require "support"
test.suite {
  name = "attention", disable = { "gpu", "tpu" }, disable_ref = { "cpu" }, data = { "testdata/kernels.json" },
}

local wave, NAN = support.wave, 0 / 0
local recorded = tl.json.load(test.data("testdata/kernels.json"))
local function ints(values) return tl.tensor(values, "i32") end

-- The result of f on a table of tensors, and their gradients, as in testdata/attention.py.
local function with_gradients(f)
  return function(inputs)
    local all = tl.grad(function(p)
      local y = f(p)
      return (y * wave(y:shape(), 9)):sum()
    end)(inputs)
    all.result = f(inputs)
    return tl.tree.map(function(x) return x:reshape { -1 } end, all)
  end
end

local function through_stablehlo(f, inputs)
  local module = tl.stablehlo.parse(tl.trace(f, inputs):stablehlo())
  return { module(unpack(tl.tree.leaves(inputs))) }
end

-- Checks the fused kernel, the formula, which f64 takes, and an export that is read back.
local function check(t, f, inputs, expected)
  local run, tolerance = with_gradients(f), { atol = 2e-5 }
  expected = tl.tree.leaves(expected)
  local function numbers(tensors) return tl.concat(tl.tree.leaves(tensors), 0):cast("f32") end
  t:close(numbers(run(inputs)), expected, tolerance)
  t:close(numbers(run(tl.tree.map(function(x) return x:cast("f64") end, inputs))), expected, tolerance)
  t:close(numbers(through_stablehlo(run, inputs)), expected, tolerance)
end

test.case("attention's options agree with PyTorch", function(t)
  for _, case in ipairs(recorded.attention) do
    local o = case.options
    local inputs = { q = wave({ 2, 2, 3, 2 }, 1), k = wave({ 2, 1, 6, 2 }, 2), v = wave({ 2, 1, 6, 1 }, 3) }
    inputs.bias, inputs.sinks = o.bias and wave(o.bias, 4), o.sinks and wave({ 2 }, 5)
    check(t, function(p)
      return tl.attention(p.q, p.k, p.v, {
        causal = o.causal, scale = o.scale, window = o.window, chunk = o.chunk, softcap = o.softcap,
        lengths = o.lengths and ints(o.lengths), bias = p.bias, sinks = p.sinks,
      })
    end, inputs, case.expected)
  end
end)

test.case("the grouped matmul agrees with PyTorch", function(t)
  for _, case in ipairs(recorded.grouped) do
    local function f(p) return tl.grouped_matmul(p.x, p.w, ints(case.groups), { transposed = case.transposed }) end
    check(t, f, { x = wave(case.x, 1), w = wave(case.w, 2) }, case.expected)
  end
end)

test.case("a key that no query sees may hold NaN", function(t)
  local position = tl.arange(6)
  for _, case in ipairs {
    { seen = position:lt(4), options = { lengths = 4, causal = true, softcap = 3 } },
    { seen = position:ne(2), options = { mask = position:ne(2), softcap = 3 } },
    { seen = position:ge(3), options = { window = 2 } },
    { seen = position:ge(4), options = { chunk = 4 } },
  } do
    local run = with_gradients(function(p) return tl.attention(p.q, p.k, p.v, case.options) end)
    for _, dtype in ipairs { "bf16", "f32", "f64" } do
      local q, kv = wave { 1, 2, 2, 3 }:cast(dtype), wave({ 1, 1, 6, 3 }, 1):cast(dtype)
      local spoilt = tl.where(case.seen:reshape { 6, 1 }, kv, NAN)
      t:equal(run { q = q, k = spoilt, v = spoilt }, run { q = q, k = kv, v = kv })
    end
  end
end)

test.case("an expert that no token visits may hold NaN", function(t)
  for _, dtype in ipairs { "f32", "f64" } do
    local w = tl.tensor({ NAN, 2, 3 }, dtype):reshape { 3, 1, 1 }
    t:equal(tl.grouped_matmul(tl.ones({ 4, 1 }, dtype), w, ints { 2, 1, 2, 2 }):squeeze(), { 3, 2, 3, 3 })
  end
end)

test.case("bad options are named", function(t)
  local q = tl.ones { 2, 2, 3, 1 }
  local function refuses(message, options) t:fails(message, tl.attention, q, q, q, options) end
  refuses("window must be at least 1, got 0", { window = 0 })
  refuses("chunk must be at least 1, got -2", { chunk = -2 })
  refuses("softcap must be a positive number", { softcap = 0 })
  refuses("bias must be a floating tensor, got a tensor bool[3]", { bias = tl.ones({ 3 }, "bool") })
  refuses("as bias must to [batch, heads, queries, keys]", { bias = tl.ones { 4 } })
  refuses("sinks must be a floating tensor [2]", { sinks = tl.ones { 3 } })
  refuses("lengths must be a whole number or an integer tensor, 0-d or [2]", { lengths = tl.ones { 2 } })
  refuses("lengths must be from 0 to the 3 keys, got 4", { lengths = ints { 1, 4 } })
  refuses("lengths must be from 0 to the 3 keys, got -1", { lengths = -1 })

  local x, w = tl.ones { 2, 1, 3 }, tl.ones { 4, 3, 5 }
  t:fails("index 4 is out of range for an axis of size 4", tl.grouped_matmul, x, w, ints { { 0 }, { 4 } })
  t:fails("index -1 is out of range", tl.grouped_matmul, x, w, ints { { 0 }, { -1 } })
  t:fails("x must be [2,2,5] or [2,1,5]", tl.grouped_matmul, x, w, tl.zeros({ 2, 2 }, "i32"), { transposed = true })
  t:fails("w must be one or more matrices", tl.grouped_matmul, x, tl.ones { 3, 5 }, ints { { 0 }, { 1 } })
end)

test.case("empty axes, and lengths of any integer dtype", function(t)
  local all = {
    causal = true, window = 2, chunk = 3, softcap = 5, sinks = tl.ones { 2 }, bias = tl.ones {}, lengths = 0,
  }
  for _, sizes in ipairs { { 0, 3, 3 }, { 1, 0, 3 }, { 1, 3, 0 } } do
    local batch, queries, keys = unpack(sizes)
    local function attend(p) return tl.attention(p.q, p.kv, p.kv, all) end
    local got = with_gradients(attend) { q = tl.ones { batch, 2, queries, 4 }, kv = tl.ones { batch, 1, keys, 4 } }
    for _, x in pairs(got) do t:equal(x, tl.zeros(x:shape())) end
  end
  local q, v = tl.zeros { 1, 1, 1, 1 }, tl.arange(300):cast("f32"):reshape { 1, 1, 300, 1 }
  for _, dtype in ipairs { "i8", "u8", "u32", "i64", "u64" } do
    t:close(tl.attention(q, v, v, { lengths = tl.tensor({ 101 }, dtype) }):item(), 50)
  end
end)

test.case("second derivatives of the grouped matmul are those of the dense one", function(t)
  local groups = ints { { 2, 0 }, { 2, 2 } }
  local function curvature(product)
    local function loss(p) return product(p.x, p.w):sin():sum() end
    local function steepness(p)
      local slopes = tl.grad(loss)(p)
      return (slopes.x ^ 2):sum() + (slopes.w ^ 2):sum()
    end
    return tl.grad(steepness) { x = wave { 2, 1, 3 }, w = wave({ 3, 3, 2 }, 1) }
  end
  t:close(curvature(function(x, w) return tl.grouped_matmul(x, w, groups) end),
    curvature(function(x, w) return x:unsqueeze(2):matmul(w:take(groups, 0)):squeeze(2) end), { atol = 1e-5 })
end)

test.case("experts stay on their devices", function(t)
  local mesh = tl.mesh("ep=3")
  local x, w, groups = wave { 5, 1, 4 }, wave({ 7, 4, 2 }, 1), (tl.arange(10) * 3 % 7):cast("i32"):reshape { 5, 2 }
  local function mixed(weights) return tl.grouped_matmul(x, weights, groups):sum(1) end
  local gradient, split = tl.grad(function(weights) return mixed(weights):sin():sum() end), w:shard(mesh:spec("ep,-,-"))
  t:close(mixed(split), mixed(w))
  t:close(gradient(split), gradient(w))
  t:equal(support.collective_counts(tl.simulate(gradient, split)), { all_reduce = 1 })
end)

local function predicted(f, ...) return tl.simulate({ backend = "h100_8" }, f, ...) end
local function bf16(shape) return tl.abstract(shape, "bf16") end

test.case("attention's arithmetic is that of the pairs that it sees", function(t)
  for _, queries in ipairs { 1, 5, 12, 15 } do
    for _, options in ipairs {
      { causal = true }, { window = 3 }, { window = 4, causal = true }, { chunk = 5 }, { chunk = 2, causal = true },
      { chunk = 5, window = 2 },
    } do
      -- With equal scores, and a one-hot value for each key, the result is positive just where a key is seen.
      local q, k, v = tl.zeros { 1, 1, queries, 1 }, tl.zeros { 1, 1, 12, 1 }, tl.eye(12):reshape { 1, 1, 12, 12 }
      local function attend(values) return tl.attention(q, k, values, options) end
      t:equal(tl.simulate(attend, v).flops, 2 * (1 + 12) * attend(v):gt(0):sum():item())
    end
  end
end)

test.case("a window is predicted cheaper in proportion", function(t)
  local cache = bf16 { 8, 32, 32768, 128 }
  local function seconds(q, window)
    local function attend(query, k, v) return tl.attention(query, k, v, { causal = true, window = window }) end
    return predicted(attend, q, cache, bf16(cache:shape())).step_seconds
  end
  t:close(seconds(cache) / seconds(cache, 1024), 16, { rtol = 0.1 })
  local one_query = bf16 { 8, 32, 1, 128 }
  local latency = seconds(one_query, 1) -- A step of decoding is so short that its launches count.
  t:close((seconds(one_query) - latency) / (seconds(one_query, 1024) - latency), 32, { rtol = 0.2 })
end)

test.case("a token pays for its own experts only", function(t)
  local function step(tokens, experts)
    local x, groups = bf16 { tokens, 1, 8192 }, tl.abstract({ tokens, 4 }, "i32")
    return predicted(tl.grouped_matmul, x, bf16 { experts, 8192, 4096 }, groups)
  end
  t:close(step(4096, 64).flops, 2 * 4096 * 4 * 8192 * 4096, { rtol = 1e-6 })
  t:close(step(1, 64).step_seconds, step(1, 4).step_seconds)
  t:close(step(16, 64).step_seconds / step(1, 64).step_seconds, 16, { rtol = 0.2 })
end)

test.case("the gradient is right where all of a query's scores are far from 0", function(t)
  for _, queries in ipairs { 2, 70 } do
    local function draw(length) return tl.random.normal { 1, 2, length, 4 } end
    local qkv, upstream = { draw(queries), draw(600), draw(600) }, draw(queries)
    local bias = (tl.arange(queries) % 2 * -1e9):cast("f32"):reshape { 1, 1, queries, 1 }
    local function fused(q, k, v) return tl.attention(q, k, v, { bias = bias }) end
    local function by_formula(q, k, v) return (tl.einsum("bhqd,bhkd->bhqk", q, k) / 2 + bias):softmax():matmul(v) end
    local function gradients(f) return tl.grad(function(x) return (f(unpack(x)) * upstream):sum() end)(qkv) end
    t:close(gradients(fused), gradients(by_formula))
  end
end)
