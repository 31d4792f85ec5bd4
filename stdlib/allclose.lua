-- Compares tensors within a tolerance.
local tl, host = ...
local check = host.load("arguments/check")

local TOLERANCES = { rtol = check.non_negative, atol = check.non_negative }

local function on_host(x) return tl.tensor(x, "f64"):to("cpu:0") end

---Whether each element of `a` is within `atol + rtol * abs(b)` of `b`, after broadcasting. NaN is close to nothing.
---@param a Tensor|number|table
---@param b Tensor|number|table
---@param options? { rtol: number?, atol: number? } 1e-5 and 1e-8 by default
---@return boolean
local function allclose(a, b, options)
  options = check.options("allclose", options, { rtol = 1e-5, atol = 1e-8 }, TOLERANCES)
  a, b = on_host(a), on_host(b)
  local tolerance = options.atol + options.rtol * b:abs()
  local near = (a - b):abs():le(tolerance):logical_and(b:isfinite())
  return near:logical_or(a:eq(b)):all():item() -- An infinity is close only to itself.
end

return allclose
