-- Mixtures of experts in estimates: folded layouts, the all-to-all dispatch, and what they cost.
local test, support = require "tl.test", require "support"
test.suite { name = "experts", disable = { "gpu", "tpu" }, disable_ref = { "cpu" }, size = "medium" }

local host = support.library()
local merged = host.load("common/helpers").merged
local blocks, passes = host.load("models/blocks"), host.load("models/pass")
local mesh_of, experts_hook = host.load("estimate/mesh"), host.load("estimate/experts")

local HIDDEN, EXPERTS = 4, 8

-- The mesh of some degrees on nodes of 2 devices.
local function layout(degrees, switches)
  local settings = merged({ dp = 1, fsdp = 1, tp = 1, pp = 1, cp = 1, ep = 1, gather = "step" }, degrees)
  settings.sequence_parallel, settings.switches = true, switches
  settings.node_size = 2
  return mesh_of(settings)
end

local function block_of(options)
  return blocks.experts(merged({
    hidden = HIDDEN, ffn = 6, count = EXPERTS, per_token = 2, activation = "silu", bias = true,
    router = blocks.router { hidden = HIDDEN, experts = EXPERTS, per_token = 2 },
    shared = blocks.mlp { hidden = HIDDEN, ffn = 4, activation = "silu" },
  }, options or {}))
end

local function parameters(block)
  local phase = 0
  return tl.tree.map(function(weight)
    phase = phase + 1
    return support.wave(weight:shape(), phase) * support.wave(weight:shape(), 2 * phase):exp()
  end, host.load("models/weights").abstract(block, "f32"))
end

local function loss_and_gradients(block, hooks, p, x)
  local function loss(inputs) return block.forward(inputs.p, inputs.x, { hooks = passes.hooks(hooks) }):sin():sum() end
  return { tl.jit(tl.value_and_grad(loss)) { p = p, x = x } }
end

local RUNS = {
  ["one device"] = { degrees = {} },
  ["an all-to-all"] = { degrees = { dp = 4, ep = 2 } },
  ["split experts"] = { degrees = { dp = 2, tp = 2 } },
  ["split experts after an all-to-all"] = { degrees = { dp = 2, tp = 2, ep = 2 } },
  ["folded, on a sequence that splits unevenly"] = { degrees = { dp = 2, cp = 2, tp = 2, ep = 8, expert_tp = 1 } },
  ["once to each device"] = { degrees = { dp = 2, ep = 2 }, deduplicates = true },
  ["once to each node"] = { degrees = { dp = 4, tp = 2, ep = 4, expert_tp = 1 }, deduplicates = true },
  ["weighted inputs"] = { degrees = { dp = 2, ep = 2 }, options = { weigh_inputs = true } },
}

for name, run in pairs(RUNS) do
  test.case("the dispatch gives the values and gradients of the grouped matmuls: " .. name, function(t)
    local switches = { imbalance = EXPERTS, deduplicate_tokens = run.deduplicates } -- No routing can overflow that.
    local mesh, _, axes = layout(run.degrees, switches)
    local block = block_of(run.options)
    local p, x = parameters(block), (3 * support.wave { 4, 6, HIDDEN }:exp()):sin()
    local hooks = { experts = experts_hook(mesh:sub("pp", 0), axes, switches) }
    local got = tl.tree.map(tl.unshard, loss_and_gradients(block, hooks, p, x))
    t:close(got, loss_and_gradients(block, {}, p, x), { rtol = 1e-3, atol = 1e-3 })
  end)
end
