-- Blocks that run one after another.

---@param steps { [1]: string, [2]: Block }[] each block, after its key in the parameters
---@return Block
return function(steps)
  local parts = {}
  for _, step in ipairs(steps) do parts[step[1]] = step[2] end

  local function forward(p, x, pass)
    for _, step in ipairs(steps) do x = step[2].forward(p[step[1]], x, pass) end
    return x
  end

  return { parts = parts, forward = forward }
end
