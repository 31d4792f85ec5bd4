-- The checks of tl.test itself: each must fail when it should, and say where and by how much.
local test, support = require "tl.test", require "support"
support.suite("checks")

local T = tl.tensor

test.case("equal", function(t)
  local function differs(want, ...) t:fails("t:equal: " .. want, t.equal, t, ...) end
  differs("got 1, want 2", 1, 2)
  differs("got 0.30000000000000004, want 0.3", 0.1 + 0.2, 0.3)
  differs('got "1", want 1', "1", 1)
  differs("got nil, want false", nil, false)
  differs('at .a[2]: got "x\\n", want "y"', { a = { 1, "x\n" } }, { a = { 1, "y" } })
  differs("at .extra: got 1, want nil", { extra = 1 }, {})
  differs("got {1}, want {1, 2} (1 entries, not 2)", { 1 }, { 1, 2 })
  local square = T { { 1, 2 }, { 3, 4 } }
  differs("at element 1,0: got 3, want 5 (off by 2); 2 differences in all", square, { { 1, 2 }, { 5, 6 } })
  differs("got {1, 2}, want {1, 2, ...}", T { 1, 2 }, { 1, 2, more = 3 })
  differs("got false, want true", T(false), true)
  differs("got f32[1], want i32[1]", T { 1 }, T({ 1 }, "i32"))
  differs("got f32[0,2], want f32[0,3]", tl.zeros { 0, 2 }, tl.zeros { 0, 3 })
  differs("got {1, 1}, want 1", T { 1, 1 }, 1)
  differs("got 1, want 1.5", T(1, "i32"), 1.5)
  differs("got 1, want nil", T(1), nil)
  differs("got 9007199254740993", T(2 ^ 53, "i64") + 1, T(2 ^ 53, "i64"))
  differs("got x=2, want x=3", tl.mesh("x=2"), tl.mesh("x=3"))
  t:equal({ T { 0.1, 0 / 0 }, 0 / 0 }, { { 0.1, 0 / 0 }, 0 / 0 })
  local a, b = {}, {}
  a.self, b.self = a, b
  t:equal(a, b)
end)

test.case("close", function(t)
  t:close(T { 100, math.huge }, T({ 100.0005, math.huge }, "f64"))
  t:close(1, 1.05, { rtol = 0.1 })
  local function differs(got, want) t:fails("t:close: got", t.close, t, got, want) end
  differs(T(1), 1.001)
  differs(1e300, math.huge)
  differs(math.huge, 1e300)
  differs(0 / 0, 1)
  differs(T { 1 }, T(1))
end)

test.case("fails", function(t)
  local function refused(...)
    local ok, message = pcall(t.fails, t, ...)
    return not ok and message:match("t:fails: (.*)")
  end
  t:equal(refused("boom", tl.ones, {}), 'got no error, want one with "boom"')
  t:equal(refused({ "b", "b.m" }, error, "boom", 0), 'the error lacks "b.m": boom')
  t:equal(refused("nil", nil), "call it as t:fails(text, f, ...)")
end)

test.case("sharded", function(t)
  t:need_devices(2)
  local x = T { 1, 2 }:shard(tl.mesh("x=2"):spec("x"))
  t:fails("got [x] on mesh x=2, want [-] on mesh x=2", t.sharded, t, x, "-")
  t:fails("got f32[2] on no mesh", t.sharded, t, x:unshard(), "x")
  t:fails("at element 1: got 2, want 3", t.sharded, t, x, "x", { 1, 3 })
end)

test.case("replicas must agree", function(t)
  local mesh = support.square(t)
  local blocks = { T { 1 }, T { 2 }, T { 1 }, T { 2 } }
  local x = tl.from_shards(blocks, mesh:spec("y"))
  t:sharded(x, "y", { 1, 2 })
  -- No op lets replicas differ, so a faulty device is played by a shards method that lies.
  local methods = debug.getmetatable(x).__methods
  local shards = methods.shards
  blocks[4] = T { 9 }
  methods.shards = function() return blocks end
  local ok, message = pcall(t.sharded, t, x, "y")
  methods.shards = shards
  t:equal({ ok, message:match("device.*") },
    { false, "device 3 against its replica 1: at element 0: got 9, want 2 (off by 7)" })
end)

test.case("traffic", function(t)
  t:need_devices(2)
  local mesh, line = tl.mesh("x=2"), support.here(1)
  local function gather(x) return (x:shard(mesh:spec("-"))) end
  local x = tl.abstract({ 8 }, "f32", mesh:spec("x"))
  t:equal(t:traffic(16, gather, x).comm_bytes, 16)
  local texts = { "receives 16 bytes, over the budget of 15", "1 x all_gather over x, 16 bytes, at " .. line }
  t:fails(texts, t.traffic, t, 15, gather, x)
end)

test.case("mistakes", function(t)
  t:fails("colon", t.equal, 1, 1)
  t:fails("give got and want", t.equal, t, nil)
  t:fails('"close"', function() return t.closed end)
end)
