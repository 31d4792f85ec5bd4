-- Keeps an embedding table on the host and the rest of a model on a GPU.
-- Only the rows in use cross over.
tl.use_backend("gpu")

local function loss(params, ids)
  local rows = tl.on_device(params.embedding:take(ids, 0), "cpu:0")
  return (rows:matmul(params.w) ^ 2):mean()
end
local step = tl.jit(tl.grad(loss))

-- With abstract arguments, the planner chooses their devices. They count in the order of a tree.
local sizes = { embedding = tl.abstract { 1000, 16 }, w = tl.abstract { 16, 4 } }
local placement = tl.trace(step, sizes, tl.abstract({ 8 }, "i32")):placement()
print("embedding, w and ids go on " .. table.concat(placement.parameters, ", "))
for _, copy in ipairs(placement.copies) do print(("%s copies %s to %s"):format(copy.where, copy.from, copy.to)) end

local params = { embedding = tl.random.normal { 1000, 16 }:to("cpu:0"), w = tl.random.normal { 16, 4 } }
local ids = tl.random.randint({ 8 }, 0, 1000):to("cpu:0")
local grads = step(params, ids)
assert(grads.embedding:device() == "cpu:0" and grads.w:device() == "gpu:0")
print(tl.simulate(step, params, ids))
