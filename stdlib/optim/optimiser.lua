-- What all optimisers share: the state and its checks, clipping, weight decay, the learning rate and accumulation.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local precision, widening = host.load("optim/precision"), host.load("common/widening")
local widen = widening.widen

-- A tensor may stand for a number, so that one compiled step serves for any value.
local NUMBER_OR_TENSOR = check.either(check.non_negative, check.scalar)
local LEARNING_RATE = check.either(check.non_negative, check.kind("a function of the step", host.callable))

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
    if other == nil then host.fail(name, ("the parameter %q has no %s"):format(path, label)) end
    if host.same_shape(param, other) then return end
    local problem = "the parameter %q is [%s], but its %s [%s]"
    host.fail(name, problem:format(path, shape_text(param), label, shape_text(other)))
  end
  tl.tree.map_with_path(function(path, param, grad)
    compare("gradient", path, param, grad)
    if masters[path] ~= nil then compare("master copy", path, param, masters[path]) end
  end, params, grads)
  for moment, is_kept in pairs(moments) do
    local label = "state." .. moment
    if is_kept == true then
      tl.tree.map_with_path(function(...) compare(label, ...) end, params, state[moment])
    else
      local by_path = tl.tree.flatten(state[moment] or {})
      tl.tree.map_with_path(function(path, param)
        if is_kept(path, param) then compare(label, path, param, by_path[path]) end
      end, params)
    end
  end
end

local function state_kind(moments, accumulates)
  local kinds = { step = check.tensor, master = check.optional(check.tensors) }
  for moment, is_kept in pairs(moments) do
    kinds[moment] = is_kept == true and check.tensors or check.optional(check.tensors)
  end
  if accumulates then kinds.pending = check.scalar end
  return check.record(kinds)
end

-- Adds gradients to the state's sum. When that has enough of them, `apply` takes their mean.
local function accumulate(count, apply, params, grads, state, weights)
  local sum = tl.tree.map(function(total, grad) return total + grad end, state.sum, grads)
  local pending = state.pending + 1
  local function step()
    local next_params, next_state = apply(tl.tree.map(function(total) return total / pending end, sum))
    next_state.sum, next_state.pending = tl.tree.map(zero_moment, sum), tl.zeros_like(pending)
    return next_params, next_state
  end
  local function wait()
    local next_state = helpers.merged(state, { sum = sum, pending = pending })
    next_state.master = precision.master_weights(params, weights)
    return params, next_state
  end
  return tl.cond(pending:ge(count), step, wait)
end

---Makes an optimiser.
---@param name string
---@param options OptimiserOptions with every field, or false for it
---@param moments table<string, true|fun(path: string, p: Tensor): boolean> the state's trees, and whose each is
---@param directions fun(grads: table, state: table, add_decay: function, params: table): table updates those, and
---returns what the learning rate multiplies. `add_decay(tree)` adds the weight decay to a tree.
---@return Optimiser
return function(name, options, moments, directions)
  check.argument(name, "lr", options.lr or nil, LEARNING_RATE)
  local accumulates = options.accumulation_steps > 1
  if accumulates then moments = helpers.merged(moments, { sum = true }) end
  local STATE = state_kind(moments, accumulates)

  local function learning_rate(step)
    if not host.callable(options.lr) then return options.lr end
    return check.argument(name, "the result of lr", options.lr(step), NUMBER_OR_TENSOR)
  end

  local function scaled(lr, path, param)
    if not options.lr_scale then return lr end
    return lr * check.argument(name, "the result of lr_scale", options.lr_scale(path, param), NUMBER_OR_TENSOR)
  end

  local function init(_, params)
    if params == nil then host.fail(name, "call it with a colon and the parameters: opt:init(params)") end
    check.argument(name, "params", params, check.tensors)
    local state = { step = first_step(params), pending = accumulates and first_step(params) or nil }
    state.master = precision.master_weights(params, tl.tree.map(widen, params))
    for moment, is_kept in pairs(moments) do
      state[moment] = tl.tree.map_with_path(function(path, param)
        if is_kept == true or is_kept(path, param) then return zero_moment(param) end
      end, params)
    end
    return state
  end

  -- Takes one step from the weights, which are the parameters in full precision.
  local function descend(params, weights, grads, state)
    local function add_decay(tree)
      if options.weight_decay == 0 then return tree end
      return tl.tree.map_with_path(function(path, x, param, weight)
        local decays = not helpers.is_frozen(path) and (not options.decays or options.decays(path, param))
        return decays and x + options.weight_decay * weight or x
      end, tree, params, weights)
    end

    local lr = learning_rate(state.step)
    local next_state = { step = state.step + 1 }
    for moment in pairs(moments) do next_state[moment] = state[moment] end
    if options.clip ~= false then grads = tl.optim.clip_by_global_norm(grads, options.clip) end
    local steps = directions(grads, next_state, add_decay, params)

    local next_weights = tl.tree.map_with_path(function(path, param, weight, step)
      return weight - scaled(lr, path, param) * step
    end, params, weights, steps)
    next_state.master = precision.master_weights(params, next_weights)
    return tl.tree.map(function(param, weight) return weight:cast(param:dtype()) end, params, next_weights), next_state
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

    local weights, wide_grads = precision.full_weights(params, masters), tl.tree.map(widen, grads)
    local function apply(mean) return descend(params, weights, mean, state) end
    if not accumulates then return apply(wide_grads) end
    return accumulate(options.accumulation_steps, apply, params, wide_grads, state, weights)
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
