-- Each recipe of tl.parallel, and several at once, train to the losses of one device.
local test = require "tl.test"
test.suite {
  name = "parallel", disable = { "gpu", "tpu" }, disable_ref = { "cpu" },
  size = "medium",
}

local nn, parallel = tl.nn, tl.parallel

local function initial(width, layers)
  tl.random.seed(5)
  local params = { tokens = nn.embedding_params(11, width), head = nn.linear_params(width, 11), blocks = {} }
  for i = 1, layers do
    params.blocks[i] = {
      norm = nn.layer_norm_params(width),
      attention = nn.attention_params(width, 4, { bias = false }),
      mlp = nn.mlp_params(width, 2 * width, { gated = true }),
      router = nn.linear_params(width, 3),
      experts = { w = nn.init.lecun { 3, width, width } },
    }
  end
  return params
end

local function loss_under(plan)
  return function(params, ids, labels)
    local x = plan:residual(nn.embedding(params.tokens, ids))
    for _, b in ipairs(params.blocks) do
      x = plan:residual(x + nn.attention(b.attention, plan:layer_input(nn.layer_norm(b.norm, x)), { causal = true }))
      x = plan:residual(x + tl.dropout(nn.mlp(b.mlp, plan:layer_input(tl.rms_norm(x))), 0.1))
      x = plan:residual(x + tl.einsum("bsw,ewv,bse->bsv", x, b.experts.w, nn.linear(b.router, x):softmax()):tanh())
    end
    return tl.cross_entropy(nn.linear(params.head, x), labels):mean()
  end
end

local opt = tl.optim.adamw { lr = 0.01, clip = 1 }

local function train(mesh, recipes)
  local plan = parallel.plan(tl.mesh(mesh), recipes)
  local params = plan:params(initial(8, 1))
  local state, step, losses = plan:state(opt:init(params)), plan:step(loss_under(plan), opt), {}
  local ids = tl.random.randint({ 5, 7 }, 0, 11)
  for i = 1, 4 do params, state, losses[i] = step(params, state, ids, ids:roll(-1, 1)) end
  return tl.stack(losses):unshard(), params, state
end

local data, fsdp, tensor, sequence = parallel.data, parallel.fsdp, parallel.tensor, parallel.sequence
local PLANS = {
  data = { "dp=3", { data("dp") } },
  zero1 = { "dp=3", { fsdp("dp", { stage = 1 }) } },
  zero2 = { "dp=3", { fsdp("dp", { stage = 2 }) } },
  zero3 = { "dp=3", { fsdp("dp") } },
  tensor = { "tp=3", { tensor("tp", { splits = { ["tokens.w"] = 0, ["head.w"] = 1 } }) } },
  sequence = { "tp=2", { tensor("tp"), sequence("tp") } },
  context = { "cp=3", { parallel.context("cp") } },
  expert = { "ep=2", { parallel.expert("ep"), data("ep") } },
  all = { "dp=2,fsdp=2,tp=2,cp=2",
    { data("dp"), fsdp("fsdp"), tensor("tp"), sequence("tp"), parallel.context("cp"), parallel.expert("dp") } },
}

for name, plan in pairs(PLANS) do
  test.case(name, function(t)
    local want = train("one=1", {})
    t:equal(want[3]:item() < want[0]:item(), true)
    t:close(train(unpack(plan)), want, { rtol = 1e-4 })
  end)
end

test.case("each stage of ZeRO splits one more thing", function(t)
  for stage, want in ipairs { { -1, 0 }, { -1, 0 }, { 0, 0 } } do
    local _, params, state = train("dp=2", { fsdp("dp", { stage = stage }) })
    t:equal({ params.head.w:dist_attr():dims_mapping()[2], state.m.head.w:dist_attr():dims_mapping()[2] }, want)
  end
end)

-- Simulates a step of a larger model, with one sequence for each device.
local function predict(mesh, recipes)
  mesh = tl.mesh(mesh)
  local plan = parallel.plan(mesh, recipes)
  local function linear(inputs, outputs) return { w = tl.abstract { inputs, outputs } } end
  local shapes = { tokens = linear(11, 256), head = linear(256, 11), blocks = {} }
  for i = 1, 8 do shapes.blocks[i] = { up = linear(256, 1024), down = linear(1024, 256) } end
  local params, ids = plan:params(shapes), tl.abstract({ mesh:size(), 8 }, "i32")
  local report = tl.simulate(plan:step(function(p, batch)
    local x = plan:residual(nn.embedding(p.tokens, batch))
    for _, b in ipairs(p.blocks) do x = plan:residual(x + nn.mlp(b, plan:layer_input(x))) end
    return tl.cross_entropy(nn.linear(p.head, x), batch):mean()
  end, opt), params, plan:state(opt:init(params)), ids)
  local moved = { all_reduce = 0, all_gather = 0, reduce_scatter = 0, all_to_all = 0 }
  for _, c in ipairs(report.collectives) do moved[c.kind] = moved[c.kind] + c.bytes end
  return report, moved, 4 * nn.count(params)
end

test.case("ZeRO moves what it should", function(t)
  for stage, want in ipairs { { 2, 1, 0 }, { 0, 1, 1 }, { 0, 2, 1 } } do
    local _, moved, size = predict("dp=4", { fsdp("dp", { stage = stage }) })
    local unit = size * 3 / 4
    t:close({ moved.all_reduce / unit, moved.all_gather / unit, moved.reduce_scatter / unit }, want, { atol = 0.01 })
  end
end)

test.case("the peak of FSDP falls with the device count", function(t)
  local peaks = {}
  for i, devices in ipairs { 4, 16, 64 } do peaks[i] = predict("dp=" .. devices, { fsdp("dp") }).peak_bytes end
  local _, _, size = predict("dp=1", {})
  t:equal({ peaks[2] < peaks[1] / 2.5, peaks[3] < peaks[2] / 1.5, peaks[3] < size / 3 }, { true, true, true })
end)

test.case("sequence parallelism trades all-reduces for scatters and gathers", function(t)
  local _, plain = predict("tp=4", { tensor("tp") })
  local _, split = predict("tp=4", { tensor("tp"), sequence("tp") })
  t:close(split.reduce_scatter, plain.all_reduce / 2, { rtol = 0.01 })
  t:equal({ split.all_reduce < plain.all_reduce / 20, split.all_to_all }, { true, 0 })
end)

test.case("a step passes on all that its loss takes and returns", function(t)
  local plan = parallel.plan(tl.mesh("dp=2"), { data("dp") })
  local function loss(p, x, no_mask, y)
    return (x * p.w):sum(), { mean = y:mean() }, no_mask, "label"
  end
  local params = plan:params { w = tl.ones { 3 } }
  local step = plan:step(loss, opt)
  local results = { step(params, plan:state(opt:init(params)), tl.ones { 4, 3 }, nil, tl.full({ 4 }, 2)) }
  t:equal({ unpack(results, 3, 6) }, { 12, { mean = 2 }, nil, "label" })
end)

test.case("bad recipes", function(t)
  t:fails('unknown mesh axis "tp"', parallel.plan, tl.mesh("dp=2"), { tensor("tp") })
  t:fails("stage must be 1, 2 or 3", fsdp, "dp", { stage = 0 })
  t:fails("a list of recipes", parallel.plan, tl.mesh("dp=2"), data("dp"))
end)
