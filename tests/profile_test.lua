-- What a profile counts, and on which lines. Its times are checked only against each other.
local test = require "tl.test"
test.suite { name = "profile", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local x = tl.ones { 128, 128 }
local BYTES = 128 * 128 * 4

local function here() return ":" .. debug.getinfo(2, "l").currentline end

local function row(rows, what)
  for _, each in ipairs(rows) do
    if each.what == what then return each end
  end
  error("no row is of " .. what)
end

local function is_at(where, line) return where:sub(-#line) == line end

local function total(rows, field)
  local sum = 0
  for _, each in ipairs(rows) do sum = sum + each[field] end
  return sum
end

test.case("eager ops are counted on their own lines, and the parts add up", function(t)
  local first, second
  local p, result, word = tl.profile(function(a)
    for _ = 1, 3 do a, first = a:matmul(x), here() end
    a, second = tl.scope("last", tl.matmul)(a, x), here()
    return a, "done"
  end, x)
  t:equal({ result:max():item(), word }, { 128 ^ 4, "done" })
  local by_count = {}
  for _, line in ipairs(p.lines) do by_count[line.count] = line end
  assert(is_at(by_count[3].where, first) and is_at(by_count[1].where, second))
  t:equal({ by_count[3].scope, by_count[1].scope, by_count[3].allocated_bytes }, { "", "last", 3 * BYTES })
  t:equal({ #p.kernels, p.kernels[1].what, p.kernels[1].count }, { 1, "matmul", 4 })
  t:close(total(p.lines, "seconds"), p.kernel_seconds)
  t:close(p.lua_seconds + p.tracing_seconds + p.compiling_seconds + p.dispatch_seconds + p.kernel_seconds, p.seconds)
end)

test.case("a jitted function is traced once, and its kernels keep their lines", function(t)
  local line
  local step = tl.jit(tl.grad(function(w)
    local y
    y, line = tl.scope("layer", tl.matmul)(x, w), here()
    return (y:tanh():sum())
  end))
  local function twice() return step(x), step(x) end
  local cold, warm = tl.profile(twice), tl.profile(tl.scope("step", twice))
  t:equal({ total(cold.calls, "traces"), total(cold.calls, "runs"), total(warm.calls, "traces") }, { 1, 2, 0 })
  t:equal({ warm.tracing_seconds, warm.compiling_seconds }, { 0, 0 })
  local product = row(warm.lines, "matmul")
  t:equal({ product.scope, product.count, is_at(product.where, line) }, { "step/layer", 4, true })
end)

test.case("the peak has the arguments and the values that are live together", function(t)
  local step = tl.jit(function(a)
    local b = a:matmul(a)
    return (b:matmul(a):matmul(b))
  end)
  local p = tl.profile(step, x)
  t:equal({ p.peak_bytes, p.largest[1].bytes, #p.largest }, { 4 * BYTES, 2 * BYTES, 3 })
  t:equal(row(p.largest, "the arguments of jit").bytes, BYTES)
end)

test.case("loops, blocks, collectives and sharded custom ops are looked into", function(t)
  local mesh = tl.mesh("x=4")
  local function power(a) return (tl.scan(function(y) return (y:matmul(a)) end, a, nil, { length = 5 })) end
  t:equal(row(tl.profile(tl.jit(power), x).kernels, "matmul").count, 5)

  local columns, rows = x:shard(mesh:spec("-,x")), x:shard(mesh:spec("x,-"))
  local p = tl.profile(tl.jit(tl.matmul), columns, rows)
  t:equal({ row(p.kernels, "matmul").count, row(p.kernels, "all_reduce").count }, { 4, 1 })
  t:close(row(p.lines, "all_reduce").seconds, p.collective_seconds)

  local forward = function(a) return (a:matmul(x):exp()) end
  local rule = tl.spmd.factors("i j -> i j", { whole = { "j" } })
  local custom = tl.define_op("profiled", { forward = forward, spmd = rule })
  t:equal(row(tl.profile(custom, rows).kernels, "matmul").count, 4)
end)

test.case("profiles nest, and end with an error", function(t)
  local outer, inner = tl.profile(function() return (tl.profile(tl.exp, x:sin())) end)
  t:equal({ #outer.kernels, #inner.kernels }, { 2, 1 })
  for _ = 1, 10 do t:fails("broken", tl.profile, error, "broken") end
  t:equal(tl.profile(function() end):totable().lines, {})
  t:fails("nothing runs under tracing", tl.jit(function(a) return (tl.profile(tl.exp, a)) end), x)
  local function recurse() tl.profile(recurse) end
  t:fails("nested more than", recurse)
end)
