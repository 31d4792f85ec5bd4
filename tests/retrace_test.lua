-- A jitted function gives what the plain one gives, whatever has changed since it was traced.
local test = require "tl.test"
test.suite { name = "retrace", disable = { "gpu", "tpu" } }

local T = tl.tensor
local one = T(1)

-- Returns a jitted function, and one that says how often it has been traced.
local function counted(f)
  local traces = 0
  return tl.jit(function(...)
    traces = traces + 1
    return f(...)
  end), function() return traces end
end

-- `make` returns a function of a tensor, and one that changes what that reads.
local function follows(name, make)
  test.case("jit follows " .. name, function(t)
    local f, change = make()
    local jitted, traces = counted(f)
    local before = jitted(one)
    collectgarbage()
    t:equal({ jitted(one), traces() }, { f(one), 1 })
    change()
    local after = f(one)
    assert(not tl.allclose(before:sum(), after:sum()), "the change makes no difference")
    t:equal({ jitted(one), jitted(one), traces() }, { after, after, 2 })
  end)
end

follows("an upvalue", function()
  local scale = 2
  return function(x) return x * scale end, function() scale = 3 end
end)

follows("the sign of zero", function()
  local zero = 0
  return function(x) return (x / zero):sign() end, function() zero = -zero end
end)

follows("a global", function()
  local env = { scale = 2 }
  return setfenv(assert(loadstring "return ... * scale"), env), function() env.scale = 3 end
end)

follows("a nested field", function()
  local config = { model = { layers = { { scale = 2 } } } }
  return function(x) return x * config.model.layers[1].scale end, function() config.model.layers[1] = { scale = 3 } end
end)

follows("a field that was absent", function()
  local config = {}
  return function(x) return x * (config.scale or 1) end, function() config.scale = 3 end
end)

follows("an inherited field", function()
  local defaults = { scale = 2 }
  local config = setmetatable({}, { __index = setmetatable({}, { __index = defaults }) })
  return function(x) return x * config.scale end, function() defaults.scale = 3 end
end)

follows("a field that comes to hide an inherited one", function()
  local config = setmetatable({}, { __index = { scale = 2 } })
  return function(x) return x * config.scale end, function() config.scale = 3 end
end)

follows("a new metatable", function()
  local config = {}
  local function change() setmetatable(config, { __index = function() return 3 end }) end
  return function(x) return x * (config.scale or 1) end, change
end)

follows("a method that is replaced", function()
  local Layer = {}
  Layer.__index = Layer
  function Layer:forward(x) return x * self.scale end
  local layer = setmetatable({ scale = 2 }, Layer)
  return function(x) return layer:forward(x) end, function() function Layer.forward(_, x) return -x end end
end)

for event, use in pairs {
  __add = function(v) return v + 1 end, __mod = function(v) return 1 % v end, __unm = function(v) return -v end,
  __concat = function(v) return "a" .. v end, __call = function(v) return v() end, __tostring = tostring,
} do
  follows("the metamethod " .. event, function()
    local class = { [event] = function() return "2" end }
    local v = setmetatable({}, class)
    return function(x) return x * tonumber(use(v)) end, function() class[event] = function() return "3" end end
  end)
end

local function sum_of(...)
  local sum = 0
  for _, n in ... do sum = sum + n end
  return sum
end

for name, total in pairs {
  ["#"] = function(list) return #list end,
  getn = table.getn, -- luacheck: ignore
  maxn = table.maxn,
  unpack = function(list) return math.max(unpack(list)) end,
  ["unpack under pcall"] = function(list) return math.max(select(2, pcall(unpack, list))) end,
  concat = function(list) return tonumber(table.concat(list)) end,
  rawget = function(list) return rawget(list, 3) or 0 end,
  next = function(list) return next(list, 2) or 0 end,
  ipairs = function(list) return sum_of(ipairs(list)) end,
  pairs = function(list) return sum_of(pairs(list)) end,
  ["tl.tensor"] = function(list) return T(list):sum() end,
  ["a shape"] = function(list) return tl.ones(list):sum() end,
  ["tl.tree.leaves"] = function(list) return #tl.tree.leaves { { list } } end,
  ["tl.json.encode"] = function(list) return #tl.json.encode(list) end,
  ["a coroutine"] = function(list) return coroutine.wrap(function() coroutine.yield(#list) end)() end,
} do
  follows("a list through " .. name, function()
    local list = { 1, 2 }
    return function(x) return x * total(list) end, function() list[3] = 3 end
  end)
end

follows("a table of options", function()
  local options = { keepdims = false }
  return function(x) return x * tl.ones { 2 }:sum(0, options):rank() end, function() options.keepdims = true end
end)

follows("a table of replacements", function()
  local digits = { a = "2" }
  return function(x) return x * tonumber((("a"):gsub(".", digits))) end, function() digits.a = "3" end
end)

follows("the options of an optimiser's schedule", function()
  local rate = 0.5
  local opt = tl.optim.sgd { lr = function() return rate end }
  return function(x) return (opt:update(x, x, opt:init(x))) end, function() rate = 0.25 end
end)

follows("a module", function()
  package.preload.settings = function() return { scale = 2 } end
  package.loaded.settings = nil
  return function(x) return x * require("settings").scale end, function() require("settings").scale = 3 end
end)

follows("whether two tables are one", function()
  local a, b = {}, {}
  return function(x) return x * (a == b and 2 or 1) end, function() a = b end
end)

follows("the value of a tensor", function()
  local count = T(2)
  return function(x) return x * count:item() end, function() count = T(3) end
end)

follows("the type of a tensor", function()
  local w = tl.ones { 2 }
  return function(x) return x * w end, function() w = tl.ones { 3 } end
end)

follows("a tensor inside a computation", function()
  local w = T(2)
  return function(x) return tl.trace(function(y) return y * w end, x)(x) end, function() w = T(3) end
end)

for name, wrap in pairs {
  jit = tl.jit,
  grad = tl.grad,
  checkpoint = tl.checkpoint,
  scan = function(f) return function(x) return (tl.scan(function(c) return f(c) end, x, nil, { length = 2 })) end end,
  shard_map = function(f) return tl.shard_map(f, tl.mesh("x=2"):spec(""), tl.mesh("x=2"):spec("")) end,
  ["a custom op"] = function(f) return tl.define_op("scaled", { forward = f }) end,
  ["a custom gradient"] = function(f) return tl.grad(tl.define_op("sloped", { forward = tl.neg, grad = function(dy)
    return f(dy)
  end })) end,
} do
  follows("a variable under " .. name, function()
    local scale = 2
    local wrapped = wrap(function(x) return x * scale end)
    wrapped(one)
    return wrapped, function() scale = 3 end
  end)
end

follows("a tensor that a custom op captures", function()
  local w = T(2)
  return tl.define_op("weighted", { forward = function(x) return x * w end }), function() w = T(3) end
end)

test.case("a planned function follows what it reads", function(t)
  local scale, x = 2, tl.ones { 4 }
  local planned = tl.plan(function(v) return v * scale end, { x }, { mesh = "x=2" }):apply()
  t:equal(planned(x), x * 2)
  scale = 3
  t:equal(planned(x), x * 3)
end)

test.case("a function argument counts by its code and by what it reads", function(t)
  local apply, traces = counted(function(f, x) return f(x) end)
  local function times(n) return function(x) return x * n end end
  t:equal({ apply(times(2), one), apply(times(2), one), traces() }, { 2, 2, 1 })
  t:equal({ apply(times(3), one), apply(tl.neg, one), traces() }, { 3, -1, 3 })
  t:equal({ apply(times(T(4)), one), apply(times(T(5)), one), traces() }, { 4, 5, 4 })
end)

test.case("a function that is returned is the caller's own", function(t)
  local function constant(n) return function() return n end end
  local same = tl.jit(function(f) return f end)
  t:equal({ same(constant(1))(), same(constant(2))() }, { 1, 2 })
end)

test.case("the class of an argument is followed", function(t)
  local class = { scale = 2 }
  local object = setmetatable({ w = one }, { __index = class })
  local f = tl.jit(function(self) return self.w * self.scale end)
  t:equal(f(object), 2)
  class.scale = 3
  t:equal(f(object), 3)
end)

test.case("what was not read does not matter", function(t)
  local state, other = { scale = 2, nested = { 1 } }, 0
  local f, traces = counted(function(x)
    if state.scale > 5 then return other end
    return tl.grad(function(v, s) return v * s.scale end)(x, state)
  end)
  for step = 1, 3 do
    state.step, state.nested[1], other = step, step, step
    t:equal({ f(one), traces() }, { 2, 1 })
  end
end)

test.case("nor does the rest of a list that a loop has left early", function(t)
  local scales = { 2, 0, 3 }
  local f, traces = counted(function(x)
    for _, scale in ipairs(scales) do
      if scale == 0 then break end
      x = x * scale
    end
    return x
  end)
  f(one)
  scales[3] = 4
  t:equal({ f(one), traces() }, { 2, 1 })
end)

test.case("the steps of a plan and of a pipeline follow what the loss reads", function(t)
  local scale, opt = 1, tl.optim.sgd { lr = 0 }
  local function loss(p, x) return (x * p.w):mean() * scale end
  local plan = tl.parallel.plan(tl.mesh "dp=2", { tl.parallel.data "dp" })
  local pipe = tl.pipeline.new { mesh = tl.mesh "pp=1", stages = { loss } }
  for _, row in ipairs {
    { plan, plan:step(loss, opt), { w = T { 1 } } },
    { pipe, pipe:step(opt), { { w = T { 1 } } } },
  } do
    local layout, step = row[1], row[2]
    local params = layout:params(row[3])
    local state = layout:state(opt:init(params))
    for n = 1, 2 do
      local value
      scale = n
      params, state, value = step(params, state, tl.ones { 2, 1 })
      t:equal(value, n)
    end
  end
end)

test.case("a part of the library that loads during the trace is no change", function(t)
  local f, traces = counted(function(x) return x * (tl.progress and 2) end)
  t:equal({ f(one), traces() }, { f(one), 1 })
end)

test.case("new weights of the same types need no new program", function(t)
  local params = { layers = { { w = T(2) } } }
  local f, traces = counted(function(x) return x * params.layers[1].w end)
  for n = 1, 3 do
    params = { layers = { { w = T(n) } } }
    t:equal({ f(one), traces() }, { n, 1 })
  end
end)

test.case("a donated tensor that is captured is an error, as it is without jit", function(t)
  local w = T(2)
  local f = tl.jit(function(x) return x * w end)
  local kept = tl.jit(function() return w end)()
  f(one)
  tl.jit(function(x) return x * 100 end, { donate = { 0 } })(w)
  t:fails("was donated", f, one)
  t:equal(kept, 2)
end)

test.case("a flag that is flipped back finds its program", function(t)
  local training
  local f, traces = counted(function(x) return training and x * 2 or x end)
  for step = 1, 6 do
    training = step % 2 == 0
    t:equal(f(one), training and 2 or 1)
  end
  t:equal(traces(), 2)
end)

test.case("counters and logs count traces", function(t)
  local n, counts, log, names = 0, { all = 0 }, {}, {}
  local f = tl.jit(function(x)
    local rank = x:rank()
    n = n + 1
    counts.all = counts.all + (rank < 2 and 1 or 0)
    counts[rank] = (counts[rank] or 0) + 1
    log[#log + 1] = x:size()
    table.insert(names, x:dtype())
    return x
  end)
  for _ = 1, 3 do
    f(one)
    f(tl.ones { 2 })
  end
  t:equal({ n, counts.all, counts[0], counts[1], log, names }, { 2, 2, 1, 1, { 1, 2 }, { "f32", "f32" } })
end)

-- `make` returns a function of a tensor that changes its own state, and perhaps one that resets that.
local function keeps_state(name, most_traces, make)
  test.case("jit keeps " .. name, function(t)
    local plain, reset_plain = make()
    local f, reset = make()
    local jitted, traces = counted(f)
    for call = 1, 6 do
      if call == 4 and reset then
        reset()
        reset_plain()
      end
      t:equal(jitted(T(call)), plain(T(call)))
    end
    assert(traces() <= most_traces, traces() .. " traces")
  end)
end

keeps_state("a counter that it uses", 3, function()
  local step = 0
  local function f(x)
    step = step + 1
    return x * step
  end
  return f, function() step = 0 end
end)

keeps_state("a counter that it tests", 6, function()
  local step = 0
  return function(x)
    local first = step < 2
    step = step + 1
    return first and x or -x
  end
end)

keeps_state("a list that it adds to and uses", 6, function()
  local seen = {}
  return function(x)
    table.insert(seen, 2)
    return x * #seen + seen[1]
  end
end)

keeps_state("a stack that it leaves as it was", 1, function()
  local scopes = { 1 }
  return function(x)
    scopes[#scopes + 1] = 2
    local y = x * tonumber(table.concat(scopes))
    table.remove(scopes)
    return y
  end
end)

keeps_state("a queue that it empties", 6, function()
  local queue = { 1, 2, 3, 4, 5, 6 }
  return function(x) return x * table.remove(queue, 1) end
end)

keeps_state("a running mean", 1, function()
  local state = { mean = T(0) }
  return function(x)
    state.mean = (state.mean + x) / 2
    return state.mean
  end
end)

test.case("a sum of tensors is no counter", function(t)
  local total = 0
  local add = tl.jit(function(x) total = total + x end)
  for n = 1, 3 do add(T(n)) end
  t:equal(total, 6)
end)

keeps_state("a tree of weights", 1, function()
  local params = { { w = T(1) }, { w = T(2) } }
  return function(x)
    params = tl.tree.map(function(w) return w + x end, params)
    return params[1].w * params[2].w
  end
end)

keeps_state("a table that it fills on first use", 2, function()
  local masks = {}
  return function(x)
    masks[3] = masks[3] or tl.ones { 3, 3 }:tril()
    return x * masks[3]
  end
end)

keeps_state("its place in a coroutine", 6, function()
  local next_scale = coroutine.wrap(function() for n = 1, 6 do coroutine.yield(n) end end)
  return function(x) return x * next_scale() end
end)

test.case("a setting that it makes is made on every call", function(t)
  local mode
  local f, traces = counted(function(x)
    mode = "train"
    return x
  end)
  f(one)
  mode = "eval"
  f(one)
  t:equal({ mode, traces() }, { "train", 1 })
end)

test.case("a change to an argument's table reaches the caller", function(t)
  local function update(self, x) self.stats.total = self.stats.total + x end
  local f, traces = counted(update)
  local model = { stats = { total = T(0) } }
  for _ = 1, 3 do f(model, T(2)) end
  t:equal({ model.stats.total, traces() }, { 6, 1 })
  tl.jit(function(self) f(self, one) end)(model)
  t:equal(model.stats.total, 7)
end)

test.case("a call that fails leaves the state as it was", function(t)
  local w = T { 1, 2 }
  local f = tl.jit(function(i, broken)
    w = w + w:take(i, 0)
    assert(not broken, "broken")
  end)
  t:fails("broken", f, T(0, "i32"), true)
  t:fails("out of range", f, T(2, "i32"))
  t:fails("out of range", f, T(2, "i32"))
  f(T(0, "i32"))
  t:equal(w, { 2, 3 })
end)

test.case("math.random is not frozen, and the warning names it", function(t)
  local function f(x) return x * math.random(1000) end
  local function draws(g)
    local values = {}
    math.randomseed(1)
    for i = 1, 10 do values[i] = g(one) end
    return values
  end
  t:equal(draws(tl.jit(f)), draws(f))
  assert(t:output():find("traced 8 times, because it calls math.random,", 1, true), t:output())
end)

test.case("the warning names the variable", function(t)
  local config = { optimiser = {} }
  local f = tl.jit(function(x) return x * config.optimiser.lr end)
  for step = 1, 10 do
    config.optimiser.lr = step
    f(one)
  end
  assert(t:output():find("retrace_test.lua:%d+: jit: .* because config.optimiser.lr keeps changing"), t:output())
end)

test.case("weights that are replaced are let go", function()
  local function megabytes()
    collectgarbage()
    collectgarbage()
    return collectgarbage("count") / 1024
  end
  local model, scaled = {}, tl.define_op("scaled", { forward = tl.mul })
  local f = tl.jit(function(x, g) return g(scaled(model.w, x)), model.w end)
  local before = megabytes()
  for size = 1, 12 do
    local w = tl.ones { 2 ^ 20 + size }
    model = { w = w }
    f(one, function(y) return (y * w):sum() end)
  end
  local held = megabytes() - before
  assert(held < 30, ("twelve weights of 4 MB, of which one is in use, hold %.0f MB"):format(held))
end)

test.case("a loop refuses a body that would differ from one iteration to the next", function(t)
  local weights, layer = { 2, 3 }, 0
  local function scan(body) return (tl.scan(body, one, nil, { length = 2 })) end
  t:fails({ "scan: ", "it calls math.random" }, scan, function(x) return x + math.random() end)
  t:fails({ "scan: ", "uses and changes layer" }, scan, function(x)
    layer = layer + 1
    return x * weights[layer]
  end)
  t:fails({ "while_loop: ", "it calls tl.clock" }, tl.while_loop, function(x) return x:lt(tl.clock()) end, tl.neg, one)
  t:fails({ "cond: ", "uses and changes layer" }, tl.cond, false, function()
    layer = layer + 1
    return weights[layer]
  end, function() return layer end)
  local cache, traces = {}, 0
  t:equal({ scan(function(x)
    traces, cache.scale = traces + 1, cache.scale or 2
    return x * cache.scale
  end), traces }, { 4, 1 })
end)

test.case("looking at a function leaves its state as it was", function(t)
  local params = { w = T(1) }
  local step = tl.jit(function(x)
    params = { w = params.w + x }
    return params.w
  end)
  tl.trace(step, one)
  tl.simulate(step, one)
  t:equal({ step(one), params.w }, { 2, 2 })
end)

test.case("a computation refuses other numbers than it was traced with", function(t)
  local times = tl.trace(function(x, n) return x * n end, one, 2)
  t:equal({ times(one), times(one, 2) }, { 2, 2 })
  t:fails("it was traced with 2", times, one, 3)
  t:fails("was also given 3", times, one, 2, 3)
end)
