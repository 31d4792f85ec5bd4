-- One suite, eight targets: tlua test scripts/matmul_test.lua
local test = require "tl.test"
test.suite { name = "matmul", additional_backends = { "2gpus" } }

test.case("square", function(t)
  local a = tl.tensor { { 1, 2 }, { 3, 4 } }
  t:equal(a:matmul(a), { { 7, 10 }, { 15, 22 } })
end)

test.case("shapes must agree", function(t)
  t:fails("f32[2,3]", tl.matmul, tl.ones { 2, 3 }, tl.ones { 2, 3 })
end)

test.case("rows split with no traffic", function(t)
  t:need_devices(2)
  local a, b = tl.random.normal { 5, 3 }, tl.random.normal { 3, 4 }
  local by_rows = a:shard(tl.mesh("x=2"):spec("x,-"))
  t:sharded(by_rows:matmul(b), "x,-", a:matmul(b))
  t:traffic(0, tl.matmul, by_rows, b)
end)
