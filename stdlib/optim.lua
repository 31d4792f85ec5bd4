-- Optimisers over trees of tensors. They keep nothing themselves: the state is a tree that `update`
-- takes and returns, so it can be jitted, donated, sharded and saved like any other.
local tl, host = ...
local check = host.load("arguments/check")
local precision = host.load("optim/precision")
local is_frozen, widening = host.load("common/helpers").is_frozen, host.load("common/widening")
local widen = widening.widen
local optim = {}

---@alias Schedule fun(step: Tensor): Tensor|number Is given the number of updates made so far, as a 0-d i32.

---@class Optimiser
---@field init fun(self: Optimiser, params: table|Tensor): table Returns the first state.
---@field update fun(self: Optimiser, params: table|Tensor, grads: table|Tensor, state: table): table|Tensor, table

-- A tensor may stand for a number, so that one compiled step serves for any value.
local NUMBER_OR_TENSOR = check.either(check.non_negative, check.scalar)
local SCHEDULE = check.kind("a function of the step", host.callable)
local LEARNING_RATE = check.either(check.non_negative, SCHEDULE)

local OPTIONS = {
  weight_decay = check.non_negative,
  decays = check.callable,
  clip = NUMBER_OR_TENSOR,
  momentum = check.non_negative,
  nesterov = check.boolean,
  b1 = check.fraction,
  b2 = check.fraction,
  eps = check.non_negative,
}

---The Euclidean norm of all the elements of a tree.
---@param tree table|Tensor
---@return Tensor
function optim.global_norm(tree)
  check.argument("optim.global_norm", "tree", tree, check.tensors)
  local leaves = tl.tree.leaves(tree)
  if #leaves == 0 then return tl.tensor(0) end
  return tl.linalg.total_norm(leaves)
end

---Scales a tree down so that its global norm is at most `limit`.
---@param grads table|Tensor
---@param limit number
---@return table|Tensor clipped
---@return Tensor norm before clipping
function optim.clip_by_global_norm(grads, limit)
  check.argument("optim.clip_by_global_norm", "grads", grads, check.tensors)
  check.argument("optim.clip_by_global_norm", "limit", limit, NUMBER_OR_TENSOR)
  local norm = optim.global_norm(grads)
  local exceeds = norm:gt(limit)
  local scale = tl.where(exceeds, limit / tl.where(exceeds, norm, 1), 1) -- A norm of 0 must make no infinity.
  return tl.tree.map(function(grad) return (grad * scale):cast(grad:dtype()) end, grads), norm
end

---Limits each element of a tree to the range from `-limit` to `limit`.
---@param grads table|Tensor
---@param limit number
---@return table|Tensor
function optim.clip_by_value(grads, limit)
  check.argument("optim.clip_by_value", "grads", grads, check.tensors)
  check.argument("optim.clip_by_value", "limit", limit, check.either(check.non_negative, check.tensor))
  return tl.tree.map(function(grad) return grad:clip(-limit, limit) end, grads)
end

-- The count of updates starts on the device of the parameters, unless they are on a mesh.
local function first_step(params)
  local first = tl.tree.leaves(params)[1]
  local on_one_device = first ~= nil and first:device() and not first:dist_attr()
  if on_one_device then return tl.zeros_like(first:sum(), "i32") end
  return tl.zeros({}, "i32")
end

local function zero_moment(param) return tl.zeros_like(param, widening.wide_dtype(param:dtype())) end

local function shape_text(x) return table.concat(x:shape(), ",") end

-- Broadcasting would hide a tensor of the wrong shape.
local function check_shapes(name, params, grads, moments, state, masters)
  local function compare(label, path, param, other)
    if host.same_shape(param, other) then return end
    local problem = "the parameter %q is [%s], but its %s [%s]"
    host.fail(name, problem:format(path, shape_text(param), label, shape_text(other)))
  end
  tl.tree.map_with_path(function(path, param, grad)
    compare("gradient", path, param, grad)
    if masters[path] ~= nil then compare("master copy", path, param, masters[path]) end
  end, params, grads)
  for _, moment in ipairs(moments) do
    local label = "state." .. moment
    tl.tree.map_with_path(function(...) compare(label, ...) end, params, state[moment])
  end
end

local function state_kind(moments)
  local kinds = { step = check.tensor, master = check.optional(check.tensors) }
  for _, moment in ipairs(moments) do kinds[moment] = check.tensors end
  return check.record(kinds)
end

-- Makes an optimiser. `moments` names the trees of its state. `directions(grads, state, add_decay)` updates those,
-- and returns what the learning rate multiplies. `add_decay(tree)` adds the weight decay to a tree.
local function optimiser(name, options, moments, directions)
  check.argument(name, "lr", options.lr or nil, LEARNING_RATE)
  local STATE = state_kind(moments)

  local function learning_rate(step)
    if not host.callable(options.lr) then return options.lr end
    return check.argument(name, "the result of lr", options.lr(step), NUMBER_OR_TENSOR)
  end

  local function init(_, params)
    if params == nil then host.fail(name, "call it with a colon and the parameters: opt:init(params)") end
    check.argument(name, "params", params, check.tensors)
    local state = { step = first_step(params) }
    state.master = precision.master_weights(params, tl.tree.map(widen, params))
    for _, moment in ipairs(moments) do state[moment] = tl.tree.map(zero_moment, params) end
    return state
  end

  local function update(_, params, grads, state)
    if type(state) ~= "table" or state.step == nil then
      host.fail(name, "call it as opt:update(params, grads, state), with a state from opt:init(params)")
    end
    check.argument(name, "params", params, check.tensors)
    check.argument(name, "grads", grads, check.tensors)
    check.argument(name, "state", state, STATE)
    local masters = tl.tree.flatten(state.master or {})
    check_shapes(name, params, grads, moments, state, masters)

    local weights = precision.full_weights(params, masters)
    local function add_decay(tree)
      if options.weight_decay == 0 then return tree end
      return tl.tree.map_with_path(function(path, x, param, weight)
        local decays = not is_frozen(path) and (not options.decays or options.decays(path, param))
        return decays and x + options.weight_decay * weight or x
      end, tree, params, weights)
    end

    local lr = learning_rate(state.step)
    local next_state = { step = state.step + 1 }
    for _, moment in ipairs(moments) do next_state[moment] = state[moment] end
    grads = tl.tree.map(widen, grads)
    if options.clip ~= false then grads = optim.clip_by_global_norm(grads, options.clip) end
    local steps = directions(grads, next_state, add_decay)

    local next_weights = tl.tree.map(function(weight, step) return weight - lr * step end, weights, steps)
    next_state.master = precision.master_weights(params, next_weights)
    return tl.tree.map(function(param, weight) return weight:cast(param:dtype()) end, params, next_weights), next_state
  end

  -- `opt.lr = 0.01` would change nothing.
  local function refuse_option(opt, key, value)
    if options[key] ~= nil then
      host.fail(name, ("%s cannot be set afterwards; make a new optimiser, which takes the same state"):format(key))
    end
    rawset(opt, key, value)
  end

  local methods = {
    init = host.strict("opt:init", init),
    update = tl.scope("optimizer", host.strict("opt:update", update)),
  }
  return setmetatable(methods, { __newindex = refuse_option })
end

---@class OptimiserOptions
---@field lr number|Schedule
---@field weight_decay? number
---@field decays? fun(path: string, p: Tensor): boolean Chooses what decays: by default, all that is not `frozen`.
---@field clip? number A limit on the global norm of the gradients.

---Stochastic gradient descent. Weight decay is added to the gradient.
---@param options OptimiserOptions|{ momentum: number?, nesterov: boolean? }
---@return Optimiser
function optim.sgd(options)
  local defaults = { lr = false, momentum = 0, nesterov = false, weight_decay = 0, decays = false, clip = false }
  local sgd = check.options("optim.sgd", options, defaults, OPTIONS)
  for option, needed in pairs { nesterov = "momentum", decays = "weight_decay" } do
    if sgd[option] and options[needed] == nil then
      host.fail("optim.sgd", ("%s does nothing without %s; give that too"):format(option, needed))
    end
  end

  if sgd.momentum == 0 then
    return optimiser("optim.sgd", sgd, {}, function(grads, _, add_decay) return add_decay(grads) end)
  end
  local function with_momentum(velocity, grad) return sgd.momentum * velocity + grad end
  return optimiser("optim.sgd", sgd, { "velocity" }, function(grads, state, add_decay)
    grads = add_decay(grads)
    state.velocity = tl.tree.map(with_momentum, state.velocity, grads)
    if sgd.nesterov then return tl.tree.map(with_momentum, state.velocity, grads) end
    return state.velocity
  end)
end

---Adam with decoupled weight decay. The defaults are b1 0.9, b2 0.999, eps 1e-8 and weight_decay 0.01.
---@param options OptimiserOptions|{ b1: number?, b2: number?, eps: number? }
---@return Optimiser
function optim.adamw(options)
  local defaults = { lr = false, b1 = 0.9, b2 = 0.999, eps = 1e-8, weight_decay = 0.01, decays = false, clip = false }
  local adam = check.options("optim.adamw", options, defaults, OPTIONS)
  local b1, b2 = adam.b1, adam.b2
  return optimiser("optim.adamw", adam, { "m", "v" }, function(grads, state, add_decay)
    state.m = tl.tree.map(function(m, grad) return b1 * m + (1 - b1) * grad end, state.m, grads)
    state.v = tl.tree.map(function(v, grad) return b2 * v + (1 - b2) * grad ^ 2 end, state.v, grads)
    local step = state.step:cast("f64") -- In f32, 1 - 0.999 is off by one part in 10^5.
    local m_correction, v_correction = 1 / (1 - b1 ^ step), 1 / (1 - b2 ^ step)
    return add_decay(tl.tree.map(function(m, v)
      local mean = m * m_correction:cast(m:dtype())
      local mean_square = v * v_correction:cast(v:dtype())
      return mean / (mean_square:sqrt() + adam.eps)
    end, state.m, state.v))
  end)
end

-- Makes a schedule that rises to its peak over the warm-up. Then `decay(progress)` takes it from 1 to 0, as the
-- progress goes from 0 to 1.
local function schedule(name, options, decay)
  options = host.options(name, options, { peak = false, steps = false, warmup = 0, final = 0 })
  for _, key in ipairs { "peak", "steps", "warmup", "final" } do
    check.argument(name, key, options[key] or nil, check.non_negative)
  end
  local peak, warmup, final = options.peak, options.warmup, options.final
  local decay_steps = math.max(options.steps - warmup, 1)
  return host.strict(name, function(step)
    step = tl.cast(step, "f32")
    local progress = ((step - warmup) / decay_steps):clip(0, 1)
    local rising = peak * (step + 1) / math.max(warmup, 1)
    return tl.where(step:lt(warmup), rising, final + (peak - final) * decay(progress))
  end)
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
