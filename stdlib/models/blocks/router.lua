-- Chooses each token's experts by a softmax over all of them.
local tl, host = ...
local linear = host.load("models/blocks/linear")

---@class RouterOptions
---@field name? string|string[] "gate" by default.
---@field hidden integer
---@field experts integer
---@field per_token integer
---@field normalize? boolean True by default: the weights of the chosen experts add up to 1.
---@field bias? boolean

---Its forward pass gives the weights and the numbers of the chosen experts, both [batch, seq, per_token].
---@param options RouterOptions
---@return Block
return function(options)
  local scores = linear { inputs = options.hidden, outputs = options.experts, bias = options.bias, exact = true }

  local function forward(p, x, pass)
    local logits = scores.forward(p, x, pass)
    local largest, chosen = tl.topk(logits, options.per_token)
    if options.normalize ~= false then return largest:softmax(), chosen end
    return logits:softmax():take_along(chosen, -1), chosen
  end

  return { name = options.name or "gate", parts = scores.parts, forward = tl.scope("router", forward) }
end
