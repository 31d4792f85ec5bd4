-- A pipeline trains as one device does, on every schedule and under every recipe.
local test = require "tl.test"
local support = require "support"
local nn, parallel = tl.nn, tl.parallel

test.suite { name = "pipeline", disable = { "gpu", "tpu" }, additional_backends = { "tpu_v3_2x2" }, size = "medium" }

local WIDTH, VOCAB = 8, 11

local function stacked(count, make)
  local all = {}
  for i = 1, count do all[i] = make() end
  return tl.tree.map(function(...) return tl.stack({ ... }, 0) end, unpack(all))
end

local function language_model(layers)
  tl.random.seed(1)
  return {
    first = { tokens = nn.embedding_params(VOCAB, WIDTH, { init = nn.init.normal(0.5) }) },
    layers = stacked(layers, function()
      return {
        norm = nn.rms_norm_params(WIDTH), attention = nn.attention_params(WIDTH, 2), mlp = nn.mlp_params(WIDTH, 12),
      }
    end),
    last = { norm = nn.rms_norm_params(WIDTH) },
  }, { ids = tl.random.randint({ 12, 4 }, 0, VOCAB), next = tl.random.randint({ 12, 4 }, 0, VOCAB) }
end

local function first(p, batch) return nn.embedding(p.tokens, batch.ids) end

local function layer(p, x)
  x = x + nn.attention(p.attention, nn.rms_norm(p.norm, x), { causal = true })
  return x + nn.mlp(p.mlp, x)
end

local function last(p, x, batch)
  return tl.cross_entropy(tl.einsum("bsw,vw->bsv", nn.rms_norm(p.norm, x), p.tokens.w), batch.next):mean()
end

local function whole_loss(p, batch)
  local x = tl.scan(function(x, each) return layer(each, x) end, first(p.first, batch), p.layers)
  return last({ norm = p.last.norm, tokens = p.first.tokens }, x, batch)
end

local function pipe_of(mesh, options)
  options.mesh, options.tied = tl.mesh(mesh), { "tokens" }
  options.first, options.layer, options.last = first, options.layer or layer, last
  return tl.pipeline.new(options)
end

local function train(step, params, state, batch)
  local losses = {}
  for i = 1, 3 do params, state, losses[i] = step(params, state, batch) end
  return tl.stack(losses, 0):unshard(), params
end

local LAYOUTS = {
  ["gpipe"] = { "pp=4", { schedule = "gpipe", micro_batches = 3 } },
  ["1f1b, with an empty stage"] = { "pp=4", { micro_batches = 6 } },
  ["interleaved, with a short last round"] = {
    "pp=2", { schedule = "interleaved", interleave = 3, micro_batches = 3 },
  },
  ["zero bubble"] = { "pp=3", { schedule = "zero_bubble", micro_batches = 6 } },
  ["zero bubble, interleaved, with fsdp for each layer"] = {
    "pp=2,dp=2", { schedule = "zero_bubble", interleave = 2, gather = "layer", recipes = { parallel.fsdp("dp") } },
  },
  ["dualpipe, with checkpoints"] = {
    "pp=2,tp=2",
    { schedule = "dualpipe", micro_batches = 6, layer = tl.checkpoint(layer), recipes = { parallel.tensor("tp") } },
  },
  ["dualpipe, with few micro-batches and an empty chunk"] = {
    "dp=2,pp=3", { schedule = "dualpipe", micro_batches = 2, recipes = { parallel.fsdp("dp") } },
  },
  ["one stage"] = { "pp=1,dp=2", { micro_batches = 2, recipes = { parallel.fsdp("dp") } } },
  ["data and tensor parallel"] = { "pp=2,dp=2,tp=2", { recipes = { parallel.data("dp"), parallel.tensor("tp") } } },
  ["fsdp once a step, stages innermost"] = { "dp=3,pp=2", { interleave = 2, recipes = { parallel.fsdp("dp") } } },
  ["fsdp for each layer"] = { "pp=2,dp=3", { gather = "layer", recipes = { parallel.fsdp("dp") } } },
  ["ZeRO-2"] = { "pp=2,dp=2", { recipes = { parallel.fsdp("dp", { stage = 2 }) } } },
  ["checkpoints"] = { "pp=3,tp=2", { layer = tl.checkpoint(layer), recipes = { parallel.tensor("tp") } } },
}

for name, layout in pairs(LAYOUTS) do
  test.case("trains as one device does: " .. name, function(t)
    local opt = tl.optim.sgd { lr = 0.1, momentum = 0.9, clip = 0.5 }
    local params, batch = language_model(5)
    local want, trained = train(tl.jit(function(p, state)
      local loss, grads = tl.value_and_grad(whole_loss)(p, batch)
      p, state = opt:update(p, grads, state)
      return p, state, loss
    end), params, opt:init(params))
    local pipe = pipe_of(unpack(layout))
    params = pipe:params(params)
    local got, after = train(pipe:step(opt), params, pipe:state(opt:init(params)), batch)
    t:close(got, want)
    t:close(pipe:whole(after), trained)
  end)
end

test.case("each stage holds only its own layers", function(t)
  local params = pipe_of("pp=2,dp=2", { interleave = 2 }):params((language_model(7)))
  t:equal({ params.first.tokens.w:dist_attr():mesh():ids(), params.last.norm.scale:dist_attr():mesh():ids() },
    { { 0, 1 }, { 2, 3 } })
  local held = {}
  for i, block in ipairs(params.rounds[2].norm.scale:shards()) do held[i] = block:size(1) end
  t:equal({ params.rounds[1].norm.scale:shape(), held }, { { 1, 4, WIDTH }, { 2, 2, 1, 1 } })
end)

test.case("unlike stages, a tree between them, and a value that every layer shares", function(t)
  local x, w = support.wave { 6, 3 }, { support.wave { 3, 5 }, support.wave { 5, 2 }, {} }
  local stages = {
    function(p, batch) return { y = batch:matmul(p):tanh(), picked = batch:argmax(1), label = "kept" } end,
    function(p, h) return { h.y:matmul(p), h.picked, h.label } end,
    function(_, h, batch) return (h[1]:sum(1) * h[2] + batch:sum(1) * #h[3]):mean() end,
  }
  local function chain(p) return stages[3](nil, stages[2](p[2], stages[1](p[1], x)), x) end
  local pipe = tl.pipeline.new { mesh = tl.mesh("pp=2"), stages = stages, micro_batches = 3 }
  t:close({ pipe:loss(w, x), tl.value_and_grad(function(p) return 2 * pipe:loss(p, x) end)(w) },
    { chain(w), tl.value_and_grad(function(p) return 2 * chain(p) end)(w) })

  local function powers(gain)
    return tl.pipeline.new {
      mesh = tl.mesh("pp=2"), first = function(_, batch) return batch end,
      layer = function(p, h) return h * gain + p end,
      last = function(_, h) return h:mean() end,
    }:loss({ layers = tl.zeros { 3 } }, tl.ones { 4 })
  end
  t:close({ tl.value_and_grad(powers)(2) }, { 8, 12 })
end)

test.case("what is drawn depends on neither the stages nor the schedule", function(t)
  local function run(mesh, options)
    options.micro_batches, options.layer = 4, function(p, x) return tl.dropout(layer(p, x), 0.3) end
    local pipe, params, batch = pipe_of(mesh, options), language_model(4)
    local loss, grads = tl.value_and_grad(function(p) return pipe:loss(p, batch) end)(params)
    return { loss, grads, tl.random.uniform {} }
  end
  local want = run("pp=1", {})
  t:close(run("pp=2,dp=3", { interleave = 2, recipes = { parallel.data("dp") } }), want)
  t:close(run("pp=4", { schedule = "gpipe" }), want)
  t:equal(tl.allclose(want[1], whole_loss(language_model(4))), false)
end)

test.case("a part that is one of tl's functions is not offered the batch", function(t)
  local p, x = { w = support.wave { 3, 3 } }, support.wave { 4, 3 }
  local stages = { nn.linear, tl.checkpoint(nn.linear), tl.jit(nn.linear), function(_, y) return y:mean() end }
  local pipe = tl.pipeline.new { mesh = tl.mesh("pp=2"), stages = stages }
  t:close(pipe:loss({ p, p, p }, x), x:matmul(p.w):matmul(p.w):matmul(p.w):mean())
end)

test.case("dtype casts only the floating parameters", function(t)
  local function pick(p, x) return x:take(p.column, 1):mean() * p.gain end
  local pipe = tl.pipeline.new { mesh = tl.mesh("pp=1"), stages = { pick }, dtype = "bf16" }
  local params = { { column = tl.tensor(257, "i32"), gain = tl.tensor(1.001) } }
  t:equal(pipe:loss(params, tl.arange(300):cast("f32"):unsqueeze(0)), 257)
end)

test.case("the simulator times the schedule that runs", function(t)
  local function predict(options)
    options.mesh, options.micro_batches = tl.mesh("pp=4"), options.micro_batches or 16
    options.first, options.last = function(_, x) return x end, function(_, x) return x:mean() end
    options.layer = function(w, x) return x:matmul(w) end
    local pipe = tl.pipeline.new(options)
    return tl.simulate({ backend = "h100_4" }, tl.grad(function(p, x) return pipe:loss(p, x) end),
      pipe:params { layers = tl.abstract({ 16, 131072, 131072 }, "bf16") },
      tl.abstract({ options.micro_batches * 131072, 131072 }, "bf16"))
  end
  local gpipe, alternating, interleaved = predict { schedule = "gpipe" }, predict {}, predict { interleave = 4 }
  local zero_bubble, dualpipe = predict { schedule = "zero_bubble" }, predict { schedule = "dualpipe" }
  local bubbles = {
    [gpipe] = 3 / 16, [alternating] = 3 / 16, [interleaved] = 3 / 64, [zero_bubble] = 1 / 16, [dualpipe] = 1 / 16,
  }
  for r, bubble in pairs(bubbles) do
    t:close(r.idle_seconds / r.compute_seconds, bubble, { rtol = 0.15 })
  end
  local activation = 131072 * 131072 * 2
  t:close({ gpipe.memory.activations / activation, alternating.memory.activations / activation }, { 64, 16 },
    { rtol = 0.15 })
  t:equal({ alternating.comm_bytes, #alternating.timeline }, { 2 * 16 * activation, 4 })
end)

test.case("dualpipe hides one micro-batch's collectives behind another's kernels", function(t)
  local function predict(options)
    options.mesh, options.micro_batches, options.recipes = tl.mesh("pp=2,tp=8"), 64, { parallel.tensor("tp") }
    options.first, options.last = function(_, x) return x end, function(_, x) return x:mean() end
    options.layer = function(p, x) return x + nn.mlp(p.mlp, x) end
    local pipe = tl.pipeline.new(options)
    local function weight(inputs, outputs) return { w = tl.abstract({ 8, inputs, outputs }, "bf16") } end
    local params = pipe:params { layers = { mlp = { up = weight(8192, 32768), down = weight(32768, 8192) } } }
    local step = tl.grad(function(p, x) return pipe:loss(p, x) end)
    return tl.simulate({ backend = "h100_16", stack = {} }, step, params, tl.abstract({ 64 * 8192, 8192 }, "bf16"))
  end
  local interleaved, dualpipe = predict { interleave = 2 }, predict { schedule = "dualpipe" }
  assert(interleaved.exposed_seconds > 0.1 * interleaved.step_seconds)
  assert(dualpipe.exposed_seconds < 0.2 * interleaved.exposed_seconds)
  assert(dualpipe.compute_seconds >= interleaved.compute_seconds and dualpipe.step_seconds < interleaved.step_seconds)
  t:close(dualpipe.compute_seconds + dualpipe.exposed_seconds + dualpipe.idle_seconds, dualpipe.step_seconds)
end)

test.case("a part is traced once, so it may neither step a Lua variable nor call math.random", function(t)
  local params, batch = language_model(4)
  local function loss(each) return pipe_of("pp=2", { layer = each }):loss(params, batch) end
  local depth = 0
  t:fails("both uses and changes", loss, function(_, x)
    depth = depth + 1
    return x / depth
  end)
  t:fails("math.random", loss, function(_, x) return x * math.random() end)
end)

test.case("bad descriptions name what is wrong", function(t)
  local params, batch = language_model(4)
  local function loss(options) return function() pipe_of("pp=2", options):loss(params, batch) end end
  t:fails("5 micro-batches divide", loss { micro_batches = 5 })
  t:fails("change interleave", loss { interleave = 3 })
  t:fails("1f1b", loss { schedule = "1fib" })
  t:fails("stage", loss { axis = "stage" })
  t:fails("a layer must return what it takes", loss { layer = function(_, x) return x:sum(1) end })
  t:fails("use its mesh", loss { layer = function(_, x) return x:shard(tl.mesh("x=2"):spec("x,-,-")) end })
  t:fails("a part hands on one value", loss { layer = function(_, x) return x, x:mean() end })
  t:fails("at least 3 parts", function() tl.pipeline.new { mesh = tl.mesh("pp=3"), stages = { first, last } } end)
  t:fails("first, layer and last", function() tl.pipeline.new { mesh = tl.mesh("pp=3"), first = first } end)
end)

test.case("a list of parts may have its own chunks, stacks of layers and tied weights", function(t)
  local function embed(p, batch) return batch:matmul(p.table) end
  local function sine(p, x) return x:matmul(p.w):sin() end
  local function scale(p, x) return x * p.s end
  local function loss(p, x) return (x:matmul(p.table) ^ 2):mean() end
  local function matrix(...) return tl.random.normal({ ... }, { std = 0.5 }) end
  tl.random.seed(2)
  local params = { { table = matrix(4, 4) }, { w = matrix(2, 4, 4) }, { s = matrix(4) }, { w = matrix(3, 4, 4) }, {} }
  local batch = matrix(8, 4)
  local function whole(p)
    local x = embed(p[1], batch)
    for i = 0, 1 do x = sine({ w = p[2].w[i] }, x) end
    x = scale(p[3], x)
    for i = 0, 2 do x = sine({ w = p[4].w[i] }, x) end
    return loss(p[1], x)
  end

  local options = {
    mesh = tl.mesh("pp=2,dp=2"), recipes = { tl.parallel.fsdp("dp") }, interleave = 2, tied = { "table" },
    stages = { embed, sine, scale, sine, loss }, chunks = { 0, 1, 1, 2, 3 }, stacks = { 2, 4 },
  }
  local pipe = tl.pipeline.new(options)
  local got = { tl.jit(tl.value_and_grad(function(p) return pipe:loss(p, batch) end))(pipe:params(params)) }
  t:close(got, { tl.value_and_grad(whole)(params) }, { atol = 1e-5 })

  options.chunks = { 0, { 1, 1, 1 }, 1, 2, 3 }
  t:fails("chunks for 3 layers", function() tl.pipeline.new(options):loss(params, batch) end)
  options.chunks = { 0, 1, 1, { 2, 2, 3 }, 3 }
  t:fails("equally many on each", function() tl.pipeline.new(options):loss(params, batch) end)
  options.stacks = { 5 }
  t:fails("between the first and the last", tl.pipeline.new, options)
  options.chunks, options.stacks = { 0, 1, 1, 2, 2 }, { 2, 4 }
  t:fails("end with 3", tl.pipeline.new, options)
end)

for _, schedule in ipairs { "interleaved", "zero_bubble", "dualpipe" } do
  test.case("stacks may give each layer its chunk, and like stacks are traced once: " .. schedule, function(t)
    local traces = 0
    local function embed(p, batch) return batch:matmul(p.w) end
    local function sine(p, x)
      traces = traces + 1
      return x:matmul(p.w):sin()
    end
    local function scale(p, x) return x:tanh() * p.s end
    local function loss(_, x) return (x ^ 2):mean() end
    local function matrix(...) return tl.random.normal({ ... }, { std = 0.7 }) end
    tl.random.seed(3)
    local params = { { w = matrix(4, 4) }, { w = matrix(4, 4, 4) }, { w = matrix(1, 4, 4) }, { s = matrix(2, 4) }, {} }
    local batch = matrix(12, 4)

    -- The stages 0 and 2 have two layers of the first stack each, and stage 1 has the one of the second.
    local chunks = { 0, { 0, 3, 2, 5 }, { 4 }, { 0, 2 }, 5 }
    if schedule == "dualpipe" then chunks[2] = { 0, 5, 2, 3 } end
    local function whole(p)
      local x = embed(p[1], batch)
      for chunk = 0, 5 do
        for part, f in ipairs { sine, sine, scale } do
          for number, own in ipairs(chunks[part + 1]) do
            if own == chunk then x = f(tl.tree.map(function(w) return w[number - 1] end, p[part + 1]), x) end
          end
        end
      end
      return loss({}, x)
    end

    local pipe = tl.pipeline.new {
      mesh = tl.mesh("pp=3,dp=2"), recipes = { tl.parallel.fsdp("dp") }, schedule = schedule, interleave = 2,
      stages = { embed, sine, sine, scale, loss }, chunks = chunks, stacks = { 2, 3, 4 },
    }
    local got = { tl.jit(tl.value_and_grad(function(p) return pipe:loss(p, batch) end))(pipe:params(params)) }
    t:equal(traces, 1)
    t:close(got, { tl.value_and_grad(whole)(params) }, { atol = 1e-5 })
  end)
end
