-- Convolutions, resampling, activations, losses, Fourier transforms and the layers made of them.
local test, support = require "tl.test", require "support"
test.suite {
  name = "layers", disable = { "gpu", "tpu" }, disable_ref = { "cpu" }, data = { "testdata/layers.json" },
}

local recorded = tl.json.load(test.data("testdata/layers.json"))
local nn, optim, T, wave = tl.nn, tl.optim, tl.tensor, support.wave

local function recurrent(layer)
  return function(x, w_in, b_in, w_hidden, b_hidden, options)
    local p = { input = { w = w_in, b = b_in }, hidden = { w = w_hidden, b = b_hidden } }
    local lengths = options.lengths and T(options.lengths, "i32")
    local outputs, state = layer(p, x, { reverse = options.reverse, lengths = lengths })
    return outputs, state.h, state.c
  end
end

-- The layers, with their inputs and results as testdata/layers.py lists them.
local LAYERS = {
  ["nn.lstm"] = recurrent(nn.lstm),
  ["nn.gru"] = recurrent(nn.gru),
  ["nn.group_norm"] = function(x, scale, bias, groups)
    return nn.group_norm({ scale = scale, bias = bias }, x, groups)
  end,
  ["nn.batch_norm"] = function(x, scale, bias, options)
    local before = { mean = T { 0.5, -1 }, variance = T { 2, 0.25 } }
    local y, after = nn.batch_norm({ scale = scale, bias = bias }, before, x, options)
    return y, after.mean, after.variance
  end,
}

local function flat(x) return x:reshape { -1 } end

for number, case in ipairs(recorded.cases) do
  local function weighted(inputs)
    local args = { unpack(inputs) }
    for _, arg in ipairs(case.args) do table.insert(args, arg) end
    local results, total = { (LAYERS[case.name] or tl[case.name])(unpack(args)) }, 0
    for i, y in ipairs(results) do total = total + (y * wave(y:shape(), 10 * i)):sum() end
    return total, results
  end

  local function check(t, first_is_split)
    local inputs = {}
    for i, shape in ipairs(case.shapes) do inputs[i] = case.size * wave(shape, i) end
    if first_is_split then inputs[1] = inputs[1]:shard(support.line():spec("x" .. (",-"):rep(inputs[1]:rank() - 1))) end
    local gradients, results = tl.jit(tl.grad(weighted))(inputs)
    t:equal(tl.tree.map(function(y) return y:shape() end, results), case.result_shapes)
    t:close(tl.tree.map(flat, { results, gradients }), { case.results, case.gradients }, { atol = 3e-5 })
  end

  test.case(("%s agrees with PyTorch (%d)"):format(case.name, number), function(t)
    check(t, false)
    if LAYERS[case.name] then check(t, true) end -- The ops are sharded by the tests of their table.
  end)
end

test.case("activations have PyTorch's slopes at their corners, and take extremes", function(t)
  local function slopes(f, at) return tl.grad(function(x) return f(x):sum() end)(T(at)) end
  t:close(slopes(tl.softplus, { 0, -200, 200 }), { 0.5, 0, 1 })
  t:close(slopes(tl.relu6, { 0, 6 }), { 0, 0 })
  t:close(slopes(tl.leaky_relu, { 0 }), { 0.01 })
  t:close(slopes(tl.elu, { 0, -200, 200 }), { 1, 0, 1 })
  t:close({ T({ -200, 1e30 }):softplus(), T({ -200, 200 }):log_sigmoid() }, { { 0, 1e30 }, { -200, 0 } })
  t:close({ T(-1e-20):elu(), T(-50):softplus() }, { -1e-20, math.exp(-50) }, { atol = 0 })
end)

test.case("cross_entropy has no NaN for a batch of padding, or for a class that is ruled out", function(t)
  local logits, padding = wave { 2, 3 }, T({ -100, -100 }, "i32")
  local mean = { ignore_index = -100, reduction = "mean" }
  t:equal({ tl.value_and_grad(tl.cross_entropy)(logits, padding, mean) }, { T(0), tl.zeros_like(logits) })
  t:close(tl.cross_entropy(logits, T({ 0, 1 }, "u8"), mean), tl.cross_entropy(logits, { 0, 1 }):mean())
  t:fails("index -1 is out of range", tl.cross_entropy, logits, T({ -1, -100 }, "i32"), mean)
  t:close(tl.cross_entropy(T { 0, 0, -math.huge }, T { 0.5, 0.5, 0 }), math.log(2))
end)

test.case("searchsorted counts the elements that come before each value", function(t)
  local values = T { -1, 0, 1, 1.5, 2, 3, 9 }
  for length = 0, 9 do
    local sorted = tl.arange(length):floor_div(2)
    t:equal(sorted:searchsorted(values), sorted:lt(values:unsqueeze(1)):sum(1))
    t:equal(sorted:searchsorted(values, { side = "right" }), sorted:le(values:unsqueeze(1)):sum(1))
  end
  t:equal(T({ { 1, 3 }, { 5, 7 } }):searchsorted(T { { 2, 6 }, { 2, 6 } }):totable(), { { 1, 2 }, { 0, 1 } })
  t:equal(T({ 1, math.huge, 0 / 0 }):searchsorted(T { math.huge, 0 / 0 }):totable(), { 1, 2 })
  t:equal(T({ 2 ^ 24 + 1, 2 ^ 24 + 3 }, "i32"):searchsorted(2 ^ 24 + 1.5):item(), 1)
  t:fails("must be sorted", tl.searchsorted, T { 1, 3, 2 }, 2)
end)

test.case("batch norm keeps its accuracy under a large mean", function(t)
  local y, mean, variance = tl.batch_norm(T { { 1e7 }, { 1e7 + 1 } }, { eps = 0 })
  t:close({ y, mean, variance }, { { { -1 }, { 1 } }, { 1e7 }, { 0.25 } })
end)

test.case("a recurrent layer goes on from a state, and does not read padding", function(t)
  local p, x = nn.lstm_params(3, 2), wave { 2, 4, 3 }
  local whole, last = nn.lstm(p, x)
  local head, middle = nn.lstm(p, x:slice(1, 0, 3))
  local tail, continued = nn.lstm(p, x:slice(1, 3), { state = middle })
  t:close({ tl.concat({ head, tail }, 1), continued }, { whole, last })

  local function gradient(padding)
    local padded = x:pad({ { 0, 0 }, { 0, 1 }, { 0, 0 } }, padding)
    return tl.grad(function(q) return nn.lstm(q, padded, { lengths = T({ 4, 2 }, "i32") }):sum() end)(p)
  end
  t:close(gradient(0 / 0), gradient(0))
end)

test.case("the kernels of convolutions are drawn with their fans", function(t)
  local function fan_in(shape) return tl.full(shape, shape[1]) end
  local options = { groups = 2, init = fan_in }
  local down, up = nn.conv_params(4, 6, { 3, 2 }, options), nn.conv_transpose_params(4, 6, { 5 }, options)
  t:equal({ down.w, up.w }, { tl.full({ 6, 2, 3, 2 }, 12), tl.full({ 4, 3, 5 }, 10) })
  down.b, up.b = wave { 6 }, wave { 6 }
  t:close(nn.conv(down, tl.zeros { 1, 4, 3, 2 }, { groups = 2 }), down.b:reshape { 1, 6, 1, 1 })
  t:close(nn.conv_transpose(up, tl.zeros { 1, 4, 1 }, { groups = 2 }):mean(2)[0], up.b)
end)

test.case("mistakes get errors that name them", function(t)
  local image, p, state = wave { 1, 2, 3, 3 }, nn.batch_norm_params(2), nn.batch_norm_state(2)
  t:fails("training must be true or false", nn.batch_norm, p, state, image)
  t:fails("two values or more", nn.batch_norm, p, state, wave { 1, 2 }, { training = true })
  t:fails("x has 2 channels", nn.batch_norm, p, nn.batch_norm_state(1), image, { training = true })
  t:fails("too few to pad by 3", tl.pad, T { 1, 2, 3 }, { { 3, 0 } }, { mode = "reflect" })
  t:fails("fill a whole window", tl.max_pool2d, image, 2, { padding = 2 })
  t:fails("size must be a list", tl.resize, image, 6)
  t:fails("[hidden, 3 * hidden]", nn.gru, nn.lstm_params(3, 2), image[0])
  t:fails("lengths must be from 0 to 3", nn.gru, nn.gru_params(3, 2), image[0], { lengths = T({ 1, 4 }, "i32") })
end)

-- Takes the six gradients of testdata/layers.py, and saves and loads the state after the fourth.
local function trained(opt, is_jitted)
  local params = { w = wave({ 4, 3 }, 1), b = wave({ 3 }, 2) }
  local function update(...) return opt:update(...) end
  local state, step = opt:init(params), is_jitted and tl.jit(update, { donate = { 0, 2 } }) or update
  for i = 1, 6 do
    params, state = step(params, tl.tree.map(function(p) return wave(p:shape(), i) ^ 2 end, params), state)
    if i == 4 then
      support.with_file(".safetensors", function(path)
        tl.save(path, state)
        state = tl.tree.unflatten(tl.load(path))
      end)
    end
  end
  return tl.tree.map(flat, params)
end

for name, opt in pairs {
  lr_scale = optim.adamw { lr = 0.1, lr_scale = function(path) return path == "b" and 0.25 or 1 end },
  accumulation = optim.adamw { lr = 0.1, accumulation_steps = 3 },
  muon = optim.muon { lr = 0.1 },
} do
  test.case(name .. " agrees with PyTorch, across a save", function(t)
    for _, is_jitted in ipairs { false, true } do t:close(trained(opt, is_jitted), recorded.training[name]) end
  end)
end

test.case("Muon takes hidden matrices, each layer of a stack apart", function(t)
  local opt = optim.muon { lr = 1, weight_decay = 0 }
  local function step(grads)
    local params = tl.tree.map(tl.zeros_like, grads)
    return opt:update(params, grads, opt:init(params))
  end
  local stack, heads = wave { 2, 3, 4 } ^ 3, wave { 2, 3, 4 } ^ 2
  local got, state = step {
    layers = { up = { w = stack }, norm = { gain = stack[0] } },
    q = { w = heads, b = heads[0] },
    o = { w = heads },
    embed = { w = stack[0] },
  }
  t:close(got.layers.up.w, tl.stack { (step(stack[0])), (step(stack[1])) })
  t:close(flat(got.q.w), flat((step(heads:reshape { 2, 12 }))))
  t:close(flat(got.o.w), flat((step(heads:reshape { 6, 4 }))))
  local with_adam = tl.tree.flatten(tl.tree.map(function() return true end, state.v))
  t:equal(with_adam, { ["layers.norm.gain"] = true, ["q.b"] = true, ["embed.w"] = true })
end)

test.case("a plan trains with Muon and accumulation as one device does, and keeps its layouts", function(t)
  local function loss(params, x) return (nn.mlp(params, x) ^ 2):mean() end
  local opt, x = optim.muon { lr = 0.1, accumulation_steps = 2 }, wave { 4, 4 }
  local function train(mesh)
    tl.random.seed(1)
    local plan = tl.parallel.plan(tl.mesh(mesh), { tl.parallel.fsdp("dp"), tl.parallel.tensor("tp") })
    local params = plan:params(nn.mlp_params(4, 6))
    local state, step = plan:state(opt:init(params)), plan:step(loss, opt)
    local function layouts()
      return tl.tree.map(function(p) return p:dist_attr() end, { params, state.m, state.sum })
    end
    local before = layouts()
    for _ = 1, 5 do params, state = step(params, state, x) end
    t:equal({ layouts(), state.step:item(), state.pending:item() }, { before, 2, 1 })
    return tl.tree.map(tl.unshard, params)
  end
  t:close(train("dp=2,tp=2"), train("dp=1,tp=1"), { atol = 1e-4 })
end)
