-- A step with what the launcher could get wrong: uneven blocks, bf16, the random stream and awkward names.
-- Given only a folder, this writes the launcher's files. Given the totals that it printed, this checks them.
local folder, totals = ...
local mesh, STEPS, AWKWARD = tl.mesh("x=2,y=3"), 4, 'a "b"\\\n größe'

local step = tl.jit(function(state, batch, rate)
  local moved = state[AWKWARD] + rate * batch * tl.random.normal { 5, 7 }
  return { [AWKWARD] = moved, half = state.half * 2 }, { total = moved:sum(), rows = moved:sum(1) }
end, { donate = { 0 } })

tl.random.seed(1)
local state = {
  [AWKWARD] = tl.random.normal({ 5, 7 }, { attr = mesh:spec("x,y") }),
  half = tl.random.normal({ 4 }, { dtype = "bf16", attr = mesh:spec("y*x") }),
}
local batches, rate = tl.random.normal({ STEPS, 5, 7 }, { attr = mesh:spec("-,y,x") }), tl.tensor(0.5)

if not totals then
  local file = assert(io.open(folder .. "step.mlir", "wb"))
  assert(file:write(tl.trace(step, state, batches[0], rate):stablehlo()))
  assert(file:close())
  tl.save(folder .. "state.safetensors", { state, random = tl.random.state() })
  tl.save(folder .. "batches.safetensors", { [2] = batches })
  tl.save(folder .. "fixed.safetensors", { [3] = rate })
  tl.save(folder .. "wrong.safetensors", { [3] = tl.arange(2) })
  return
end

require("tl.test").case("walk", function(t)
  local want, last, near = {}, nil, { atol = 1e-5 }
  for i = 1, STEPS do
    state, last = step(state, batches[i - 1], rate)
    want[i] = last.total:item()
  end
  t:close(totals, want, near)
  t:close(tl.load(folder .. "last.safetensors"), tl.tree.flatten { [2] = last }, near)
  local saved = tl.load(folder .. "state.safetensors")
  t:close(saved["0." .. AWKWARD], state[AWKWARD], near)
  t:equal({ saved["0.half"], saved.random }, { state.half, tl.random.state() })
end)
