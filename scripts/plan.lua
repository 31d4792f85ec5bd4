-- Lets tl.plan shard a training step: for a large model on 64 GPUs, and then for a small one that really trains.
local nn, opt = tl.nn, tl.optim.sgd { lr = 0.1, momentum = 0.9 }

local step = tl.jit(function(params, state, x, y)
  local loss, grads = tl.value_and_grad(function(p) return ((nn.mlp(p, x) - y) ^ 2):mean() end)(params)
  params, state = opt:update(params, grads, state)
  return params, state, loss
end, { donate = { 0, 1 } })

local function arguments(make, batch, width)
  local params = { up = { w = make { width, 4 * width } }, down = { w = make { 4 * width, width } } }
  return { params, opt:init(params), make { batch, width }, make { batch, width } }
end

tl.use_backend("h100_64")
local large = arguments(tl.abstract, 262144, 8192)
local roomy = tl.plan(step, large)
local tight = tl.plan(step, large, { memory_limit = 0.8 * roomy.report.peak_bytes })
for _, plan in ipairs { roomy, tight } do
  local milliseconds, gigabytes = 1e3 * plan.report.step_seconds, plan.report.peak_bytes / 1e9
  print(("mesh %s: a predicted %.1f ms, %.2f GB"):format(tostring(plan.mesh), milliseconds, gigabytes))
end
print(tight)

-- The text of a plan is all that is needed to apply it. Its values are those of one device.
tl.use_backend("h100_4")
local function train(f)
  tl.random.seed(1)
  local params, state, x, y = unpack(arguments(function(shape) return tl.random.normal(shape) / 16 end, 2048, 256))
  local loss
  for _ = 1, 3 do params, state, loss = f(params, state, x, y) end
  return loss:item()
end
local small = arguments(tl.abstract, 2048, 256)
local half_the_memory = tl.simulate(step, unpack(small)).peak_bytes / 2
local text = tostring(tl.plan(step, small, { memory_limit = half_the_memory }))
local loaded = assert(loadstring(text))()
local sharded, whole = train(loaded:apply(step)), train(step)
print(("the loss is %.6f sharded, and %.6f on one device"):format(sharded, whole))
assert(math.abs(sharded / whole - 1) < 1e-4)
