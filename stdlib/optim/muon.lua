-- What Muon does to a matrix. The method and its coefficients are from Jordan et al., "Muon: An optimizer for hidden
-- layers in neural networks" (2024), and the scale from Liu et al., "Muon is Scalable for LLM Training" (2025).
local tl, host = ...
local helpers = host.load("common/helpers")
local muon = {}

-- The keys of what is no hidden layer's matrix, though it may have several axes.
local NOT_HIDDEN = { "embed", "%.tokens%.", "%.positions%.", "[._]head%.", "%.b%.$", "bias%.$", "%.scale%.$" }

-- How many leading axes count matrices: those of a stack of layers, as plans and pipelines keep them, and of experts.
local function stack_axes(path)
  local keys = "." .. path .. "."
  local has_layers = helpers.is_stack(path) or path == "layers" or keys:find("^%.rounds%.%d+%.")
  local has_experts = keys:find("%.experts%.") and not keys:find("%.experts%.%d")
  return (has_layers and 1 or 0) + (has_experts and 1 or 0)
end

---Whether a parameter has two axes or more, besides those of a stack.
---@param path string
---@param param Tensor
---@return boolean
function muon.is_matrix(path, param) return param:rank() - stack_axes(path) >= 2 end

---Whether its path suggests that a matrix is a hidden layer's.
---@param path string
---@return boolean
function muon.is_hidden(path)
  local keys = "." .. path .. "."
  for _, pattern in ipairs(NOT_HIDDEN) do
    if keys:find(pattern) then return false end
  end
  return not helpers.is_frozen(path)
end

-- The shape of a parameter as matrices. Its first axis is the rows and the rest are the columns, as for a kernel
-- [filters, channels, height, width]. The exception is a weight that starts with [heads, head_dim].
local function matrix_shape(path, param)
  local shape, stacked, keys = param:shape(), stack_axes(path), "." .. path
  local starts_with_heads = keys:find("%.o%.w$") or keys:find("%.weight$") and not keys:find("%.o%.weight$")
  local last_row_axis = stacked + (starts_with_heads and #shape - stacked == 3 and 2 or 1)
  local matrices = { unpack(shape, 1, stacked) }
  table.insert(matrices, helpers.product { unpack(shape, stacked + 1, last_row_axis) })
  table.insert(matrices, helpers.product { unpack(shape, last_row_axis + 1) })
  return matrices
end

-- Takes every singular value to about 1, by five Newton-Schulz iterations of a quintic.
local function orthogonalised(x)
  local a, b, c = 3.4445, -4.7750, 2.0315
  local is_tall = x:size(-2) > x:size(-1)
  x = x / (x * x):sum({ -2, -1 }, { keepdims = true }):sqrt():maximum(1e-7)
  for _ = 1, 5 do
    local gram = tl.einsum(is_tall and "...ki,...kj->...ij" or "...ik,...jk->...ij", x, x) -- The smaller of the two.
    local polynomial = b * gram + c * gram:matmul(gram)
    x = a * x + (is_tall and x:matmul(polynomial) or polynomial:matmul(x))
  end
  return x
end

---The step for a momentum. Its root mean square is about 0.2, as AdamW's is, so one learning rate serves both.
---@param path string
---@param momentum Tensor
---@return Tensor
function muon.direction(path, momentum)
  local matrices = momentum:reshape(matrix_shape(path, momentum))
  local scale = 0.2 * math.sqrt(math.max(matrices:size(-2), matrices:size(-1)))
  return (scale * orthogonalised(matrices)):reshape(momentum:shape())
end

return muon
