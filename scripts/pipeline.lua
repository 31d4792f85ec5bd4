-- Trains a small model in an interleaved pipeline, and then predicts each schedule for a large one.
local nn = tl.nn
tl.use_backend("h100_8")

local function pipeline(schedule)
  return tl.pipeline.new {
    mesh = tl.mesh("pp=4,dp=2"), recipes = { tl.parallel.data("dp") }, schedule = schedule, micro_batches = 8,
    first = function(_, batch) return batch.x end,
    layer = function(p, x) return x + nn.linear(p, x):tanh() end,
    last = function(_, x, batch) return ((x - batch.y) ^ 2):mean() end,
  }
end

local opt, pipe = tl.optim.adamw { lr = 0.01 }, pipeline("interleaved")
local params = pipe:params { layers = { w = tl.random.normal({ 8, 16, 16 }, { std = 0.1 }) } }
local state, step, x = pipe:state(opt:init(params)), pipe:step(opt), tl.random.normal { 64, 16 }
for i = 1, 30 do
  local loss
  params, state, loss = step(params, state, { x = x, y = x:sin() })
  if i % 10 == 0 then print(("step %d, loss %.4f"):format(i, loss:item())) end
end

for _, schedule in ipairs { "gpipe", "1f1b", "interleaved" } do
  pipe = pipeline(schedule)
  local large = pipe:params { layers = { w = tl.abstract({ 32, 8192, 8192 }, "bf16") } }
  local rows = tl.abstract({ 2 ^ 18, 8192 }, "bf16")
  local report = tl.simulate(pipe:step(opt), large, pipe:state(opt:init(large)), pipe:batch { x = rows, y = rows })
  local milliseconds, gigabytes = 1e3 * report.step_seconds, report.peak_bytes / 1e9
  local idle_percent = 100 * report.idle_seconds / report.step_seconds
  print(("%-12s predicted %3.0f ms, %2.0f%% idle, %4.1f GB"):format(schedule, milliseconds, idle_percent, gigabytes))
end
