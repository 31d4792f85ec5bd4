-- A transformer layer: attention and then an MLP, each of which adds to the residual stream.
local tl = ...

local from_stream = tl.scope("residual", function(x, pass) return pass.hooks.layer_input(x) end)
local to_stream = tl.scope("residual", function(output, pass) return pass.hooks.residual(output) end)
local add = tl.scope("residual", function(x, output, pass) return x + pass.hooks.dropout(output) end)

---Any may be missing. `attention` is whatever mixes the tokens, and `mlp` whatever takes them one by one.
---@class LayerParts
---@field attention_norm? Block On the input of the attention.
---@field attention? Block
---@field attention_post_norm? Block On its output, before that is added.
---@field mlp_norm? Block
---@field mlp? Block
---@field mlp_post_norm? Block

---@param parts LayerParts
---@return Block
return function(parts)
  local function through(key, p, x, pass)
    if not parts[key] then return x end
    return parts[key].forward(p[key], x, pass)
  end

  local function sublayer(key, p, x, pass)
    if not parts[key] then return x end
    local input = through(key .. "_norm", p, x, pass)
    if not parts[key].gathers_input then input = from_stream(input, pass) end
    local output = to_stream(through(key, p, input, pass), pass)
    return add(x, through(key .. "_post_norm", p, output, pass), pass)
  end

  local function forward(p, x, pass)
    x = sublayer("attention", p, x, pass)
    return sublayer("mlp", p, x, pass)
  end

  return { parts = parts, forward = forward }
end
