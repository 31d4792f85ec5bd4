-- Training steps of four kinds of model, and the best that the recipes of tl.parallel do for each.
local nn, parallel = tl.nn, tl.parallel
local cases = {}

---Devices so slow that it pays to split the small tensors of a test.
function cases.slow_cluster(devices)
  tl.define_chip("slow", {
    like = "h100", flops = 1e6, flops_f32 = 1e6, memory_bandwidth = 1e7, link_bandwidth = 2e6,
    tile = 4, multiprocessors = 1,
  })
  return tl.cluster { chip = "slow", devices = devices }
end

-- The tree that make returns, as abstract tensors. Tracing it allocates nothing.
local function shapes(make)
  local tree
  tl.trace(function() tree = tl.tree.map(function(x) return tl.abstract(x:shape(), x:dtype()) end, make()) end)
  return tree
end

local function repeated(count, make)
  local all = {}
  for i = 1, count do all[i] = make(i) end
  return all
end

-- Each case has parameters, a batch, and `loss(plan, params, ...)`, which takes a plan of tl.parallel.

function cases.mlp(sizes)
  local batch = tl.abstract({ sizes.batch, sizes.width }, "bf16")
  return {
    params = shapes(function()
      return repeated(sizes.layers, function() return nn.mlp_params(sizes.width, sizes.hidden, { dtype = "bf16" }) end)
    end),
    batch = { batch, batch },
    loss = function(plan, params, x, y)
      for _, p in ipairs(params) do x = plan:residual(nn.mlp(p, plan:layer_input(x))) end
      return ((x - y):cast("f32") ^ 2):mean()
    end,
  }
end

local function language_model(sizes, mlp_params, mlp)
  local bare = { dtype = "bf16", bias = false }
  local function block_params()
    return {
      attention_norm = nn.rms_norm_params(sizes.width, { dtype = "bf16" }),
      attention = nn.attention_params(sizes.width, sizes.heads, bare),
      mlp_norm = nn.rms_norm_params(sizes.width, { dtype = "bf16" }),
      mlp = mlp_params(),
    }
  end
  local params = shapes(function()
    return {
      tokens = nn.embedding_params(sizes.vocab, sizes.width, { dtype = "bf16" }),
      head = nn.linear_params(sizes.width, sizes.vocab, bare),
      layers = sizes.scanned and block_params() or repeated(sizes.layers, block_params),
    }
  end)
  if sizes.scanned then
    local function stacked(x) return tl.abstract({ sizes.layers, unpack(x:shape()) }, x:dtype()) end
    params.layers = tl.tree.map(stacked, params.layers)
  end
  local ids = tl.abstract({ sizes.batch, sizes.seq }, "i32")
  local function loss(plan, p, tokens, labels)
    local function block(x, b)
      local normed = plan:layer_input(nn.rms_norm(b.attention_norm, x))
      x = plan:residual(x + nn.attention(b.attention, normed, { causal = true }))
      return plan:residual(x + mlp(b.mlp, plan:layer_input(nn.rms_norm(b.mlp_norm, x))))
    end
    if sizes.checkpoint then block = tl.checkpoint(block) end
    local x = plan:residual(nn.embedding(p.tokens, tokens))
    if sizes.scanned then
      x = tl.scan(block, x, p.layers)
    else
      for _, b in ipairs(p.layers) do x = block(x, b) end
    end
    return tl.cross_entropy(nn.linear(p.head, plan:layer_input(x)), labels):mean()
  end
  return { params = params, batch = { ids, ids }, loss = loss }
end

function cases.transformer(sizes)
  local function mlp_params()
    return nn.mlp_params(sizes.width, sizes.hidden, { dtype = "bf16", bias = false, gated = true })
  end
  return language_model(sizes, mlp_params, nn.mlp)
end

-- Each expert takes an even share of each sequence, and tokens reach it by one-hot matmuls.
function cases.experts(sizes)
  local capacity = sizes.seq / sizes.experts
  local function mlp_params()
    local function weight(...) return { w = tl.zeros({ sizes.experts, ... }, "bf16") } end
    local router = nn.linear_params(sizes.width, sizes.experts, { dtype = "bf16", bias = false })
    local experts = { up = weight(sizes.width, sizes.hidden), down = weight(sizes.hidden, sizes.width) }
    return { router = router, experts = experts }
  end
  local case = language_model(sizes, mlp_params, function(p, x)
    local gates = nn.linear(p.router, x):softmax()
    local chosen = tl.one_hot(gates:argmax(-1), sizes.experts, "i32")
    -- A token's slot is its rank among those that chose its expert.
    local slot = ((chosen:cumsum(1) * chosen):sum(-1) - 1):minimum(capacity - 1)
    local sent = chosen:cast("bf16"):unsqueeze(-1) * tl.one_hot(slot, capacity, "bf16"):unsqueeze(2)
    -- The axes are batch, sequence, expert, capacity, width and hidden.
    local dispatched = tl.einsum("bsec,bsw->becw", sent, x)
    local inner = tl.einsum("becw,ewh->bech", dispatched, p.experts.up.w):relu()
    local weights = sent * gates:unsqueeze(-1)
    return tl.einsum("bsec,becw->bsw", weights, tl.einsum("bech,ehw->becw", inner, p.experts.down.w))
  end)
  case.experts = true
  return case
end

function cases.conv(sizes)
  local params, channels = { convs = {} }, 3
  for i = 1, sizes.layers do
    local filters = sizes.filters * 2 ^ (i - 1)
    params.convs[i] = tl.abstract({ filters, channels, 3, 3 }, "bf16")
    channels = filters
  end
  local features = channels * (sizes.side / 2 ^ sizes.layers) ^ 2
  params.up = { w = tl.abstract({ features, sizes.hidden }, "bf16") }
  params.down = { w = tl.abstract({ sizes.hidden, 1000 }, "bf16") }
  local images = tl.abstract({ sizes.batch, 3, sizes.side, sizes.side }, "bf16")
  return {
    params = params,
    batch = { images, tl.abstract({ sizes.batch }, "i32") },
    loss = function(_, p, x, labels)
      for _, w in ipairs(p.convs) do x = tl.avg_pool2d(tl.conv2d(x, w, { padding = 1 }):relu(), 2) end
      return tl.cross_entropy(nn.mlp(p, x:reshape { sizes.batch, features }), labels):mean()
    end,
  }
end

local opt = tl.optim.adamw { lr = 1e-3, clip = 1 }
local no_plan = { residual = function(_, x) return x end, layer_input = function(_, x) return x end }

---A step with no word of sharding in it, and its arguments.
function cases.step(case)
  local step = tl.jit(function(params, state, ...)
    local loss, grads = tl.value_and_grad(function(...) return case.loss(no_plan, ...) end)(params, ...)
    params, state = opt:update(params, grads, state)
    return params, state, loss
  end, { donate = { 0, 1 } })
  return step, { case.params, opt:init(case.params), unpack(case.batch) }
end

local function tensor_and_vocab(axis)
  return parallel.tensor(axis, { splits = { ["tokens.w"] = 0, ["head.w"] = 1 } })
end

local function zero(stage) return function(axis) return parallel.fsdp(axis, { stage = stage }) end end

-- What one mesh axis can do.
local ROLES = {
  data = { parallel.data }, zero1 = { zero(1) }, zero2 = { zero(2) }, zero3 = { zero(3) },
  tensor = { parallel.tensor }, vocab = { tensor_and_vocab }, sequence = { tensor_and_vocab, parallel.sequence },
  context = { parallel.context }, expert = { parallel.expert }, expert_data = { parallel.expert, parallel.data },
}

local function simulate(case, sizes, roles)
  local mesh, recipes = tl.mesh { shape = sizes, names = roles }, {}
  for _, role in ipairs(roles) do
    for _, recipe in ipairs(ROLES[role]) do recipes[#recipes + 1] = recipe(role) end
  end
  local plan = parallel.plan(mesh, recipes)
  local params = plan:params(case.params)
  local step = plan:step(function(...) return case.loss(plan, ...) end, opt)
  local brief = { remedies = false, timeline = false }
  return tl.simulate(brief, step, params, plan:state(opt:init(params)), unpack(plan:batch(case.batch))), mesh
end

---Simulates each recipe on each mesh of all the devices with up to some axes, and lists them, the fastest first.
function cases.recipes(case, devices, axes)
  local names = { "data", "zero1", "zero2", "zero3", "tensor", "vocab", "sequence", "context" }
  if case.experts then names = { "expert", "expert_data", unpack(names) } end
  local all = {}
  -- Adds axes to a mesh until no devices are left.
  local function extend(sizes, roles, left)
    if left == 1 then
      local report, mesh = simulate(case, sizes, roles)
      all[#all + 1] = { seconds = report.step_seconds, bytes = report.peak_bytes, mesh = tostring(mesh) }
      return
    end
    local taken = {}
    for _, role in ipairs(roles) do taken[role] = true end
    local is_last_axis = #sizes == axes - 1
    for size = is_last_axis and left or 2, left do
      for _, name in ipairs(names) do
        if left % size == 0 and not taken[name] then
          extend({ size, unpack(sizes) }, { name, unpack(roles) }, left / size)
        end
      end
    end
  end
  extend({}, {}, devices)
  table.sort(all, function(a, b) return a.seconds < b.seconds end)
  return all
end

---The fastest of some recipes that fits in a memory limit.
function cases.fastest(recipes, memory_limit)
  for _, recipe in ipairs(recipes) do
    if recipe.bytes <= memory_limit then return recipe end
  end
end

---A limit that only the leanest of some recipes meet.
function cases.tight(recipes)
  local least = math.huge
  for _, recipe in ipairs(recipes) do least = math.min(least, recipe.bytes) end
  return math.floor(1.1 * least)
end

return cases
