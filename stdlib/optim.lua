-- Optimisers over trees of tensors. They keep nothing themselves: the state is a tree that `update`
-- takes and returns, so it can be jitted, donated, sharded and saved like any other.
local tl, host = ...
local check, merged = host.load("arguments/check"), host.load("common/helpers").merged
local optimiser, muon = host.load("optim/optimiser"), host.load("optim/muon")
local optim = {}

---@alias Schedule fun(step: Tensor): Tensor|number Is given the number of updates made so far, as a 0-d i32.

---@class Optimiser
---@field init fun(self: Optimiser, params: table|Tensor): table Returns the first state.
---@field update fun(self: Optimiser, params: table|Tensor, grads: table|Tensor, state: table): table|Tensor, table

-- A tensor may stand for a number, so that one compiled step serves for any value.
local NUMBER_OR_TENSOR = check.either(check.non_negative, check.scalar)

local DEFAULTS = {
  lr = false, lr_scale = false, weight_decay = 0, decays = false, clip = false, accumulation_steps = 1,
}

local OPTIONS = {
  lr_scale = check.callable,
  accumulation_steps = check.count,
  matrices = check.callable,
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

---@class OptimiserOptions
---@field lr number|Schedule
---@field lr_scale? fun(path: string, p: Tensor): number|Tensor Gives each parameter's factor on the learning rate.
---@field weight_decay? number
---@field decays? fun(path: string, p: Tensor): boolean Chooses what decays: by default, all that is not `frozen`.
---@field clip? number A limit on the global norm of the gradients.
---@field accumulation_steps? integer Only every so many updates take a step, with the mean of their gradients.

---Stochastic gradient descent. Weight decay is added to the gradient.
---@param options OptimiserOptions|{ momentum: number?, nesterov: boolean? }
---@return Optimiser
function optim.sgd(options)
  local defaults = merged(DEFAULTS, { momentum = 0, nesterov = false })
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
  return optimiser("optim.sgd", sgd, { velocity = true }, function(grads, state, add_decay)
    grads = add_decay(grads)
    state.velocity = tl.tree.map(with_momentum, state.velocity, grads)
    if sgd.nesterov then return tl.tree.map(with_momentum, state.velocity, grads) end
    return state.velocity
  end)
end

local function moving_average(decay, average, x) return decay * average + (1 - decay) * x end

-- Returns the function that gives Adam's step from its two moments, after some updates.
local function adam_direction(adam, updates)
  local step = updates:cast("f64") -- In f32, 1 - 0.999 is off by one part in 10^5.
  local m_correction, v_correction = 1 / (1 - adam.b1 ^ step), 1 / (1 - adam.b2 ^ step)
  return function(m, v)
    local mean = m * m_correction:cast(m:dtype())
    local mean_square = v * v_correction:cast(v:dtype())
    return mean / (mean_square:sqrt() + adam.eps)
  end
end

local ADAM_DEFAULTS = merged(DEFAULTS, { b1 = 0.9, b2 = 0.999, eps = 1e-8, weight_decay = 0.01 })

---Adam with decoupled weight decay. The defaults are b1 0.9, b2 0.999, eps 1e-8 and weight_decay 0.01.
---@param options OptimiserOptions|{ b1: number?, b2: number?, eps: number? }
---@return Optimiser
function optim.adamw(options)
  local adam = check.options("optim.adamw", options, ADAM_DEFAULTS, OPTIONS)
  return optimiser("optim.adamw", adam, { m = true, v = true }, function(grads, state, add_decay)
    state.m = tl.tree.map(function(m, grad) return moving_average(adam.b1, m, grad) end, state.m, grads)
    state.v = tl.tree.map(function(v, grad) return moving_average(adam.b2, v, grad ^ 2) end, state.v, grads)
    return add_decay(tl.tree.map(adam_direction(adam, state.step), state.m, state.v))
  end)
end

---Muon for the matrices of hidden layers, which takes their Nesterov momentum (0.95) and orthogonalises it, and AdamW
---for the rest. Their steps are of one size, so they share `lr` and `weight_decay`. `matrices(path, p)` chooses among
---the parameters with several axes: by default all but embeddings, heads and biases, going by their keys.
---@param options OptimiserOptions|{ momentum: number?, matrices: function?, b1: number?, b2: number?, eps: number? }
---@return Optimiser
function optim.muon(options)
  local defaults = merged(ADAM_DEFAULTS, { momentum = 0.95, matrices = false })
  local settings = check.options("optim.muon", options, defaults, merged(OPTIONS, { momentum = check.fraction }))
  local is_chosen = settings.matrices or muon.is_hidden
  local function takes_adam(path, param) return not (muon.is_matrix(path, param) and is_chosen(path, param)) end

  return optimiser("optim.muon", settings, { m = true, v = takes_adam }, function(grads, state, add_decay, params)
    local squares = tl.tree.flatten(state.v or {})
    state.v = tl.tree.map_with_path(function(path, param, grad)
      if takes_adam(path, param) then return moving_average(settings.b2, squares[path], grad ^ 2) end
    end, params, grads)
    local next_squares, adam = tl.tree.flatten(state.v or {}), adam_direction(settings, state.step)
    state.m = tl.tree.map_with_path(function(path, m, grad)
      return moving_average(next_squares[path] ~= nil and settings.b1 or settings.momentum, m, grad)
    end, state.m, grads)
    return add_decay(tl.tree.map_with_path(function(path, m, grad)
      if next_squares[path] ~= nil then return adam(m, next_squares[path]) end
      return muon.direction(path, moving_average(settings.momentum, m, grad))
    end, state.m, grads))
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
