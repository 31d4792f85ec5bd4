-- Optimisers over trees of tensors. They keep nothing themselves: the state is a tree that `update`
-- takes and returns, so it can be jitted, donated, sharded and saved like any other.
local tl, host = ...
local check = host.load("arguments/check")
local optim = {}

---@alias Schedule fun(step: Tensor): Tensor|number Is given the number of updates made so far, as a 0-d i32.

---@class Optimiser
---@field init fun(self: Optimiser, params: table|Tensor): table Returns the first state.
---@field update fun(self: Optimiser, params: table|Tensor, grads: table|Tensor, state: table): table|Tensor, table

-- A tensor may stand for a number, so that one compiled step serves for any value.
local AMOUNT = check.either(check.amount, check.tensor)
local RATE = check.either(check.amount,
  check.kind("a function of the step", function(v) return type(v) == "function" end))

local OPTIONS = {
  weight_decay = check.amount, decays = check.callable, clip = AMOUNT, momentum = check.amount,
  nesterov = check.boolean, b1 = check.fraction, b2 = check.fraction, eps = check.amount,
}

-- Small updates would vanish in a 16-bit float, so moments and arithmetic are at least f32.
local function wide_dtype(x) return x:dtype() == "f64" and "f64" or "f32" end

local function widen(x) return x:cast(wide_dtype(x)) end

local function zeros(params) return tl.tree.map(function(p) return tl.zeros_like(p, wide_dtype(p)) end, params) end

---The Euclidean norm of all the elements of a tree.
---@param tree table|Tensor
---@return Tensor
function optim.global_norm(tree)
  check.argument("optim.global_norm", "tree", tree, check.tensors)
  local total
  for _, leaf in ipairs(tl.tree.leaves(tree)) do
    local squares = (widen(leaf) ^ 2):sum()
    total = total and total + squares or squares
  end
  return tl.sqrt(total or 0)
end

---Scales a tree down so that its global norm is at most `limit`.
---@param grads table|Tensor
---@param limit number
---@return table|Tensor clipped
---@return Tensor norm before clipping
function optim.clip_by_global_norm(grads, limit)
  check.argument("optim.clip_by_global_norm", "grads", grads, check.tensors)
  check.argument("optim.clip_by_global_norm", "limit", limit, AMOUNT)
  local norm = optim.global_norm(grads)
  local scale = tl.where(norm:gt(limit), limit / norm, 1)
  return tl.tree.map(function(g) return (g * scale):cast(g:dtype()) end, grads), norm
end

---Limits each element of a tree to the range from `-limit` to `limit`.
---@param grads table|Tensor
---@param limit number
---@return table|Tensor
function optim.clip_by_value(grads, limit)
  check.argument("optim.clip_by_value", "grads", grads, check.tensors)
  check.argument("optim.clip_by_value", "limit", limit, AMOUNT)
  return tl.tree.map(function(g) return g:clip(-limit, limit) end, grads)
end

-- Makes an optimiser of its moments and of `directions(grads, params, state)`, which updates those in
-- `state` and returns what the learning rate multiplies.
local function optimiser(name, o, moments, directions)
  check.argument(name, "lr", o.lr or nil, RATE)
  local self = {}

  function self.init(_, params)
    if params == nil then host.fail(name, "call it with a colon and the parameters: opt:init(params)") end
    check.argument(name, "params", params, check.tensors)
    local first = tl.tree.leaves(params)[1]
    local placed = first and first:device() and not first:dist_attr()
    local state = { step = placed and tl.zeros_like(first:sum(), "i32") or tl.zeros({}, "i32") } -- On their device.
    for _, moment in ipairs(moments) do state[moment] = zeros(params) end
    return state
  end

  function self.update(_, params, grads, state)
    if type(state) ~= "table" or not state.step then
      host.fail(name, "call it as opt:update(params, grads, state), with a state from opt:init(params)")
    end
    check.argument(name, "params", params, check.tensors)
    check.argument(name, "grads", grads, check.tensors)
    check.argument(name, "state.step", state.step, check.tensor)
    for _, moment in ipairs(moments) do check.argument(name, "state." .. moment, state[moment], check.tensors) end
    tl.tree.map_with_path(function(path, p, g)
      local own, given = table.concat(p:shape(), ","), table.concat(g:shape(), ",")
      if own ~= given then
        host.fail(name, ("the parameter %q is [%s], but its gradient [%s]"):format(path, own, given))
      end
    end, params, grads)
    local lr = type(o.lr) == "function" and check.argument(name, "the result of lr", o.lr(state.step), AMOUNT) or o.lr
    local after = { step = state.step + 1 }
    for _, moment in ipairs(moments) do after[moment] = state[moment] end
    grads = tl.tree.map(widen, o.clip and optim.clip_by_global_norm(grads, o.clip) or grads)
    local steps = directions(grads, params, after)
    return tl.tree.map(function(p, step) return (widen(p) - lr * step):cast(p:dtype()) end, params, steps), after
  end

  return self
end

local function add_decay(o, steps, params)
  if o.weight_decay == 0 then return steps end
  return tl.tree.map_with_path(function(path, step, p)
    if o.decays and not o.decays(path, p) then return step end
    return step + o.weight_decay * widen(p)
  end, steps, params)
end

---@class OptimiserOptions
---@field lr number|Schedule
---@field weight_decay? number
---@field decays? fun(path: string, p: Tensor): boolean Chooses the parameters that decay; all by default.
---@field clip? number A limit on the global norm of the gradients.

---Stochastic gradient descent. Weight decay is added to the gradient.
---@param options OptimiserOptions|{ momentum: number?, nesterov: boolean? }
---@return Optimiser
function optim.sgd(options)
  local o = check.options("optim.sgd", options,
    { lr = false, momentum = 0, nesterov = false, weight_decay = 0, decays = false, clip = false }, OPTIONS)
  return optimiser("optim.sgd", o, { o.momentum ~= 0 and "velocity" or nil }, function(grads, params, state)
    grads = add_decay(o, grads, params)
    if o.momentum == 0 then return grads end
    local function push(v, g) return o.momentum * v + g end
    state.velocity = tl.tree.map(push, state.velocity, grads)
    return o.nesterov and tl.tree.map(push, state.velocity, grads) or state.velocity
  end)
end

---Adam with decoupled weight decay. The defaults are b1 0.9, b2 0.999, eps 1e-8 and weight_decay 0.01.
---@param options OptimiserOptions|{ b1: number?, b2: number?, eps: number? }
---@return Optimiser
function optim.adamw(options)
  local o = check.options("optim.adamw", options,
    { lr = false, b1 = 0.9, b2 = 0.999, eps = 1e-8, weight_decay = 0.01, decays = false, clip = false }, OPTIONS)
  return optimiser("optim.adamw", o, { "m", "v" }, function(grads, params, state)
    state.m = tl.tree.map(function(m, g) return o.b1 * m + (1 - o.b1) * g end, state.m, grads)
    state.v = tl.tree.map(function(v, g) return o.b2 * v + (1 - o.b2) * g ^ 2 end, state.v, grads)
    local step = state.step:cast("f64") -- In f32, 1 - 0.999 is off by one part in 10^5.
    local m_scale, v_scale = 1 / (1 - o.b1 ^ step), 1 / (1 - o.b2 ^ step)
    return add_decay(o, tl.tree.map(function(m, v)
      return m * m_scale:cast(m:dtype()) / ((v * v_scale:cast(v:dtype())):sqrt() + o.eps)
    end, state.m, state.v), params)
  end)
end

-- Makes a schedule that rises from 0 over `warmup` steps, and then falls by `shape`, from 1 to 0.
local function schedule(name, options, shape)
  local o = host.options(name, options, { peak = false, steps = false, warmup = 0, final = 0 })
  for _, key in ipairs { "peak", "steps", "warmup", "final" } do
    check.argument(name, key, o[key] or nil, check.amount)
  end
  return function(step)
    step = tl.cast(step, "f32")
    local progress = ((step - o.warmup) / math.max(o.steps - o.warmup, 1)):clip(0, 1)
    local rising = o.peak * (step + 1) / math.max(o.warmup, 1)
    return tl.where(step:lt(o.warmup), rising, o.final + (o.peak - o.final) * shape(progress))
  end
end

---@class ScheduleOptions
---@field peak number The rate at the end of the warm-up.
---@field steps integer The step at which the rate reaches `final`, warm-up included.
---@field warmup? integer 0 by default
---@field final? number 0 by default

---A linear warm-up, and then half a cosine.
---@param options ScheduleOptions
---@return Schedule
function optim.cosine_schedule(options)
  return schedule("optim.cosine_schedule", options, function(progress) return (1 + (math.pi * progress):cos()) / 2 end)
end

---A linear warm-up, and then a linear fall.
---@param options ScheduleOptions
---@return Schedule
function optim.linear_schedule(options)
  return schedule("optim.linear_schedule", options, function(progress) return 1 - progress end)
end

return optim
