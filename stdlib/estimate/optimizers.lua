-- The optimisers that an estimate can train with. Each is its real update, traced like the rest of the step, so its
-- time and memory follow from its arithmetic. No value is ever computed, so the rates below are only typical ones.
local tl, host = ...
local helpers, weights = host.load("common/helpers"), host.load("models/weights")
local joined = helpers.joined

local LEARNING_RATE, CLIP = 3e-4, 1
local B1, B2, EPS = 0.9, 0.95, 1e-8

---How one weight is updated. Both functions also take the matrix that it is, if it is one of a layer's.
---@class UpdateRule
---@field moments fun(weight: Tensor, matrix: Weight?): table<string, Tensor> Its abstract state.
---@field direction fun(grad: Tensor, moments: table, matrix: Weight?, abstract: Tensor): Tensor, table With next state.

-- A moving average, rounded to the dtype that it is kept in.
local function averaged(moment, x, decay) return (decay * moment:cast("f32") + (1 - decay) * x):cast(moment:dtype()) end

-- Adam with its moments in other dtypes. The scales of 8-bit ones, 4 bytes for 256, are left out.
local function adam(m_dtype, v_dtype)
  local rule = {}
  function rule.moments(weight) return { m = weight:cast(m_dtype), v = weight:cast(v_dtype) } end
  function rule.direction(grad, moments)
    local m, v = averaged(moments.m, grad, B1), averaged(moments.v, grad ^ 2, B2)
    return m:cast("f32") / (v:cast("f32"):sqrt() + EPS), { m = m, v = v }
  end
  return rule
end

local full_adam = adam("f32", "f32")

-- The mesh axes that split each axis of a tensor, as lists.
local function splits_of(x)
  local splits = {}
  for i, axes in ipairs(x:dist_attr():dims_mapping()) do
    splits[i] = type(axes) == "table" and axes or axes >= 0 and { axes } or {}
  end
  return splits
end

local function layout_with(x, splits) return tl.dist_attr { mesh = x:dist_attr():mesh(), dims_mapping = splits } end

-- The two longest axes, from 1. Of the shape {4, 512, 8, 128} they are 2 and 4.
local function two_longest_axes(shape)
  local axes = {}
  for i = 1, #shape do axes[i] = i end
  table.sort(axes, function(a, b) return shape[a] > shape[b] or shape[a] == shape[b] and a < b end)
  return axes[1], axes[2]
end

-- An abstract tensor like a weight, but with one axis of size 1.
local function collapsed(weight, axis)
  local shape, splits = weight:shape(), splits_of(weight)
  shape[axis], splits[axis] = 1, {}
  return tl.abstract(shape, "f32", layout_with(weight, splits))
end

-- Adafactor (Shazeer and Stern 2018) keeps only the row and column means of a matrix's squared gradient.
local adafactor = {}

function adafactor.moments(weight)
  if weight:rank() < 2 then return { squares = weight } end
  local first, second = two_longest_axes(weight:shape())
  return { rows = collapsed(weight, first), columns = collapsed(weight, second) }
end

function adafactor.direction(grad, moments)
  if moments.squares then
    local squares = averaged(moments.squares, grad ^ 2, B2)
    return grad * tl.rsqrt(squares + EPS), { squares = squares }
  end
  local function mean_along(x, axis) return x:mean(axis - 1, { keepdims = true }) end
  local first, second = two_longest_axes(grad:shape())
  local rows = averaged(moments.rows, mean_along(grad ^ 2, first), B2)
  local columns = averaged(moments.columns, mean_along(grad ^ 2, second), B2)
  local direction = grad * tl.rsqrt(rows / mean_along(rows, second) + EPS) * tl.rsqrt(columns + EPS)
  return direction, { rows = rows, columns = columns }
end

-- Muon (Jordan et al. 2024) makes the momentum of each of the layers' matrices nearly orthogonal, by five steps of a
-- Newton-Schulz iteration with these coefficients. Adam updates the other weights.
local muon = {}
local NEWTON_SCHULZ = { steps = 5, a = 3.4445, b = -4.7750, c = 2.0315 }

local function orthogonalised(matrices)
  local is_tall = matrices:size(-2) > matrices:size(-1) -- The Gram matrix is taken on the short side.
  local gram_spec = is_tall and "...ki,...kj->...ij" or "...ik,...jk->...ij"
  local x = matrices * tl.rsqrt((matrices ^ 2):sum({ -2, -1 }, { keepdims = true }) + EPS)
  for _ = 1, NEWTON_SCHULZ.steps do
    local gram = tl.einsum(gram_spec, x, x)
    local polynomial = NEWTON_SCHULZ.b * gram + NEWTON_SCHULZ.c * gram:matmul(gram)
    x = NEWTON_SCHULZ.a * x + (is_tall and x:matmul(polynomial) or polynomial:matmul(x))
  end
  return x
end

-- The layout in which the devices that share a stack of matrices each have some of them whole.
local function whole_matrices(weight, stack_axes)
  local splits = splits_of(weight)
  local whole = { unpack(splits, 1, stack_axes) }
  local last = math.max(stack_axes, 1)
  for axis = stack_axes + 1, #splits do whole[last] = joined(whole[last] or {}, splits[axis]) end
  return layout_with(weight, joined(whole, { {}, {} }))
end

function muon.moments(weight, matrix) return matrix and { momentum = weight } or full_adam.moments(weight) end

function muon.direction(grad, moments, matrix, abstract)
  if not matrix then return full_adam.direction(grad, moments) end
  local momentum = averaged(moments.momentum, grad, B2)
  local shape = joined({ unpack(grad:shape(), 1, grad:rank() - #matrix.shape) }, matrix.stored or matrix.shape)
  local stack_axes = #shape - 2
  local stack = momentum:cast("bf16"):reshape(stack_axes == 0 and joined({ 1 }, shape) or shape)
  local direction = orthogonalised(stack:shard(whole_matrices(abstract, stack_axes)))
  return direction:reshape(grad:shape()):shard(abstract:dist_attr()), { momentum = momentum }
end

-- Finds the matrix of a layer that a path such as "1.mlp.up.w" leads to. Kinds of layer may differ in its shape.
local function matrix_finder(definition)
  local of_kinds = {}
  for i, layer in ipairs(definition.kinds) do of_kinds[i] = weights.by_path(layer) end
  return function(path, weight)
    local within_layer = path:match("^%d+%.(.*)")
    for _, by_path in ipairs(of_kinds) do
      local found = by_path[within_layer] and by_path[within_layer].weight
      local is_matrix = found and found.adaptable
      local last_axes = is_matrix and { unpack(weight:shape(), math.max(weight:rank() - #found.shape, 0) + 1) }
      if is_matrix and table.concat(last_axes, ",") == table.concat(found.shape, ",") then return found end
    end
  end
end

-- Makes an optimiser of a rule. Its state has the moments of each weight, by its path.
local function by_rule(rule)
  return function(params, definition)
    local find_matrix, abstract, first_state = matrix_finder(definition), tl.tree.flatten(params), {}
    for path, weight in pairs(abstract) do first_state[path] = rule.moments(weight, find_matrix(path, weight)) end
    local function update(_, current, grads, state)
      local norm, next_state = tl.optim.global_norm(grads), {}
      local function updated(path, weight, grad)
        local clipped = grad * (CLIP / norm:maximum(CLIP))
        local direction, moments = rule.direction(clipped, state[path], find_matrix(path, weight), abstract[path])
        next_state[path] = moments
        return weight - LEARNING_RATE * direction
      end
      return tl.tree.map_with_path(updated, current, grads), next_state
    end
    return { update = update }, first_state
  end
end

local function adamw(params)
  return tl.optim.adamw { lr = LEARNING_RATE, clip = CLIP }, { step = tl.abstract({}, "i32"), m = params, v = params }
end

local function sgd(params)
  local opt = tl.optim.sgd { lr = LEARNING_RATE, clip = CLIP, momentum = B1 }
  return opt, { step = tl.abstract({}, "i32"), velocity = params }
end

---`new` takes the abstract f32 weights as they are laid out, and gives the optimiser and its abstract state.
---`moment_bytes` is the least that the state has for a weight, by which a search prunes.
---@type table<string, { new: fun(params: table, definition: Definition): Optimiser, table, moment_bytes: integer }>
return {
  adamw = { new = adamw, moment_bytes = 8 },
  adamw_bf16 = { new = by_rule(adam("bf16", "bf16")), moment_bytes = 4 },
  adamw_8bit = { new = by_rule(adam("f8e4m3", "f8e5m2")), moment_bytes = 2 },
  sgd = { new = sgd, moment_bytes = 4 },
  adafactor = { new = by_rule(adafactor), moment_bytes = 0 },
  muon = { new = by_rule(muon), moment_bytes = 4 },
}
