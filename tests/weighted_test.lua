-- A pipeline whose last part returns a weight has the loss and the gradients of the whole batch.
local test, support = require "tl.test", require "support"
test.suite { name = "weighted", disable = { "gpu", "tpu" } }

local parallel, T, wave = tl.parallel, tl.tensor, support.wave

local function model()
  return { first = { w = wave({ 3, 4 }, 1) }, layers = { w = wave({ 5, 4, 4 }, 2) }, last = { w = wave({ 4 }, 3) } }
end

-- Rows 1, 5 and 9 are all padding. With 4 micro-batches they make up the second.
local function batch()
  local lengths = T { 4, 0, 1, 2, 3, 0, 1, 4, 4, 0, 2, 1 }
  return { x = wave { 12, 4, 3 }, mask = tl.arange(4):lt(lengths:unsqueeze(1)) }
end

local function masked_mean(x, mask) return (x * mask):sum() / mask:sum() end

-- Its penalty is a mean too, so a micro-batch of padding is NaN from the first part on.
local function first(p, inputs)
  local h = inputs.x:matmul(p.w)
  return { h = h, penalty = masked_mean((h ^ 2):sum(2), inputs.mask) }
end

local function layer(p, x) return { h = x.h:matmul(p.w):tanh(), penalty = x.penalty } end

local function last(p, x, inputs)
  return masked_mean((x.h * p.w):sum(2) ^ 2, inputs.mask) + 0.1 * x.penalty, inputs.mask:sum()
end

local function whole_loss(p, inputs)
  local x = tl.scan(function(carry, each) return layer(each, carry) end, first(p.first, inputs), p.layers)
  return (last(p.last, x, inputs))
end

local function pipe_of(mesh, options)
  options.mesh, options.micro_batches = tl.mesh(mesh), options.micro_batches or 4
  options.first, options.layer, options.last = first, options.layer or layer, last
  return tl.pipeline.new(options)
end

local LAYOUTS = {
  ["one stage"] = { "pp=1", {} },
  ["a row in each micro-batch"] = { "pp=2", { micro_batches = 12 } },
  ["gpipe"] = { "pp=3", { schedule = "gpipe" } },
  ["1f1b, with an empty stage"] = { "pp=4", {} },
  ["interleaved"] = { "pp=2", { schedule = "interleaved" } },
  ["zero bubble"] = { "pp=3", { schedule = "zero_bubble" } },
  ["dualpipe"] = { "pp=2", { schedule = "dualpipe" } },
  ["data and context parallel"] = { "pp=2,dp=3,cp=2", { recipes = { parallel.data("dp"), parallel.context("cp") } } },
  ["fsdp once a step"] = { "pp=2,dp=2", { recipes = { parallel.fsdp("dp") } } },
  ["fsdp for each layer"] = { "pp=1,dp=3", { recipes = { parallel.fsdp("dp") } } },
  ["checkpoints"] = { "pp=2", { layer = tl.checkpoint(layer) } },
}

for name, layout in pairs(LAYOUTS) do
  test.case("unequal token counts: " .. name, function(t)
    local pipe, inputs = pipe_of(unpack(layout)), batch()
    local want_loss, want_grads = tl.value_and_grad(whole_loss)(model(), inputs)
    local loss, grads = tl.value_and_grad(function(p) return pipe:loss(p, inputs) end)(pipe:params(model()))
    t:close({ loss, pipe:whole(grads), pipe:loss(model(), inputs) }, { want_loss, want_grads, want_loss })
  end)
end

test.case("a batch of only padding has no loss and no gradient", function(t)
  local pipe, inputs = pipe_of("pp=2", {}), batch()
  inputs.mask = tl.zeros_like(inputs.mask)
  local loss, grads = tl.value_and_grad(function(p) return pipe:loss(p, inputs) end)(model())
  t:equal({ loss, grads }, { 0, tl.tree.map(tl.zeros_like, model()) })
end)

test.case("what is drawn depends on neither the stages nor the schedule", function(t)
  local function dropping(p, x) return { h = tl.dropout(layer(p, x).h, 0.3), penalty = x.penalty } end
  local function run(mesh, schedule)
    tl.random.seed(1)
    local pipe = pipe_of(mesh, { layer = dropping, schedule = schedule })
    return { tl.value_and_grad(function(p) return pipe:loss(p, batch()) end)(model()) }
  end
  t:close(run("pp=2", "interleaved"), run("pp=1"))
end)

test.case("gradients are still reduced once, and the prediction is what runs", function(t)
  local pipe = pipe_of("pp=2,dp=2", { micro_batches = 3, recipes = { parallel.data("dp") } })
  local gradient = tl.grad(function(p, inputs) return pipe:loss(p, inputs) end)
  local params, inputs = pipe:params(model()), pipe:batch(batch())
  local report = tl.simulate({ backend = "h100_8" }, gradient, params, inputs)
  local scalar_bytes = 4 -- Only the sums of each mean are reduced for every micro-batch.
  for _, collective in ipairs(report.collectives) do
    if collective.kind == "all_reduce" and collective.count > 1 then
      t:equal(collective.bytes / collective.count <= scalar_bytes, true)
    end
  end
  t:close(report.comm_bytes, tl.measure(gradient, params, inputs).comm_bytes)
end)

local function one_part(part, micro_batches, options)
  options = options or {}
  options.mesh, options.stages, options.micro_batches = tl.mesh("pp=1"), { part }, micro_batches
  return tl.pipeline.new(options)
end

local function slope(pipe, w, x, scale)
  return tl.grad(function(p) return (scale or 1) * pipe:loss(p, x) end)({ w })[1]
end

test.case("a weight may be a number or a bool, and is a constant for the gradient", function(t)
  local x = T { 1, 3 }
  t:close(slope(one_part(function(w, row) return (w * row):sum(), 7 end, 2), T(1), x), 2)
  t:close(slope(one_part(function(w, row) return (w * row):sum(), row:gt(2):any() end, 2), T(1), x), 3)
  local by_own_loss = one_part(function(w, row) return (w * row):sum(), (w * row):sum() end, 2)
  t:close(slope(by_own_loss, T(1), x), (1 + 9) / 4)
end)

test.case("16-bit gradients neither stall nor overflow over many micro-batches", function(t)
  local function mean(w, row) return (w * row):mean() end
  local function weighted(w, row) return mean(w, row), tl.tensor(1e6, "i32") end
  for _, dtype in ipairs { "bf16", "f16" } do
    local w, x = T(1, dtype), tl.full({ 1024 }, 3, dtype)
    t:equal(slope(one_part(mean, 1024), w, x), T(3, dtype))
    t:equal(slope(one_part(weighted, 1024, { accumulate = dtype }), w, x), T(3, dtype))
  end
  local squares = one_part(function(w, row) return (w * row):cast("f32"):sum() * 4 end, 4)
  t:equal(slope(squares, T(1, "f16"), tl.full({ 4 }, 2 ^ 15, "f16"), 1 / 8), T(2 ^ 14, "f16"))
end)

test.case("the last part returns no more than a loss and a weight", function(t)
  local function refused(text, part) t:fails(text, function() one_part(part, 1):loss({}, T { 1, 2 }) end) end
  refused("nothing more", function(_, x) return x:sum(), 1, x:max() end)
  refused("a 0-d weight, but returns", function(_, x) return x:sum(), x end)
  refused("the weight after the loss must be", function(_, x) return x:sum(), { tokens = 2 } end)
  refused("the loss that the last part returns must be a tensor", function(_, x) return { x:sum(), x:max() } end)
end)
