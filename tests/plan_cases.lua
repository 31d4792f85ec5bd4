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

-- Each case has parameters, a batch, and `loss(marks, params, ...)`, where marks is a plan of tl.parallel.

function cases.mlp(o)
  local batch = tl.abstract({ o.batch, o.width }, "bf16")
  return {
    params = shapes(function()
      return repeated(o.layers, function() return nn.mlp_params(o.width, o.hidden, { dtype = "bf16" }) end)
    end),
    batch = { batch, batch },
    loss = function(marks, params, x, y)
      for _, p in ipairs(params) do x = marks:residual(nn.mlp(p, marks:layer_input(x))) end
      return ((x - y):cast("f32") ^ 2):mean()
    end,
  }
end

local function language_model(o, feed_params, feed)
  local bare = { dtype = "bf16", bias = false }
  local function block_params()
    return {
      first = nn.rms_norm_params(o.width, { dtype = "bf16" }), attention = nn.attention_params(o.width, o.heads, bare),
      second = nn.rms_norm_params(o.width, { dtype = "bf16" }), feed = feed_params(),
    }
  end
  local params = shapes(function()
    return {
      tokens = nn.embedding_params(o.vocab, o.width, { dtype = "bf16" }),
      head = nn.linear_params(o.width, o.vocab, bare),
      layers = o.scanned and block_params() or repeated(o.layers, block_params),
    }
  end)
  if o.scanned then
    local function stacked(x) return tl.abstract({ o.layers, unpack(x:shape()) }, x:dtype()) end
    params.layers = tl.tree.map(stacked, params.layers)
  end
  local ids = tl.abstract({ o.batch, o.seq }, "i32")
  local function loss(marks, p, tokens, labels)
    local function block(x, b)
      local attended = nn.attention(b.attention, marks:layer_input(nn.rms_norm(b.first, x)), { causal = true })
      x = marks:residual(x + attended)
      return marks:residual(x + feed(b.feed, marks:layer_input(nn.rms_norm(b.second, x))))
    end
    if o.checkpoint then block = tl.checkpoint(block) end
    local x = marks:residual(nn.embedding(p.tokens, tokens))
    if o.scanned then
      x = tl.scan(block, x, p.layers)
    else
      for _, b in ipairs(p.layers) do x = block(x, b) end
    end
    return tl.cross_entropy(nn.linear(p.head, marks:layer_input(x)), labels):mean()
  end
  return { params = params, batch = { ids, ids }, loss = loss }
end

function cases.transformer(o)
  local function feed_params()
    return nn.mlp_params(o.width, o.hidden, { dtype = "bf16", bias = false, gated = true })
  end
  return language_model(o, feed_params, nn.mlp)
end

-- Each expert has an even share of seats for each sequence, and tokens reach them by one-hot products.
function cases.experts(o)
  local seats = o.seq / o.experts
  local function feed_params()
    local function weight(...) return { w = tl.zeros({ o.experts, ... }, "bf16") } end
    local router = nn.linear_params(o.width, o.experts, { dtype = "bf16", bias = false })
    return { router = router, experts = { up = weight(o.width, o.hidden), down = weight(o.hidden, o.width) } }
  end
  local case = language_model(o, feed_params, function(p, x)
    local gates = nn.linear(p.router, x):softmax()
    local chosen = tl.one_hot(gates:argmax(-1), o.experts, "i32")
    local seat = ((chosen:cumsum(1) * chosen):sum(-1) - 1):minimum(seats - 1)
    local sent = chosen:cast("bf16"):unsqueeze(-1) * tl.one_hot(seat, seats, "bf16"):unsqueeze(2)
    local inner = tl.einsum("becw,ewh->bech", tl.einsum("bsec,bsw->becw", sent, x), p.experts.up.w):relu()
    return tl.einsum("bsec,becw->bsw", sent * gates:unsqueeze(-1), tl.einsum("bech,ehw->becw", inner, p.experts.down.w))
  end)
  case.experts = true
  return case
end

function cases.conv(o)
  local params, channels = { convs = {} }, 3
  for i = 1, o.layers do
    local filters = o.filters * 2 ^ (i - 1)
    params.convs[i], channels = tl.abstract({ filters, channels, 3, 3 }, "bf16"), filters
  end
  local features = channels * (o.side / 2 ^ o.layers) ^ 2
  params.up = { w = tl.abstract({ features, o.hidden }, "bf16") }
  params.down = { w = tl.abstract({ o.hidden, 1000 }, "bf16") }
  return {
    params = params,
    batch = { tl.abstract({ o.batch, 3, o.side, o.side }, "bf16"), tl.abstract({ o.batch }, "i32") },
    loss = function(_, p, x, labels)
      for _, w in ipairs(p.convs) do x = tl.avg_pool2d(tl.conv2d(x, w, { padding = 1 }):relu(), 2) end
      return tl.cross_entropy(nn.mlp(p, x:reshape { o.batch, features }), labels):mean()
    end,
  }
end

local opt = tl.optim.adamw { lr = 1e-3, clip = 1 }
local unmarked = { residual = function(_, x) return x end, layer_input = function(_, x) return x end }

---A step with no word of sharding in it, and its arguments.
function cases.step(case)
  return tl.jit(function(params, state, ...)
    local loss, grads = tl.value_and_grad(function(...) return case.loss(unmarked, ...) end)(params, ...)
    params, state = opt:update(params, grads, state)
    return params, state, loss
  end, { donate = { 0, 1 } }), { case.params, opt:init(case.params), unpack(case.batch) }
end

local function tensor(axis) return parallel.tensor(axis, { splits = { ["tokens.w"] = 0, ["head.w"] = 1 } }) end

local function zero(stage) return function(axis) return parallel.fsdp(axis, { stage = stage }) end end

-- What one mesh axis can do.
local ROLES = {
  data = { parallel.data }, zero1 = { zero(1) }, zero2 = { zero(2) }, zero3 = { zero(3) },
  tensor = { parallel.tensor }, vocab = { tensor }, sequence = { tensor, parallel.sequence },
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
  local function extend(sizes, roles, left)
    if left == 1 then
      local report, mesh = simulate(case, sizes, roles)
      all[#all + 1] = { seconds = report.step_seconds, bytes = report.peak_bytes, mesh = tostring(mesh) }
      return
    end
    for size = #sizes == axes - 1 and left or 2, left do
      for _, name in ipairs(left % size == 0 and names or {}) do
        if not (" " .. table.concat(roles, " ") .. " "):find(" " .. name .. " ") then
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
