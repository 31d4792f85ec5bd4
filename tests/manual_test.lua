-- shard_map and its collectives.
local test, support = require "tl.test", require "support"
test.suite { name = "manual", additional_backends = { "tpu_v3_2x2" }, disable = { "gpu", "tpu" } }

local comm, wave = tl.comm, support.wave
local mesh = tl.mesh("x=2,y=3")
local function map(body, from, to) return tl.shard_map(body, { mesh:spec(from) }, mesh:spec(to)) end

-- Compares a function of blocks with one of the whole: values, gradients and second gradients.
local function agree(t, manual, whole, shape)
  local x = wave(shape or { 6, 18 })
  local function scalar(f)
    return function(v)
      local y = f(v)
      return (y * wave(y:shape(), 3)):sin():sum()
    end
  end
  local function second(f) return tl.grad(function(v) return (tl.grad(scalar(f))(v) ^ 2):sum() end) end
  t:close(manual(x), whole(x), { atol = 1e-5 })
  t:close(tl.grad(scalar(manual))(x), tl.grad(scalar(whole))(x), { atol = 1e-4 })
  t:close(tl.jit(second(manual))(x), second(whole)(x), { atol = 2e-3, rtol = 1e-3 })
end

local function same(x) return x end
local function sum_of_thirds(x) return x:reshape { 6, 3, 6 }:sum(1) end

test.case("all_reduce", function(t)
  agree(t, map(function(b) return comm.all_reduce(b, "y") end, "x,y", "x,-"), sum_of_thirds)
  agree(t, map(function(b) return comm.all_reduce(b:mean(), "x*y") end, "x,y", ""), function(x) return 6 * x:mean() end)
  agree(t, map(function(b) return comm.all_reduce(b, "y") end, "x,-", "x,-"), function(x) return 3 * x end)
  local largest = map(function(b) return comm.all_reduce(b, { "y" }, { reduce = "max" }) end, "y", "-")
  t:equal(largest(tl.tensor { 1, 7, 3 }), { 7 })
end)

test.case("all_gather", function(t)
  agree(t, map(function(b) return comm.all_gather(b, "y", 1) end, "x,y", "x,-"), same)
  agree(t, map(function(b) return comm.all_gather(b, "y", 1):sum(1, { keepdims = true }) * b end, "x,y", "x,y"),
    function(x) return x:sum(1, { keepdims = true }) * x end)
end)

test.case("reduce_scatter", function(t)
  agree(t, map(function(b) return comm.reduce_scatter(b, "y", 1) end, "x,y", "x,y"), sum_of_thirds)
end)

test.case("all_to_all", function(t)
  agree(t, map(function(b) return comm.all_to_all(b, "y", 0, 1) end, "x,y", "x*y,-"), same)
  agree(t, map(function(b) return comm.all_to_all(b, "y", 1, 1) end, "x,y", "x,y"),
    function(x) return x:reshape { 6, 3, 3, 2 }:transpose { 0, 2, 1, 3 }:reshape { 6, 18 } end)
end)

test.case("permute", function(t)
  agree(t, map(function(b) return comm.permute(b, "y", { { 0, 1 }, { 1, 2 } }) end, "x,y", "x,y"),
    function(x) return x:slice(1, 0, 12):pad { { 0, 0 }, { 6, 0 } } end)
end)

test.case("nothing differs along a mesh axis of size 1", function(t)
  local flat = tl.mesh("b=1,x=2")
  local function run(body, from, to) return tl.shard_map(body, { flat:spec(from) }, flat:spec(to)) end
  local x = tl.tensor { 1, 2 }
  local square = run(function(a) return tl.cond(comm.axis_index("b"):eq(0), tl.mul, tl.add, a, a) end, "b*x", "x")
  t:equal({ square(x):totable(), tl.grad(function(a) return square(a):sum() end)(x) }, { { 1, 4 }, { 2, 4 } })
  local total = run(function(a) return comm.all_reduce(comm.all_gather(a * a, "b"):sum(), "b*x") end, "x*b", "")
  t:equal({ total(x):item(), tl.grad(total)(x) }, { 5, { 2, 4 } })
  t:equal(run(function(a) return tl.dropout(a, 1) end, "x", "x")(x):totable(), { 0, 0 })
end)

test.case("axis_index, and a result left pending", function(t)
  t:equal(tl.shard_map(function() return comm.axis_index("y*x"):unsqueeze(0) end, {}, mesh:spec("x*y"))(),
    { 0, 2, 4, 1, 3, 5 })
  local pending = mesh:spec("x,-", { partial = { "y" } })
  local terms = tl.shard_map(same, { mesh:spec("x,y") }, pending)
  t:equal(terms(wave { 6, 18 }):dist_attr(), pending)
  agree(t, terms, sum_of_thirds)
end)

test.case("the gradient of a gather is one reduce-scatter", function(t)
  local f = tl.shard_map(function(w, x) return comm.all_reduce(x:matmul(comm.all_gather(w, "y")):sin():sum(), "y") end,
    { mesh:spec("y,-"), mesh:spec("y,-") }, mesh:spec(""))
  local w, x = tl.abstract({ 6, 4 }, "f32", mesh:spec("y,-")), tl.abstract({ 9, 6 }, "f32", mesh:spec("y,-"))
  t:equal(support.collective_counts(tl.simulate(tl.grad(f), w, x)), { all_gather = 1, reduce_scatter = 1 })
end)

test.case("a replicated or captured weight gets each device's gradient once", function(t)
  local w, x = wave { 4 }, wave({ 6, 4 }, 1)
  local function loss(weight, rows) return (rows * weight):sin():sum() end
  local want = tl.grad(loss)(w, x)
  local function capturing(v) return map(function(b) return comm.all_reduce(loss(v, b), "x") end, "x,-", "")(x) end
  t:close(tl.grad(capturing)(w), want)
  local inside = tl.shard_map(tl.grad(function(v, b) return comm.all_reduce(loss(v, b), "x*y") end),
    { mesh:spec("-"), mesh:spec("x*y,-") }, mesh:spec("-"))
  t:close(inside(w, x), want)
end)

test.case("control flow inside", function(t)
  local ring = { { 0, 1 }, { 1, 2 }, { 2, 0 } }
  agree(t, map(function(b)
    local state = tl.scan(function(s) return { s[1] + s[2], comm.permute(s[2], "y", ring) } end,
      { tl.zeros(b:shape()), b }, nil, { length = 3 })
    return tl.cond(true, tl.checkpoint(tl.tanh), function() return tl.zeros(b:shape()) end, state[1])
  end, "x,y", "x,y"), function(x) return sum_of_thirds(x):tanh():tile { 1, 3 } end)
  local doubled = map(function(b)
    return tl.while_loop(function(s) return s.i:lt(3) end, function(s) return { i = s.i + 1, v = s.v + b } end,
      { i = 0, v = tl.zeros { 1 } }).v
  end, "y", "y")
  t:equal(doubled(tl.tensor { 1, 2, 3 }), { 3, 6, 9 })
end)

test.case("trees, and several results", function(t)
  local f = tl.shard_map(function(p, scale) return { sum = p.a + p.b }, comm.all_reduce(p.a:sum(), "x") * scale end,
    { mesh:spec("x") }, { { sum = mesh:spec("x") }, mesh:spec("") })
  t:equal({ f({ a = tl.tensor { 1, 2 }, b = tl.tensor { 10, 20 } }, 2) }, { { sum = { 11, 22 } }, 6 })
end)

test.case("devices draw independently", function(t)
  local drawn = tl.shard_map(function() return tl.random.uniform { 1 } end, {}, mesh:spec("x*y"))():sort():totable()
  for i = 2, 6 do t:equal(drawn[i] > drawn[i - 1], true) end
end)

test.case("what would be silently wrong is refused", function(t)
  local x = wave { 6, 18 }
  t:fails("may differ along mesh axis y", map(same, "x,y", "x,-"), x)
  t:fails("same on every device", map(function(b) return tl.cond(b:sum():gt(0), same, tl.neg, b) end, "x,y", "x,y"), x)
  t:fails("must be equal", map(same, "x,y", "x,y"), wave { 5, 6 })
  t:fails("only inside tl.shard_map", comm.all_reduce, x, "x")
  t:fails('unknown mesh axis "z"', map(function(b) return comm.all_reduce(b, "z") end, "x,y", "x,y"), x)
  local both_to_1 = { { 0, 1 }, { 2, 1 } }
  t:fails("receives once at most", map(function(b) return comm.permute(b, "y", both_to_1) end, "x,y", "x,y"), x)
  t:fails("has no layout", map(function(b) return b:shard(mesh:spec("x,-")) end, "x,y", "x,y"), x)
end)
