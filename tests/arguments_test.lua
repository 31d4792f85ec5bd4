-- Values that would give a wrong result and no error. The sweep of misuse_test.go cannot tell those from valid ones.
local test = require "tl.test"
test.suite { name = "arguments", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local optim, x = tl.optim, tl.ones { 2, 2 }

test.case("a setting out of its range is refused", function(t)
  t:fails("lr must be a number from 0 or a function of the step, got -1", optim.sgd, { lr = -1 })
  t:fails("lr must be", optim.adamw, { lr = 0 / 0 })
  t:fails("b2 must be at least 0 and below 1, got 1", optim.adamw, { lr = 1, b2 = 1 })
  t:fails("clip must be a number from 0 or a 0-d tensor, got -1", optim.sgd, { lr = 1, clip = -1 })
  t:fails("limit must be a number from 0 or a 0-d tensor", optim.clip_by_global_norm, x, x)
  t:fails("steps must be a number from 0, got inf", optim.cosine_schedule, { peak = 1, steps = math.huge })
  t:fails("std must be a number from 0, got -1", tl.nn.init.normal, -1)
  t:fails("rtol must be a number from 0, got -1", tl.allclose, x, x, { rtol = -1 })
  t:fails("eps must be at least 0, got -1", tl.rms_norm, x, { eps = -1 })
  t:fails("ddof must be a finite number", tl.var, x, { ddof = math.huge })
  t:fails("stop must be a finite number", tl.linspace, 0, math.huge)
end)

test.case("a switch takes only a boolean", function(t)
  t:fails('nesterov must be true or false, got the string "no"', optim.sgd, { lr = 1, nesterov = "no" })
  t:fails("gated must be true or false, got 0", tl.nn.mlp_params, 2, 2, { gated = 0 })
  local settings = { model = "gpt2", seq = 8, global_batch = 1, stack = { shard_optimizer = "no" } }
  t:fails("shard_optimizer must be true or false", tl.estimate, settings)
end)

test.case("an option that would do nothing is refused", function(t)
  local function part(_, v) return v end
  local mesh = tl.mesh("pp=1")
  t:fails("nesterov does nothing without momentum", optim.sgd, { lr = 1, nesterov = true })
  t:fails("decays does nothing without weight_decay", optim.sgd, { lr = 1, decays = part })
  t:fails("give either", tl.pipeline.new, { mesh = mesh, stages = { part }, last = part })
  t:fails("describe a list of stages", tl.pipeline.new, {
    mesh = mesh, first = part, layer = part, last = part, chunks = { 0 },
  })
  t:fails("does not apply to a preset", tl.models.config, "gpt2", { ignore = { "key" } })
  t:fails("needs a number as its default", tl.flags, { { "steps", "", min = 1 } })
  t:fails('unknown field "max"', tl.flags, { { "steps", "", default = 1, max = 9 } })
  t:fails("already a flag --a_b", tl.flags, { { "a-b", "" }, { "a_b", "" } })
  t:fails('did you mean "weight"', tl.parallel.plan, mesh, { { axis = "pp", wieght = part } })
  t:fails("recipes must be a list", tl.parallel.plan, mesh, { tl.parallel.fsdp("pp"), stage = 1 })
  t:fails("the bias is b", tl.nn.linear, { w = x, bias = x }, x)
  t:fails("only nn.layer_norm has one", tl.nn.rms_norm, tl.nn.layer_norm_params(2), x)
end)

test.case("an argument too many is refused, also by the functions that ours return", function(t)
  local model = tl.models.new { family = "llama", layers = 1, hidden = 2, ffn = 2, heads = 1, vocab = 2 }
  local pipe = tl.pipeline.new { mesh = tl.mesh("pp=1"), stages = { function(_, v) return v:sum() end } }
  local sgd = optim.sgd { lr = 1 }
  t:fails("model.forward: too many arguments: it takes only (params, ids, options), and was also given a table",
    model.forward, model.params, { 0 }, {}, { mask = x })
  t:fails("too many", model.generate, model.params, { 0 }, 1, {}, 1)
  t:fails("too many", pipe:step(sgd), { x }, sgd:init { x }, x, x)
  t:fails("too many", optim.cosine_schedule { peak = 1, steps = 2 }, 0, 1)
  t:fails("too many", tl.nn.init.normal(1), { 2 }, {}, "bf16")
  t:fails("shape: too many arguments: it takes no arguments, and was also given 0", x.shape, x, 0)
  t:fails("call it with a dot", function() model:forward(model.params, { 0 }) end)
  t:equal(x:size(0, nil, nil), 2)
end)

test.case("an error leads to the entry at fault", function(t)
  local mlp = tl.nn.mlp_params(2, 2)
  mlp.down.w = nil
  t:fails("nn.mlp: p.down.w must be a tensor, got nil", tl.nn.mlp, mlp, x)
  t:fails("tree.blocks.1.rate must be a tensor, got 0.1", optim.global_norm, { blocks = { x, { rate = 0.1 } } })
  t:fails("flags[2].min must be a finite number", tl.flags, { { "a", "" }, { "b", "", min = "1" } })
end)
