-- What the text of an export says. The tests of scripts/xla run it.
local test, support = require "tl.test", require "support"
test.suite { name = "export", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local comm, here = tl.comm, support.here
local mesh = tl.mesh("x=2,y=3")
local function export(f, ...) return tl.trace(f, ...):stablehlo() end
local function abstract(shape, layout) return tl.abstract(shape, "f32", layout and mesh:spec(layout)) end

-- How often a plain text occurs in another.
local function count(text, part)
  local pattern = part:gsub("%p", "%%%0")
  return select(2, text:gsub(pattern, ""))
end

test.case("arguments and results keep their shardings, padded where uneven", function(t)
  local text = export(tl.sin, abstract({ 5, 6 }, "x,y"))
  t:equal(count(text, 'sdy.mesh @mesh = <["x"=2, "y"=3]>'), 1)
  t:equal(count(text, 'tensor<6x6xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {"y"}]>, tlua.name = "0", '
    .. "tlua.shape = array<i64: 5, 6>}"), 2)
  t:equal(count(export(tl.sin, abstract { 5, 6 }), "sdy."), 0)
end)

test.case("a gradient inside a loop is constrained to its parameter's sharding", function(t)
  local text = export(function(w)
    return tl.scan(function(v) return v - tl.grad(function(u) return u:sin():sum() end)(v) end, w, nil, { length = 2 })
  end, abstract({ 6 }, "y"))
  t:equal(count(text:match(" do {.*"), '<@mesh, [{"y"}]> : tensor<6xf32>'), 1)
end)

test.case("donation", function(t)
  local x = abstract { 2 }
  local text = export(tl.jit(function(a, b) return { w = a + b.w } end, { donate = { 1 } }), x, { w = x, n = 3 })
  t:equal({ count(text, "buffer_donor"), count(text, 'jax.buffer_donor = true, tlua.name = "1.w"') }, { 1, 1 })
end)

test.case("checkpoint keeps XLA from reusing the forward pass", function(t)
  local function barriers(f) return count(export(tl.grad(f), abstract {}), "optimization_barrier") end
  t:equal({ barriers(tl.checkpoint(tl.exp)), barriers(tl.exp) }, { 1, 0 })
end)

test.case("shard_map is one manual computation with the user's collectives", function(t)
  local text = export(tl.shard_map(function(b)
    b = comm.all_to_all(comm.permute(b, "y", { { 0, 1 } }), "y", 0, 1)
    return comm.all_reduce(comm.all_gather(comm.reduce_scatter(b, "x", 1):sin(), "x", 1), "y")
  end, { mesh:spec("x,y") }, mesh:spec("-,-")), abstract({ 6, 18 }, "x,y"))
  local found = {}
  for name in text:gmatch('"stablehlo%.([%w_]+)"') do found[#found + 1] = name end
  t:equal(found, { "collective_permute", "all_to_all", "reduce_scatter", "all_gather", "all_reduce" })
  t:equal(count(text, "sdy.manual_computation"), 1)
end)

test.case("ops say where they came from, and a user's text is escaped", function(t)
  local f = assert(loadstring("local p = ...\nreturn (next(p) and select(2, next(p)):exp())", '=a"b\\\né.lua'))
  local text = export(f, { ['"}\n'] = abstract {} })
  t:equal(count(text, [[loc("exp"("a\22b\5C\0A\C3\A9.lua":2:0))]]), 1)
  t:equal(count(text, [[tlua.name = "0.\22}\0A"]]), 1)
end)

test.case("a builder's computation", function(t)
  local b = tl.builder()
  local text = b:build(b:parameter(1, { 2 }) - b:parameter(0, { 2 })):stablehlo()
  t:equal({ count(text, "stablehlo.subtract %arg1, %arg0"), count(text, 'tlua.name = "1"') }, { 1, 1 })
end)

test.case("what cannot be exported names its line", function(t)
  local weights, half = abstract { 6 }, mesh:sub("x", 0):spec("y")
  local function captures(x) return x * weights end
  local no_values = here(-1) .. ": mul: a tensor that the function captures (abstract f32[6]) has no values"
  t:fails(no_values, export, captures, weights)
  local function moves(x) return (x:shard(half)) end
  t:fails(here(-1) .. ": shard: mesh x=2,y=3 and mesh y=3 have different devices", export, moves, abstract({ 6 }, "y"))
end)

test.case("a pipeline is written with its stages in lockstep", function(t)
  local pipelines = require "exported_pipelines"
  for name, case in pairs(pipelines) do
    local pipe, params, batch = case()
    local function gradient(p, b) return tl.value_and_grad(function(q) return pipe:loss(q, b) end)(p) end
    local read = tl.stablehlo.parse(export(gradient, params, batch))
    local args = tl.tree.leaves { params, batch }
    tl.random.seed(1)
    local want = tl.tree.leaves { gradient(params, batch) }
    tl.random.seed(1)
    t:close({ [name] = { read(unpack(args)) } }, { [name] = want })
  end
end)

test.case("the stages of an exported pipeline share the work", function(t)
  local pipe, params, batch = require("exported_pipelines").even()
  local read = tl.stablehlo.parse(export(function(p, b) return pipe:loss(p, b) end, params, batch))
  local handovers = 0
  for _, row in ipairs(tl.simulate(read, unpack(read:parameters())).collectives) do
    local is_between_stages = table.concat(row.axes):find("pp") ~= nil
    t:equal(is_between_stages and row.why:find(",8,8]", 1, true) ~= nil, false) -- No layer's weights move there.
    if is_between_stages and row.kind == "permute" then handovers = handovers + row.count end
  end
  assert(handovers > 0)
end)

test.case("attention, softmax and the norms come back as themselves", function(t)
  local function loss(x)
    local normed = tl.layer_norm(x, x[0][0][0], x[0][0][1])
    return tl.attention(normed, x, x, { causal = true, window = 2 }):softmax()[0]:sin():sum()
  end
  local x = tl.random.normal { 2, 2, 3, 4 }
  local text = export(tl.grad(loss), x)
  local read = tl.stablehlo.parse(text)
  for _, name in ipairs { "softmax", "norm", "norm_grad", "general_attention", "general_attention_grad" } do
    assert(text:find('composite "tlua.' .. name .. '"') and tostring(read):find("= " .. name .. "%W"), name)
  end
  t:close(read(x), tl.grad(loss)(x))
  t:close(tl.stablehlo.parse((text:gsub('composite "tlua', 'composite "other')))(x), read(x))
  t:fails("cannot take", tl.stablehlo.parse, (text:gsub("Axis\\22:3", "Axis\\22:4")))
end)

test.case("XLA is held to our collectives", function(t)
  local function gradient(w, x)
    return tl.grad(function(v) return (v:matmul(w[1]):tanh() * v:matmul(w[2])):sin():sum() end)(x)
  end
  local w, x = { abstract({ 6, 12 }, "-,y"), abstract({ 6, 12 }, "-,y") }, abstract({ 4, 6 }, "x,-")
  local read = tl.stablehlo.parse(export(gradient, w, x))
  local counts = require("support").collective_counts
  t:equal(counts(tl.simulate(gradient, w, x)), { all_reduce = 1 })
  t:equal(counts(tl.simulate(read, unpack(read:parameters()))), { all_reduce = 1 })
end)

test.case("a module is read back with its uneven shapes, layouts, names and donations", function(t)
  local x = abstract({ 5, 7 }, "y,x")
  local text = export(tl.jit(function(p) return { w = tl.dropout(p.w, 0.5) } end, { donate = { 0 } }), { w = x })
  local read = tl.stablehlo.parse(text)
  local y = read(unpack(read:parameters()))
  t:equal({ #read:parameters(), y:shape(), y:dist_attr() }, { 1, x:shape(), x:dist_attr() })
  t:equal(read:stablehlo():match("func.func[^\n]*"), text:match("func.func[^\n]*"))
  local resized = tl.stablehlo.parse(text, { mesh = "x=4,y=2" })
  t:equal(tl.simulate(resized, unpack(resized:parameters())).comm_bytes, 0)
  t:fails("tlua.shape must be a shape that fits in f32[6,8]", tl.stablehlo.parse, (text:gsub("5, 7>", "7, 7>")))
end)
