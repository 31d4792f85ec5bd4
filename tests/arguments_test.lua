-- Values that would give a wrong result and no error. The sweep of misuse_test.go cannot tell those from valid ones.
local test = require "tl.test"
test.suite { name = "arguments", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local optim, x = tl.optim, tl.ones { 2, 2 }

test.case("a setting out of its range is refused", function(t)
  t:fails("lr must be a number from 0 or a function of the step, got -1", optim.sgd, { lr = -1 })
  t:fails("lr must be", optim.adamw, { lr = 0 / 0 })
  t:fails("b2 must be at least 0 and below 1, got 1", optim.adamw, { lr = 1, b2 = 1 })
  t:fails("clip must be a number from 0 or a tensor, got -1", optim.sgd, { lr = 1, clip = -1 })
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
end)

test.case("an error leads to the entry at fault", function(t)
  local mlp = tl.nn.mlp_params(2, 2)
  mlp.down.w = nil
  t:fails("nn.mlp: p.down.w must be a tensor, got nil", tl.nn.mlp, mlp, x)
  t:fails("tree.blocks.1.rate must be a tensor, got 0.1", optim.global_norm, { blocks = { x, { rate = 0.1 } } })
  t:fails("flags[2].min must be a finite number", tl.flags, { { "a", "" }, { "b", "", min = "1" } })
end)
