-- A layer of the first transformer and of BERT, whose norms come after each sum: x = norm(x + sublayer(x)).

---@param parts { attention: Block, attention_norm: Block, mlp: Block, mlp_norm: Block }
---@return Block
return function(parts)
  local function sublayer(key, p, x, pass)
    local hooks, norm = pass.hooks, key .. "_norm"
    local output = hooks.residual(parts[key].forward(p[key], hooks.layer_input(x), pass))
    return parts[norm].forward(p[norm], x + hooks.dropout(output), pass)
  end

  local function forward(p, x, pass)
    x = sublayer("attention", p, x, pass)
    return sublayer("mlp", p, x, pass)
  end

  return { parts = parts, forward = forward }
end
