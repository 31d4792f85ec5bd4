-- Bad input is a Lua error that starts with the script's line, names the op, and gives what is at fault.
local test, support = require "tl.test", require "support"
support.suite("errors")

local PRELUDE = "local x, i = ... local function id(...) return ... end\n"

-- Runs an expression, on line 2 of a script, of x = f32[2,3] and i = i32[1] with the value 3.
local function refuses(t, expression, op, ...)
  local f = assert(loadstring(PRELUDE .. "return id(" .. expression .. ")", "=script"))
  for _, run in ipairs { f, tl.jit(f) } do
    local message = t:fails({ op, ... }, run, tl.ones { 2, 3 }, tl.tensor({ 3 }, "i32"))
    t:equal(message:match("^script:2: .*"), message)
    t:equal({ message:find("goroutine"), message:find("internal error"), message:find("%.go:") }, {})
  end
end

-- An expression, and then the texts that its error must have.
local MISTAKES = {
  { "x + tl.ones { 4 }", "add:", "[2,3]", "[4]" },
  { "x:matmul(x)", "matmul:", "f32[2,3]" },
  { "tl.einsum('ij,jk', x, x)", "einsum:", "[2,3]" },
  { "x:reshape { 4, -1 }", "reshape:", "[2,3]", "4" },
  { "tl.concat({ x, x:transpose() }, 0)", "concat:", "[2,3]", "[3,2]" },
  { "x:sum(2)", "sum:", "axis 2", "[2,3]" },
  { "x:softmax(-3)", "softmax:", "-3", "[2,3]" },
  { "x:transpose { 0, 0 }", "transpose:", "[2,3]" },
  { "x:split(2, 1)", "split:", "[2,3]" },
  { "x:size(5)", "size:", "axis 5", "[2,3]" },
  { "tl.zeros { 0 }:max()", "max:", "[0]" },
  { "tl.tensor { { 1, 2 }, { 3 } }", "tensor:", "ragged" },
  { "tl.tensor { 1, 'two' }", "tensor:", "two" },
  { "tl.zeros { -1 }", "zeros:", "-1" },
  { "tl.zeros { 1.5 }", "zeros:", "1.5" },
  { "x[2]", "index:", "2", "[2,3]" },
  { "x:take(i, 1)", "take:", "3", "out of range" },
  { "x:take(x, 1)", "take:", "f32[2,3]" },
  { "tl.cross_entropy(x[{ { 0, 1 } }], i)", "cross_entropy:", "3", "out of range" },
  { "tl.one_hot(i, 3)", "one_hot:", "3", "out of range" },
  { "tl.embedding(x, -i + 2)", "embedding:", "-1", "out of range" },
  { "tl.check(x, i:lt(3), '100% wrong')", "check: 100% wrong" },
  { "x + nil", "add:", "y is missing" },
  { "x:cast('f33')", "cast:", "f32" },
  { "x:sum(0, { keepdim = true })", "sum:", "keepdims" },
  { "tl.matmull(x, x)", "matmull", '"matmul"' },
  { "x:sofmax(0)", "sofmax", '"softmax"' },
  { "x.shape()", "shape:", "colon" },
  { "x == -x", "x:eq(y)" },
  { "x < -x", "x:lt(y)" },
  { "x < 1", "x:lt(y)" },
  { "#x", "x:size(" },
  { "tl.use_backend('h10_8')", "use_backend:", "h100_8" },
  { "x:to('gpu:99')", "to:", "gpu:99" },
  { "x:shard(tl.mesh('x=2'):spec('x'))", "shard:", "f32[2,3]" },
  { "tl.mesh('x=2'):spec('x,x')", "spec:", "x", "twice" },
  { "tl.mesh('x=2'):spec('x', { partial = { 'x' } })", "spec:", "twice" },
  { "tl.mesh('x=2'):spec('y')", "spec:", '"y"' },
  { "tl.zeros { 2 ^ 20, 2 ^ 20 }", "zeros:", "f32[1048576,1048576]", "memory" },
  { "tl.zeros { 2 ^ 40, 2 ^ 40 }", "zeros:", "1099511627776" },
  { "tl.nn.linear({ w = x }, x)", "matmul:", "f32[2,3]" },
}

for _, mistake in ipairs(MISTAKES) do
  test.case(mistake[1], function(t) refuses(t, unpack(mistake)) end)
end

test.case("the error of check is its text, and no more", function(t)
  local x = tl.ones { 2 }
  t:equal(t:fails("check:", tl.check, x, tl.tensor { true, false }, "%s of it"):match("check: (.*)"), "%s of it")
  t:equal(tl.check(x, true, "never"), x)
end)

test.case("a mesh larger than its backend", function(t)
  if tl.backend():name() == "cpu" then t:skip("cpu has as many devices as a mesh asks for") end
  refuses(t, "x:shard(tl.mesh('x=9'):spec('x,-'))", "shard:", "x=9", "9 devices", tl.backend():name())
end)

test.case("a traced value has no data, and dies with its trace", function(t)
  local leaked
  tl.jit(function(x) leaked = x + 1 end)(tl.ones { 2 })
  for _, use in ipairs { tl.neg, tl.jit(tl.neg), tl.jit(function() return leaked * 2 end), tl.grad(tl.sum) } do
    t:fails({ "errors_test.lua:", "f32[2]", "after its trace" }, use, leaked)
  end
  t:fails({ "item:", "traced f32[]", "tl.cond" }, tl.jit(function(x) return x:item() end), tl.ones {})
  t:equal(tl.ones { 2 }:sum(), 2)
end)

test.case("a failed trace leaves eager calls working", function(t)
  for _, transform in ipairs { tl.jit, tl.grad, tl.checkpoint } do
    local raised = {}
    local _, caught = pcall(transform(function() error(raised) end), tl.ones {})
    t:equal(rawequal(caught, raised), true)
    t:equal(tl.ones { 2 }:sum(), 2)
  end
end)

test.case("habits from JAX and PyTorch get what to write instead", function(t)
  local x = tl.ones { 2 }
  t:fails({ 'unknown name in a tensor "astype"', 'x:cast("i32")' }, function() return x:astype("f32") end)
  t:fails({ 'unknown name in tl "randn"', "tl.random.normal" }, function() return tl.randn { 2 } end)
  t:fails("update_slice", function() x[0] = 1 end)
  t:fails("first argument", tl.grad, tl.sum, { argnums = 1 })
  t:fails("first argument", tl.value_and_grad, tl.sum, 1)
  t:fails("choose from cost, forward, grad, spmd", tl.define_op, "habit", { backward = tl.neg })
  local op = tl.define_op("habit", { forward = tl.neg, spmd = "mn->mn" })
  t:fails("with spaces between", op, tl.ones { 2, 2 })
  t:fails('tl.op("habit")', function() return tl.habit(x) end)
end)
