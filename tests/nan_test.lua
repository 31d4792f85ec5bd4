-- Where a program stops at a NaN or an infinity, and where it does not.
local test = require "tl.test"
test.suite { name = "nan", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local INFINITY = math.huge

local function vector(...) return tl.tensor { ... } end
local function here() return "nan_test.lua:" .. debug.getinfo(2, "l").currentline end

-- Returns the error of a call under the switch, or nil.
local function problem_with(options, f, ...)
  tl.debug.stop_on_nan(true, options)
  local ok, problem = pcall(f, ...)
  tl.debug.stop_on_nan(false)
  return not ok and tostring(problem) or nil
end

local function has(text, part) assert(text and text:find(part, 1, true), text or "it did not stop") end

local function stops(want, f, ...)
  has(problem_with(nil, f, ...), want)
  has(problem_with(nil, tl.jit(f), ...), want)
end

local function passes(f, ...)
  for _, form in ipairs { f, tl.jit(f) } do
    local problem = problem_with(nil, form, ...)
    assert(not problem, problem)
  end
end

test.case("the error names the op, its line, its pass and its inputs", function(t)
  local shifted_at, log_at
  local step = tl.jit(function(x)
    x, shifted_at = x - 2, here()
    x, log_at = x:log(), here()
    return (x:exp():sum())
  end)
  local x = tl.tensor { { 3, 4 }, { 1, 5 } }
  assert(step(x):isnan():item())
  local problem = problem_with(nil, step, x)
  has(problem, log_at .. ": log: in the forward pass, its result has a NaN\n")
  has(problem, "result   f32[2,2]: 1 NaN, finite from 0 to 1.099; [1,0] is nan\n")
  has(problem, "input 0  f32[2,2]: finite from -1 to 3; [1,0] is -1; by sub at ")
  has(problem, shifted_at)
  assert(step(x):isnan():item())
  t:fails("before the traced function", tl.jit(tl.debug.stop_on_nan))
end)

test.case("a gradient is told from its value", function()
  local function length(x) return (x:pow(2):sum():sqrt()) end
  passes(length, vector(0, 0))
  stops("sqrt: in the backward pass, its gradient has an infinity", tl.grad(length), vector(0, 0))
  stops("sqrt: in the backward pass", tl.grad(tl.checkpoint(length)), vector(0, 0))
  stops("sqrt: in the backward pass", tl.vmap(tl.grad(length)), tl.tensor { { 1, 1 }, { 0, 0 } })
  local later = problem_with({ infinity = false }, tl.grad(length), vector(0, 0))
  has(later, "pow: in the backward pass, its gradient has a NaN")
end)

test.case("it stops inside loops and branches, and on any device", function()
  local function logs(x) return (tl.scan(function(y) return (y:log()) end, x, nil, { length = 3 })) end
  stops("input 0  f32[]: -0.3665", logs, tl.tensor(2))
  local function guarded(x) return (tl.cond(x:gt(-5), tl.log, tl.neg, x)) end
  stops("log: in the forward pass", guarded, tl.tensor(-1))
  passes(tl.vmap(guarded), vector(1, -9))

  local mesh = tl.mesh("x=2")
  local x = vector(1, 2, 3, -4):shard(mesh:spec("x"))
  stops("[3] is -4", tl.log, x)
  stops(":1\n  result   f32[2]: 1 NaN", tl.shard_map(tl.log, { mesh:spec("x") }, { mesh:spec("x") }), x)
  stops("sum: in the forward pass, its result has an infinity", tl.sum, vector(3e38, 3e38):shard(mesh:spec("x")))
end)

test.case("it stops inside a pipeline", function()
  local pipe = tl.pipeline.new {
    mesh = tl.mesh("pp=2"), schedule = "zero_bubble",
    stages = { function(w, x) return x * w end, function(w, x) return (x * w):sqrt():sum() end },
  }
  local gradient = tl.grad(function(p, batch) return pipe:loss(p, batch) end)
  local params = pipe:params { tl.tensor(3), tl.tensor(1) }
  passes(gradient, params, vector(1, 2))
  stops("sqrt: in the forward pass", gradient, params, vector(1, -2))
  stops("sqrt: in the backward pass", gradient, params, vector(1, 0))
end)

test.case("an infinity stops where finite values make it", function()
  stops("exp: in the forward pass, its result has an infinity", tl.exp, vector(1, 100))
  stops("input 1  f32[]: 0", function(x) return x / 0 end, vector(1, 2))
  stops("input 0  f32[]: 1", function(x) return 1 / x end, vector(1, 0))
  stops("input 1  f32[1]: 0", tl.true_div, vector(1, 2), vector(0))
  stops("cast: ", function(x) return (x:cast("f16")) end, vector(1e6))
  stops("[2] is 3e+38", function(x) return x * 2 end, vector(1, -INFINITY, 3e38))
  assert(not problem_with({ infinity = false }, tl.exp, vector(100)))
end)

test.case("masks and missing data do not stop it, until they spoil a result", function()
  local keep = tl.tensor { { true, false }, { true, true } }
  local function attend(mask)
    return tl.grad(function(scores)
      local masked = tl.where(mask, scores, -INFINITY) * 0.5 + tl.where(mask, 0, -INFINITY)
      return masked:softmax():pow(2):sum() + masked:logsumexp(-1):sum() + masked:max()
    end)
  end
  passes(attend(keep), tl.ones { 2, 2 })
  stops("softmax: in the forward pass, its result has a NaN", attend(keep:logical_not()), tl.ones { 2, 2 })

  passes(function(gradient) return (tl.optim.clip_by_global_norm(gradient, 1)) end, vector(0, 0))

  local data = vector(1, 0 / 0, 3)
  passes(function(x) return (tl.where(x:isnan(), 0, x:reshape { 3, 1 }:reshape { 3 }):sum()) end, data)
  stops("input 0  f32[3]: 1 NaN", tl.sum, data)
end)

test.case("a failed step keeps its donated state, and no prediction has the checks", function(t)
  local state = -tl.ones { 8192 }
  has(problem_with(nil, tl.jit(tl.log, { donate = { 0 } }), state), "log: ")
  t:equal(state:max():item(), -1)

  local function fused(x) return (x:exp():sin()) end
  local function predict() return tl.simulate(fused, tl.abstract { 4096 }).step_seconds end
  local plain = predict()
  assert(not problem_with(nil, function() t:equal(predict(), plain) end))
end)
