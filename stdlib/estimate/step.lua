-- The training step that an estimate simulates: a model of tl.models in a pipeline, laid out by recipes.
local tl, host = ...
local kernels, parts_of = host.load("estimate/kernels"), host.load("estimate/parts")
local adapters, optimizers = host.load("estimate/adapters"), host.load("estimate/optimizers")
local losses, prediction = host.load("estimate/losses"), host.load("estimate/prediction")
local passes, splits = host.load("models/pass"), host.load("parallel/splits")
local with_integer_tables = host.load("estimate/model").with_integer_tables
local mesh_of, experts_hook = host.load("estimate/mesh"), host.load("estimate/experts")
local merged, stand_ins = host.load("common/helpers").merged, host.load("estimate/stand_ins")

local function recomputes_layers(settings)
  if settings.recompute == "selective" then return settings.switches.selective ~= "attention" end
  return settings.recompute == "full"
end

local function hooks_of(settings, pipe, mesh_axes)
  local switches = settings.switches
  local attention = settings.flash_attention and tl.attention or kernels.unfused_attention(switches.dropout)
  if settings.recompute == "selective" and switches.selective == "attention" then
    attention = tl.checkpoint(attention)
  end
  return passes.hooks {
    residual = function(x) return pipe.plan:residual(x) end,
    layer_input = function(x) return pipe.plan:layer_input(x) end,
    dropout = function(x) return tl.dropout(x, switches.dropout) end,
    attention = attention,
    sparse_attention = settings.flash_attention and stand_ins.sparse_attention(attention) or nil,
    best_keys = settings.flash_attention and stand_ins.best_keys or nil,
    recurrence = settings.flash_attention and stand_ins.recurrence or nil,
    norm = switches.fused_norms and kernels.fused_norm or kernels.unfused_norm,
    activation = switches.fused_activations and not recomputes_layers(settings) and kernels.fused_activation or nil,
    experts = experts_hook(pipe.mesh, mesh_axes, switches),
  }
end

-- tl.checkpoint numbers the matmuls and the attention of a layer in order. Those of Llama are
--   1 query, 2 key, 3 value, 4 attention, 5 output, 6 up, 7 gate, 8 down.
local ATTENTION_NUMBER = 4

-- TorchTitan keeps the attention and every other matmul, which for Llama are query, value, up and down.
local function keeps_every_other_matmul(name, number)
  if name == "attention" then return true end
  local matmul_number = number < ATTENTION_NUMBER and number or number - 1
  return matmul_number % 2 == 1
end

local function keeps_matmuls(name) return name ~= "attention" end

-- What each kind of selective recomputation keeps of a layer. The kind "attention" is one of the hooks instead.
local KEEPS = { products = keeps_matmuls, alternate = keeps_every_other_matmul }

local function with_recomputation(settings, layer)
  local keep = KEEPS[settings.switches.selective]
  if settings.recompute == "selective" and keep then return tl.checkpoint(layer, { keep = keep }) end
  if settings.recompute ~= "full" then return layer end
  if not settings.switches.recompute_tail then return tl.checkpoint(layer) end
  -- The gradient of relu needs the layer's result, so that all of the layer runs again.
  return tl.checkpoint(function(p, given, batch)
    local result = layer(p, given, batch)
    return { x = result.x:relu(), shared = result.shared }
  end)
end

-- The mean cross-entropy, as the stack computes it. Tensor parallelism splits the vocabulary.
local function loss_of(settings, mesh, mesh_axes)
  local tensor_axes = {}
  for _, axis in ipairs(mesh_axes) do
    if axis.degree == "tp" then table.insert(tensor_axes, axis.name) end
  end
  local split = tl.dist_attr { mesh = mesh, dims_mapping = { tensor_axes } }
  return tl.scope("loss", function(logits, labels)
    local vocabulary = tl.arange(logits:size(-1))
    if settings.tp > 1 then vocabulary = vocabulary:shard(split) end
    return (losses[settings.switches.loss](logits, labels, vocabulary):mean())
  end)
end

-- The functions of the parts. Each hands on the residual stream `x`, and what the blocks have `shared`.
local function part_functions(settings, on_mesh)
  local definition = settings.definition
  local function run(block, p, given, batch)
    local constants = { hooks = on_mesh.hooks, bidirectional = settings.config.causal == false, layer = 0 }
    local pass = merged(passes.tensors(settings.seq, batch), constants, { shared = merged(given.shared) })
    return { x = block.forward(with_integer_tables(block, p), given.x, pass), shared = pass.shared }
  end
  local functions = {}
  function functions.embed(p, batch) return run(definition.embed, p, { x = batch.ids, shared = {} }, batch) end
  function functions.layer(block)
    return with_recomputation(settings, function(p, given, batch) return run(block, p, given, batch) end)
  end
  function functions.loss(p, given, batch)
    local labels = definition.head.pooled and batch.labels:slice(1, 0, 1):squeeze(1) or batch.labels
    local total
    for _, x in ipairs(prediction.inputs_of_head(definition, p, given.x)) do
      local logits = run(definition.head, p, merged(given, { x = x }), batch).x
      local loss = on_mesh.loss(logits, labels)
      total = total and total + loss or loss
    end
    return total
  end
  return functions
end

local function pipeline_of(settings, model, mesh, recipes)
  return tl.pipeline.new(merged(model, {
    tied = settings.definition.tied,
    mesh = mesh,
    recipes = recipes,
    micro_batches = settings.micro_batches,
    schedule = settings.schedule,
    interleave = settings.interleave,
    gather = settings.gather,
    dtype = settings.dtype,
    accumulate = settings.switches.wide_gradients and "f32" or settings.dtype,
  }))
end

local function simulate(settings, options, pipe, params, batch)
  local new_optimizer = optimizers[settings.optimizer].new
  if not settings.lora_rank then
    local opt, state = new_optimizer(params, settings.definition)
    return tl.simulate(options, pipe:step(opt), params, state, batch)
  end
  local trained, frozen = adapters.split(params, settings.dtype)
  local opt, state = new_optimizer(trained, settings.definition)
  return tl.simulate(options, adapters.step(pipe, opt), trained, state, batch, frozen)
end

---@param settings table complete ones
---@param timeline? boolean as for `tl.simulate`
---@return Report
---@return (Block|false)[] layers which layer each of the first parts of the report is
return function(settings, timeline)
  local on_mesh = {} -- The hooks and the loss need the pipeline, so they are made after it.
  local functions = part_functions(settings, on_mesh)
  local model, abstract, layers = parts_of(settings.definition, functions, settings)
  local mesh, recipes, mesh_axes = mesh_of(settings)
  local pipe = pipeline_of(settings, model, mesh, recipes)
  on_mesh.hooks, on_mesh.loss = hooks_of(settings, pipe, mesh_axes), loss_of(settings, pipe.mesh, mesh_axes)

  splits.declare(settings.definition)
  local tokens = pipe:batch(tl.abstract({ settings.global_batch, settings.seq }, "i32"))
  local options = { backend = settings.backend, stack = settings.simulator, remedies = false, timeline = timeline }
  return simulate(settings, options, pipe, pipe:params(abstract), { ids = tokens, labels = tokens }), layers
end
