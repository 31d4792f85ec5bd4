-- Fine-tuning with LoRA: the model's own weights are frozen, and only an adapter beside some of its matrices trains.
local tl, host = ...
local helpers, weights = host.load("common/helpers"), host.load("models/weights")
local overlaid = host.load("estimate/model").overlaid
local adapters = {}

-- Gives a linear block the two halves of an adapter. Tensor parallelism splits the half on the side that it splits in
-- the matrix, so the adapter needs no gathered activation.
local function attach_to(linear, rank)
  local inputs, outputs, matrix = linear.inputs, linear.outputs, linear.parts.w or linear.parts.weight
  local first_input, first_output = #outputs, 0
  if linear.parts.w then first_input, first_output = 0, #inputs end
  local function axis_among(first, count)
    local axis = matrix.split and matrix.split - first
    return axis and axis >= 0 and axis < count and axis or nil
  end
  local split_input = axis_among(first_input, #inputs)
  linear.parts.lora_a = { shape = helpers.joined({ rank }, inputs), split = split_input and split_input + 1 }
  linear.parts.lora_b = { shape = helpers.joined(outputs, { rank }), split = axis_among(first_output, #outputs) }
end

-- Routers and experts get no adapter, as by default in `model.lora`.
local function is_target(path, targets)
  local keys = "." .. path
  if keys:find("%.router%.") then return false end
  return targets == "all" or keys:find("%.attention%.") ~= nil
end

---Adds adapters to the layers of a model, in place.
---@param definition Definition
---@param rank integer
---@param targets "attention"|"all"
function adapters.attach(definition, rank, targets)
  local any_attached = false
  for _, layer in ipairs(definition.kinds) do
    for path, found in pairs(weights.by_path(layer)) do
      local owner = found.owners[#found.owners]
      if found.weight.adaptable and owner.kind == "linear" and is_target(path, targets) then
        attach_to(owner, rank)
        any_attached = true
      end
    end
  end
  if not any_attached then
    host.fail("estimate", ("the layers have no matrix that lora_targets = %q adapts"):format(targets))
  end
end

local function is_adapter(path) return path:find("%.lora_[ab]$") ~= nil end

---Parts the abstract parameters. Frozen ones need no f32 master, so they are kept in the model's dtype.
---@param params table
---@param dtype string
---@return table trained
---@return table frozen
function adapters.split(params, dtype)
  local trained = tl.tree.map_with_path(function(path, x) return is_adapter(path) and x or nil end, params)
  local frozen = tl.tree.map_with_path(function(path, x)
    if is_adapter(path) then return nil end
    return x:dtype() == "f32" and x:cast(dtype) or x
  end, params)
  return trained, frozen
end

---As `pipe:step`, but the step takes the frozen weights last, and no gradient is taken by them.
---@param pipe Pipeline
---@param opt Optimiser
---@return fun(trained: table, state: table, batch: table, frozen: table): table, table, Tensor
function adapters.step(pipe, opt)
  return tl.jit(function(trained, state, batch, frozen)
    local loss, grads = tl.value_and_grad(function(p) return pipe:loss(overlaid(frozen, p), batch) end)(trained)
    trained, state = opt:update(trained, grads, state)
    return trained, state, loss
  end, { donate = { 0, 1 } })
end

return adapters
