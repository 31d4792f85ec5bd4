-- tlua's side of everyday.py. jax_everyday.py and torch_everyday.py hold the same programs.
--   tlua everyday.lua OPERANDS.json NAME...   prints each case's least time, in seconds
local best = require("timing").best
local cases = {}

function cases.sort(x) return x:sort(-1) end
function cases.topk(x) return x:topk(50) end
function cases.embedding(rows, ids) return rows:take(ids, 0) end
function cases.scatter_add(rows, ids, updates) return rows:index_add(ids, updates, 0) end
function cases.take_along(x, places) return x:take_along(places, 1) end
function cases.random_normal(like) return tl.random.normal(like:shape()) end
function cases.dropout(x) return x:dropout(0.1) end
function cases.cumsum(x) return x:cumsum(-1) end
function cases.concat(x, y) return tl.concat({ x, y }, 1) end
function cases.sum_axis0(x) return x:sum(0) end
function cases.softmax_axis0(x) return x:softmax(0) end
function cases.integers(x) return (x * 3 + 1) % 7 end
function cases.f64_elementwise(x) return (x * x + 1):sqrt() * (-x):exp() end
function cases.log1p(x) return x:exp():log1p() end
function cases.bf16_matvec(x, w) return x:matmul(w:transpose()) end
function cases.small_products(x, y) return x:matmul(y) end
function cases.depthwise(x, w) return tl.conv2d(x, w, { padding = 1, groups = x:size(1) }) end
function cases.solve(a, b) return tl.linalg.solve(a, b) end
function cases.svd(a) return tl.linalg.svd(a) end

cases.strided_conv_grad = tl.grad(function(x, w) return (tl.conv2d(x, w, { stride = w:size(-1) }) ^ 2):sum() end)

cases.cnn_grad = tl.grad(function(first, second, images)
  local function layer(x, w) return tl.conv2d(x, w, { padding = 1 }):relu():max_pool2d(2) end
  return (layer(layer(images, first), second) ^ 2):mean()
end)

cases.rnn_grad = tl.grad(function(w, state, inputs)
  return tl.scan(function(h, x) return (h:matmul(w) * 0.05 + x):tanh() end, state, inputs):sum()
end)

cases.row_a_turn_grad = tl.grad(function(rows, state, ids)
  return tl.scan(function(h, id) return (h + rows:take(id)):tanh() end, state, ids):sum()
end)

local function draw(operand)
  if operand.below then return tl.random.randint(operand.shape, 0, operand.below):cast("i32") end
  return tl.random.normal(operand.shape, { dtype = operand.dtype })
end

local operands_of = tl.json.load(arg[1])
for _, name in ipairs { unpack(arg, 2) } do
  local operands = {}
  for i, operand in ipairs(operands_of[name]) do operands[i] = draw(operand) end
  print(("%.9f"):format(best(tl.jit(cases[name]), unpack(operands))))
end
