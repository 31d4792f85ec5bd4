-- Pipeline parallelism. A model is a chain of parts, each index of a mesh axis is a stage that holds some
-- of them, and micro-batches pass from stage to stage. With one stage it is gradient accumulation.
--
-- The chain is cut into `stage_count * interleave` chunks, and chunk c runs on stage `c % stage_count`. Under
-- dualpipe the second round turns back, from the last stage to the first.
local tl, host = ...
local check, helpers = host.load("arguments/check"), host.load("common/helpers")
local merged = helpers.merged
local layout = host.load("parallel/layout")
local read_options, rounds = host.load("pipeline/options"), host.load("pipeline/rounds")
local pipeline = {}

local function fail(message, ...) host.fail("pipeline", message:format(...)) end

---Takes its parameters, what the part before it returned, and a micro-batch. The first part takes the
---micro-batch twice. The last returns its mean loss, and may follow that with a weight, such as its count of tokens.
---@alias Part fun(params: table, x: table|Tensor, batch: table|Tensor): table|Tensor

---@class PipelineOptions
---@field mesh Mesh
---@field axis? string The mesh axis of the stages; "pp" by default.
---@field stages? Part[] A model of unlike parts, whose parameters are a list. They are spread evenly over the stages.
---@field chunks? (integer|integer[])[] The chunk of each of those instead, from 0. A stack may have one for each layer.
---@field stacks? integer[] Those of them, from 1, that run for each index of the first axis of their parameters.
---@field first? Part Or else a model of three parts, with the parameters `first`, `layers` and `last`.
---@field layer? Part It runs for each index of the first axis of `layers`.
---@field last? Part
---@field tied? string[] Keys of the first part's parameters that the last is given too.
---@field micro_batches? integer As many as there are stages by default.
---@field schedule? "gpipe"|"1f1b"|"interleaved"|"zero_bubble"|"dualpipe" "1f1b" by default.
---@field interleave? integer How often the chain goes round the stages: 2 if interleaved or dualpipe, and else 1.
---@field recipes? Recipe[] Those of `tl.parallel`, for the other mesh axes.
---@field gather? "layer"|"step" How often FSDP gathers: by default once a step, unless there is one stage.
---@field dtype? string What the floating parameters are cast to for the model.
---@field accumulate? string The narrowest dtype that gradients add up in; "f32" by default.

---@class Pipeline
---@field mesh Mesh That of the first stage. Inside a part it stands for whichever stage runs.
---@field plan Plan The recipes on that mesh, for `residual` and `layer_input`.
local Pipeline = {}
Pipeline.__index = Pipeline

---Describes a pipeline.
---@param options PipelineOptions
---@return Pipeline
function pipeline.new(options)
  options = read_options(options)
  local mesh = options.mesh:sub(options.axis, 0)
  local pipe = { options = options, mesh = mesh, plan = tl.parallel.plan(mesh, options.recipes), meshes = {} }
  return setmetatable(pipe, Pipeline)
end

-- The mesh of the stage that runs a chunk.
local function chunk_mesh(self, chunk)
  local stage = self.options.stage_of(chunk)
  self.meshes[stage] = self.meshes[stage] or self.options.mesh:sub(self.options.axis, stage)
  return self.meshes[stage]
end

-- The mesh of the stages that run some chunks, in their order. It keeps the axis of the stages, which splits a stack.
local function stack_mesh(self, chunks)
  if not self.meshes[chunks] then
    local stages = {}
    for _, chunk in ipairs(chunks) do
      local stage = self.options.stage_of(chunk)
      if not helpers.contains(stages, stage) then table.insert(stages, stage) end
    end
    self.meshes[chunks] = self.options.mesh:pick(self.options.axis, stages)
  end
  return self.meshes[chunks]
end

-- Shards a tree of parameters, or one like it, as the recipes ask in some roles, each on its own stage.
local function lay_out(self, params, roles)
  local options = self.options
  return layout(params, options.recipes, roles, function(path)
    local key = path:match("^[^.]*")
    if key == "rounds" then
      local is_first_stack = path:match("^rounds%.(%d+)") == "0"
      return is_first_stack and options.mesh or stack_mesh(self, options.last_round), { {}, { options.axis } }
    end
    if options.stages then
      local part = key + 1
      if options.is_stack[part] then return stack_mesh(self, options.chunks[part]), { { options.axis } } end
      return chunk_mesh(self, options.chunks[part])
    end
    return chunk_mesh(self, key == "last" and options.stage_count * options.interleave - 1 or 0)
  end)
end

local function has_tensors(tree) return tree ~= nil and #tl.tree.leaves(tree) > 0 end

-- A part with no weights may be missing from the list, as it is from a flat table of tensors.
local function one_for_each_part(options, params)
  for key in pairs(params) do
    if not options.stages[key] then
      fail("the parameters must be a list with an entry for each of the %d parts, but have the key %s",
        #options.stages, tostring(key))
    end
  end
  local all = {}
  for i = 1, #options.stages do all[i] = params[i] or {} end
  return all
end

local KEYS = { first = true, layers = true, rounds = true, last = true }

local function check_keys(params)
  for key in pairs(params) do
    if not KEYS[key] then fail("%s", host.unknown("parameter", tostring(key), { "first", "layers", "last" })) end
  end
  if params.layers ~= nil and params.rounds ~= nil then fail("the parameters have both layers and rounds") end
  check.argument("pipeline", "params.rounds", params.rounds, check.optional(check.list(check.tensors)))
end

-- Puts a tree like the parameters in the form that this pipeline keeps, from the model's own or another pipeline's.
local function arranged(options, params)
  check.argument("pipeline", "params", params, check.table)
  check.argument("pipeline", "params", params, check.tensors)
  if options.stages then return one_for_each_part(options, params) end
  check_keys(params)
  local result, layers = { first = params.first, last = params.last }, params.layers
  if has_tensors(params.rounds) then
    if rounds.suit(params.rounds, options) then return params end
    layers = rounds.join(tl.tree.map(tl.unshard, params.rounds))
  end
  if has_tensors(layers) then result.rounds = rounds.cut(layers, options) end
  return result
end

local function arranged_model(options, params)
  params = arranged(options, params)
  if options.layer and not params.rounds then fail("the parameters need layers, a tree of [layers, ...]") end
  return params
end

---The parameters as they are kept between steps, each on its stage. `layers` becomes `rounds`.
---@param params table
---@return table
function Pipeline:params(params) return lay_out(self, arranged_model(self.options, params), { "weight", "stored" }) end

-- Maps each tree of an optimiser's state that is like the parameters, which is all but the count of steps.
local function map_state(f, state)
  local mapped = {}
  for key, value in pairs(state) do
    if check.is_tensor(value) then mapped[key] = value else mapped[key] = f(value) end
  end
  return mapped
end

---An optimiser's state, laid out as it is kept. It may be from `opt:init`, from `pipe:whole`, or of another pipeline.
---@param state table
---@return table
function Pipeline:state(state)
  check.argument("pipeline", "state", state, check.table)
  return map_state(function(tree) return lay_out(self, arranged(self.options, tree), { "weight", "moment" }) end, state)
end

local function in_model_order(options, params)
  if options.stages then return one_for_each_part(options, params) end
  check_keys(params)
  local layers = has_tensors(params.rounds) and rounds.join(params.rounds) or params.layers
  return { first = params.first, layers = layers, last = params.last }
end

---The inverse of `params` and of `state`: plain tensors in the model's own order, to save or to use elsewhere.
---@param tree table the parameters, or an optimiser's state
---@return table
function Pipeline:whole(tree)
  check.argument("pipeline", "tree", tree, check.table)
  check.argument("pipeline", "tree", tree, check.tensors)
  tree = tl.tree.map(tl.unshard, tree)
  local is_state = tree.step ~= nil
  if not is_state then return in_model_order(self.options, tree) end
  return map_state(function(moment) return in_model_order(self.options, moment) end, tree)
end

---Inputs whose first axes are [batch, seq], laid out for a step.
---@param inputs table|Tensor
---@return table|Tensor
function Pipeline:batch(inputs)
  return layout(inputs, self.options.recipes, { "batch" }, function() return self.options.mesh end)
end

local in_model_dtype = tl.scope("weights", function(options, params)
  if not options.dtype then return params end
  return tl.tree.map_with_path(function(path, x)
    local is_cast = check.is_float_dtype(x:dtype()) and not helpers.is_frozen(path)
    return is_cast and x:cast(options.dtype) or x
  end, params)
end)

local function with_ties(options, params)
  if #options.tied == 0 then return params end
  local first_key, last_key = "first", "last"
  if options.stages then first_key, last_key = 1, #options.stages end
  local kinds = { [first_key] = check.table, [last_key] = check.optional(check.table) }
  check.argument("pipeline", "params", params, check.fields(kinds))
  local first, last = params[first_key], merged(params[last_key] or {})
  for _, key in ipairs(options.tied) do
    if first[key] == nil then fail("first has no %q to tie", key) end
    if has_tensors(last[key]) then fail("%q is tied, so last must not have one of its own", key) end
    last[key] = first[key]
  end
  return merged(params, { [last_key] = last })
end

-- One chunk stands for that of each layer.
local function listed_stack(f, chunks, layers)
  if not has_tensors(layers) then fail("a part in stacks needs parameters, a tree of [layers, ...]") end
  local stack, of_layers = tl.tree.map(function(x) return x:unsqueeze(0) end, layers), {}
  local first = tl.tree.leaves(stack)[1]
  for i = 1, first:rank() > 1 and first:size(1) or 0 do of_layers[i] = chunks[1] end
  return { f = f, chunks = #chunks > 1 and chunks or of_layers, stack = stack }
end

-- The parts of the model in order. Each has its function, its chunk, and its own `params` or a `stack` of layers.
local function parts_of(options, params)
  local parts = {}
  if options.stages then
    for i, f in ipairs(options.stages) do
      parts[i] = options.is_stack[i] and listed_stack(f, options.chunks[i], params[i])
        or { f = f, chunk = options.chunks[i], params = params[i] }
    end
    return parts
  end
  local last_round = (options.interleave - 1) * options.stage_count
  table.insert(parts, { f = options.first, chunk = 0, params = params.first })
  for i, stack in ipairs(params.rounds) do
    table.insert(parts, { f = options.layer, chunk = i == 1 and 0 or last_round, stack = stack })
  end
  table.insert(parts, { f = options.last, chunk = last_round + options.stage_count - 1, params = params.last })
  return parts
end

local function has_surplus(...)
  return next { ... } ~= nil
end

local function handed_on(x, ...)
  if has_surplus(...) then fail("a part hands on one value; put several in a table") end
  return x
end

local function loss_and_weight(loss, weight, ...)
  if has_surplus(...) then fail("the last part returns its loss and perhaps a weight, and nothing more") end
  check.argument("pipeline", "the loss that the last part returns", loss, check.tensor)
  if weight == nil then return { loss } end
  check.argument("pipeline", "the weight after the loss", weight, check.either(check.tensor, check.non_negative))
  return { loss, tl.tensor(weight, loss:dtype() == "f64" and "f64" or "f32") }
end

-- The function that the runtime traces for a part.
local function body_of(self, part, is_first, is_last)
  local options = self.options
  local finish = is_last and loss_and_weight or handed_on
  local takes_batch = host.takes(part.f, 3) -- A layer such as tl.nn.linear would refuse it.
  return function(layer, x, micro_batch)
    local params = layer or part.params or {}
    if options.gather == "layer" then params = self.plan:gathered(in_model_dtype(options, params)) end
    if is_first then x = micro_batch end
    if takes_batch then return finish(part.f(params, x, micro_batch)) end
    return finish(part.f(params, x))
  end
end

---The mean loss of a batch, whose rows go round-robin to the micro-batches. Its gradient runs the schedule.
---@param params table
---@param batch table|Tensor
---@return Tensor
function Pipeline:loss(params, batch)
  local options = self.options
  params = with_ties(options, arranged_model(options, params))
  if options.gather == "step" then
    params = lay_out(self, in_model_dtype(options, params), { "weight" })
  else
    params = lay_out(self, params, { "weight", "stored" })
  end
  local parts, traced = parts_of(options, params), {}
  for i, part in ipairs(parts) do
    local previous = parts[i - 1] or {}
    local repeats_previous = part.stack and previous.stack and part.f == previous.f -- Then one trace serves both.
    local body = repeats_previous and traced[i - 1].f or body_of(self, part, i == 1, i == #parts)
    traced[i] = { chunk = part.chunk, chunks = part.chunks, stack = part.stack, f = body }
  end
  return host.pipeline({
    mesh = options.mesh,
    axis = options.axis,
    schedule = options.schedule == "interleaved" and "1f1b" or options.schedule,
    micro_batches = options.micro_batches,
    accumulate = options.accumulate,
    parts = traced,
  }, self:batch(batch))
end

---Returns a jitted `step(params, state, batch)` that gives the new parameters, the new state and the loss.
---It donates the old ones.
---@param opt Optimiser
---@return fun(params: table, state: table, batch: table|Tensor): table, table, Tensor
function Pipeline:step(opt)
  check.argument("pipe:step", "opt", opt, check.optimiser)
  local function step(params, state, batch)
    -- A gradient takes the layout of its parameter, so the parameters are first put in that of the gradients.
    local as_gradients = self.options.gather == "step" and lay_out(self, params, { "weight", "gradient" }) or params
    local loss, grads = tl.value_and_grad(function(p) return self:loss(p, batch) end)(as_gradients)
    params, state = opt:update(params, grads, state)
    return params, state, loss
  end
  return tl.jit(host.strict("step", step), { donate = { 0, 1 } })
end

check.methods(Pipeline, "pipe")

return pipeline
