-- Meshes, dist-attrs, backends and simulation.
local test, support = require "tl.test", require "support"
support.suite("mesh")

local T = tl.tensor

test.case("meshes", function(t)
  local mesh = tl.mesh { shape = { 2, 3 }, names = { "x", "y" }, ids = { 5, 4, 3, 2, 1, 0 } }
  t:equal({ mesh:shape(), mesh:names(), mesh:size(), mesh:size("y"), mesh:size(-2) },
    { { 2, 3 }, { "x", "y" }, 6, 3, 2 })
  t:equal({ mesh:sub("x", 1):ids(), mesh:sub("y", -1):ids() }, { { 2, 1, 0 }, { 3, 0 } })
  t:equal(tl.mesh("x=2, y=3"), tl.mesh { shape = { 2, 3 }, names = { "x", "y" } })
  t:equal(tl.mesh("x=2,y=3") == mesh, false)
  t:fails("twice", tl.mesh, { shape = { 2 }, names = { "x" }, ids = { 1, 1 } })
  t:fails("at least 1 on each axis", tl.mesh, "x=0")
end)

test.case("dist-attrs", function(t)
  local mesh = tl.mesh("x=2,y=3,z=2")
  local attr = mesh:spec("-,y*x", { partial = { "z" } })
  t:equal({ attr:dims_mapping(), attr:partial(), attr:mesh() }, { { -1, { 1, 0 } }, { 2 }, mesh })
  t:equal(attr, tl.dist_attr { mesh = mesh, dims_mapping = { -1, { 1, 0 } }, partial = { 2 } })
  t:equal(attr == mesh:spec("-,y*x"), false)
  t:equal(attr == mesh:spec("-,y*x", { partial = { "z" }, reduce = "max" }), false)
  t:equal({ attr:local_shape({ 4, 7 }, 0), attr:local_shape({ 4, 7 }, 8), attr:local_shape({ 4, 7 }, 4) },
    { { 4, 2 }, { 4, 1 }, { 4, 0 } })
  t:equal(mesh:spec(""):dims_mapping(), {})
end)

test.case("each device holds its own block", function(t)
  local mesh, x = support.square(t), tl.arange(5)
  t:equal(x:shard(mesh:spec("x*y")):shards(), { { 0, 1 }, { 2, 3 }, { 4 }, {} })
  t:equal(x:shard(mesh:spec("y*x")):shards(), { { 0, 1 }, { 4 }, { 2, 3 }, {} })
  local blocks = x:shard(mesh:spec("y")):shards()
  t:equal(blocks, { { 0, 1, 2 }, { 3, 4 }, { 0, 1, 2 }, { 3, 4 } })
  t:equal(blocks[4]:device():match(":%d+"), ":3")
  t:sharded(tl.from_shards(blocks, mesh:spec("y")), "y", x)
  t:fails("replicas", tl.from_shards, { blocks[1], blocks[2], -blocks[3], blocks[4] }, mesh:spec("y"))
end)

test.case("a reduction stays pending until it is needed", function(t)
  t:need_devices(2)
  local mesh = tl.mesh("x=2")
  local product = T { { 1, 2 } }:shard(mesh:spec("-,x")):matmul(T { { 10 }, { 100 } })
  t:sharded(product, mesh:spec("-,-", { partial = { "x" } }), { { 210 } })
  t:equal(product:shards(), { { { 10 } }, { { 200 } } })
  t:sharded(product + 1, "-,-", { { 211 } })
  t:equal(tl.from_shards({ T { 1, 5 }, T { 3, 2 } }, mesh:spec("-", { partial = { "x" }, reduce = "max" })), { 3, 5 })
end)

test.case("constructors and _like keep a sharding", function(t)
  local attr = support.line():spec("x")
  local x = tl.arange(0, 4, 1, { attr = attr })
  t:sharded(x, attr, { 0, 1, 2, 3 })
  t:sharded(tl.ones_like(x), attr, { 1, 1, 1, 1 })
  t:equal({ x:unshard(), x:unshard():dist_attr() }, { { 0, 1, 2, 3 } })
end)

test.case("backends", function(t)
  local own = tl.ones { 1 }
  local device_counts = { gpu = 1, ["2gpus"] = 2, tpu = 2, tpu_v3_2x2 = 8, tpu_v4_2x2 = 8, tpu_v4_2x2_megacore = 4 }
  for name, count in pairs(device_counts) do
    tl.use_backend(name)
    t:equal({ tl.backend():name(), #tl.backend():devices() }, { name, count })
    t:equal(tl.arange(9):shard(tl.mesh("x=" .. count):spec("x")):sum(), 36)
  end
  t:equal({ #tl.backend("tpu_v5p_4x4x8"):devices(), tl.backend("h100_512"):devices()[512] }, { 128, "gpu:511" })
  t:equal((own + own):device(), own:device())
end)

test.case("data made before use_backend is sharded onto that backend", function(t)
  tl.use_backend("cpu")
  local rows = tl.mesh("x=2"):spec("x")
  local x = tl.arange(4)
  local early, wide = x:shard(rows), x:shard(tl.mesh("x=4"):spec("x"))
  local function spread(y) return (y * 1):shard(rows) end
  local traced_early = tl.trace(spread, x:shard(rows))
  tl.use_backend("2gpus")
  for _, y in ipairs {
    x:shard(rows), (x + 0):shard(rows), early:shard(rows), tl.jit(spread)(x), tl.trace(spread, x)(x),
    tl.jit(function() return spread(x) end)(), early + tl.zeros({ 4 }, "i32"), tl.from_shards({ x[{ { 0, 2 } }],
      x[{ { 2, 4 } }] }, rows),
  } do
    t:equal({ y:device(), y }, { "gpu:0", { 0, 1, 2, 3 } })
  end
  t:equal({ traced_early(x):device(), (early + 1):device(), wide:to("cpu:0") }, { "cpu:0", "cpu:0", { 0, 1, 2, 3 } })
  t:fails("needs 4 devices", tl.shard, x, wide:dist_attr())
  t:fails("needs 4 devices", tl.simulate, tl.neg, wide)
end)

test.case("a prediction is the same whether the data or the backend came first", function(t)
  local rows = tl.mesh("x=2"):spec("x,-")
  local function prepare()
    local x = tl.ones { 8, 8 }
    local sharded = x:shard(rows)
    return function(options)
      local function summary(r) return { r.backend, r.step_seconds, r.comm_bytes, r.peak_bytes } end
      return {
        summary(tl.simulate(options, tl.matmul, x, x)),
        summary(tl.simulate(options, tl.matmul, sharded, sharded)),
        summary(tl.simulate(options, function() return x:exp():shard(rows) end)),
        not options.backend and summary(tl.plan(tl.matmul, { x, x }).report),
      }
    end
  end
  tl.use_backend("h100_2")
  local late = prepare()
  local want, want_with_option = late {}, late { backend = "h100_2" }
  tl.use_backend("cpu")
  local early = prepare()
  t:equal(early { backend = "h100_2" }, want_with_option)
  tl.use_backend("h100_2")
  t:equal(early {}, want)
  t:equal(want[1][1], "h100_2")
end)

test.case("simulate counts flops, memory and traffic", function(t)
  t:need_devices(2)
  local mesh = tl.mesh("x=2")
  local a, b = tl.abstract({ 64, 32 }, "f32", mesh:spec("-,x")), tl.abstract({ 32, 16 }, "f32", mesh:spec("x,-"))
  local line = support.here(1)
  local r = tl.simulate(function(p, q) return (p:matmul(q):shard(mesh:spec("-,-"))) end, a, b)
  t:equal({ r.flops, r.comm_bytes, r.memory.arguments, r.fits }, { 2 * 64 * 32 * 16, 4096, 4096 + 1024, true })
  local c = r.collectives[1]
  t:equal({ #r.collectives, c.kind, c.axes, c.count, c.where }, { 1, "all_reduce", { "x" }, 1, line })
  assert(r.step_seconds > c.seconds and c.seconds > 0 and r.mfu > 0 and r.mfu <= 1)
  t:equal(r:totable().peak_bytes, r.peak_bytes)
  assert(tostring(r):find("all_reduce", 1, true))
  t:fails("peak_bytes", function() return r.peek_bytes end)
end)

test.case("simulate takes any size, and honours donation", function(t)
  tl.define_chip("small", { like = "h100", memory = 2 ^ 30 })
  tl.use_backend(tl.cluster { chip = "small", devices = 64 })
  local function relax(x) return x * 0.5 + 1 end
  local whole = tl.simulate(relax, tl.abstract { 2 ^ 32 })
  local split = tl.abstract({ 2 ^ 32 }, "f32", tl.mesh("x=64"):spec("x"))
  t:equal({ whole.fits, whole.peak_bytes, t:traffic(0, relax, split).fits }, { false, 2 ^ 35, true })
  t:equal(tl.simulate(relax, split).peak_bytes, 2 ^ 29)
  t:equal(tl.simulate(tl.jit(relax, { donate = { 0 } }), split).peak_bytes, 2 ^ 28)
end)

test.case("the gradient of a scan's operand comes back from another mesh", function(t)
  t:need_devices(3)
  local here, there = tl.mesh("x=3"):spec("x"), tl.mesh { shape = { 2 }, names = { "y" } }:spec("y")
  local function body(carry, w) return (carry * w:shard(there):shard(here)):tanh() end
  local function whole(w) return ((w * w):tanh() * w):tanh():sum() end
  local w = tl.arange(6) / 6
  for _, f in ipairs { body, tl.checkpoint(body) } do
    local function loss(v) return tl.scan(function(carry) return f(carry, v), carry end, v, tl.ones { 2 }):sum() end
    t:close(tl.jit(tl.grad(loss))(w:shard(here)), tl.grad(whole)(w))
  end
end)
