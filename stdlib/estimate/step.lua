-- The training step that an estimate simulates: a model of tl.models in a pipeline, laid out by recipes.
local tl, host = ...
local kernels, parts_of = host.load("estimate/kernels"), host.load("estimate/parts")
local adapters, optimizers = host.load("estimate/adapters"), host.load("estimate/optimizers")
local losses = host.load("estimate/losses")
local passes, splits = host.load("models/pass"), host.load("parallel/splits")
local with_integer_tables = host.load("estimate/model").with_integer_tables
local helpers = host.load("common/helpers")
local gcd, merged = helpers.gcd, helpers.merged
local parallel = tl.parallel

local function data_parallel(axis, shards_weights)
  return shards_weights and parallel.fsdp(axis) or parallel.data(axis)
end

-- The mesh axes other than pp, with their recipes. Those that communicate most come last, where devices are closest.
-- Experts take their devices from fsdp, and then from dp: dp=4, fsdp=2 and ep=4 give the axes dp=2 and ep=4.
local function mesh_axes(settings)
  local switches = settings.switches
  local ep_from_fsdp = gcd(settings.ep, settings.fsdp)
  local dp_shards, any_shards = settings.dp_shards, settings.cp_shards

  local context = data_parallel("cp", any_shards) -- Its devices are replicas too, but split the sequence.
  context.batch = parallel.context("cp").batch
  local tensor = { parallel.tensor("tp") }
  if settings.sequence_parallel or switches.split_activations then table.insert(tensor, parallel.sequence("tp")) end

  return {
    { name = "dp", size = settings.dp * ep_from_fsdp / settings.ep, recipes = { data_parallel("dp", dp_shards) } },
    { name = "fsdp", size = settings.fsdp / ep_from_fsdp, recipes = { parallel.fsdp("fsdp") } },
    { name = "ep", size = settings.ep, recipes = { parallel.expert("ep"), data_parallel("ep", any_shards) } },
    { name = "cp", size = settings.cp, recipes = { context } },
    { name = "tp", size = settings.tp, recipes = tensor },
  }
end

local function mesh_and_recipes(settings)
  local names, sizes, recipes = { "pp" }, { settings.pp }, {}
  for _, axis in ipairs(mesh_axes(settings)) do
    if axis.size > 1 then
      table.insert(names, axis.name)
      table.insert(sizes, axis.size)
      for _, recipe in ipairs(axis.recipes) do table.insert(recipes, recipe) end
    end
  end
  return tl.mesh { shape = sizes, names = names }, recipes
end

-- The layer of experts, with the layouts that make an all-to-all of each dispatch and each return. They are of tensors
-- that are [batch, experts, capacity, hidden].
local function expert_parallel(settings, pipe)
  local batch_axes = {}
  for _, name in ipairs(pipe.mesh:names()) do
    if name == "dp" or name == "fsdp" then table.insert(batch_axes, name) end
  end
  local dims = { batch_axes, settings.ep > 1 and { "ep" } or {}, settings.cp > 1 and { "cp" } or {}, {} }
  local function to_experts(x) return x:shard(tl.dist_attr { mesh = pipe.mesh, dims_mapping = dims }) end
  local function from_experts(x)
    return pipe.plan:layer_input(x:transpose { 0, 2, 1, 3 }):transpose { 0, 2, 1, 3 }
  end
  return kernels.experts_with_capacity(to_experts, from_experts)
end

local function recomputes_layers(settings)
  return settings.recompute == "full" or settings.recompute == "selective" and settings.switches.selective ~= "attention"
end

local function hooks_of(settings, pipe)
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
    norm = switches.fused_norms and kernels.fused_norm or kernels.unfused_norm,
    activation = switches.fused_activations and not recomputes_layers(settings) and kernels.fused_activation or nil,
    experts = expert_parallel(settings, pipe),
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

local mean_loss = tl.scope("loss", function(loss, logits, labels) return (loss(logits, labels):mean()) end)

-- The functions of the parts. Each hands on the residual stream `x`, and what the blocks have `shared`.
local function part_functions(settings, get_hooks)
  local definition = settings.definition
  local function run(block, p, given, batch)
    local constants = { hooks = get_hooks(), bidirectional = settings.config.causal == false, layer = 0 }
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
    return mean_loss(losses[settings.switches.loss], run(definition.head, p, given, batch).x, labels)
  end
  return functions
end

local function pipeline_of(settings, model)
  local mesh, recipes = mesh_and_recipes(settings)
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
  local hooks -- They need the pipeline, so they are made after it.
  local functions = part_functions(settings, function() return hooks end)
  local model, abstract, layers = parts_of(settings.definition, functions, settings)
  local pipe = pipeline_of(settings, model)
  hooks = hooks_of(settings, pipe)

  splits.declare(settings.definition)
  local tokens = pipe:batch(tl.abstract({ settings.global_batch, settings.seq }, "i32"))
  local options = { backend = settings.backend, stack = settings.simulator, remedies = false, timeline = timeline }
  return simulate(settings, options, pipe, pipe:params(abstract), { ids = tokens, labels = tokens }), layers
end
