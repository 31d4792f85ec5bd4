-- What no single op shows: control flow, transforms, layouts and shard_map.
local harness = ...
local case, comm = harness.case, tl.comm
local mesh = tl.mesh("x=2,y=3")

local function wave(shape, layout)
  local x = (tl.arange(tl.abstract(shape):size()) * 1.7):sin():reshape(shape)
  return layout and x:shard(mesh:spec(layout)) or x
end

-- Declares a function of one tensor, with its gradient.
local function differentiated(name, f, x)
  case(name, function(at)
    return { tl.grad(function(v)
      local y = f(v)
      return (y + 1):sin():sum(), y
    end)(at) }
  end, { x })
end

differentiated("cond", function(x)
  local scale = x:mean()
  local function pick(predicate) return tl.cond(predicate, function(v) return v * scale end, tl.tanh, x) end
  return pick(scale:gt(0)) + 2 * pick(scale:le(0))
end, wave({ 5, 4 }, "y,x"))

case("while_loop", function(x, limit)
  local last = tl.while_loop(function(s) return s.v:abs():sum():lt(limit) end,
    function(s) return { count = s.count + 1, v = s.v * 2 + x + tl.random.uniform { 5 } } end, { count = 0, v = x })
  return { last.count, last.v }
end, { wave({ 5 }, "y"), tl.tensor(100) })

differentiated("nested scans, one reversed", function(x)
  local total, rows = tl.scan(function(carry, row)
    local inner, ys = tl.scan(function(c, v) return (c + v):tanh(), c * v end, carry:sum(), row, { reverse = true })
    return carry * inner + ys, tl.dropout(ys, 0.3)
  end, x[0], x)
  return rows + total
end, wave({ 3, 5 }, "-,y"))

case("a scan of no iterations", function(x, xs) return { tl.scan(function(c, v) return c + v, c end, x, xs) } end,
  { wave { 2 }, tl.zeros { 0, 2 } })

differentiated("checkpoint", tl.checkpoint(function(x) return tl.dropout(x:matmul(x:transpose()):tanh(), 0.5) end),
  wave({ 5, 4 }, "y,x"))

local running = tl.define_op("running", {
  forward = function(x)
    local _, sums = tl.scan(function(c, row) return c + row, c + row end, tl.zeros_like(x[0]), x)
    return sums
  end,
  grad = function(dy) return 3 * dy end,
  spmd = tl.spmd.factors("n m -> n m", { whole = { "n" } }),
})
differentiated("a custom op", running, wave({ 3, 4 }, "-,x"))

local weights, mask = wave({ 4, 7 }, "x,y"), wave { 5, 7 }:gt(0)
differentiated("captured tensors", function(x) return tl.where(mask, x:matmul(weights), 0) end, wave { 5, 4 })

case("random values", function()
  local random, results = tl.random, {}
  for _, dtype in ipairs { "f16", "bf16", "f32", "f64" } do
    results[#results + 1] = random.uniform({ 5, 7 }, { dtype = dtype, attr = mesh:spec("x,y") })
    results[#results + 1] = random.normal({ 300 }, { dtype = dtype })
  end
  return { random.uniform {}, random.permutation(50), random.randint({ 9 }, -2 ^ 40, 2 ^ 40), unpack(results) }
end, {}, 1e-12)

local sum = mesh:spec("x,-", { partial = { "y" } })
case("pending reductions", function(x, y)
  local largest = y:shard(mesh:spec("-,y", { partial = { "x" }, reduce = "max" }))
  return { x, x + y:shard(sum), largest:exp(), x:shard(mesh:spec("x,y")), x:unshard() }
end, { wave { 5, 4 }:shard(sum), wave({ 5, 4 }, "y,x") })

case("more devices than elements", function(x, empty) return { x, x * 2, empty + 1, empty:sum(0) } end,
  { wave({ 2, 1 }, "y,x"), tl.zeros({ 0, 5 }, "f32", { attr = mesh:spec("x,y") }) })

case("steps in small slices", function(short, x, dy)
  local spaced = tl.grad(function(v) return (v:slice(0, 1, nil, 2):unshard() * dy):sum() end)(x)
  return { short:slice(0, 1, nil, 3), spaced }
end, { wave({ 3 }, "y"), wave({ 6 }, "x*y"), wave { 3 } })

case("the start of a concatenation, as updates", function(x, at)
  return { tl.zeros { 2 }:index_add(at, tl.concat { x, x:cos() }:slice(0, 0, 4), 0) }
end, { wave({ 3 }, "y"), tl.tensor({ 0, 1, 1, 0 }, "i32"):shard(mesh:spec("y")) })

case("a convolution in clashing layouts", function(images, kernel)
  return { tl.conv2d(images, kernel, { stride = 2, dilation = 2 }):shard(mesh:spec("-,y,-,x")) }
end, { wave({ 2, 2, 6, 5 }, "-,x,-,-"), wave({ 3, 2, 1, 2 }, "y,-,-,-") })

case("the gradient of a convolution that skips the edge of images split in space", function(images, kernel)
  return { tl.grad(function(x) return tl.conv2d(x, kernel, { stride = 2, padding = 2 }):sin():sum() end)(images) }
end, { wave({ 1, 2, 6, 6 }, "-,-,y,x"), wave { 2, 2, 2, 2 } })

case("one update, split over three devices", function(at, update)
  return { tl.zeros { 2, 8 }:index_add(at, update:cos(), 1):unshard() }
end, { tl.tensor({ 3 }, "i32"):shard(mesh:spec("y")), wave({ 2, 1 }, "-,y") })

local shuffled = tl.mesh { shape = { 3, 2 }, names = { "größe", "b" }, ids = { 5, 0, 3, 1, 4, 2 } }
differentiated("two meshes on the same devices", function(x)
  local gather = tl.shard_map(function(b) return comm.all_gather(b, "größe") * comm.axis_index("b") end,
    { shuffled:spec("größe,b") }, shuffled:spec("-,b"))
  return gather(x:sin():shard(shuffled:spec("b,-"))):shard(mesh:spec("x,y"))
end, wave({ 6, 4 }, "y,x"))

local sparse = tl.mesh { shape = { 2 }, ids = { 7, 3 } }
differentiated("a mesh on some devices", tl.shard_map(function(b) return comm.permute(b, "d0", { { 0, 1 } }) end,
  { sparse:spec("d0") }, sparse:spec("d0")), wave { 4 })

local lone = tl.mesh("x=1")
differentiated("a mesh of one device", tl.shard_map(function(b) return comm.all_reduce(b * b, "x") end,
  { lone:spec("x") }, lone:spec("-")), wave { 4 })

case("placement", function(x) return { tl.on_device(x:sin(), "cpu:0"):to("cpu:0") } end, { wave { 3 } })

case("the last of equal indices wins", function(x, at, values) return { x:put_along(at, values, 1) } end,
  { wave { 2, 4 }, tl.tensor({ { 1, 1, 3, 1 }, { -1, 0, 3, 0 } }, "i64"), tl.arange(8):cast("f32"):reshape { 2, 4 } })

case("sums of many bf16 values", function(x, at)
  return { x:sum(), x:cumsum()[-1], tl.zeros({ 2 }, "bf16"):index_add(at, x, 0), x:matmul(x, { dtype = "f32" }) }
end, { tl.ones({ 1024 }, "bf16"), tl.zeros({ 1024 }, "i32") })

case("matrices with no answer, or a repeated one", function(singular, swap, spoilt)
  local linalg = tl.linalg
  local u, s, vt = linalg.svd(singular)
  return {
    linalg.inv(singular), linalg.det(singular), tl.grad(linalg.det)(singular), linalg.cholesky(singular),
    s, (u * s):matmul(vt), u:transpose():matmul(u), linalg.det(swap), linalg.inv(swap), linalg.det(spoilt),
    linalg.qr(tl.eye(3)), linalg.eigh(swap),
  }
end, {
  tl.tensor { { 1, 2, 4 }, { 2, 4, 8 }, { 0, 1, 1 } }, tl.tensor { { 0, 1 }, { 1, 0 } },
  tl.tensor { { { 1, math.huge }, { 0, 1 } }, { { 2, 0 }, { 0, 1 } } },
})

tl.random.seed(2)
case("larger matrices", function(a)
  return tl.tree.leaves {
    tl.linalg.inv(a), tl.linalg.det(a), { tl.linalg.qr(a) }, { tl.linalg.svd(a) }, { tl.linalg.eigh(a) },
  }
end, { tl.random.normal({ 2, 17, 17 }, { dtype = "f64" }) }, 1e-9)

local ring = { { 0, 1 }, { 1, 2 }, { 2, 0 } }
local BODIES = {
  { "all_reduce", "x,-", function(b) return comm.all_reduce(b:sin(), "y") * comm.all_reduce(b:mean(), "x*y") end },
  { "a max", "x,y", function(b) return b - tl.stop_gradient(comm.all_reduce(b, "y", { reduce = "max" })) end },
  { "all_gather", "x,-", function(b) return comm.all_gather(b:sin(), "y", 1) end },
  { "all_gather, then blocks again", "x,y", function(b) return comm.all_gather(b, "y*x", 1):sum() * b end },
  { "reduce_scatter", "x,y", function(b) return comm.reduce_scatter(b:sin(), "y*x", 1) end },
  { "all_to_all", "x*y,-", function(b) return comm.all_to_all(b:sin(), "y", 0, 1) end },
  { "permute", "x,y", function(b) return comm.permute(b:sin(), "y", { { 0, 1 }, { 1, 2 } }) end },
  { "axis_index and random values", "x,y", function(b) return tl.dropout(b, 0.4) * comm.axis_index("y*x") end },
  { "a formula with loops", "x,y", function(b) return tl.linalg.inv(b:slice(1, 0, 3) + 3 * tl.eye(3)) end },
  { "a scan", "x,y", function(b)
    local state, ys = tl.scan(function(s, row) return { s[1] + s[2], comm.permute(s[2] * row, "y", ring) }, s[1] end,
      { tl.zeros(b:shape()), b }, b)
    return state[1] + ys:sum(0)
  end },
  { "cond and checkpoint", "x,y", function(b)
    local function reduced(v) return comm.all_reduce(v:tanh(), "x") end
    local positive = comm.all_reduce(b:sum(), "x*y"):gt(0)
    return tl.cond(positive, tl.checkpoint(tl.sin), reduced, b) + 2 * tl.cond(positive, reduced, tl.ones_like, b)
  end },
  { "while_loop", "x,y", function(b)
    return b * tl.stop_gradient(tl.while_loop(function(s) return comm.all_reduce(s:abs():sum(), "x*y"):lt(999) end,
      function(s) return 2 * s + comm.permute(b, "y", ring) end, tl.zeros(b:shape())))
  end },
}
for _, row in ipairs(BODIES) do
  differentiated("shard_map with " .. row[1], tl.shard_map(row[3], { mesh:spec("x,y") }, mesh:spec(row[2])),
    wave({ 6, 18 }, "x,y"))
end
differentiated("shard_map with a pending result", function(x)
  return tl.shard_map(function(b) return b * x[0][0] end, { mesh:spec("x,y") }, sum)(x):tanh()
end, wave { 6, 18 })

-- The ops that only a module has.
local module = tl.stablehlo.parse [[
  sdy.mesh @mesh = <["x"=2, "y"=3]>
  func.func @main(%x: tensor<6xf32>, %at: tensor<6x1xi32>)
      -> (tensor<6x2xui16>, tensor<6xf32>, tensor<4xf32>, tensor<6xf32>, tensor<3xf32>) {
    %open = sdy.sharding_constraint %x <@mesh, [{"y", ?}]> : tensor<6xf32>
    %halves = stablehlo.bitcast_convert %open : (tensor<6xf32>) -> tensor<6x2xui16>
    %ones = stablehlo.popcnt %halves : tensor<6x2xui16>
    %rounded = stablehlo.reduce_precision %open, format = e5m2 : tensor<6xf32>
    %table = stablehlo.constant dense<0.5> : tensor<4xf32>
    %largest = "stablehlo.scatter"(%table, %at, %open) <{scatter_dimension_numbers = #stablehlo.scatter<
        inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.maximum %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (tensor<4xf32>, tensor<6x1xi32>, tensor<6xf32>) -> tensor<4xf32>
    %cosh = chlo.cosh %open : tensor<6xf32> -> tensor<6xf32>
    %two = stablehlo.constant dense<2.0> : tensor<6xf32>
    %zeta = chlo.zeta %two, %cosh : tensor<6xf32>, tensor<6xf32> -> tensor<6xf32>
    %agreed = sdy.manual_computation(%x) in_shardings=[<@mesh, [{"x"}]>] out_shardings=[<@mesh, [{}]>]
        manual_axes={"x", "y"} (%block: tensor<3xf32>) {
      %same = stablehlo.divide %block, %block : tensor<3xf32>
      sdy.return %same : tensor<3xf32>
    } : (tensor<6xf32>) -> tensor<3xf32>
    return %ones, %rounded, %largest, %zeta, %agreed
      : tensor<6x2xui16>, tensor<6xf32>, tensor<4xf32>, tensor<6xf32>, tensor<3xf32>
  }
]]
case("a module that was read", function(x, at) return { module(x, at) } end,
  { wave { 6 } + 0.1, tl.tensor({ { 1 }, { 1 }, { 3 }, { 9 }, { 0 }, { -1 } }, "i32") })
