-- The usual kinds of parallelism, as recipes over a parameter tree. A recipe names one mesh axis, and
-- says which tensor axis it splits in each role. A plan applies several, so they compose.
local tl, host = ...
local check, is_stack = host.load("arguments/check"), host.load("common/helpers").is_stack
local layout, splits = host.load("parallel/layout"), host.load("parallel/splits")
local parallel = {}

---Each function is given a tensor's shape, the mesh axes that split each of its axes so far, and its
---path. It returns the tensor axis to split, counted from 0 or from the end, or nil.
---@alias Splitter fun(shape: integer[], dims: string[][], path: string): integer?

---@class Recipe
---@field axis string The mesh axis.
---@field weight? Splitter A parameter while it is used.
---@field stored? Splitter A parameter between steps, on top of `weight`.
---@field gradient? Splitter A gradient, on top of `weight`.
---@field moment? Splitter The optimiser's state for a parameter, on top of `weight`.
---@field batch? Splitter An input, [batch, seq, ...].
---@field residual? Splitter An activation between layers, on top of `batch`.

local SPLITTER = check.optional(check.callable)
local RECIPES = check.list(check.record({
  axis = check.text,
  weight = SPLITTER,
  stored = SPLITTER,
  gradient = SPLITTER,
  moment = SPLITTER,
  batch = SPLITTER,
  residual = SPLITTER,
}, 'a recipe such as tl.parallel.data("dp")'))

local function batch_axis() return 0 end

local function sequence_axis(shape) return #shape > 1 and 1 or nil end

-- The longest of the axes that are split the fewest times so far.
local function longest_free_axis(shape, dims)
  local best = 1
  for i = 2, #shape do
    local is_freer = #dims[i] < #dims[best]
    local is_longer = #dims[i] == #dims[best] and shape[i] > shape[best]
    if is_freer or is_longer then best = i end
  end
  return best - 1
end

---Data parallelism: each device takes a part of the batch, and the gradients are all-reduced.
---@param axis string
---@return Recipe
function parallel.data(axis) return { axis = axis, batch = batch_axis } end

---Data parallelism that also splits what would be replicated, after ZeRO: the optimiser's state at
---stage 1, the gradients too at stage 2, and the parameters too at stage 3.
---@param axis string
---@param options? { stage: integer? } 3 by default
---@return Recipe
function parallel.fsdp(axis, options)
  local stage = host.options("parallel.fsdp", options, { stage = 3 }).stage
  if stage ~= 1 and stage ~= 2 and stage ~= 3 then
    host.fail("parallel.fsdp", "stage must be 1, 2 or 3, got " .. stage)
  end
  return {
    axis = axis,
    batch = batch_axis,
    moment = longest_free_axis,
    gradient = stage >= 2 and longest_free_axis or nil,
    stored = stage >= 3 and longest_free_axis or nil,
  }
end

-- Megatron's split of the layers of tl.nn: the first matrix of a pair by columns and the second by rows.
local MEGATRON = {
  ["q.w"] = -2, ["k.w"] = -2, ["v.w"] = -2, ["q.b"] = -2, ["k.b"] = -2, ["v.b"] = -2, ["o.w"] = -3,
  ["up.w"] = -1, ["gate.w"] = -1, ["up.b"] = -1, ["gate.b"] = -1, ["down.w"] = -2,
}

-- What a function finds for the longest end of a path. For "mlp.up.w" it tries "mlp.up.w", "up.w" and "w".
local function by_ending(path, find)
  while path do
    local found = find(path)
    if found then return found end
    path = path:match("%.(.*)")
  end
end

---Tensor parallelism: attention is split by heads and an MLP by hidden units, so each takes one all-reduce.
---@param axis string
---@param options? { splits: table<string, integer>? } The tensor axis to split for each end of a path,
---such as `{ ["head.w"] = 1 }`, besides those of the layers of `tl.nn` and the blocks of `tl.models`.
---@return Recipe
function parallel.tensor(axis, options)
  options = check.options("parallel.tensor", options, { splits = {} }, { splits = check.values(check.whole) })
  local function weight(shape, _, path)
    return by_ending(path, function(ending) return options.splits[ending] end)
      or by_ending(path, function(ending) return splits.find(ending, shape) or MEGATRON[ending] end)
  end
  return { axis = axis, weight = weight }
end

---Sequence parallelism, on the axis of `parallel.tensor`: between layers each device keeps a part of the
---sequence, and an all-reduce becomes a reduce-scatter and an all-gather. The model marks those places
---with `plan:residual(x)` and `plan:layer_input(x)`.
---@param axis string
---@return Recipe
function parallel.sequence(axis) return { axis = axis, residual = sequence_axis } end

---Context parallelism: each device takes a part of every sequence, through the whole model.
---@param axis string
---@return Recipe
function parallel.context(axis) return { axis = axis, batch = sequence_axis } end

---Expert parallelism: the first axis of each parameter under a key `experts` is split.
---@param axis string
---@param options? { key: string? } another name for that key
---@return Recipe
function parallel.expert(axis, options)
  local key = "." .. host.options("parallel.expert", options, { key = "experts" }).key .. "."
  local function weight(_, _, path)
    local is_under_key = ("." .. path .. "."):find(key, 1, true)
    if is_under_key then return 0 end
  end
  return { axis = axis, weight = weight }
end

---@class Plan
local Plan = {}
Plan.__index = Plan

---Combines recipes on a mesh.
---@param mesh Mesh
---@param recipes Recipe[]
---@return Plan
function parallel.plan(mesh, recipes)
  if getmetatable(mesh) ~= "mesh" or type(recipes) ~= "table" or recipes.axis then
    host.fail("parallel.plan", 'it takes a mesh and a list of recipes, such as { tl.parallel.data("dp") }')
  end
  check.argument("parallel.plan", "recipes", recipes, RECIPES)
  for _, recipe in ipairs(recipes) do mesh:size(recipe.axis) end -- It fails on an unknown axis.
  return setmetatable({ mesh = mesh, recipes = recipes }, Plan)
end

local function lay_out(plan, tree, ...)
  return layout(tree, plan.recipes, { ... }, function(path)
    local unsplit_layers = is_stack(path) and { {} } or nil
    return plan.mesh, unsplit_layers
  end)
end

---The parameters, laid out as they are kept between steps.
---@param params table
---@return table
function Plan:params(params) return lay_out(self, params, "weight", "stored") end

---The state of an optimiser of `tl.optim`, laid out as it is kept.
---@param state table
---@return table
function Plan:state(state) return lay_out(self, state, "weight", "moment") end

---Inputs whose first axes are [batch, seq], laid out for a step.
---@param inputs table|Tensor
---@return table|Tensor
function Plan:batch(inputs) return lay_out(self, inputs, "batch") end

---Marks an activation, [batch, seq, ...], that runs between layers.
---@param x Tensor
---@return Tensor
function Plan:residual(x) return lay_out(self, x, "batch", "residual") end

---Marks an activation that goes into an attention layer or an MLP.
---@param x Tensor
---@return Tensor
function Plan:layer_input(x) return lay_out(self, x, "batch") end

---The parameters as the model uses them. Under `jit`, each is gathered when it is first needed, and
---again for the backward pass.
---@param params table
---@return table
function Plan:gathered(params) return lay_out(self, params, "weight") end

---Returns a jitted `step(params, state, ...)` that gives the new parameters, the new state, the loss, and any
---further results of `loss`. It donates the old ones, and lays its further arguments out as a batch.
---@param loss fun(params: table, ...): Tensor, ...
---@param opt Optimiser
---@return fun(params: table, state: table, ...): table, table, Tensor, ...
function Plan:step(loss, opt)
  check.argument("plan:step", "loss", loss, check.callable)
  check.argument("plan:step", "opt", opt, check.optimiser)
  local loss_and_grads = tl.value_and_grad(function(params, ...) return loss(self:gathered(params), ...) end)
  local function update(params, state, value, grads, ...)
    params, state = opt:update(params, grads, state)
    return params, state, value, ...
  end
  return tl.jit(function(params, state, ...)
    local inputs = self:batch { ... }
    -- A gradient takes the layout of its parameter, so the parameters are first put in that of the gradients.
    local as_gradients = lay_out(self, params, "weight", "gradient")
    return update(params, state, loss_and_grads(as_gradients, unpack(inputs, 1, select("#", ...))))
  end, { donate = { 0, 1 } })
end

check.methods(Plan, "plan")

return parallel
