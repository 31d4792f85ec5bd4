-- The training step that an estimate simulates: a model of tl.models in a pipeline, laid out by recipes.
local tl, host = ...
local experts, transformer = host.load("models/experts"), host.load("models/transformer")
local kernels, parallel = host.load("estimate/kernels"), tl.parallel

local SPLITS = { ["tokens.w"] = 0, ["output.w"] = 1, ["qkv.w"] = 1, ["qkv.b"] = 0 }

local function gcd(a, b) return b == 0 and a or gcd(b, a % b) end

-- The mesh, with the axes that talk most last, where devices are closest; and a recipe for each axis.
-- Experts take their devices from fsdp, and then from dp.
local function arrangement(s)
  local sizes, names, recipes = { s.pp }, { "pp" }, {}
  local function axis(name, size, ...)
    if size == 1 then return end
    sizes[#sizes + 1], names[#names + 1] = size, name
    for _, recipe in ipairs { ... } do recipes[#recipes + 1] = recipe end
  end
  local function replicas(name, split) return split and parallel.fsdp(name) or parallel.data(name) end
  local from_fsdp, split = gcd(s.ep, s.fsdp), s.switches.shard_optimizer and s.gather == "step"
  local context = replicas("cp", split or s.fsdp > 1)
  context.batch = parallel.context("cp").batch
  axis("dp", s.dp * from_fsdp / s.ep, replicas("dp", split))
  axis("fsdp", s.fsdp / from_fsdp, replicas("fsdp", true))
  axis("ep", s.ep, parallel.expert("ep"), replicas("ep", split or s.fsdp > 1))
  axis("cp", s.cp, context)
  axis("tp", s.tp, parallel.tensor("tp", { splits = SPLITS }),
    (s.sequence_parallel or s.switches.split_activations) and parallel.sequence("tp") or nil)
  return tl.mesh { shape = sizes, names = names }, recipes
end

-- Sends each expert its tokens, and the results back.
local function routing(s, pipe)
  local function to_experts(x)
    local rows = {}
    for _, name in ipairs(pipe.mesh:names()) do rows[#rows + 1] = name:find("dp$") and name or nil end
    local seats = s.cp > 1 and { "cp" } or {}
    return x:shard(tl.dist_attr { mesh = pipe.mesh, dims_mapping = { rows, s.ep > 1 and { "ep" } or {}, seats, {} } })
  end
  local function from_experts(x)
    return pipe.plan:layer_input(x:transpose { 0, 2, 1, 3 }):transpose { 0, 2, 1, 3 }
  end
  return function(p, x, config)
    return experts.routed(p, x, config, { to_experts = to_experts, from_experts = from_experts })
  end
end

local function hooks_of(s, pipe)
  local rate = s.switches.dropout
  local attention = s.flash_attention and tl.attention or kernels.plain_attention(rate)
  return {
    residual = function(x) return pipe.plan:residual(x) end,
    layer_input = function(x) return pipe.plan:layer_input(x) end,
    dropout = function(x) return tl.dropout(x, rate) end,
    attention = s.recompute == "selective" and s.switches.selective == "attention" and tl.checkpoint(attention)
      or attention,
    heads = s.switches.fused_qkv and kernels.fused_heads or nil,
    norm = not s.switches.fused_norms and kernels.plain_norm or nil,
    experts = routing(s, pipe),
  }
end

local KEEP = {
  products = function(name) return name ~= "attention" end,
  alternate = function(name, number) return name == "attention" or (number <= 3) == (number % 2 == 1) end,
}

local function recomputed(s, layer)
  if s.recompute == "selective" and KEEP[s.switches.selective] then
    return tl.checkpoint(layer, { keep = KEEP[s.switches.selective] })
  elseif s.recompute ~= "full" then
    return layer
  end
  return tl.checkpoint(function(p, x)
    local y = layer(p, x)
    return s.switches.recompute_tail and y:relu() or y -- Its gradient needs y, and so all of the layer.
  end)
end

---@param s table complete settings
---@param timeline? boolean as for `tl.simulate`
---@return Report
return function(s, timeline)
  local config, hooks = s.config, nil
  local mesh, recipes = arrangement(s)
  local pipe = tl.pipeline.new {
    mesh = mesh, recipes = recipes, micro_batches = s.micro_batches, schedule = s.schedule, interleave = s.interleave,
    gather = s.gather, tied = { config.tied and "tokens" or nil },
    dtype = s.dtype, accumulate = s.switches.wide_gradients and "f32" or s.dtype,
    first = function(p, batch) return transformer.embed(p, batch.ids, config, hooks) end,
    layer = recomputed(s, function(p, x) return transformer.layer(p, x, config, hooks, { layer = 0 }) end),
    last = function(p, x, batch) return tl.cross_entropy(transformer.head(p, x, config, hooks), batch.next):mean() end,
  }
  hooks = hooks_of(s, pipe)

  local shapes = transformer.shapes(config, s.seq)
  if s.switches.fused_qkv then kernels.fuse_qkv(shapes.layer.attention) end
  local layers = tl.tree.map(function(x) return tl.abstract { config.layers, unpack(x:shape()) } end, shapes.layer)
  local params = pipe:params { first = shapes.embed, layers = layers, last = shapes.head }
  local tokens = pipe:batch(tl.abstract({ s.global_batch, s.seq }, "i32"))
  local step = pipe:step(tl.optim.adamw { lr = 3e-4, clip = 1 })
  local state = { step = tl.abstract({}, "i32"), m = params, v = params }
  return tl.simulate({ backend = s.backend, stack = s.running, remedies = false, timeline = timeline },
    step, params, state, { ids = tokens, next = tokens })
end
