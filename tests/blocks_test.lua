-- Models as lists of blocks: padding, recomputation, architectures of one's own, and what estimates make of them.
local test, support = require "tl.test", require "support"
test.suite { name = "blocks", disable = { "gpu", "tpu" }, disable_ref = { "cpu" }, size = "medium" }

local models, parallel = tl.models, tl.parallel

local host = support.library()
local merged = host.load("common/helpers").merged

local function small(changes)
  return merged({ family = "llama", layers = 2, hidden = 8, ffn = 6, heads = 2, vocab = 11, positions = 7 }, changes)
end

-- With weights large enough for every part to show in the logits.
local function drawn(config, options)
  tl.random.seed(4)
  local model = models.new(config, options)
  model.params = tl.tree.map(function(x) return tl.random.normal(x:shape(), { std = 0.5 }) end, model.params)
  return model
end

local LONGROPE = {
  type = "longrope", factor = 2, original_positions = 4, short_factor = { 1, 2 }, long_factor = { 3, 5 },
}

for name, changes in pairs {
  ["learned positions"] = { family = "gpt" },
  ["a window and experts"] = { family = "mixtral", experts = 3, window = 2 },
  ["both directions"] = { causal = false },
  ["frequencies that follow the length"] = { rope = LONGROPE },
} do
  test.case("a padded row gives what it gives alone: " .. name, function(t)
    local model = drawn(small(changes))
    local ids = tl.tensor({ { 1, 2, 3, 4, 5, 6 }, { -1, 7, 99, 8, 9, 0 } }, "i32")
    local mask = { { 1, 1, 1, 1, 1, 1 }, { 0, 1, 0, 1, 1, 0 } }
    local split = ids:shard(tl.mesh("dp=2,sp=4"):spec("dp,sp"))
    for _, logits in ipairs {
      model.forward(model.params, ids, { mask = mask }),
      tl.jit(model.forward)(model.params, split, { mask = tl.tensor(mask):gt(0) }),
    } do
      t:close(logits[0], model.forward(model.params, ids[0]), { atol = 1e-5 })
      t:close(logits[1]:take(tl.tensor({ 1, 3, 4 }, "i32")), model.forward(model.params, { 7, 8, 9 }), { atol = 1e-5 })
    end
  end)
end

test.case("a row of padding alone spoils no gradient, and a wrong mask is refused", function(t)
  for _, causal in ipairs { true, false } do
    local model = drawn(small { causal = causal })
    local function gradient(ids, mask)
      return tl.grad(function(p) return model.forward(p, ids, { mask = mask })[0]:sin():sum() end)(model.params)
    end
    t:close(gradient({ { 1, 2 }, { 3, 4 } }, { { 1, 1 }, { 0, 0 } }), gradient { { 1, 2 } }, { atol = 1e-4 })
  end
  local model = drawn(small {})
  t:fails("shape of ids, [3]; got i32[2]", model.forward, model.params, { 1, 2, 3 }, { mask = { 1, 1 } })
  t:fails("booleans or integers", model.forward, model.params, { 1 }, { mask = tl.ones { 1 } })
end)

test.case("recomputation keeps the gradient, and saves memory", function(t)
  local function gradient(model, ids) return tl.grad(function(p) return model.forward(p, ids):sin():sum() end) end
  local plain, recomputing = drawn(small {}), drawn(small {}, { recompute = true })
  t:close(gradient(recomputing, { 1, 2, 3 })(plain.params), gradient(plain, { 1, 2, 3 })(plain.params), { atol = 1e-4 })

  local function peak(recompute)
    local model = models.new(small { layers = 12, hidden = 64, ffn = 256 }, { abstract = true, recompute = recompute })
    local function step(params, ids) return gradient(model, ids)(params) end
    return tl.simulate(step, model.params, tl.abstract({ 8, 512 }, "i32")).peak_bytes
  end
  t:equal(peak(true) < peak(false) / 3, true)
end)

test.case("an activation has the right gradient at 0, and fits f16 wherever its result does", function(t)
  local activations = host.load("models/activations").by_name
  t:close(tl.grad(activations.sqrtsoftplus)(0), 0.25 / math.sqrt(math.log(2)))
  t:equal(activations.hardswish(tl.tensor(2 ^ 15, "f16")), 2 ^ 15)
end)

test.case("a layer needs no traffic beyond that of its layout", function(t)
  local function traffic(family, recipe)
    local plan = parallel.plan(tl.mesh("x=2"), { recipe })
    local config = small { family = family, positions = 64, vocab = 4096 }
    local model = models.new(config, { plan = plan, abstract = true })
    local ids = plan:batch(tl.abstract({ 2, 64 }, "i32"))
    return support.collective_counts(tl.simulate(model.forward, model.params, ids))
  end
  for _, family in ipairs { "llama", "gpt", "gemma3" } do
    t:equal(traffic(family, parallel.tensor("x")), { all_reduce = 2 * 2 + 1 }) -- One is the embedding's.
  end
  t:equal(traffic("llama", parallel.context("x")), { all_gather = 2 * 2 }) -- The keys and the values.
end)

local function predicted(config)
  local model = models.new(merged(models.config("mixtral-8x7b"), { layers = 1 }, config), { abstract = true })
  return tl.simulate({ backend = "h100_1" }, model.forward, model.params, tl.abstract({ 1, 16384 }, "i32"))
end

test.case("a window is cheaper than full attention, and further experts cost no arithmetic", function(t)
  local full = predicted {}
  t:equal(predicted { window = 1024 }.step_seconds < 0.9 * full.step_seconds, true)
  t:close(predicted { experts = 64 }.flops, full.flops, { rtol = 0.001 })
end)

local traces = {}

-- Llama, but each third layer is a running sum over the tokens, which is its cache.
models.register(function(blocks, fields, decoder)
  local function running_sum(config)
    local mix = blocks.linear { name = "mix", inputs = config.hidden, outputs = config.hidden }
    return {
      parts = { mix = mix },
      cache = function(batch, _, dtype) return { sum = tl.abstract({ batch, 1, config.hidden }, dtype) } end,
      forward = function(p, x, pass)
        table.insert(traces, "running sum")
        if pass.mask then x = tl.where(pass.mask:unsqueeze(-1), x, 0) end
        local sums = x:cumsum(1)
        if pass.cache then
          sums = sums + pass.cache.sum
          pass.cache.sum = sums:slice(1, -1)
        end
        return x + config.gain * mix.forward(p.mix, sums, pass):tanh()
      end,
    }
  end
  return {
    family = "summing",
    fields = fields.decoder({}, { { "gain", "sum_gain", fields.positive, 1 } }),
    build = function(config)
      return decoder.around(config, blocks.layers(config.layers, function(i) return i % 3 == 2 end, function(sums)
        return sums and running_sum(config) or decoder.layer(config, decoder.attention(config), decoder.mlp(config))
      end))
    end,
  }
end)

test.case("like layers are traced once", function(t)
  local model, ids = drawn(small { family = "summing", layers = 9 }), tl.tensor({ { 1, 2 } }, "i32")
  local gradient = tl.grad(function(p, x) return model.forward(p, x):sum() end)
  for _, f in ipairs { model.forward, tl.jit(model.forward), gradient } do
    traces = {}
    f(model.params, ids)
    t:equal(traces, { "running sum" })
  end
end)

test.case("a registered architecture generates as it runs", function(t)
  local model, want = drawn(small { family = "summing", layers = 3, gain = 2 }), { 1, 2, 3 }
  for i = 4, 7 do want[i] = model.forward(model.params, want)[i - 2]:argmax():item() end
  t:equal(model.generate(model.params, { 1, 2, 3 }, 4), want)
end)

test.case("a wrong architecture is refused", function(t)
  local function register(changes)
    models.register(function(_, fields)
      return merged({ family = "wrong", fields = fields.decoder(), build = function() return {} end }, changes)
    end)
  end
  t:fails("the name llama is taken", register, { family = "llama" })
  t:fails("the name gpt2 is taken", register, { model_type = "gpt2" })
  t:fails("must include layers", register, { fields = {} })
  register {}
  t:fails("must be a block", models.new, small { family = "wrong" })
end)

local LARGE = { layers = 8, hidden = 1024, ffn = 2048, heads = 8, kv_heads = 2, vocab = 4000 }
local STEP = { backend = "h100_4", seq = 2048, global_batch = 8 }

test.case("layers of two kinds that cost the same are estimated as those of one", function(t)
  for _, layout in ipairs {
    { fsdp = 4, stack = "torchtitan" }, { tp = 2, pp = 2, interleave = 2 }, { pp = 4, recompute = "full" },
  } do
    local function estimate(window)
      -- Wide, since several stacks take more launches of the optimiser's kernels than one does.
      local model = merged(LARGE, { family = "gemma2", hidden = 4096, ffn = 16384, window = window })
      local r = tl.estimate(merged(STEP, layout, { model = model }))
      return { r.step_seconds, r.peak_bytes, r.comm_bytes }
    end
    t:close(estimate(2048), estimate(nil), { rtol = 0.01 })
  end
end)

test.case("a search's bounds are below the estimates, whatever the blocks", function(t)
  local settings_of, space = host.load("estimate/settings").read, host.load("search/space")
  for _, family in ipairs {
    { family = "summing" }, { family = "gemma3", window = 256 }, { family = "phi3" }, { family = "olmo2" },
    { family = "qwen3_moe", experts = 8, experts_per_token = 2, expert_ffn = 256, experts_every = 2 },
  } do
    for _, layout in ipairs { { tp = 4, recompute = "selective" }, { pp = 2, cp = 2 }, { pp = 2, interleave = 2 } } do
      local given = merged(STEP, { model = merged(LARGE, family), tp = 1, cp = 1, pp = 1, micro_batch = 1 }, layout)
      local settings = settings_of(given)
      local candidate = space.root(settings, given, 4)
      while not space.is_leaf(candidate) do candidate = table.remove(space.children(candidate)) end
      local bound = host.load("search/bounds")(settings):of(candidate)
      local report = tl.estimate(space.settings(candidate))
      local are_below = { bound.seconds <= report.step_seconds, bound.bytes <= report.peak_bytes }
      t:equal({ [family.family] = are_below }, { [family.family] = { true, true } })
    end
  end
end)

test.case("a search takes a registered architecture", function(t)
  local given = merged(STEP, { model = merged(LARGE, { family = "summing" }), cp = 1, fsdp = 1, recompute = "none" })
  local best = tl.search(merged(given, { count = 1, quiet = true, micro_batch = 2 }))[1]
  for _, layout in ipairs { { dp = 4 }, { dp = 2, tp = 2 }, { dp = 2, pp = 2 } } do
    t:equal(best.report.step_seconds <= tl.estimate(merged(given, layout, { micro_batch = 2 })).step_seconds, true)
  end
end)
