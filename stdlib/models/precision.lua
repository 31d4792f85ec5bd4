-- Gates, decays and scores need more than the 16 bits that a model may have.
local precision = {}

---@param dtype string
---@return string dtype f32, or f64 for f64
function precision.wide(dtype) return dtype == "f64" and "f64" or "f32" end

---@param x Tensor
---@return Tensor x in at least 32 bits
function precision.widened(x) return x:cast(precision.wide(x:dtype())) end

return precision
