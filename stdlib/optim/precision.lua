-- Keeps an optimiser's arithmetic in at least f32, whatever the weights are.
--
-- A bf16 weight of 1 has no neighbour nearer than 0.996, so a step of 0.001 would round away every time. So the state
-- has an f32 master copy of each narrower weight: the steps add up in that, and the weight is the copy, rounded.
local tl, host = ...
local widen = host.load("common/widening").widen
local precision = {}

local function is_narrow(x)
  local dtype = x:dtype()
  return dtype ~= "f32" and dtype ~= "f64"
end

---The master weights to keep: those of `weights` whose parameter is narrow. It is nil if none is.
---@param params table|Tensor
---@param weights table|Tensor the same tree, in full precision
---@return table|Tensor|nil
function precision.master_weights(params, weights)
  local any_narrow = false
  local masters = tl.tree.map(function(param, weight)
    if not is_narrow(param) then return nil end
    any_narrow = true
    return weight
  end, params, weights)
  if any_narrow then return masters end
end

---The parameters in full precision. An element of a master copy counts only while it still rounds to the parameter's.
---If it does not, the caller has changed that since the last step, and the caller's value stands.
---
---With the masters {0.999, 0.999}, the bf16 parameter {1, 0} gives {0.999, 0}.
---@param params table|Tensor
---@param masters table<string, Tensor> by path. A parameter that has none starts from its own value
---@return table|Tensor
function precision.full_weights(params, masters)
  return tl.tree.map_with_path(function(path, param)
    local master, own = masters[path], widen(param)
    if master == nil or not is_narrow(param) then return own end
    local unchanged = master:cast(param:dtype()):eq(param)
    return tl.where(unchanged, master, own)
  end, params)
end

return precision
