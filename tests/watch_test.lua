-- Values seen from inside a program: each once, in order, under every transform.
local test = require "tl.test"
test.suite { name = "watch", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local function vector(...) return tl.tensor { ... } end

local function text_of(value)
  if type(value) ~= "userdata" then return tostring(value) end
  local words = value:reshape { -1 }:totable()
  for i, number in ipairs(words) do words[i] = ("%g"):format(number) end
  return table.concat(words, ",")
end

local seen = {}

local function record(...)
  local words = {}
  for i, value in ipairs { ... } do words[i] = text_of(value) end
  table.insert(seen, table.concat(words, " "))
end

local function see(...) tl.debug.callback(record, ...) end

local function see_gradient(label, x)
  return tl.debug.on_gradient(function(gradient) record(label, gradient) end, x)
end

local function log_of(f, ...)
  seen = {}
  f(...)
  return table.concat(seen, "; ")
end

-- Checks what a function shows when called plainly, when jitted, and when its program is used again.
local function shows(t, want, f, ...)
  local jitted = tl.jit(f)
  t:equal({ log_of(f, ...), log_of(jitted, ...), log_of(jitted, ...) }, { want, want, want })
end

local function square(x)
  see("x", x)
  return (see_gradient("dx", x):pow(2):sum())
end

test.case("unused, repeated and constant values are shown, in order", function(t)
  shows(t, "start; a 2,4; a 2,4; 7; end 1,2 true", function(x)
    see("start")
    see("a", x * 2)
    see("a", x * 2)
    see(tl.tensor(3) + 4)
    see("end", x, true)
  end, vector(1, 2))
  local computation = tl.trace(function(x) see(x) return x end, vector(0))
  shows(t, "5; 5", function(x) return computation(x), computation(x) end, vector(5))
end)

test.case("print spells out tensors and trees", function(t)
  local lines, own_print = {}, print
  _G.print = function(label, value) table.insert(lines, label .. " " .. tostring(value):gsub("  %-%-[^\n]*", "")) end
  local ok, problem = pcall(tl.jit(tl.grad(function(p)
    tl.debug.print("w", p.w)
    return (tl.debug.print_gradient("d", p).w * 3):sum()
  end)), { w = vector(1, 2), b = { tl.tensor(0) } })
  _G.print = own_print
  assert(ok, problem)
  t:equal(lines, { "w {1, 2}", "d b.0 = 0\nw = {3, 3}" })
end)

test.case("each kind of derivative shows a value once", function(t)
  local x = vector(1, 2)
  shows(t, "x 1,2; dx 2,4", tl.grad(square), x)
  shows(t, "x 1,2; dx 2,4", tl.grad(tl.checkpoint(square)), x)
  shows(t, "x 1,2", function(a) return tl.jvp(square, { a }, { a }) end, x)
  shows(t, "x 1,2; dx 2,4; dx 4,8", function(a)
    local _, pullback = tl.vjp(square, a)
    return pullback(tl.tensor(1)), pullback(tl.tensor(2))
  end, x)
  shows(t, "x 1,2; dx 2,4", tl.jacobian(square), x)
  shows(t, "x 1,2; dx 2,4", tl.hessian(square), x)
end)

test.case("loops show each iteration, and their gradients go backward", function(t)
  local function product(xs)
    return (tl.scan(function(carry, x)
      see("carry", carry)
      return see_gradient("d", carry) * x
    end, tl.tensor(1), xs))
  end
  local want = "carry 1; carry 2; carry 6; d 5; d 15; d 30"
  shows(t, want, tl.grad(product), vector(2, 3, 5))
  shows(t, want, tl.grad(tl.checkpoint(product)), vector(2, 3, 5))
  shows(t, "4; 5", function(xs) tl.scan(function(_, x) see(x) end, nil, xs) end, vector(4, 5))
  shows(t, "4; 5", function(xs) tl.scan(function(_, x) see(x) return nil, x end, nil, xs) end, vector(4, 5))
  shows(t, "test 1; body 1; test 2", function(start)
    tl.while_loop(function(i) see("test", i) return i:lt(2) end, function(i) see("body", i) return i + 1 end, start)
  end, tl.tensor(1))
end)

test.case("only the branch that is taken shows anything", function(t)
  local function warn(x) tl.cond(x:gt(0), function() see("positive", x) end, function() end) end
  shows(t, "positive 1", warn, tl.tensor(1))
  shows(t, "", warn, tl.tensor(-1))
  shows(t, "x 3; dx 6", tl.grad(function(x) return (tl.cond(x:gt(0), square, tl.neg, x)) end), tl.tensor(3))
  shows(t, "2", tl.checkpoint(see), tl.tensor(2))
end)

test.case("vmap shows each example, on its own path", function(t)
  local xs = vector(1, -2, 3)
  shows(t, "x 1; x -2; x 3; dx 2; dx -4; dx 6", tl.vmap(tl.grad(square)), xs)
  shows(t, "x 1; x -2; x 3; dx 2; dx -4; dx 6", tl.grad(function(x) return (tl.vmap(square)(x):sum()) end), xs)
  shows(t, "1; 2; 3; 4", tl.vmap(tl.vmap(function(x) see(x) return x end)), tl.tensor { { 1, 2 }, { 3, 4 } })

  local branching = tl.vmap(function(x) return (tl.cond(x:gt(0), square, tl.neg, x)) end)
  shows(t, "x 1; x 3", branching, xs)
  local gradient = tl.grad(function(x) return (branching(x):sum()) end)
  shows(t, "x 1; x 3; dx 6; dx 2", gradient, xs)
  t:equal({ branching(xs), gradient(xs) }, { vector(1, 2, 9), vector(2, -1, 6) })
  shows(t, "1; 3; 2; 1", tl.vmap(function(n)
    return (tl.while_loop(function(i) return i:gt(0) end, function(i) see(i) return i - 1 end, n))
  end), xs)
end)

test.case("a sharded value is whole, and its layout is not disturbed", function(t)
  local mesh = tl.mesh("x=2,y=2")
  local a = tl.tensor { { 1, 2 }, { 3, 4 } }
  shows(t, "x 1,2,3,4; dx 2,4,6,8", tl.grad(square), a:shard(mesh:spec("x,y")))
  shows(t, "7,10,15,22", function(p, q) see(p:matmul(q)) end, a:shard(mesh:spec("-,x")), a:shard(mesh:spec("x,-")))

  local function simulate(look)
    return tl.simulate({ backend = "h100_4" }, function(x)
      local y = x:matmul(x:transpose()):exp()
      look(y)
      return y
    end, tl.abstract({ 64, 64 }, "f32", mesh:spec("x,-")))
  end
  seen = {}
  local watched, plain = simulate(see), simulate(function() end)
  t:equal({ watched.comm_bytes, watched.step_seconds, #seen }, { plain.comm_bytes, plain.step_seconds, 0 })
end)

test.case("shard_map shows each device's own block, and what they share once", function(t)
  local mesh = tl.mesh("x=2,y=2")
  local f = tl.shard_map(function(block)
    local total = tl.comm.all_reduce(square(block), "x")
    see("total", total)
    return total
  end, { mesh:spec("x") }, { mesh:spec("") })
  shows(t, "x 1,2; x 3,4; total 30; dx 2,4; dx 6,8", tl.grad(f), vector(1, 2, 3, 4))
end)

test.case("values on different devices are shown together", function(t)
  local before = tl.backend()
  tl.use_backend("h100_2")
  local x, y = vector(1):to("gpu:1"), vector(2):to("cpu:0")
  tl.use_backend(before)
  shows(t, "gpu:1 cpu:0", function(a, b)
    tl.debug.callback(function(p, q) record(p:device(), q:device()) end, a + 1, b + 1)
  end, x, y)
end)

test.case("a pipeline shows each micro-batch once in each pass", function(t)
  for _, schedule in ipairs { "gpipe", "zero_bubble" } do
    local pipe = tl.pipeline.new {
      mesh = tl.mesh("pp=2"), schedule = schedule,
      stages = { function(w, x) return x * w end, function(w, x) return square(x) * w end },
    }
    local params = pipe:params { tl.tensor(3), tl.tensor(1) }
    local want = schedule == "gpipe" and "x 3; x 6; dx 3; dx 6" or "x 3; dx 3; x 6; dx 6"
    shows(t, want, tl.grad(function(p, batch) return pipe:loss(p, batch) end), params, vector(1, 2))
  end
end)

test.case("a plan, a measurement and an export take a function that shows values", function(t)
  local x = vector(1, 2, 3, 4)
  shows(t, "x 1,2,3,4; dx 2,4,6,8", tl.plan(tl.grad(square), { x }, { mesh = "x=2" }):apply(), x)
  t:equal(log_of(tl.measure, square, x), "x 1,2,3,4")
  local exported = tl.stablehlo.parse(tl.trace(tl.grad(square), x):stablehlo())
  t:equal({ log_of(exported, x), exported(x) }, { "", vector(2, 4, 6, 8) })
end)

test.case("a callback may keep its values, draw and fail, and changes no answer", function(t)
  local kept = {}
  local function keep(x)
    table.insert(kept, x)
    tl.random.normal { 1 }
  end
  local function walk(look)
    tl.random.seed(1)
    local last = tl.scan(function(x)
      look(x)
      return x + 1 + tl.random.uniform {}:round()
    end, tl.zeros { 8192 }, nil, { length = 4 })
    return { last, tl.random.uniform {} }
  end
  t:equal(walk(function(x) tl.debug.callback(keep, x) end), walk(function() end))
  for i = 2, 4 do assert(kept[i]:min():item() > kept[i - 1]:max():item()) end

  local state = tl.ones { 8192 } * 2
  t:fails("enough", tl.jit(function(x)
    tl.debug.callback(error, "enough")
    return x + 1
  end, { donate = { 0 } }), state)
  t:equal(state:max():item(), 2)
end)

test.case("a jitted function calls the callback that it is given now", function(t)
  local function counter(counts) return function() counts.calls = counts.calls + 1 end end
  local first, second = { calls = 0 }, { calls = 0 }
  local step = tl.jit(function(x, f) tl.debug.callback(function() f() end, x) end)
  step(vector(1), counter(first))
  step(vector(1), counter(second))
  t:equal({ first.calls, second.calls }, { 1, 1 })

  t:fails("only a copy", tl.jit(function(x, log) tl.debug.callback(counter(log), x) end), vector(1), first)
  t:fails("cannot print or call back", tl.define_op("loud", { forward = square }), vector(1))
  t:fails("only tensors of floats", tl.debug.print_gradient, "ids", tl.zeros({ 1 }, "i32"))
end)
