-- A plan against the recipes of tl.parallel. BenchmarkPlanAgainstRecipes has larger models, and more meshes.
local test, cases = require "tl.test", require "plan_cases"
test.suite { name = "plan_quality", disable = { "gpu", "tpu" }, disable_ref = { "cpu" }, size = "large" }

local LANGUAGE = {
  batch = 64, seq = 512, width = 2048, hidden = 8192, heads = 16, vocab = 32000, layers = 1, experts = 8,
}
local CASES = {
  { "mlp", "h100_64", { batch = 16384, width = 4096, hidden = 16384, layers = 1 } },
  { "transformer", "h100_8", LANGUAGE },
  { "experts", "tpu_v4_8", LANGUAGE },
  { "conv", "a100_64", { batch = 2048, side = 32, filters = 64, layers = 1, hidden = 1024 } },
}

for _, each in ipairs(CASES) do
  local model, backend, sizes = unpack(each)
  test.case(model .. " on " .. backend, function(t)
    tl.use_backend(backend)
    local case = cases[model](sizes)
    local recipes = cases.recipes(case, #tl.backend():devices(), model == "mlp" and 2 or 1)
    local report = tl.plan(cases.step(case)).report
    t:equal(report.step_seconds <= cases.fastest(recipes, report.capacity_bytes).seconds, true)
  end)
end

test.case("a tight limit makes it split the weights of like layers", function(t)
  tl.use_backend("h100_8")
  local case = cases.mlp { batch = 8192, width = 2048, hidden = 2048, layers = 6 }
  local step, args = cases.step(case)
  local recipes = cases.recipes(case, 8, 1)
  local limit = cases.tight(recipes)
  local plan = tl.plan(step, args, { mesh = "x=8", memory_limit = limit })
  t:equal(plan.report.peak_bytes <= limit, true)
  t:equal(plan.report.step_seconds <= cases.fastest(recipes, limit).seconds, true)
  t:equal(plan.report.memory.parameters < 2 * tl.nn.count(case.params) / 2, true)
end)
