-- Cases that take long and would be the same on every backend, so that one target is enough.
local test, support = require "tl.test", require "support"
test.suite {
  name = "long", disable = { "cpu", "tpu" }, disable_ref = { "gpu" }, shard_count = { gpu = 2 }, size = "medium",
}

test.case("a chain of 100,000 ops is placed and runs", function(t)
  local chain = tl.trace(function(x, y)
    for _ = 1, 100000 do x = x + y end
    return tl.on_device(x, "cpu:0") * 2
  end, tl.abstract {}, tl.abstract {})
  local placement = chain:placement()
  t:equal({ placement.parameters, placement.results, #placement.copies }, { { "cpu:0", "cpu:0" }, { "gpu:0" }, 1 })
  t:equal(chain(tl.tensor(0):to("cpu:0"), tl.tensor(1):to("cpu:0")), 200000)
end)

test.case("a builtin's rule is sound for the builtin as a custom op", function(t)
  local x = support.wave { 3, 4 }
  for _, row in ipairs {
    { "sum", x, 1 }, { "mean", x, 1 }, { "logsumexp", x, 0 }, { "take", x, { 2, 0 }, 1 }, { "sort", x, 1 },
    { "topk", x, 2 }, { "tril", x }, { "reshape", x, { 3, 2, 2 } },
  } do
    local name = row[1]
    local op = tl.define_op("like_" .. name, { forward = tl[name], spmd = tl.spmd.rule(name) })
    t:equal({ tl.spmd.verify(op, unpack(row, 2)) }, { true })
  end
end)

test.case("a builtin's rule keeps the splits that a block can do", function(t)
  local mesh = tl.mesh("x=2,y=2")
  -- The name again, and the layout that a custom op with that builtin's rule needs of its first argument.
  local function like(name, ...)
    local needed = tl.spmd.infer(tl.define_op("like", { forward = tl[name], spmd = tl.spmd.rule(name) }), ...)
    return { name, needed[1]:dims_mapping() }
  end
  local x, ids = tl.abstract({ 2, 5, 5 }, "f32", mesh:spec("x,-,y")), tl.abstract({ 2, 5 }, "i32")
  for _, row in ipairs {
    { "mean", x, 2 }, { "var", x, 2 }, { "softmax", x, 2 }, { "logsumexp", x, 2 }, { "argmax", x, 2 }, { "sort", x, 2 },
    { "topk", x, 2 }, { "tril", x }, { "take", x, ids, 2 }, { "cross_entropy", x, ids }, { "flip", x, 2 },
    { "slice", x, 2, 1, 3 }, { "rms_norm", x, tl.abstract { 5 } }, { "roll", x, 1, 2 }, { "reshape", x, { -1, 25 } },
  } do
    local mapping = like(unpack(row))[2]
    t:equal({ row[1], mapping[1], mapping[3] }, { row[1], 0, -1 })
  end
  for _, row in ipairs {
    { "sum", x, 2 }, { "max", x, 2 }, { "mean", x, 1 }, { "gelu", x },
    { "mul", x, 2 }, { "add", x, tl.abstract { 1, 1, 5 } },
    { "matmul", x, tl.abstract { 5, 3 } }, { "transpose", x }, { "unsqueeze", x, 0 }, { "where", x:gt(0), x, 0 },
    { "pad", x, { { 0, 0 }, { 1, 1 }, { 0, 0 } } }, { "take", x, ids, 1 }, { "cumsum", x, 1 }, { "cast", x, "bf16" },
  } do
    t:equal(like(unpack(row)), { row[1], { 0, -1, 1 } })
  end
  local q = tl.abstract({ 2, 4, 6, 8 }, "f32", mesh:spec("x,y,-,-"))
  t:equal(like("attention", q, q, q, { causal = true }), { "attention", { 0, 1, -1, -1 } })
  local by_position = tl.abstract({ 2, 4, 6, 8 }, "f32", mesh:spec("x,-,y,-"))
  local k = tl.abstract { 2, 4, 6, 8 }
  t:equal(like("attention", by_position, k, k, { causal = true })[2][3], -1)
end)
