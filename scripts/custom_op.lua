-- Defines an op with a gradient of its own, lets verify refute one sharding rule, and runs with the right one.
local quantise = tl.define_op("quantise", {
  forward = function(x)
    local step = x:abs():max(-1, { keepdims = true }) / 127
    return (x / step):round() * step
  end,
  grad = function(dy) return dy end, -- The straight-through estimator: as if nothing were rounded.
})

-- Each row has one step, so a device needs the whole of a row.
local x = tl.random.normal { 4, 6 }
quantise:set_spmd_rule(tl.spmd.factors("rows columns -> rows columns"))
assert(not tl.spmd.verify(quantise, x)) -- It prints the counterexample.
quantise:set_spmd_rule(tl.spmd.factors("rows columns -> rows columns", { whole = { "columns" } }))
assert(tl.spmd.verify(quantise, x))

tl.use_backend("h100_4")
local by_rows = tl.random.normal({ 8, 6 }, { attr = tl.mesh("dp=4"):spec("dp,-") })
local gradient = tl.jit(tl.grad(function(w) return (quantise(w) ^ 2):sum() / 2 end))
assert(tl.allclose(gradient(by_rows), quantise(by_rows)))

local report = tl.simulate(gradient, by_rows)
print(report)
assert(report.comm_bytes == 0)
