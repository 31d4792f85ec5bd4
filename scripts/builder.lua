-- Builds a computation op by op, computes its constant part at once, and runs the rest on a GPU.
local client = tl.client { backend = "gpu" }
local b = client:builder("affine")

local bias = b:parameter(1, { 2 }, "f32", "bias")
local x = b:parameter(0, { 2 }, "f32", "x")
local weights = b:constant { { 1, 2 }, { 3, 4 } } * 10
local y = weights:matmul(x) + bias
assert(b:is_constant(weights) and not b:is_constant(y))

local by_columns = b:compute_constant(weights, { layout = { 0, 1 } })
print("stored by columns: " .. table.concat(by_columns:storage(), " "))

local affine = b:build(y)
print(affine)

-- A tensor is never moved silently.
local on_host = by_columns[0]
print(select(2, pcall(client.execute, client, affine, { on_host, on_host })))

local on_gpu = on_host:to("gpu:0")
local result = client:transfer(client:execute(affine, { on_gpu, on_gpu }))
print(result)
assert(tl.allclose(result, { 510, 1120 }))
