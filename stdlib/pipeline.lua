-- Pipeline parallelism. A model is a chain of parts, each index of a mesh axis is a stage that holds some
-- of them, and micro-batches pass from stage to stage. With one stage it is gradient accumulation.
local tl, host = ...
local check = host.load("arguments/check")
local layout = host.load("parallel/layout")
local pipeline = {}

local function fail(message, ...) host.fail("pipeline", message:format(...)) end

---Takes its parameters, what the part before it returned, and a micro-batch. The first part takes the
---micro-batch twice, and the last returns its mean loss.
---@alias Part fun(params: table, x: table|Tensor, batch: table|Tensor): table|Tensor

---@class PipelineOptions
---@field mesh Mesh
---@field axis? string The mesh axis of the stages; "pp" by default.
---@field stages? Part[] A model of unlike parts, whose parameters are a list. They are dealt evenly to the stages.
---@field first? Part Or else a model of three parts, with the parameters `first`, `layers` and `last`.
---@field layer? Part It runs for each index of the first axis of `layers`.
---@field last? Part
---@field tied? string[] Keys of `first` that `last` is given too.
---@field micro_batches? integer As many as there are stages by default.
---@field schedule? "gpipe"|"1f1b"|"interleaved" "1f1b" by default.
---@field interleave? integer How often the chain goes round the stages: 2 if interleaved, and else 1.
---@field recipes? Recipe[] Those of `tl.parallel`, for the other mesh axes.
---@field gather? "layer"|"step" How often FSDP gathers: by default once a step, unless there is one stage.
---@field dtype? string What the parameters are cast to for the model.
---@field accumulate? string The narrowest dtype that gradients add up in; "f32" by default.

---@class Pipeline
---@field mesh Mesh That of the first stage. Inside a part it stands for whichever stage runs.
---@field plan Plan The recipes on that mesh, for `residual` and `layer_input`.
local Pipeline = {}
Pipeline.__index = Pipeline

local OPTIONS = {
  stages = check.list(check.callable), first = check.callable, layer = check.callable, last = check.callable,
  tied = check.list(check.text), micro_batches = check.count, interleave = check.count, gather = check.text,
  dtype = check.text,
}

local ARRANGED = check.fields { rounds = check.optional(check.list(check.tensors)) }
local TIED = check.fields { first = check.table, last = check.optional(check.table) }

local function checked(options)
  local o = check.options("pipeline", options, {
    mesh = false, axis = "pp", stages = false, first = false, layer = false, last = false, tied = {},
    micro_batches = false, schedule = "1f1b", interleave = false, recipes = {}, gather = false, dtype = false,
    accumulate = "f32",
  }, OPTIONS)
  if getmetatable(o.mesh) ~= "mesh" then fail("it needs a mesh, such as tl.mesh(\"pp=4,dp=2\")") end
  o.count = o.mesh:size(o.axis)
  o.micro_batches, o.interleave = o.micro_batches or o.count, o.interleave or o.schedule == "interleaved" and 2 or 1
  o.gather = o.gather or o.count > 1 and "step" or "layer"
  if o.schedule ~= "gpipe" and o.schedule ~= "1f1b" and o.schedule ~= "interleaved" then
    fail("%s", host.unknown("schedule", o.schedule, { "gpipe", "1f1b", "interleaved" }))
  elseif o.gather ~= "layer" and o.gather ~= "step" then
    fail('gather must be "layer" or "step", got %s', o.gather)
  elseif (type(o.stages) == "table") == (o.first and o.layer and o.last and true) or o.stages and o.layer then
    fail("give either a list of stages, or the functions first, layer and last")
  elseif o.stages and #o.stages < o.count * o.interleave then
    fail("%d stages with interleave %d need at least %d parts, got %d", o.count, o.interleave, o.count * o.interleave,
      #o.stages)
  end
  return o
end

---Describes a pipeline.
---@param options PipelineOptions
---@return Pipeline
function pipeline.new(options)
  local o = checked(options)
  local mesh = o.mesh:sub(o.axis, 0)
  return setmetatable({ options = o, mesh = mesh, plan = tl.parallel.plan(mesh, o.recipes), subs = {} }, Pipeline)
end

-- The chunk of part i of a list.
local function chunk_of(o, i) return math.ceil(i * o.count * o.interleave / #o.stages) - 1 end

-- Shards a tree of parameters, or one like it, as the recipes ask in some roles, each on its own stage.
local function lay_out(self, params, ...)
  local o = self.options
  return layout(params, o.recipes, { ... }, function(path)
    local key = path:match("^[^.]*")
    if key == "rounds" then return o.mesh, { {}, { o.axis } } end
    local stage = o.stages and chunk_of(o, key + 1) % o.count or key == "last" and o.count - 1 or 0
    self.subs[stage] = self.subs[stage] or o.mesh:sub(o.axis, stage)
    return self.subs[stage]
  end)
end

-- Cuts a stack of layers into the whole rounds, [rounds, layers, ...], and what is left for a last one.
local function in_rounds(o, layers)
  local first = tl.tree.leaves(layers)[1]
  if getmetatable(first) ~= "tensor" or first:rank() == 0 then fail("layers must be a tree of [layers, ...]") end
  local count = first:size(0)
  local round = o.count * math.ceil(count / (o.count * o.interleave))
  if math.ceil(count / round) ~= o.interleave then
    fail("%d layers on %d stages cannot fill %d rounds; change interleave", count, o.count, o.interleave)
  end
  local stacks, whole = {}, math.floor(count / round)
  for _, piece in ipairs { { 0, whole, round }, { whole * round, 1, count - whole * round } } do
    local start, rounds, length = unpack(piece)
    stacks[#stacks + 1] = rounds * length > 0 and tl.tree.map(function(x)
      if x:size(0) ~= count then fail("the tensors of layers have %d and %d layers", count, x:size(0)) end
      return x:slice(0, start, start + rounds * length):reshape { rounds, length, unpack(x:shape(), 2) }
    end, layers) or nil
  end
  return stacks
end

local function arranged(o, params)
  if type(params) ~= "table" or o.stages and #params ~= #o.stages or o.layer
    and not (params.layers or params.rounds) then
    fail(o.stages and "the parameters must be a list with an entry for each part" or "the parameters need layers")
  end
  if o.stages or params.rounds then return check.argument("pipeline", "params", params, ARRANGED) end
  for key in pairs(params) do
    if key ~= "first" and key ~= "layers" and key ~= "last" then
      fail("%s", host.unknown("parameter", tostring(key), { "first", "layers", "last" }))
    end
  end
  return { first = params.first, rounds = in_rounds(o, params.layers), last = params.last }
end

---The parameters as they are kept between steps, each on its stage. `layers` becomes `rounds`.
---@param params table
---@return table
function Pipeline:params(params) return lay_out(self, arranged(self.options, params), "weight", "stored") end

---The inverse of `params`: plain tensors in the model's own order, to save or to use elsewhere.
---@param params table
---@return table
function Pipeline:whole(params)
  check.argument("pipeline", "params", params, ARRANGED)
  params = tl.tree.map(tl.unshard, params)
  if self.options.stages or not params.rounds then return params end
  local layers = tl.tree.map(function(...)
    return tl.concat(tl.tree.map(function(x) return x:reshape { -1, unpack(x:shape(), 3) } end, { ... }), 0)
  end, unpack(params.rounds))
  return { first = params.first, layers = layers, last = params.last }
end

---The state that an optimiser of `tl.optim` has made for `pipe:params(params)`, laid out as it is kept.
---@param state table
---@return table
function Pipeline:state(state)
  check.argument("pipeline", "state", state, check.table)
  local laid = {}
  for key, value in pairs(state) do laid[key] = key == "step" and value or lay_out(self, value, "weight", "moment") end
  return laid
end

---Inputs whose first axes are [batch, seq], laid out for a step.
---@param inputs table|Tensor
---@return table|Tensor
function Pipeline:batch(inputs)
  return layout(inputs, self.options.recipes, { "batch" }, function() return self.options.mesh end)
end

local function cast(o, params)
  return o.dtype and tl.tree.map(function(x) return x:cast(o.dtype) end, params) or params
end

local function with_ties(o, params)
  if #o.tied == 0 then return params end
  check.argument("pipeline", "params", params, TIED)
  local last = {}
  for key, value in pairs(params.last or {}) do last[key] = value end
  for _, key in ipairs(o.tied) do last[key] = params.first[key] or fail("first has no %q to tie", key) end
  return { first = params.first, rounds = params.rounds, last = last }
end

---The mean loss of a batch, whose rows are dealt in turn to the micro-batches. Its gradient runs the schedule.
---@param params table
---@param batch table|Tensor
---@return Tensor
function Pipeline:loss(params, batch)
  local o, parts = self.options, {}
  params = with_ties(o, arranged(o, params))
  if o.gather == "step" then
    params = lay_out(self, cast(o, params), "weight")
  else
    params = lay_out(self, params, "weight", "stored")
  end
  local function add(f, chunk, own, stack)
    local first = #parts == 0
    parts[#parts + 1] = { chunk = chunk, stack = stack, f = function(layer, x, micro)
      local p = layer or own or {}
      return f(o.gather == "layer" and self.plan:gathered(cast(o, p)) or p, first and micro or x, micro)
    end }
  end
  if o.stages then
    for i, f in ipairs(o.stages) do add(f, chunk_of(o, i), params[i]) end
  else
    add(o.first, 0, params.first)
    for i, stack in ipairs(params.rounds) do add(o.layer, i == 1 and 0 or (o.interleave - 1) * o.count, nil, stack) end
    add(o.last, o.interleave * o.count - 1, params.last)
  end
  return host.pipeline({
    mesh = o.mesh, axis = o.axis, flush = o.schedule == "gpipe", micro_batches = o.micro_batches,
    accumulate = o.accumulate, parts = parts,
  }, self:batch(batch))
end

---Returns a jitted `step(params, state, batch)` that gives the new parameters, the new state and the loss.
---It donates the old ones.
---@param opt Optimiser
---@return fun(params: table, state: table, batch: table|Tensor): table, table, Tensor
function Pipeline:step(opt)
  check.argument("pipe:step", "opt", opt, check.optimiser)
  return tl.jit(function(params, state, batch)
    local loss, grads = tl.value_and_grad(function(p) return self:loss(p, batch) end)(
      self.options.gather == "step" and lay_out(self, params, "weight", "gradient") or params)
    params, state = opt:update(params, grads, state)
    return params, state, loss
  end, { donate = { 0, 1 } })
end

check.methods(Pipeline, "pipe")

return pipeline
