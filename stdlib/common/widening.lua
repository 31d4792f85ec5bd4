-- Sums, gates, decays and an optimiser's steps need more than the 16 bits that a model may have.
local widening = {}

---@param dtype string
---@return string dtype f32, or f64 for f64
function widening.wide_dtype(dtype) return dtype == "f64" and "f64" or "f32" end

---@param x Tensor
---@return Tensor x in at least 32 bits
function widening.widen(x)
  local wide = widening.wide_dtype(x:dtype())
  return x:dtype() == wide and x or x:cast(wide)
end

return widening
