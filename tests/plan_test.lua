-- tl.plan: the function that a plan gives, its text and its errors. plan_quality_test.lua tests how good plans are.
local test, cases = require "tl.test", require "plan_cases"
test.suite {
  name = "plan", disable = { "gpu", "tpu" }, disable_ref = { "cpu" },
  size = "medium",
}

tl.use_backend(cases.slow_cluster(4))
local normal, square = tl.random.normal, tl.mesh("x=2,y=2")

local function whole(tree) return tl.tree.map(function(x) return x:unshard() end, tree) end

local function laid_out(plan, args) return tl.tree.map(tl.shard, args, plan.attrs) end

local function summary(r)
  return { r.step_seconds, r.peak_bytes, r.comm_bytes, r.memory, r.collectives, r.devices }
end

-- Plans f, and checks all that holds of any plan. F must not donate.
local function planned(t, f, args, options)
  local plan, state = tl.plan(f, args, options), tl.random.state()
  local want = whole { tl.jit(f)(unpack(args)) }
  for _, applied in ipairs { plan:apply(), assert(loadstring(tostring(plan)))():apply(f) } do
    for _, given in ipairs { args, laid_out(plan, args) } do
      tl.random.set_state(state)
      t:close(whole { applied(unpack(given)) }, want, { rtol = 1e-4, atol = 1e-4 })
      t:equal(summary(tl.simulate(applied, unpack(given))), summary(plan.report))
      tl.random.set_state(state)
      local counted = { tl.measure(applied, unpack(given)) }
      t:equal(table.remove(counted, 1).peak_bytes <= plan.report.peak_bytes, true) -- A branch may take less.
      t:close(whole(counted), want, { rtol = 1e-4, atol = 1e-4 })
    end
  end
  t:equal(t:output(), "")
  return plan
end

local function speedup(plan, f, args) return tl.simulate(f, unpack(args)).step_seconds / plan.report.step_seconds end

local function layer(x, up, down) return x:matmul(up):relu():matmul(down) end

local function layer_args() return { normal { 6, 16 }, normal { 16, 40 }, normal { 40, 16 } } end

local PROGRAMS = {
  layer = function() return layer, layer_args() end,
  ["uneven sizes, data movement and ops along rows"] = function()
    return function(x, w)
      local y = tl.concat({ x:matmul(w):softmax():roll(1, 0), x:matmul(w):cumsum(0) }, 1)
      return y:reshape { 7, 2, 13 }, tl.topk(y, 2), (y * tl.arange(26)):max()
    end, { normal { 7, 30 }, normal { 30, 13 } }
  end,
  ["a gradient through dropout and a checkpoint"] = function()
    return tl.value_and_grad(function(p, x)
      return tl.checkpoint(layer)(tl.dropout(x, 0.2), p.up, p.down):mean()
    end), { { up = normal { 16, 40 }, down = normal { 40, 16 } }, normal { 12, 16 } }
  end,
  ["a gradient through a scan"] = function()
    return tl.grad(function(stack, x, shared)
      return tl.scan(function(h, w) return (h:matmul(w):matmul(shared) / 16):tanh() end, x, stack):sum()
    end), { normal { 3, 16, 16 }, normal { 20, 16 }, normal { 16, 16 } }
  end,
  ["a while loop and a branch"] = function()
    return function(x, w)
      local function going(s) return s.i:lt(3):logical_and(s.x:sum():lt(1e9)) end
      local last = tl.while_loop(going, function(s) return { i = s.i + 1, x = s.x:matmul(w):tanh() } end,
        { i = tl.zeros({}, "i32"), x = x })
      return tl.cond(last.x:sum():gt(0), function(y) return y:matmul(w) end, tl.neg, last.x)
    end, { normal { 20, 16 }, normal { 16, 16 } }
  end,
  ["a convolution of one image"] = function()
    return function(x, w) return tl.conv2d(x, w, { padding = 1 }):relu() end,
      { normal { 1, 1, 24, 24 }, normal { 1, 1, 3, 3 } }
  end,
  ["a captured tensor, and arguments that are no tensors"] = function()
    local w = normal { 16, 16 }
    return function(o) return o.x:matmul(w) end, { { x = normal { 20, 16 } } }
  end,
}

for name, make in pairs(PROGRAMS) do
  test.case(name, function(t)
    local f, args = make()
    t:equal(speedup(planned(t, f, args), f, args) > 1.5, true)
  end)
end

test.case("a loaded module", function(t)
  local args = layer_args()
  local module = tl.stablehlo.parse(tl.trace(layer, unpack(args)):stablehlo())
  t:equal(speedup(planned(t, module, args), layer, args) > 1.5, true)
  local exported = tl.stablehlo.parse(tl.trace(tl.plan(layer, args):apply(), unpack(args)):stablehlo())
  local again = tl.plan(exported, exported:parameters())
  t:close(again:apply()(unpack(args)), layer(unpack(args)), { atol = 1e-3 })
end)

test.case("a custom op is split as its rule allows", function(t)
  local args = { normal { 20, 16 }, normal { 16, 12 } }
  local function time(name, rule)
    local op = tl.define_op(name, { forward = tl.matmul, spmd = rule })
    return planned(t, function(x, w) return op(x, w) end, args, { mesh = "x=4" })
  end
  local none = time("no_rule")
  local by_columns = time("by_columns", tl.spmd.factors("m k, k n -> m n", { whole = { "m", "k" } }))
  local asked = time("asked", function(x, w) return tl.spmd.infer("matmul", x, w) end)
  t:equal(by_columns.attrs[2], by_columns.mesh:spec("-,x"))
  for _, plan in ipairs { by_columns, asked } do
    t:equal(plan.report.step_seconds < none.report.step_seconds / 2, true)
  end
end)

test.case("constraints stand", function(t)
  local args, odd = layer_args(), square:spec("y,-")
  args[2] = args[2]:shard(odd)
  local function f(x, up, down)
    t:equal(up:dist_attr(), odd)
    local hidden = x:matmul(up):shard(square:spec("-,x"))
    return hidden, hidden:matmul(down)
  end
  local plan = planned(t, f, args)
  t:equal({ plan.mesh, plan.attrs[2], plan:apply()(unpack(args)):dist_attr() }, { square, odd, square:spec("-,x") })
  t:fails("already sharded on mesh x=2,y=2", tl.plan, f, args, { mesh = "x=4" })
end)

test.case("around shard_map", function(t)
  local product = tl.shard_map(function(a, b) return tl.comm.all_reduce(a:matmul(b), "y") end,
    { square:spec("x,y"), square:spec("y,-") }, square:spec("x,-"))
  local plan = planned(t, function(x, up, down) return product(x:matmul(up), down):exp():sum() end,
    { normal { 6, 16 } / 40, normal { 16, 40 }, normal { 40, 16 } / 40 })
  t:equal(plan.attrs[3], square:spec("y,-"))
end)

test.case("a program on two meshes keeps its layouts", function(t)
  local left, right = square:sub("x", 0), square:sub("x", 1)
  local args = layer_args()
  args[2], args[3] = args[2]:shard(left:spec("-,y")), args[3]:shard(right:spec("y,-"))
  local function f(x, up, down) return x:matmul(up):shard(right:spec("-,y")):matmul(down) end
  local plan = tl.plan(f, args)
  t:equal(plan.attrs, { false, left:spec("-,y"), right:spec("y,-") })
  t:equal(plan.report.step_seconds, tl.simulate(f, unpack(args)).step_seconds)
  t:close(loadstring(tostring(plan))():apply(f)(unpack(args)), f(unpack(args)))
end)

test.case("steps chain, with or without donation", function(t)
  local opt = tl.optim.adamw { lr = 0.01, clip = 1 }
  local function step(params, state, x)
    local loss, grads = tl.value_and_grad(function(p) return (layer(x, p.up, p.down) ^ 2):mean() end)(params)
    params, state = opt:update(params, grads, state)
    return loss, params, state
  end
  local first, x = { up = normal { 16, 16 }, down = normal { 16, 16 } }, normal { 64, 16 }
  local function train(f, check)
    local params, state, losses = tl.tree.map(function(p) return p + 0 end, first), opt:init(first), {}
    for i = 1, 3 do
      local before = params
      losses[i], params, state = f(params, state, x)
      if check and i > 1 then check(before, params, state) end
    end
    return whole { losses, params }
  end
  for _, donates in ipairs { false, true } do
    local plan = tl.plan(donates and tl.jit(step, { donate = { 0, 1 } }) or step, { first, opt:init(first), x })
    t:close(train(plan:apply(), function(before, params, state)
      t:equal(tl.tree.map(function(p) return p:dist_attr() end, { params, state }), { plan.attrs[1], plan.attrs[2] })
      t:equal(pcall(tl.sum, before.up), not donates)
    end), train(step), { rtol = 1e-4, atol = 1e-4 })
  end
end)

test.case("the applied function can be jitted and differentiated", function(t)
  local args = layer_args()
  local applied = tl.plan(layer, args):apply()
  local function slope(f) return tl.jit(tl.grad(function(...) return f(...):sum() end))(unpack(args)) end
  t:close(slope(applied), slope(layer), { atol = 1e-3 })
end)

test.case("planning repeats itself", function(t)
  local f, args = PROGRAMS["a gradient through a scan"]()
  t:equal(tostring(tl.plan(f, args)), tostring(tl.plan(f, args)))
end)

test.case("a stored plan of version 1 means what it meant", function(t)
  local text = [[return tl.load_plan {
  version = 1,
  mesh = "x=2,y=2",
  args = {
    "[x,-]",
    {
      ["*.w"] = "[-,y]",
      ["1.w"] = "[y,x]",
    },
    {
    },
  },
  ops = {
    { "dot f32[8,16] f32[16,16] -> f32[8,16]",
      "[x,y] [y,-] -> [x,-] pending sum over y", at = { 1 } },
  },
}]]
  local function f(x, layers, scale) return layer(x, layers[1].w, layers[2].w) * scale end
  local args = { normal { 8, 16 }, { { w = normal { 16, 16 } }, { w = normal { 16, 16 } } }, 3 }
  local plan = loadstring(text)()
  t:equal(tostring(plan), text)
  t:sharded(plan:apply(f)(unpack(args)), "x,-", f(unpack(args)):shard(square:spec("x,-")))
  local moved = {}
  for _, c in ipairs(tl.simulate(plan:apply(f), unpack(args)).collectives) do moved[c.kind] = c.axes end
  t:equal({ moved, t:output() }, { { all_gather = { "x" }, all_reduce = { "y" } }, "" })

  args[1] = normal { 4, 16 }
  t:close(plan:apply(f)(unpack(args)), f(unpack(args)), { atol = 1e-3 })
  t:equal(t:output():find("the function lacks 1 of the ops", 1, true) ~= nil, true)

  local function edited(old, new)
    return function() return loadstring((text:gsub(old, new)))():apply(f)(normal { 8, 16 }, args[2], 3) end
  end
  t:fails("of version 2", edited("version = 1", "version = 2"))
  t:fails('unknown mesh axis "z"', edited("%[y,x%]", "[z,x]"))
  t:fails("has 1 axes, but the tensor is f32[16,16]", edited("%[y,x%]", "[y]"))
  t:fails('no layout for the tensor at "0.w" in argument 1', edited("%*%.w", "*.b"))
  t:fails("it needs 2 before the arrow and 1 after", edited("%[x,y%] ", ""))
  t:fails("must be written like", edited("pending sum", "pendng sum"))
  t:fails("f must be a function", plan.apply, plan)
end)

test.case("any key stays text", function(t)
  local key = 'a"]\n\\ = error("run") --'
  planned(t, function(o) return o[key]:matmul(o[key]) end, { { [key] = normal { 16, 16 } } })
end)

test.case("when nothing fits, the error has the closest", function(t)
  local args = layer_args()
  local message = t:fails({ "no plan that fits in 100 B", "on mesh" }, tl.plan, layer, args, { memory_limit = 100 })
  local closest = tonumber(message:match("%((%d+) bytes%)"))
  t:equal(closest < tl.simulate(layer, unpack(args)).peak_bytes / 3, true)
  t:equal(tl.plan(layer, args, { memory_limit = closest }).report.peak_bytes, closest)
end)

test.case("a function that places its values has a plan with no mesh", function(t)
  tl.use_backend("2gpus")
  local x = normal { 8 }
  local function copied(y) return tl.device_copy(y, "gpu:0", "gpu:1") * 2 end
  t:close(tl.plan(copied, { x }):apply(tl.neg)(x), -x)
  t:fails("on the devices that the function names", tl.plan, copied, { x }, { memory_limit = 10 })
end)

test.case("bad input", function(t)
  local args = layer_args()
  t:fails("args must be a list", tl.plan, layer, args[1])
  t:fails('did you mean "memory_limit"', tl.plan, layer, args, { memory_limt = 1 })
  t:fails("a positive number of bytes", tl.plan, layer, args, { memory_limit = 0 })
  t:fails("has 4 devices", tl.plan, layer, args, { mesh = "x=8" })
  t:fails("the plan is for 3 arguments, got 4", tl.plan(layer, args):apply(), args[1], unpack(args))
  tl.use_backend("cpu")
  t:fails("give the option mesh", tl.plan, layer, layer_args())
  planned(t, layer, layer_args(), { mesh = "x=3" })
end)
