-- Training goes on from a checkpoint as if it had never stopped, and small updates to 16-bit weights add up.
local test = require "tl.test"
test.suite { name = "resume", data = { "testdata/release" }, disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local support, training = require "support", require "testdata.release.training"
local optim, parallel, T = tl.optim, tl.parallel, tl.tensor

local function reloaded(tree)
  support.with_file(".safetensors", function(path)
    tl.save(path, tree)
    tree = tl.tree.unflatten(tl.load(path))
  end)
  return tree
end

local function released(name)
  return tl.tree.unflatten(tl.load(test.data("testdata/release") .. "/" .. name .. ".safetensors"))
end

local function cast(tree, dtype) return tl.tree.map(function(x) return x:cast(dtype) end, tree) end

-- Takes steps on a gradient of 1.
local function descend(opt, params, state, steps)
  for _ = 1, steps do params, state = opt:update(params, tl.tree.map(tl.ones_like, params), state) end
  return params, state
end

-- No single step of these changes a 16-bit weight of 1.
local OPTIMISERS = {
  sgd = optim.sgd { lr = 1e-4, weight_decay = 1 },
  nesterov = optim.sgd { lr = 1e-4, momentum = 0.5, nesterov = true },
  adamw = optim.adamw { lr = 2e-4, weight_decay = 0.1, clip = 1 },
}

for name, opt in pairs(OPTIMISERS) do
  for _, dtype in ipairs { "bf16", "f16" } do
    test.case(("%s weights follow f32 ones under %s, through a save and a load"):format(dtype, name), function(t)
      local wide = { tl.ones { 2 }, { tl.ones {} } }
      local mixed = { wide[1], cast(wide[2], dtype) }
      local want = descend(opt, wide, opt:init(wide), 40)
      local params, state = descend(opt, mixed, opt:init(mixed), 20)
      local saved = reloaded { params = params, state = state }
      params, state = descend(opt, saved.params, saved.state, 20)
      t:equal(params, { want[1], cast(want[2], dtype) })
      t:equal(tl.tree.flatten(state.master), { ["1.0"] = want[2][1] })
      t:equal(params[2][1]:item() < 1, true)
    end)
  end
end

test.case("f32 weights have no master copy", function(t)
  local _, state = descend(OPTIMISERS.adamw, { T(1) }, OPTIMISERS.adamw:init { T(1) }, 1)
  t:equal(state.master, nil)
end)

test.case("weights that the caller changes between steps stand, and the others go on adding up", function(t)
  local opt, w = optim.sgd { lr = 2 ^ -10 }, T({ 1, 512, 1 }, "bf16")
  local state = opt:init(w)
  for _ = 1, 128 do
    w, state = descend(opt, w, state, 1)
    w = w * T({ 1, 0, 1 }, "bf16") -- Pruning.
  end
  t:equal(w, { 0.875, 0, 0.875 })
  t:equal(descend(opt, T({ 0.875, 2 ^ -9, 4 }, "bf16"), state, 1), T({ 0.875, 2 ^ -10, 4 }, "bf16"))
  t:equal(descend(opt, tl.ones { 3 }, state, 1), tl.full({ 3 }, 1 - 2 ^ -10))
end)

test.case("a clipped f16 gradient does not underflow", function(t)
  local opt, w = optim.sgd { lr = 2 ^ 30, clip = 2 ^ -30 }, T({ 2 }, "f16")
  t:equal(descend(opt, w, opt:init(w), 1), T({ 1 }, "f16"))
end)

for stage = 1, 3 do
  test.case("ZeRO stage " .. stage .. " splits the master weights, also of a state that had none", function(t)
    local plan = parallel.plan(tl.mesh("dp=2"), { parallel.fsdp("dp", { stage = stage }) })
    local opt = optim.adamw { lr = 1e-3, weight_decay = 0 }
    local step = plan:step(function(p, x) return (x * p.w):sum() end, opt)
    for _, has_master in ipairs { true, false } do
      local params = plan:params { w = tl.ones({ 4 }, "bf16") }
      local state = opt:init(params)
      if not has_master then state.master = nil end
      state = plan:state(state)
      for _ = 1, 100 do params, state = step(params, state, tl.ones({ 2, 4 }, "bf16")) end
      t:equal(params.w:unshard(), tl.full({ 4 }, 0.9, "bf16"))
      t:sharded(params.w, stage == 3 and "dp" or "-")
      t:sharded(state.m.w, "dp")
      t:sharded(state.master.w, "dp", tl.full({ 4 }, 0.9))
    end
  end)
end

for name, opt in pairs { adamw = optim.adamw { lr = 1e-3, weight_decay = 0 }, sgd = training.sgd } do
  test.case("the first release's state of " .. name .. " trains on", function(t)
    local saved = released(name .. "_bf16")
    local params, state = descend(opt, saved.params, saved.state, 100)
    local fall = saved.params.wide - params.wide
    t:equal({ params.narrow, state.step }, { (saved.params.narrow - fall):cast("bf16"), 110 })
    t:equal(fall:gt(0.09), { true, true, true, true })
  end)
end

local PIPELINES = {
  { "pp=1" }, { "pp=2" }, { "pp=2", "interleaved" }, { "pp=3", "gpipe" }, { "pp=4", "interleaved" },
  { "pp=2", "dualpipe" },
}

local function last_loss(...) return (select(3, training.run(...))) end

local function narrow_layers()
  local params = training.layers()
  params.layers = cast(params.layers, "bf16")
  return params
end

local function narrow_first()
  local params = training.layers()
  params.first = cast(params.first, "f16")
  return params
end

for name, model in pairs { f32 = training.layers, ["bf16 layers"] = narrow_layers, ["an f16 first"] = narrow_first } do
  test.case("a pipeline with " .. name .. " resumes on any stages and schedule", function(t)
    local before = training.layers_pipeline("pp=2", "interleaved")
    local want = last_loss(before, model(), nil, 5)
    for _, description in ipairs(PIPELINES) do
      local after = training.layers_pipeline(unpack(description))
      local params, state = training.run(before, model(), nil, 2)
      local saved = reloaded { params = before:whole(params), state = before:whole(state) }
      t:equal(saved.state.m.layers.w:shape(), { 7, 1 })
      t:close(last_loss(after, saved.params, saved.state, 3), want)
      t:close(last_loss(after, params, state, 3), want) -- Straight from the other pipeline.
    end
  end)
end

test.case("a pipeline's state is that of one device", function(t)
  local pipe, opt, params = training.layers_pipeline("pp=3"), training.adamw, narrow_layers()
  local _, state = training.run(pipe, narrow_layers(), nil, 1)
  local grads = tl.grad(function(p) return training.layers_pipeline("pp=1"):loss(p, training.batch) end)(params)
  local _, want = opt:update(params, grads, opt:init(params))
  t:close(tl.tree.flatten(pipe:whole(state)), tl.tree.flatten(want))
end)

test.case("a pipeline whose parts have no weights takes its own checkpoint", function(t)
  local before, after = training.parts_pipeline("pp=2"), training.parts_pipeline("pp=4")
  local params, state = training.run(before, training.parts(), nil, 2)
  local saved = reloaded { params = before:whole(params), state = before:whole(state) }
  t:close(last_loss(after, saved.params, saved.state, 3), last_loss(before, training.parts(), nil, 5))
  t:fails("an entry for each of the 4 parts, but have the key 5", before.params, before, { {}, {}, {}, {}, {} })
end)

test.case("the first release's pipelines train on, on any stages", function(t)
  for _, description in ipairs(PIPELINES) do
    local saved = released("pipeline_layers")
    t:close(last_loss(training.layers_pipeline(unpack(description)), saved.params, saved.state, 3), saved.fifth_loss)
    saved = released("pipeline_parts")
    t:close(last_loss(training.parts_pipeline(description[1]), saved.params, saved.state, 3), saved.fifth_loss)
  end
end)
