-- The private parts of tl.models that estimates and pipelines build on: hooks, and routed experts.
local test, support = require "tl.test", require "support"
test.suite { name = "transformer", disable = { "gpu", "tpu" } }

-- Scripts cannot load the private files, so this borrows the loader from a method of the library.
local function library_helpers()
  local method = tl.parallel.plan(tl.mesh("x=1"), {}).params
  for i = 1, math.huge do
    local name, value = debug.getupvalue(method, i)
    if assert(name) == "host" then return value end
  end
end

local host = library_helpers()
local transformer, experts = host.load("models/transformer"), host.load("models/experts")

local function config_of(changes)
  local config = { family = "mixtral", layers = 2, hidden = 8, ffn = 6, heads = 2, vocab = 11, positions = 7 }
  for key, value in pairs(changes) do config[key] = value end
  return tl.models.config(config)
end

local function drawn(shapes)
  tl.random.seed(4)
  return tl.tree.map(function(x) return tl.random.normal(x:shape(), { std = 0.5 }) end, shapes)
end

test.case("each hook is called where it belongs", function(t)
  local function calls(family, with_experts)
    local model, log, hooks = tl.models.new(config_of { family = family }), {}, {}
    local function same(x) return x end
    for name, f in pairs {
      residual = same, layer_input = same, dropout = same, attention = tl.attention, experts = with_experts,
      activation = function(f, ...) return f(...) end,
    } do
      hooks[name] = function(...)
        log[#log + 1] = name
        return f(...)
      end
    end
    local ids = tl.tensor({ { 1, 2, 3 } }, "i32")
    t:close(transformer.forward(model.params, ids, model.config, hooks), model.forward(model.params, ids))
    return table.concat(log, " ")
  end
  local order = "residual layer_input attention residual dropout layer_input %s residual dropout layer_input"
  t:equal(calls("gpt"), order:format("activation"))
  t:equal(calls("mixtral"), order:format("activation"))
  t:equal(calls("mixtral", experts.exact), order:format("experts"))
end)

test.case("an activation has the right gradient at 0, and fits f16 wherever its result does", function(t)
  local activations = host.load("models/activations")
  t:close(tl.grad(activations.sqrtsoftplus)(0), 0.25 / math.sqrt(math.log(2)))
  t:equal(activations.hardswish(tl.tensor(2 ^ 15, "f16")), 2 ^ 15)
end)

test.case("a rotary layer needs no traffic beyond that of its layout", function(t)
  local config, mesh = config_of { family = "llama" }, tl.mesh("x=2")
  local function traffic(recipe)
    local plan = tl.parallel.plan(mesh, { recipe })
    local hooks = { residual = function(x) return plan:residual(x) end }
    local report = tl.simulate(function(p, x) return transformer.layer(p, x, config, hooks) end,
      plan:params(transformer.shapes(config).layer), plan:batch(tl.abstract { 2, 64, 8 }))
    return support.collective_counts(report)
  end
  t:equal(traffic(tl.parallel.tensor("x")), { all_reduce = 2 })
  t:equal(traffic(tl.parallel.context("x")), { all_gather = 2 }) -- The keys and the values.
end)

local config = config_of { experts = 4 }
local x = support.wave { 5, 7, 8 }

local function with_gradients(layer, p, input)
  return { tl.jit(tl.value_and_grad(function(v)
    local y = layer(v.p, v.x)
    return y:sin():sum(), y
  end)) { p = p, x = input } }
end

local function exact(p, v) return experts.exact(p, v, config) end

-- One mesh axis splits the batch outside the experts, and the experts inside.
local function routed_on(mesh, model, capacity_factor)
  return function(p, v)
    return experts.routed(p, v, model, {
      capacity_factor = capacity_factor,
      to_experts = function(slots) return slots:shard(mesh:spec("ep,-,-,-")):shard(mesh:spec("-,ep,-,-")) end,
      from_experts = function(slots) return slots:shard(mesh:spec("-,ep,-,-")):shard(mesh:spec("ep,-,-,-")) end,
    })
  end
end

local function by_expert(p, mesh)
  local function split(w) return w:shard(mesh:spec("ep,-,-")) end
  return { router = { w = p.router.w:shard(mesh:spec("-,-")) }, experts = tl.tree.map(split, p.experts) }
end

test.case("with ample slots, routed experts are the exact ones", function(t)
  local p = drawn(transformer.shapes(config).layer.mlp)
  local want = with_gradients(exact, p, x)
  local function routed(q, v) return experts.routed(q, v, config, { capacity_factor = 2 }) end
  t:close(with_gradients(routed, p, x), want, { atol = 1e-4 })
  for _, mesh in ipairs { tl.mesh("ep=2"), tl.mesh("ep=3") } do
    local got = with_gradients(routed_on(mesh, config, 2), by_expert(p, mesh), x:shard(mesh:spec("ep,-,-")))
    t:close(got, want, { atol = 1e-4 })
  end
end)

test.case("a full expert drops the later tokens", function(t)
  local p, alike = drawn(transformer.shapes(config).layer.mlp), x:slice(1, 0, 1):tile { 1, 8, 1 }
  local got = experts.routed(p, alike, config) -- 16 choices fall on two experts, with 4 slots each.
  t:close(got:slice(1, 0, 4), exact(p, alike):slice(1, 0, 4))
  t:equal(got:slice(1, 4), tl.zeros { 5, 4, 8 })
end)

test.case("routed experts take their share of the arithmetic, and all-to-alls", function(t)
  local mixtral, mesh = tl.models.config("mixtral-8x7b"), tl.mesh("ep=8")
  local p, tokens = transformer.shapes(mixtral).layer.mlp, tl.abstract { 8, 4096, 4096 }
  local function flops(layer) return tl.simulate(layer, p, tokens, mixtral).flops end
  t:close(flops(experts.routed) / flops(experts.exact), 2 / 8, { rtol = 0.01 })

  local layer = routed_on(mesh, mixtral, 1)
  local report = tl.simulate(tl.grad(function(v) return layer(v.p, v.x):sin():sum() end),
    { p = by_expert(p, mesh), x = tokens:shard(mesh:spec("ep,-,-")) })
  t:equal(support.collective_counts(report), { all_to_all = 4, all_reduce = 1 })
  local slots, router = 2 * 4096 * 4096 * 4, 4096 * 8 * 4
  t:equal(report.comm_bytes, 7 / 8 * (4 * slots + 2 * router))
end)
