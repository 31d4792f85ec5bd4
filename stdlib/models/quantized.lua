-- What blocks do with a quantised matrix: a table of the `codes` and `scales` that `tl.quantize` gives. It is always
-- [outputs, inputs], whichever order the checkpoint had, and zeros pad both sides.
local tl = ...
local quantized = {}

local PANEL = 16

---@class QuantizedMatrix
---@field codes Tensor
---@field scales Tensor

---@param matrix Tensor|QuantizedMatrix
---@return boolean
function quantized.is(matrix) return type(matrix) == "table" end

local function without_padding(y, size) return y:size(-1) == size and y or y:slice(-1, 0, size) end

---@param x Tensor [..., inputs]
---@param matrix QuantizedMatrix
---@param outputs integer
---@param groups? Tensor which matrix of a stack each row takes
---@param precision? string as `tl.matmul` takes it
---@return Tensor [..., outputs]
function quantized.product(x, matrix, outputs, groups, precision)
  local y = tl.quantized_matmul(x, matrix.codes, matrix.scales, { groups = groups, precision = precision })
  return without_padding(y, outputs)
end

---Some rows of a table of embeddings. Only those are unpacked, each as a panel of one output.
---@param matrix QuantizedMatrix
---@param ids Tensor [batch, seq]
---@param vocab integer
---@param width integer
---@return Tensor f32 [batch, seq, width]
function quantized.rows(matrix, ids, vocab, width)
  local problem = ("an id is out of range for a vocabulary of %d"):format(vocab)
  ids = tl.check(ids, ids:ge(0):logical_and(ids:lt(vocab)), problem):cast("i32")
  local panels = ids:floor_div(PANEL)
  local function of_rows(x)
    local in_panel = ids % PANEL
    for _ = 2, x:rank() do in_panel = in_panel:unsqueeze(-1) end
    return x:take(panels, 0):take_along(in_panel, -1)
  end
  return without_padding(tl.dequantize(of_rows(matrix.codes), of_rows(matrix.scales)), width)
end

return quantized
