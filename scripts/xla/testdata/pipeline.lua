-- Exports the step of a pipeline to a folder, trains it here too, and prints those losses as JSON.
local folder, name = ...
local pipe, params, batch = dofile("../../tests/exported_pipelines.lua")[name]()
local opt = tl.optim.adamw { lr = 0.01 }
local state, step = pipe:state(opt:init(params)), pipe:step(opt)

local file = assert(io.open(folder .. "/step.mlir", "wb"))
assert(file:write(tl.trace(step, params, state, batch):stablehlo()))
assert(file:close())
tl.save(folder .. "/state.safetensors", { params, state })
tl.save(folder .. "/batch.safetensors", { [3] = batch })

local losses = {}
for i = 1, 4 do
  params, state, losses[i] = step(params, state, batch)
  losses[i] = losses[i]:item()
end
print(tl.json.encode(losses))
