-- tl.nn, tl.optim, tl.flags and tl.progress. The expected values of layers and optimisers are from
-- PyTorch 2.10, on the same inputs.
local test, support = require "tl.test", require "support"
support.suite("library")

local nn, optim, T, wave = tl.nn, tl.optim, tl.tensor, support.wave

local function shapes(params) return tl.tree.map(function(p) return p:shape() end, params) end

test.case("layers", function(t)
  local x = wave { 4 }
  t:equal(nn.linear({ w = T { { 1 }, { 10 } }, b = T { 100 } }, T { { 2, 3 } }), { { 132 } })
  t:equal(nn.embedding({ w = T { { 1 }, { 2 } } }, T({ { 1, 0 } }, "i32")), { { { 2 }, { 1 } } })
  t:close(nn.layer_norm({ scale = wave({ 4 }, 1), bias = wave({ 4 }, 2) }, x),
    { -0.070463, 0.965993, -0.605222, -0.340663 })
  t:close(nn.rms_norm({ scale = wave({ 4 }, 1) }, x), { 0, 1.227244, 0.205817, -0.1713 })
  local mlp = { up = { w = wave({ 4, 3 }, 1) }, down = { w = wave({ 3, 2 }, 2) } }
  t:close(nn.mlp(mlp, x), { -0.039717, 0.036931 })
  mlp.gate = { w = wave({ 4, 3 }, 3) }
  t:close(nn.mlp(mlp, x), { -0.001786, 0.00371 })
  t:close(tl.cross_entropy(wave { 3, 4 }, T({ 0, 3, 1 }, "i32")), { 1.939305, 0.60648, 1.226454 })
end)

test.case("causal attention with shared keys", function(t)
  local p = {
    q = { w = wave({ 4, 2, 2 }, 1) }, k = { w = wave({ 4, 1, 2 }, 2) },
    v = { w = wave({ 4, 1, 2 }, 3) }, o = { w = wave({ 2, 2, 4 }, 4) },
  }
  t:equal(shapes(nn.attention_params(4, 2, { kv_heads = 1, bias = false })), shapes(p))
  t:close(nn.attention(p, wave { 1, 3, 4 }, { causal = true })[0], {
    { 0.608021, -0.241285, -0.868754, -0.697495 },
    { -0.379734, -0.699423, -0.376066, 0.293044 },
    { 0.021112, 0.113427, 0.101458, -0.003791 },
  })
  t:fails("3 heads", nn.attention_params, 4, 3)
end)

test.case("parameters", function(t)
  t:equal(shapes(nn.mlp_params(2, 3)), { up = { w = { 2, 3 }, b = { 3 } }, down = { w = { 3, 2 }, b = { 2 } } })
  t:equal(nn.count(nn.mlp_params(2, 3, { gated = true, bias = false })), 18)
  t:equal(nn.layer_norm_params(1, { dtype = "bf16" }), { scale = T({ 1 }, "bf16"), bias = T({ 0 }, "bf16") })
  t:close(nn.layer_norm(nn.layer_norm_params(2, { bias = false }), T { 1, 3 }), { -1, 1 })
  t:equal(nn.linear_params(1, 2, { init = nn.init.constant(3) }), { w = { { 3, 3 } }, b = { 0, 0 } })
  local function variance(init) return init { 50, 150 }:var() end
  t:close({ variance(nn.init.lecun), variance(nn.init.he), variance(nn.init.xavier) }, { 0.02, 0.04, 0.01 },
    { rtol = 0.1 })
  t:sharded(nn.init.he({ 4, 2 }, { attr = support.line():spec("x,-") }), "x,-")
  t:fails({ "bais", "bias" }, nn.linear_params, 1, 1, { bais = false })
end)

local function loss(p) return (p.w * p.w):sum() * p.b + p.w:sin():sum() end

local function decays(path) return path == "w" end

for _, row in ipairs {
  { "sgd", { lr = 0.02 }, { 0.949947, -1.979704, 3.127578 }, -0.863557 },
  { "sgd", { lr = 0.02, momentum = 0.9, weight_decay = 0.1 }, { 0.872885, -1.982059, 3.401617 }, -2.998882 },
  { "sgd", { lr = 0.02, momentum = 0.9, nesterov = true }, { 1.172469, -2.692503, 4.702003 }, -4.258688 },
  { "adamw", { lr = 0.1 }, { 0.504813, -1.526983, 2.562594 }, 0.003973 },
  { "adamw", { lr = 0.1, b1 = 0.8, b2 = 0.95, eps = 1e-3, weight_decay = 0.2, clip = 1 },
    { 0.427616, -1.373155, 2.336058 }, -0.028406 },
  { "adamw", { lr = 0.1, weight_decay = 0.5, decays = decays }, { 0.328988, -1.150532, 1.935188 }, 0.016029 },
  { "adamw", { lr = optim.cosine_schedule { peak = 0.1, steps = 5, final = 0.01 } },
    { 0.680262, -1.684326, 2.691715 }, 0.180599 },
} do
  local keys = {}
  for key in pairs(row[2]) do keys[#keys + 1] = key end
  test.case(("five steps of %s with %s to %s"):format(row[1], table.concat(keys, ", "), row[4]), function(t)
    local opt = optim[row[1]](row[2])
    local function step(params, state) return opt:update(params, tl.grad(loss)(params), state) end
    for _, attr in ipairs { false, support.line():spec("x") } do
      local params = { w = T({ 1, -2, 3 }, "f32", { attr = attr or nil }), b = T(0.5) }
      local state, run = opt:init(params), attr and tl.jit(step, { donate = { 0, 1 } }) or step
      for _ = 1, 5 do params, state = run(params, state) end
      t:close({ params, state.step, params.w:dist_attr() }, { { w = row[3], b = row[4] }, 5, attr or nil })
    end
  end)
end

test.case("16-bit parameters have f32 moments", function(t)
  local opt, w = optim.adamw { lr = 0.5, weight_decay = 0 }, T({ 1 }, "bf16")
  local after, state = opt:update(w, T({ 1e-3 }, "bf16"), opt:init(w))
  t:equal({ after, state.v:dtype() }, { T({ 0.5 }, "bf16"), "f32" })
  t:fails('"w" is [1], but its gradient [2,1]', opt.update, opt, { w = w }, { w = tl.ones { 2, 1 } }, state)
  t:fails("lr must be", optim.adamw, {})
  t:fails("opt:update(params, grads, state)", opt.update, w, w, state)
end)

test.case("clipping and schedules", function(t)
  local grads = { T { 3 }, T { -4 } }
  t:close({ optim.clip_by_global_norm(grads, 1) }, { { { 0.6 }, { -0.8 } }, 5 })
  t:equal({ optim.clip_by_global_norm({ T { 0 } }, 1) }, { { { 0 } }, 0 })
  t:equal(optim.clip_by_value(grads, 3.5), { { 3 }, { -3.5 } })
  t:close(optim.linear_schedule { peak = 4, warmup = 2, steps = 6 } (tl.arange(8)), { 2, 4, 4, 3, 2, 1, 0, 0 })
end)

local FLAGS = {
  { "steps", "how many", default = 10, min = 1, whole = true }, { "learning-rate", "how fast", default = 0.5 },
  { "json", "as JSON", default = false }, { "text", "a file" },
}

test.case("flags", function(t)
  t:equal(tl.flags(FLAGS, {}), { steps = 10, learning_rate = 0.5, json = false })
  t:equal(tl.flags(FLAGS, { "--steps", "3", "--json", "--learning-rate=-1e-3", "--text", "a=b" }),
    { steps = 3, learning_rate = -1e-3, json = true, text = "a=b" })
end)

test.case("wrong flags exit with status 2", function(t)
  local exit = os.exit
  rawset(os, "exit", function(status) error("status " .. status) end)
  for words, want in pairs {
    [{ "--step" }] = '"--steps"', [{ "--steps", "0" }] = 'a whole number from 1, got "0"',
    [{ "--text" }] = "takes a value",
    [{ "--learning-rate", "inf" }] = 'takes a number, got "inf"', [{ "--json=1" }] = "true or false",
  } do
    local before = #t:output()
    t:fails("status 2", tl.flags, FLAGS, words)
    assert(t:output():find(want, before + 1, true), want)
  end
  t:fails("status 0", tl.flags, FLAGS, { "--help" })
  rawset(os, "exit", exit)
end)

test.case("off a terminal, a progress bar writes ten lines", function(t)
  local bar = tl.progress(250, { label = "100%s" })
  for done = 1, 250 do bar:update(done, "note") end
  t:equal(select(2, t:output():gsub("100%%s %[[= ]+%] %d+/250  note [^\n]*\n", "")), 10)
end)
