-- tl.optim. The parameters after five steps are from PyTorch 2.10, on the same inputs.
local test, support = require "tl.test", require "support"
support.suite("optim")

local optim, T = tl.optim, tl.tensor

local function loss(p) return (p.w * p.w):sum() * p.b + p.w:sin():sum() end

local function decays(path) return path == "w" end

-- Each row has an optimiser, its options, and the parameters w and b after five steps.
local FIVE_STEPS = {
  { "sgd", { lr = 0.02 }, { 0.949947, -1.979704, 3.127578 }, -0.863557 },
  { "sgd", { lr = 0.02, momentum = 0.9, weight_decay = 0.1 }, { 0.872885, -1.982059, 3.401617 }, -2.998882 },
  { "sgd", { lr = 0.02, momentum = 0.9, nesterov = true }, { 1.172469, -2.692503, 4.702003 }, -4.258688 },
  { "adamw", { lr = 0.1 }, { 0.504813, -1.526983, 2.562594 }, 0.003973 },
  { "adamw", { lr = 0.1, b1 = 0.8, b2 = 0.95, eps = 1e-3, weight_decay = 0.2, clip = 1 },
    { 0.427616, -1.373155, 2.336058 }, -0.028406 },
  { "adamw", { lr = 0.1, weight_decay = 0.5, decays = decays }, { 0.328988, -1.150532, 1.935188 }, 0.016029 },
  { "adamw", { lr = optim.cosine_schedule { peak = 0.1, steps = 5, final = 0.01 } },
    { 0.680262, -1.684326, 2.691715 }, 0.180599 },
}

for _, row in ipairs(FIVE_STEPS) do
  local name, options, w, b = unpack(row)
  local keys = {}
  for key in pairs(options) do table.insert(keys, key) end
  test.case(("five steps of %s with %s to %s"):format(name, table.concat(keys, ", "), b), function(t)
    local opt = optim[name](options)
    local function step(params, state) return opt:update(params, tl.grad(loss)(params), state) end
    for _, attr in ipairs { false, support.line():spec("x") } do
      local params = { w = T({ 1, -2, 3 }, "f32", { attr = attr or nil }), b = T(0.5) }
      local state, run = opt:init(params), attr and tl.jit(step, { donate = { 0, 1 } }) or step
      for _ = 1, 5 do params, state = run(params, state) end
      t:close({ params, state.step, params.w:dist_attr() }, { { w = w, b = b }, 5, attr or nil })
    end
  end)
end

test.case("16-bit parameters have f32 moments", function(t)
  local opt, w = optim.adamw { lr = 0.5, weight_decay = 0 }, T({ 1 }, "bf16")
  local after, state = opt:update(w, T({ 1e-3 }, "bf16"), opt:init(w))
  t:equal({ after, state.v:dtype() }, { T({ 0.5 }, "bf16"), "f32" })
  local misshapen = { w = tl.ones { 2, 1 } }
  t:fails('"w" is [1], but its gradient [2,1]', opt.update, opt, { w = w }, misshapen, opt:init { w = w })
  t:fails("lr must be", optim.adamw, {})
  t:fails("opt:update(params, grads, state)", opt.update, w, w, state)
end)

test.case("a traced tensor may be the limit of clip", function(t)
  local step = tl.jit(function(w, limit)
    local opt = optim.sgd { lr = 1, clip = limit }
    return (opt:update(w, w, opt:init(w)))
  end)
  t:equal({ step(T(4), T(1)), step(T(4), T(0)) }, { 3, 4 })
end)

test.case("clipping and schedules", function(t)
  local grads = { T { 3 }, T { -4 } }
  t:close({ optim.clip_by_global_norm(grads, 1) }, { { { 0.6 }, { -0.8 } }, 5 })
  t:equal({ optim.clip_by_global_norm({ T { 0 } }, 1) }, { { { 0 } }, 0 })
  t:equal(optim.clip_by_value(grads, 3.5), { { 3 }, { -3.5 } })
  t:close(optim.linear_schedule { peak = 4, warmup = 2, steps = 6 } (tl.arange(8)), { 2, 4, 4, 3, 2, 1, 0, 0 })
end)

test.case("an option cannot be set afterwards", function(t)
  local opt = optim.adamw { lr = 1 }
  t:fails("lr cannot be set afterwards", function() opt.lr = 0.1 end)
  opt.label = "mine"
  t:equal(opt.label, "mine")
end)

test.case("a state that is not the optimiser's own is refused", function(t)
  local adamw, sgd, w = optim.adamw { lr = 1 }, optim.sgd { lr = 1 }, tl.ones { 2 }
  t:fails("unknown field", sgd.update, sgd, w, w, adamw:init(w))
  t:fails("is [2], but its state.m [1]", adamw.update, adamw, w, w, adamw:init(tl.ones { 1 }))
  local narrow = w:cast("f16")
  t:fails("is [2], but its master copy [1]", sgd.update, sgd, narrow, narrow, sgd:init(tl.ones({ 1 }, "f16")))
end)
