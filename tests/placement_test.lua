-- Most of the scenarios, and their placements, follow TVM's device planner tests.
local test, support = require "tl.test", require "support"
support.suite("placement")

if tl.backend():name() == "cpu" then tl.use_backend("gpu") end -- The scenarios need a device besides the host.
local T = tl.tensor
local C, G = "cpu:0", tl.backend():devices()[1] -- The host's CPU, and a GPU or another device.

local function at(x, device) return tl.on_device(x, device) end
local function pinned(x, device) return tl.on_device(x, device, { pin = true }) end

-- Writes a placement as "parameters -> results | copies", with C for the host and G for the device.
local function written(placement)
  local copies = {}
  for i, copy in ipairs(placement.copies) do copies[i] = copy.from .. ">" .. copy.to end
  table.sort(copies)
  local text = table.concat(placement.parameters) .. " -> " .. table.concat(placement.results)
  return (text .. (#copies > 0 and " | " .. table.concat(copies, " ") or "")):gsub(C, "C"):gsub(G, "G")
end

local function conv(x, w) return tl.conv2d(x, w, { padding = 1 }) end

-- Each has a name, the placement that it must get, and a function.
local SCENARIOS = {
  { "plain", "GGGG -> G", function(a, b, c, d) return (a + b) - (c + d) end },
  { "left on the host", "CCGG -> G | C>G", function(a, b, c, d) return at(a + b, C) - (c + d) end },
  { "left by a copy", "CCGG -> G | C>G", function(a, b, c, d) return tl.device_copy(a + b, C, G) - (c + d) end },
  { "both on the host", "CCCC -> G | C>G C>G", function(a, b, c, d) return at(a + b, C) - at(c + d, C) end },
  { "two annotations", "CC -> G | C>G C>G", function(a, b) return at(a + b, C) - at(a + b, C) end },
  { "a function that is all on the host", "CCCC -> C", function(a, b, c, d)
    return tl.jit(function(x, y) return pinned(x + y, C) end)(a, b) - (c + d)
  end },
  { "a call on the host", "CCGG -> G | C>G", function(a, b, c, d) return at(tl.jit(tl.add)(a, b), C) - (c + d) end },
  { "a copy inside a function", "CG -> G | C>G", function(x, y)
    return tl.jit(function(a, b) return a + at(b, C) end)(y, x)
  end },
  { "a copy inside a closure", "GC -> G | C>G", function(x, y)
    local function f(g) return function(a) return g(at(a, C)) + x end end
    return x - f(tl.neg)(y)
  end },
  { "a copy and a constant", "C -> G | C>G", function(x) return tl.device_copy(x, C, G) + tl.ones(x:shape()) end },
  { "a reshape", "G -> G", function(x) return x:reshape { 3, 3 } end },
  { "the result on the host", "GGC -> C | G>C", function(x, y, z) return at(at(x + y, G) - z, C) end },
  { "all on the host", "CCC -> C", function(x, y, z) return at(at(x + y, C) - z, C) end },
  { "one side on each", "CCGG -> C | G>C", function(a, b, c, d) return at(at(a + b, C) - at(c * d, G), C) end },
  { "convolutions", "CCC -> C | C>G C>G G>C", function(p, q, w)
    return at(conv(at(at(conv(p, w), C) + at(conv(q, w), C), G), w), C)
  end },
  { "the fields of a split", "C -> G | C>G C>G", function(x)
    local parts = x:split(3, 2)
    return at(at(parts[1], C) - at(parts[2], C), G)
  end },
  { "there and back", "C -> C | C>G C>G G>C", function(x)
    local n = -x
    return at(-at(at(-at(n, C), G) + at(-at(n, C), G), G), C)
  end },
  { "a diamond", "GG -> C | C>G G>C G>C", function(x, y)
    local s = x + y
    return at(-at(at(-at(s, G), C) + -s, G), C)
  end },
  { "a branch", "CCC -> C", function(x, y, z)
    return tl.cond(x:sum():gt(0), function(a) return a + pinned(y, C) end, function(a) return a - y end, z)
  end },
  { "a copy inside a branch", "GC -> G | C>G", function(x, y)
    return tl.cond(x:sum():gt(0), function() return x + at(y * y, C) end, function() return -x end)
  end },
  { "a loop's state, as a reference", "GC -> G | C>G", function(x, y)
    return x + tl.scan(function() return at(y, C) end, x, nil, { length = 1 })
  end },
  { "the host in each iteration", "G -> G | C>G G>C", function(x)
    return pinned(tl.while_loop(function(s) return s:sum():abs():lt(20) end, function(s)
      return at(at(s, G):abs() * 2, C) + 1
    end, x), G)
  end },
  { "a checkpoint", "CG -> G | C>G", tl.checkpoint(function(a, b) return at(a * a, C) * b end) },
  { "a scan over host data", "CG -> G | C>G", function(xs, w)
    return (tl.scan(function(h, x) return (h * at(x:sin(), C)):tanh() end, w, xs))
  end },
  { "memory scopes", "GGG -> G | G/a>G/b G/b>G/a", function(a, b, c)
    local function f(x, y, z) return pinned(x + y + z, G .. "/b") end
    return pinned(at(f(a, at(b, G .. "/a"), at(c, G .. "/b")), G .. "/b"), G .. "/a")
  end },
  { "one constant on both sides", "CG -> G | C>G", function(a, b)
    local k = tl.arange(3):cast("f32"):exp()
    return at(a * k, C) + b * k
  end },
}

for _, scenario in ipairs(SCENARIOS) do
  local name, want, f = unpack(scenario)
  local abstracts, args, whole = {}, {}, {}
  for side in want:match("%a+"):gmatch(".") do
    local x = support.wave({ 1, 1, 3, 3 }, #args)
    table.insert(whole, x)
    table.insert(abstracts, tl.abstract(x:shape()))
    table.insert(args, x:to(side == "C" and C or G))
  end
  -- What f computes with every annotation ignored.
  local function unplaced(g)
    local on_device, device_copy = tl.on_device, tl.device_copy
    rawset(tl, "on_device", function(x) return x end)
    rawset(tl, "device_copy", tl.on_device)
    local ok, result = pcall(g, unpack(whole))
    rawset(tl, "on_device", on_device)
    rawset(tl, "device_copy", device_copy)
    return assert(ok, result) and result
  end

  test.case(name, function(t)
    t:equal(written(tl.trace(f, unpack(abstracts)):placement()), want)
    local result = tl.jit(f)(unpack(args))
    t:close({ result, result:device() }, { unplaced(f), want:find("-> C") and C or G })
  end)

  test.case(name .. ": gradients are where their parameters are", function(t)
    if name == "the host in each iteration" then t:skip("while_loop has no gradient") end
    local function gradients(...) return tl.grad(function(p) return (f(unpack(p)) ^ 2):sum() end) { ... } end
    local got = tl.jit(gradients)(unpack(args))
    t:close(got, unplaced(gradients), { atol = 1e-4 })
    for i, x in ipairs(args) do t:equal(got[i]:device(), x:device()) end
  end)
end

test.case("copies are in the report", function(t)
  local line = support.here(1)
  local function f(a, b) return tl.on_device(a + a, C) * b end
  local copies = tl.simulate(f, tl.abstract { 100 }, tl.abstract { 100 }).collectives
  t:equal({ #copies, copies[1].kind, copies[1].bytes, copies[1].where }, { 1, "copy", 400, line })
  assert(copies[1].seconds > 0)
end)

test.case("the host feeds a mesh", function(t)
  local attr = support.line():spec("x")
  local f = tl.jit(function(table, ids, w) return at(table:take(ids, 0), C):shard(attr) * w end)
  t:sharded(f(T { 5, 6 }:to(C), T({ 1, 0, 1 }, "i32"):to(C), T { 1, 2, 3 }:shard(attr)), attr, { 6, 10, 18 })
end)

test.case("both devices draw from one stream", function(t)
  local function f(place)
    local walk = tl.scan(function(x) return x + tl.random.uniform { 2 } end, tl.zeros { 2 }, nil, { length = 2 })
    return place(walk, C) - place(tl.random.uniform { 2 }, G)
  end
  local got = tl.jit(f)(at)
  tl.random.seed(0)
  t:close(got, f(function(x) return x end))
end)

test.case("a conflict names both lines", function(t)
  local lines = { support.here(2), support.here(3), support.here(4) }
  local function clash(a, b)
    a = tl.on_device(a, C, { pin = true })
    b = tl.on_device(b, G, { pin = true })
    return a + b
  end
  local computation = tl.trace(clash, tl.abstract { 2 }, tl.abstract { 2 })
  t:fails({ C, G, lines[1], lines[2], lines[3] .. ": add:" }, computation.placement, computation)
end)

test.case("a tensor is never moved silently", function(t)
  local host, device = T { 1 }:to(C), T { 2 }
  local problem = "argument 1 is on device " .. G .. " but computation will be executed on device cpu:0"
  t:fails({ "add:", problem }, tl.add, host, device)
  t:fails("argument 0 is on device " .. G, tl.jit(function(x) return at(-x, C) end), device)
  t:fails("there is no device npu:0", tl.jit(function(x) return tl.device_copy(x, G, "npu") end), device)
  t:equal({ (host * 2):device(), tl.jit(tl.neg)(host):device() }, { C, C })
end)

test.case("equal constants on two devices stay apart", function(t)
  local function wave() return tl.arange(1000):sin() end
  local x = tl.abstract { 1000 }
  local computation = tl.trace(function(a, b) return at(a * wave(), C) + b * wave() end, x, x)
  t:equal(written(computation:placement()), "CG -> G | C>G")
end)

test.case("numbers, constant gradients and optimisers follow a tensor to the host", function(t)
  local x, opt = T { 1, 2 }:to(C), tl.optim.adamw { lr = 1, weight_decay = 0 }
  local results = {
    tl.scan(tl.add, 0, x), tl.cond(true, tl.neg, tl.exp, x), tl.grad(tl.sum)(x), (opt:update(x, x, opt:init(x))),
  }
  t:close(results, { 3, { -1, -2 }, { 1, 1 }, { 0, 1 } })
  t:equal(tl.tree.map(x.device, results), { C, C, C, C })
end)

test.case("domains", function(t)
  local b, d = tl.builder("f"), tl.domains()
  local x, y, result = b:parameter(0, { 3, 7 }), b:parameter(1, { 3, 7 }), d:free()
  assert(d:unify(d:for_callee(x + y), d:func({ d:for_value(x), d:for_value(y) }, result)))
  t:equal(d:device(result), nil)
  assert(d:unify(d:for_value(x), d:for_device("gpu:0")))
  t:equal({ d:device(d:for_value(y)), d:device(result) }, { "gpu:0", "gpu:0" })

  local open = d:free()
  t:equal(d:unify(d:func({ open }, result), d:func({ d:for_device(C) }, d:for_device(C))), nil)
  t:equal(d:device(open), nil)
  t:equal(d:unify(d:func({ open }, open), d:func({ open, open }, open)), nil)
  t:equal(d:unify(open, d:func({ open }, open)), nil)
  t:equal(d:device(d:for_callee(tl.device_copy(x, C, "gpu:1"))), "gpu:1")
end)

test.case("devices join field by field", function(t)
  local d = tl.domains()
  local function join(a, b)
    local joined = d:unify(d:for_device(a), d:for_device(b))
    return joined and d:device(joined) or false
  end
  t:equal({ join("gpu", "gpu:1"), join("gpu/fast", "gpu:1") }, { "gpu:1", "gpu:1/fast" })
  t:equal({ join("gpu", "cpu"), join("gpu:0", "gpu:1"), join("gpu/a", "gpu/b") }, { false, false, false })
  t:fails("gpu:0/scope", d.for_device, d, "GPU 0")
end)
