-- tl.nn, tl.flags and tl.progress. The expected values of layers are from PyTorch 2.10, on the same inputs.
local test, support = require "tl.test", require "support"
support.suite("library")

local nn, T, wave = tl.nn, tl.tensor, support.wave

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

test.case("an init that does not look at its options still gives the dtype", function(t)
  local function ones(shape) return tl.ones(shape) end
  t:equal(nn.linear_params(1, 1, { init = ones, dtype = "bf16" }).w, T({ { 1 } }, "bf16"))
end)

local FLAGS = {
  { "steps", "how many", default = 10, min = 1, whole = true }, { "learning-rate", "how fast", default = 0.5 },
  { "json", "as JSON", default = false }, { "text", "a file" },
}

test.case("flags", function(t)
  t:equal(tl.flags(FLAGS, {}), { steps = 10, learning_rate = 0.5, json = false })
  t:equal(tl.flags(FLAGS, { "--steps", "3", "--json", "--learning-rate=-1e-3", "--text", "a=b" }),
    { steps = 3, learning_rate = -1e-3, json = true, text = "a=b" })
  t:equal(tl.flags(FLAGS, { [-1] = "tlua", [0] = "train.lua", "--json" }).json, true)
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
