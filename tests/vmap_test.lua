-- vmap with control flow, random draws, custom ops and sharding. The tests of the op table check each op alone.
local test, support = require "tl.test", require "support"
test.suite { name = "vmap" }

local T, vmap, grad, wave = tl.tensor, tl.vmap, tl.grad, support.wave

---What vmap(f) must equal, for tensors that are all mapped along their first axis.
local function looped(f)
  return function(...)
    local stacks, results = { ... }, {}
    for i = 1, stacks[1]:size(0) do
      results[i] = f(unpack(tl.tree.map(function(stack) return stack[i - 1] end, stacks)))
    end
    return tl.stack(results)
  end
end

local function sum_of_sines(f)
  return function(...) return f(...):sin():sum() end
end

---Compares with a loop: eagerly, under jit, and with grad outside and inside.
local function agrees(t, f, ...)
  local want = looped(f)(...)
  t:close(vmap(f)(...), want)
  t:close(tl.jit(vmap(f))(...), want)
  local gradient = grad(sum_of_sines(looped(f)))(...)
  t:close(grad(sum_of_sines(vmap(f)))(...), gradient)
  t:close(vmap(grad(sum_of_sines(f)))(...), gradient)
end

test.case("axes, trees and shared values", function(t)
  local a, b = wave { 2, 3 }, wave({ 3, 2 }, 1)
  t:close(vmap(tl.mul, { in_axes = { 0, -1 }, out_axes = 1 })(a, b), a:transpose() * b)
  t:close(vmap(tl.matmul, { in_axes = { 0, false } })(a, b), a:matmul(b))
  local function f(p, scale, name) return { sum = p.x + p.y * scale }, b, name end
  t:close({ vmap(f, { out_axes = { 0, false, 0 } })({ x = a, y = a }, 2, "kept") }, { { sum = 3 * a }, b, "kept" })
  t:equal(vmap(function() return b end)(a), tl.stack { b, b })
  t:equal(vmap(tl.sum)(tl.zeros { 0, 3 }):shape(), { 0 })
end)

test.case("it nests", function(t)
  local x, y = wave { 2 }, wave({ 3 }, 1)
  local outer = vmap(function(a) return vmap(function(b) return a * b end)(y) end)
  t:close(outer(x), x:unsqueeze(1) * y)
  agrees(t, vmap(tl.jit(tl.softmax)), wave { 2, 3, 4 })
  agrees(t, tl.checkpoint(function(v) return v:cumsum(0):tanh() end), wave { 2, 3 })
end)

test.case("misuse is named", function(t)
  t:fails({ "vmap", "f32[2]", "f32[3]" }, vmap(tl.add), tl.ones { 2 }, tl.ones { 3 })
  t:fails("cannot map over axis 0 of f32[]", vmap(tl.neg), T(1))
  t:fails("in_axes has 1 entries for 2 arguments", vmap(tl.add, { in_axes = { 0 } }), T { 1 }, T { 1 })
  t:fails("needs a tensor to map over", vmap(tl.neg, { in_axes = false }), T { 1 })
  t:fails("may differ between the examples", vmap(tl.neg, { out_axes = false }), T { 1 })
end)

test.case("the program does not grow with the batch", function(t)
  local function size(examples)
    local per_example = vmap(grad(function(w, x) return x:matmul(w):tanh():sum() end), { in_axes = { false, 0 } })
    local _, lines = tostring(tl.trace(per_example, tl.ones { 3, 4 }, tl.ones { examples, 3 })):gsub("\n", "")
    return lines
  end
  t:equal(size(50), size(2))
end)

test.case("each example takes its own branch", function(t)
  local function root(x) return tl.cond(x:gt(0), tl.sqrt, function(v) return -(-v):sqrt() end, x) end
  agrees(t, root, T { 4, -9, 1 })
  agrees(t, root, T { 4, 9 })
  local list = T { 3, 4 }
  local function guarded(i) return tl.cond(i:lt(2), function() return list:take(i) end, function() return T(0) end) end
  t:equal(vmap(guarded)(T({ 1, 7, 0 }, "i32")), { 4, 0, 3 })
  agrees(t, function(x) return tl.cond(list:sum():gt(0), tl.exp, function() return list[0] end, x) end, T { 1, 2 })
end)

test.case("a weight that a branch closes over gets only its takers' gradients", function(t)
  local xs = T { 4, -1, 9 }
  local function loss(map)
    return function(w)
      local function scaled_root(x) return (w * x):sqrt() end
      return map(function(x) return tl.cond(x:gt(0), scaled_root, tl.neg, x) end)(xs):sum()
    end
  end
  t:close(grad(loss(vmap))(1), 2.5)
end)

test.case("each example has its own number of iterations", function(t)
  local function collatz(n)
    return tl.while_loop(function(s) return s.n:ne(1) end, function(s)
      return { n = tl.where((s.n % 2):eq(0), s.n:floor_div(2), 3 * s.n + 1), steps = s.steps + 1 }
    end, { n = n, steps = 0 }).steps
  end
  t:equal(vmap(collatz)(T({ 27, 1, 6 }, "i32")), { 111, 0, 8 })
  t:equal(vmap(vmap(collatz))(T({ { 27, 1 }, { 6, 2 } }, "i32")), { { 111, 0 }, { 8, 1 } })
end)

test.case("scans", function(t)
  local steps = wave { 4, 2 }
  local function swapping(x)
    local last, seen = tl.scan(function(s, step) return { s[2] * step, s[1] }, s[1] end, { x, tl.ones { 2 } }, steps)
    return last[1] + seen:sum(0)
  end
  agrees(t, swapping, wave { 3, 2 })
  agrees(t, function(xs)
    return (select(2, tl.scan(function(sum, x) return sum + x, sum * x end, 0, xs, { reverse = true })))
  end, wave { 3, 5 })
end)

test.case("each example draws its own values", function(t)
  local draw = vmap(function(x) return x + tl.random.normal { 2000 } end)
  tl.random.seed(1)
  local first, second = draw(tl.zeros { 3 }), draw(tl.zeros { 3 })
  t:close(first:var(1), { 1, 1, 1 }, { atol = 0.15 })
  t:close({ (first[0] * first[1]):mean(), (first * second):mean() }, { 0, 0 }, { atol = 0.1 })
  tl.random.seed(1)
  t:equal(tl.jit(draw)(tl.zeros { 3 }), first)

  local kept, slopes = vmap(tl.value_and_grad(function(x) return tl.dropout(x, 0.5):sum() end))(tl.ones { 2, 64 })
  t:close(slopes:sum(1), kept)
  assert(slopes[0]:ne(slopes[1]):any())

  local orders = vmap(function() return tl.random.permutation(20) end)(tl.zeros { 2 })
  t:equal(orders:sort(1), tl.stack { tl.arange(20), tl.arange(20) }:cast(orders:dtype()))
  assert(orders[0]:ne(orders[1]):any())

  local walks = vmap(function(x)
    return (tl.scan(function(at) return at + tl.random.uniform {} end, x, nil, { length = 100 }))
  end)(tl.zeros { 2 })
  t:close(walks, { 50, 50 }, { atol = 12 })
  assert(walks[0]:ne(walks[1]))
end)

test.case("a custom op keeps its gradient", function(t)
  local snap = tl.define_op("snap", {
    forward = function(x, scale) return (x * scale):round() end,
    grad = function(dy, _, x, scale) return dy * scale, (dy * x):sum() end,
  })
  local x, scale = wave { 3, 2 }, T(4)
  agrees(t, function(v) return snap(v, scale) end, x)
  local function by_scale(map)
    return grad(function(s) return map(function(v) return snap(v, s) end)(x):sin():sum() end)(scale)
  end
  t:close(by_scale(vmap), by_scale(looped))
  agrees(t, vmap(function(v) return snap(v, scale) * v:stop_gradient() end), x)
end)

test.case("a failed check and a bad index are errors", function(t)
  t:fails("negative", vmap(function(x) return tl.check(x, x:ge(0), "negative") end), T { 1, -1 })
  t:fails("5", vmap(tl.take), wave { 2, 3 }, T({ 0, 5 }, "i32"))
end)

test.case("sharding", function(t)
  local mesh = support.square(t)
  local x, w = wave { 5, 4 }, wave({ 4, 6 }, 1)
  local split_x, split_w = x:shard(mesh:spec("x,-")), w:shard(mesh:spec("-,y"))
  local layer = vmap(function(row, weights) return row:matmul(weights):tanh() end, { in_axes = { 0, false } })
  t:sharded(layer(split_x, split_w), "x,y", x:matmul(w):tanh())
  t:traffic(0, layer, split_x, split_w)

  local constrained = vmap(function(row) return row:shard(mesh:spec("y")):exp() end)
  t:sharded(constrained(split_x), "x,y", x:exp())
  t:sharded(constrained(x), "-,y", x:exp())
  t:close(vmap(tl.unshard)(split_x), x)
end)

test.case("inside and outside shard_map", function(t)
  local mesh = support.square(t)
  local by_x, columns, rows = mesh:spec("x"), mesh:spec("-,x"), wave { 3, 4 }
  local function centred(block) return block - tl.comm.all_reduce(block:sum(), "x") end
  local function shifted(block) return tl.comm.permute(block, "x", { { 0, 1 }, { 1, 0 } }) end
  local function regathered(block) return tl.comm.reduce_scatter(tl.comm.all_gather(block, "x", 0):cos(), "x", 0) end
  for _, body in ipairs { centred, shifted, regathered } do
    local mapped = tl.shard_map(body, by_x, by_x)
    agrees(t, mapped, rows)
    t:close(tl.shard_map(vmap(body), columns, columns)(rows), looped(mapped)(rows))
  end
end)

test.case("a pipeline", function(t)
  t:need_devices(2)
  local function scale(p, x) return (x * p.w):tanh() end
  local pipe = tl.pipeline.new {
    mesh = tl.mesh("pp=2"), stages = { scale, function(p, x) return scale(p, x):mean() end },
  }
  local params, batches = pipe:params { { w = T(2) }, { w = T(3) } }, wave { 3, 4 }
  t:close(vmap(function(x) return pipe:loss(params, x) end)(batches), (3 * (2 * batches):tanh()):tanh():mean(1))
  local function slope(x) return grad(function(p) return pipe:loss(p, x) end)(params)[1].w end
  t:close(vmap(slope)(batches), looped(slope)(batches))
end)

test.case("the blocks of a transformer", function(t)
  local weights, table_of_rows = wave({ 4 }, 2), wave { 6, 4 }
  local function block(x, ids)
    local h = tl.rms_norm(x + table_of_rows:take(ids), weights):reshape { 1, 1, 3, 4 }
    return tl.cross_entropy(tl.attention(h, h, h, { causal = true }):reshape { 3, 4 }, ids % 4)
  end
  agrees(t, block, wave { 2, 3, 4 }, T({ { 0, 5, 2 }, { 1, 1, 3 } }, "i32"))
end)
