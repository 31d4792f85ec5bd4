-- One LoRA adapter (Hu et al. 2021). The parameters of a matrix may also have `lora_a`, [rank, inputs], and `lora_b`,
-- [outputs, rank], whose product is added to it. Those of experts have a first axis of experts.
local tl, host = ...
local quantized = host.load("models/quantized")
local adapter = {}

---The matrix of some parameters, with any adapter added.
---@param p { weight: Tensor?, w: Tensor?, lora_a: Tensor?, lora_b: Tensor? }
---@return Tensor
function adapter.matrix(p)
  local matrix = p.weight or p.w
  if not p.lora_a then return matrix end
  if quantized.is(matrix) then
    host.fail("lora.merge", "quantised weights would round an adapter away. Keep it attached and save it with "
      .. "lora.save, or merge it into the model loaded without quantize")
  end
  local change = tl.einsum(p.weight and "...or,...ri->...oi" or "...or,...ri->...io", p.lora_b, p.lora_a)
  local sum = (matrix + change:reshape(matrix:shape())):cast(matrix:dtype())
  local layout = matrix:dist_attr()
  return layout and sum:shard(layout) or sum
end

---A model's parameters with every adapter added to its matrix, and gone.
---@param params table
---@return table
function adapter.merged(params)
  local merged = {}
  for key, part in pairs(params) do merged[key] = type(part) == "table" and adapter.merged(part) or part end
  if params.lora_a then
    merged[params.weight and "weight" or "w"] = adapter.matrix(params)
    merged.lora_a, merged.lora_b = nil, nil
  end
  return merged
end

return adapter
