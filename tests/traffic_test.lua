-- What crosses between devices, and what reports say about it. All is simulated, so one backend serves.
local test, support = require "tl.test", require "support"
test.suite { name = "traffic", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local mesh = tl.mesh("x=2,y=4")
local function on(spec, shape, dtype) return tl.abstract(shape, dtype or "f32", mesh:spec(spec)) end
local function into(spec, f) return function(...) return f(...):shard(mesh:spec(spec)) end end
local function bytes(f, ...) return tl.simulate(f, ...).comm_bytes end
local function same(x) return x end

local function kinds(f, ...) return support.collective_counts(tl.simulate(f, ...)) end

test.case("a reduction is blamed on the op that began it, however long it stays pending", function(t)
  local where
  local r = tl.simulate(function(x)
    x, where = x:sum(0), support.here()
    return -(x * 2)
  end, on("x,-", { 8, 8 }))
  t:equal(r.collectives[1].where, where)
end)

test.case("a reshard moves only what a device lacks", function(t)
  local x = on("x,y", { 8, 8 })
  t:equal(bytes(into("-,-", same), x), (64 - 8) * 4)
  t:equal(bytes(into("x*y,-", same), x), (8 - 2) * 4)
  t:equal(bytes(into("x,y", same), on("x,-", { 8, 8 })), 0)
  t:equal(kinds(into("y*x,-", same), on("x*y,-", { 8, 8 })), { permute = 1 })
  t:equal(bytes(into("-", same), on("y", { 5 })), 5 * 4) -- The last device starts with nothing.
end)

test.case("a reshape carries several mesh axes across the axes that it merges or cuts", function(t)
  for _, case in ipairs {
    { { 2, 12 }, "x,y", { 24 }, "x*y" },
    { { 2, 1, 4, 3 }, "x,-,y,-", { 8, 3 }, "x*y,-" },
    { { 4, 2, 6 }, "y,x,-", { 16, 3 }, "y*x,-" },
    { { 3, 2, 8 }, "-,x,y", { 3, 2, 4, 2 }, "-,x,y,-" },
  } do
    local shape, spec, new_shape, new_spec = unpack(case)
    local from, to = mesh:spec(spec), mesh:spec(new_spec)
    local x = support.wave(shape)
    local y = x:reshape(new_shape)
    t:sharded(x:shard(from):reshape(new_shape), to, y)
    t:sharded(y:shard(to):reshape(shape), from, x)
    t:equal({ bytes(tl.reshape, x:shard(from), new_shape), bytes(tl.reshape, y:shard(to), shape) }, { 0, 0 })
  end
end)

test.case("a running product moves only the total of each block", function(t)
  t:equal(bytes(tl.cumprod, on("y,-", { 64, 32 }), 0), 2 * 32 * 4 * 3 / 4) -- An all-to-all there, and one back.
  local x = tl.tensor { 2, 3, 0, 5, 7 }:shard(mesh:spec("y"))
  t:equal(x:cumprod(0):totable(), { 2, 6, 0, 0, 0 })
  t:equal(tl.grad(function(v) return v:cumprod(0):sum() end)(x):totable(), { 4, 2, 6 + 30 + 210, 0, 0 })
end)

test.case("a split becomes a pending reduction where it lies", function(t)
  local x = support.wave { 3, 5 }
  for _, reduce in ipairs { "sum", "max", "min", "prod" } do
    for from, to in pairs {
      ["x,y"] = mesh:spec("x,-", { partial = { "y" }, reduce = reduce }),
      ["y*x,-"] = mesh:spec("-,-", { partial = { "x", "y" }, reduce = reduce }),
      ["-,x"] = mesh:spec("-,-", { partial = { "x", "y" }, reduce = reduce }),
    } do
      local split = x:shard(mesh:spec(from))
      t:equal({ split:shard(to):totable(), bytes(tl.shard, split, to) }, { x:totable(), 0 })
    end
  end
end)

test.case("a reshard onto a sub-mesh or another mesh", function(t)
  local x = tl.arange(24):reshape { 6, 4 }
  local halves = x:shard(mesh:sub("x", 0):spec("y,-"))
  for _, attr in ipairs { mesh:sub("x", 1):spec("-,y"), mesh:spec("x,y"), tl.mesh("z=3"):spec("z,-") } do
    t:sharded(halves:shard(attr), attr, x)
  end
  t:equal(bytes(function(v) return v:shard(mesh:sub("x", 1):spec("y,-")) end, halves), 2 * 4 * 4)
  t:fails("different meshes", tl.add, halves, x:shard(mesh:spec("-,-")))
end)

test.case("a pending sum is scattered where its user is split", function(t)
  local a, b = on("-,y", { 64, 32 }), on("y,-", { 32, 16 })
  t:equal(kinds(into("y,-", function(p, q) return p:matmul(q):tanh() end), a, b), { reduce_scatter = 1 })
  t:equal(bytes(into("y,-", tl.matmul), a, b), 64 * 16 * 4 * 3 / 4)
  t:equal(bytes(into("-,-", tl.matmul), a, b), 2 * 64 * 16 * 4 * 3 / 4)
end)

test.case("pending sums are merged before they are reduced", function(t)
  local a, b = on("-,y", { 64, 32 }), on("y,-", { 32, 16 })
  t:equal(kinds(function(p, q, r) return p:matmul(q) - 2 * p:matmul(r) end, a, b, b), { all_reduce = 1 })
  t:equal(kinds(tl.optim.global_norm, { on("x,y", { 8, 8 }), on("-", { 8 }), on("y", { 8 }), on("x", { 8 }) }),
    { all_reduce = 1 })
end)

test.case("one gather serves all its users", function(t)
  local function twice(x, w) return x:matmul(w) + x:sin():matmul(w) end
  t:equal(kinds(twice, on("y,-", { 4096, 32 }), on("y,-", { 32, 32 })), { all_gather = 1 })
end)

test.case("tensor parallelism stands even where gathering the weights would move less", function(t)
  local function mlp(x, up, down) return x:matmul(up):gelu():matmul(down) end
  t:equal(kinds(into("x,-", mlp), on("x,-", { 8192, 16 }), on("-,y", { 16, 64 }), on("y,-", { 64, 16 })),
    { all_reduce = 1 })
end)

test.case("a constraint reaches back to what makes the value", function(t)
  local function made() return (tl.random.normal { 4096, 1024 } * 0.02 + tl.ones { 1024 }):shard(mesh:spec("x,y")) end
  local r = tl.simulate(made)
  t:equal({ r.comm_bytes, r.peak_bytes < 4096 * 1024 * 4 / 7 }, { 0, true })
end)

test.case("ops on a split axis do not gather it", function(t)
  local x, row, block = on("-,y", { 16, 4096 }), on("y", { 4096 }), 16 * 1024 * 4
  local cases = {
    function(v) return v:softmax() end,
    function(v) return v:log_softmax() end,
    function(v, w) return v:layer_norm(w, w) end,
    function(v, w) return v:rms_norm(w) end,
    function(v) return v:cross_entropy(tl.arange(16)) end,
    function(v) return v:take(tl.arange(3), 1) end,
    function(v) return v:argmax(1) + v:max(1) end,
    function(v) return (v:topk(3)) end,
    function(v) return v:cumsum(1) end,
    function(v) return v:roll(2, 1) end,
    function(v) return v:slice(1, 4) end,
    function(v) return v:pad { { 0, 0 }, { 2, 2 } } end,
  }
  for _, f in ipairs(cases) do
    t:traffic(block / 16, f, x, row)
    t:traffic(block / 8, tl.grad(function(v, w) return f(v, w):sin():sum() end), x, row)
  end
end)

test.case("convolution and pooling exchange halos", function(t)
  local images, kernel, row = on("-,-,y,-", { 2, 3, 64, 16 }), tl.abstract { 5, 3, 3, 3 }, 2 * 3 * 16 * 4
  local function conv(x, w) return x:conv2d(w, { padding = 1 }) end
  t:equal(bytes(conv, images, kernel), 2 * row)
  t:traffic(10 * row, tl.grad(function(p) return conv(p[1], p[2]):sin():sum() end), { images, kernel })
  t:equal(bytes(function(x) return x:max_pool2d(2) end, images), 0)
  t:traffic(3 * row, function(x) return x:avg_pool2d(3, { stride = 1 }) end, images)
end)

test.case("what a loop never changes moves once", function(t)
  local function repeated(x, w) return (tl.scan(function(h) return h:matmul(w):tanh() end, x, nil, { length = 10 })) end
  t:equal(kinds(repeated, on("y,-", { 4096, 32 }), on("y,-", { 32, 32 })), { all_gather = 1 })
end)

test.case("a constraint reaches into a loop", function(t)
  local function grown()
    return (tl.scan(function(h) return h + 1 end, tl.zeros { 4096, 1024 }, nil, { length = 3 }))
  end
  t:equal(tl.simulate(into("x,y", grown)).peak_bytes < 4096 * 1024 * 4 / 3, true)
end)

test.case("a collective says where it came from and what would remove it", function(t)
  local where = support.here(1)
  local function f(p) return p.a:tanh() + p.b end
  local a, b = on("y,-", { 64, 64 }), on("-,y", { 64, 64 })
  local report = tl.simulate(f, { a = a, b = b })
  local c = report.collectives[1]
  t:equal({ c.kind, c.axes, c.where, c.from, c.to, c.bytes, c.seconds > 0 },
    { "all_to_all", { "y" }, where, "[-,y]", "[y,-]", 3072, true })
  t:equal(c.remedies, { { tensor = 1, name = "b of argument 0", spec = "y,-" } })
  t:equal(tostring(report):find('b of argument 0 as "y,-"', 1, true) ~= nil, true)
  t:equal(bytes(f, { a = a, b = on(c.remedies[1].spec, { 64, 64 }) }), 0)
end)

test.case("no remedy is offered that would move data elsewhere", function(t)
  local function f(a, b) return a + b, b:sort(0) end
  t:equal(tl.simulate(f, on("y,-", { 64, 64 }), on("-,y", { 64, 64 })).collectives[1].remedies, {})
end)

test.case("a collective of the backward pass names the forward line", function(t)
  local where = support.here(1)
  local function layer(w, x) return (x:matmul(w)) end
  local gradient = tl.grad(function(...) return layer(...):sum() end)
  local c = tl.simulate(gradient, on("-,-", { 8, 8 }), on("x,-", { 16, 8 })).collectives[1]
  t:equal({ c.kind, c.where, c.why:match("^[^:]*") }, { "all_reduce", where, "gradient of matmul" })
end)

test.case("check names the first op that differs", function(t)
  local wrong = tl.define_op("row_max", { forward = function(x) return x:max(1) end, spmd = "m n -> m" })
  local x = support.wave { 4, 8 }:shard(mesh:spec("x,y"))
  t:close(tl.spmd.check(function(v) return v:softmax():cumsum(1) end, x), x:unshard():softmax():cumsum(1))
  t:fails({ support.here(1) .. ": row_max", "whole op" }, tl.spmd.check, function(v)
    local peaks = wrong(v:exp())
    return peaks:log()
  end, x)
end)

test.case("show draws the blocks", function(t)
  tl.show(tl.ones { 3, 2 }:shard(tl.mesh("x=2,y=2"):spec("x,-")))
  t:equal(t:output(), [=[
f32[3,2] as [x,-] on mesh x=2,y=2
+-------------+
| devices 0,1 |
| [0:2, :]    |
+-------------+
| devices 2,3 |
| [2:3, :]    |
+-------------+
]=])
end)
