-- Training runs whose checkpoints the release at commit 2c5b30d wrote, with `tlua training.lua write` in this folder.
-- Later releases must train on from them. Under `require` it only describes the runs.
local training = {}

training.batch = tl.tensor { { 0.25 }, { 0.5 }, { -1 }, { 2 } }
training.adamw = tl.optim.adamw { lr = 0.1 }
training.sgd = tl.optim.sgd { lr = 1e-3, momentum = 0.5 }

local function scale(p, x) return (x * p.w):sin() end

local function mean(_, x) return x:mean() end

function training.layers_pipeline(mesh, schedule)
  return tl.pipeline.new {
    mesh = tl.mesh(mesh), micro_batches = 2, schedule = schedule, first = scale, layer = scale, last = mean,
  }
end

function training.layers()
  return { first = { w = tl.ones { 1 } }, layers = { w = tl.linspace(1, 2, 7):reshape { 7, 1 } } }
end

function training.parts_pipeline(mesh)
  local function squash(_, x) return x:tanh() end
  return tl.pipeline.new { mesh = tl.mesh(mesh), micro_batches = 2, stages = { scale, squash, scale, mean } }
end

function training.parts() return { { w = tl.ones { 1 } }, {}, { w = tl.full({ 1 }, 2) }, {} } end

---Returns the parameters, the state and the last loss.
function training.run(pipe, params, state, steps)
  local step, loss = pipe:step(training.adamw), nil
  params = pipe:params(params)
  state = pipe:state(state or training.adamw:init(params))
  for _ = 1, steps do params, state, loss = step(params, state, training.batch) end
  return params, state, loss
end

if ... ~= "write" then return training end

-- Each holds two steps, and the loss of the fifth.
for name, run in pairs {
  layers = { pipe = training.layers_pipeline("pp=2"), params = training.layers },
  parts = { pipe = training.parts_pipeline("pp=2"), params = training.parts },
} do
  local params, state = training.run(run.pipe, run.params(), nil, 2)
  local _, _, loss = training.run(run.pipe, run.params(), nil, 5)
  tl.save("pipeline_" .. name .. ".safetensors", { params = run.pipe:whole(params), state = state, fifth_loss = loss })
end

-- Each holds ten steps on a gradient of 1. That release kept no master weights.
for name, opt in pairs { adamw = tl.optim.adamw { lr = 1e-3, weight_decay = 0 }, sgd = training.sgd } do
  local params = { narrow = tl.ones({ 4 }, "bf16"), wide = tl.ones { 4 } }
  local state = opt:init(params)
  for _ = 1, 10 do params, state = opt:update(params, tl.tree.map(tl.ones_like, params), state) end
  tl.save(name .. "_bf16.safetensors", { params = params, state = state })
end
