-- tlua's side of compare.py. jax_workloads.py and torch_workloads.py hold the same programs.
--   tlua workloads.lua SIZES.json time NAME     prints the workload's least time, in seconds
--   tlua workloads.lua SIZES.json steps COUNT   trains for that many steps
local sizes, command, subject = tl.json.load(arg[1]), arg[2], arg[3]
local normal = tl.random.normal
local best = require("timing").best

-- Times f under jit, then checks its answer against the eager one.
local function jitted(f, ...)
  local compiled = tl.jit(f)
  local seconds = best(compiled, ...)
  local function magnitude(tree) return tl.tree.leaves(tree)[1]:abs():mean():item() end
  assert(math.abs(magnitude(compiled(...)) / magnitude(f(...)) - 1) < 1e-3, "jit changed the answer")
  return seconds
end

-- One SGD step of a GPT, and its arguments. `make(shape, dtype, spec)` supplies each tensor.
local function gpt(make, layers, width, heads, seq, batch, vocab)
  local params = { embed = make({ vocab, width }, "f32", "-,-") }
  params.blocks = {}
  for i = 1, layers do
    local block = { o = make({ width, width }, "f32", "tp,-") }
    for _, name in ipairs { "q", "k", "v" } do block[name] = make({ width, width }, "f32", "-,tp") end
    for _, name in ipairs { "attention_norm", "mlp_norm" } do block[name] = make({ width }, "f32", "-") end
    block.up, block.down = make({ width, 4 * width }, "f32", "-,tp"), make({ 4 * width, width }, "f32", "tp,-")
    params.blocks[i] = block
  end
  local function split_heads(x) return x:reshape { batch, seq, heads, -1 }:transpose { 0, 2, 1, 3 } end
  local function loss(p, ids, labels)
    local x = tl.take(p.embed, ids, 0)
    for _, b in ipairs(p.blocks) do
      local h = tl.rms_norm(x, b.attention_norm)
      local q, k, v = split_heads(h:matmul(b.q)), split_heads(h:matmul(b.k)), split_heads(h:matmul(b.v))
      h = tl.attention(q, k, v, { causal = true })
      x = x + h:transpose { 0, 2, 1, 3 }:reshape { batch, seq, width }:matmul(b.o)
      x = x + tl.rms_norm(x, b.mlp_norm):matmul(b.up):gelu { approximate = true }:matmul(b.down)
    end
    return tl.cross_entropy(x:matmul(p.embed:transpose()), labels):mean()
  end
  local function step(p, ids, labels)
    local value, grads = tl.value_and_grad(loss)(p, ids, labels)
    return tl.tree.map(function(w, g) return w - 0.01 * g end, p, grads), value
  end
  return step, params, make({ batch, seq }, "i32", "dp,-"), make({ batch, seq }, "i32", "dp,-")
end

local function sample(shape, dtype)
  return dtype == "i32" and tl.random.randint(shape, 0, 100) or normal(shape) * 0.02
end

local workloads = {}
function workloads.matmul(m, k, n) return jitted(tl.matmul, normal { m, k }, normal { k, n }) end
workloads.matmul_skinny = workloads.matmul
function workloads.elementwise(...)
  local f = function(a, b, c) return tl.tanh(a * b + c) * tl.sigmoid(a) end
  return jitted(f, normal { ... }, normal { ... }, normal { ... })
end
function workloads.softmax(...) return jitted(function(x) return x:softmax(-1) end, normal { ... }) end
function workloads.layer_norm(m, n) return jitted(tl.layer_norm, normal { m, n }, normal { n }, normal { n }) end
function workloads.attention(...)
  local f = function(q, k, v) return tl.attention(q, k, v, { causal = true }) end
  return jitted(f, normal { ... }, normal { ... }, normal { ... })
end
function workloads.conv(n, c, side, out)
  local f = function(x, w) return tl.conv2d(x, w, { padding = 1 }) end
  return jitted(f, normal { n, c, side, side }, normal { out, c, 3, 3 })
end
function workloads.eager(n)
  return best(function(x, y)
    for _ = 1, 500 do x = x * y + y end
    return x:sum():item()
  end, normal { n }, normal { n } * 0.1)
end
function workloads.train(...) return jitted(gpt(sample, ...)) end
function workloads.train_sharded(...)
  local mesh = tl.mesh("dp=2,tp=4")
  return jitted(gpt(function(shape, dtype, spec) return sample(shape, dtype):shard(mesh:spec(spec)) end, ...))
end
-- From nothing to the memory and collectives of one step on 512 devices, once.
function workloads.what_if(...)
  tl.use_backend("h100_512")
  local start, mesh = tl.clock(), tl.mesh("dp=64,tp=8")
  local function abstract(shape, dtype, spec) return tl.abstract(shape, dtype, mesh:spec(spec)) end
  local report = tl.simulate(gpt(abstract, ...))
  assert(report.peak_bytes > 0 and report.comm_bytes > 0)
  return tl.clock() - start
end

if command == "time" then
  print(string.format("%.9f", workloads[subject](unpack(sizes[subject]))))
else
  local step, params, ids, labels = gpt(sample, unpack(sizes.train))
  step = tl.jit(step)
  for _ = 1, tonumber(subject) do params = step(params, ids, labels) end
end
