-- DeepSeek-V4's compression of a sequence. Every `rate` tokens become one entry: a mean of their vectors, with learned
-- weights for each element. An entry has the position of its first token.
local tl, host = ...
local attend, linear = host.load("models/blocks/attend"), host.load("models/blocks/linear")
local norm, merged = host.load("models/blocks/norm"), host.load("common/helpers").merged
local widening, sequence = host.load("common/widening"), host.load("models/sequence")

---@class CompressorOptions
---@field hidden integer
---@field dim integer
---@field rate integer
---@field overlaps? boolean An entry also takes in the `rate` tokens before its own, through a second projection.
---@field rotary Block
---@field eps number
---@field key string Of the entries in the cache.

---Its forward pass gives all entries so far, [batch, 1, entries, dim]. The last may be unfinished, so a token at
---position p may see only the first (p + 1) // rate.
---@param options CompressorOptions
---@return Block
return function(options)
  local rate, dim, tail_key = options.rate, options.dim, options.key .. "_tail"
  local sides = options.overlaps and 2 or 1
  local span = sides * rate
  local parts = {
    value = linear { name = "wkv", inputs = options.hidden, outputs = sides * dim },
    gate = linear { name = "wgate", inputs = options.hidden, outputs = sides * dim },
    gate_bias = { name = "ape", shape = { rate, sides * dim }, init = tl.nn.init.constant(0) },
    norm = norm { name = "norm", width = dim, eps = options.eps },
  }

  -- From [..., span, sides * dim] to [..., span, dim]: earlier tokens give their first half, and the rest the other.
  local function own_halves(x)
    if not options.overlaps then return x end
    return tl.concat({ x:slice(-2, 0, rate):slice(-1, 0, dim), x:slice(-2, rate):slice(-1, dim) }, -2)
  end

  local function forward(p, x, pass)
    local batch, count = x:size(0), math.ceil(x:size(1) / rate)
    local new = tl.concat({ parts.value.forward(p.value, x, pass), parts.gate.forward(p.gate, x, pass) }, -1)
    local recent = sequence.with_past(pass, tail_key, new, span - 1)

    -- The entries that these tokens may finish, and the positions that each is made of.
    local start = pass.positions:slice(1, 0, 1)
    local entries = start:floor_div(rate) + tl.arange(count)
    local positions = ((entries + 1) * rate - span):unsqueeze(-1) + tl.arange(span)
    local places = (positions:reshape { -1, count * span } - start + span - 1):minimum(recent:size(1) - 1)
    local values, gates = unpack(sequence.at(recent, places):reshape { batch, count, span, -1 }:split(2, -1))

    local logits = own_halves(widening.widen(gates) + p.gate_bias:tile { sides, 1 })
    local weights = tl.where(positions:ge(0):unsqueeze(-1), logits, -math.huge):softmax(2)
    local pooled = parts.norm.forward(p.norm, (own_halves(values) * weights):sum(2):cast(x:dtype()), pass)
    local rotated = options.rotary.forward(nil, pooled:unsqueeze(1), merged(pass, { positions = entries * rate }))
    local slots = merged(pass, { start = pass.start and pass.start:floor_div(rate), positions = entries })
    return attend.append(slots, options.key, rotated)
  end

  local function cache(batch, length, dtype)
    return {
      [options.key] = tl.abstract({ batch, 1, math.ceil(length / rate), dim }, dtype),
      [tail_key] = tl.abstract({ batch, span - 1, 2 * sides * dim }, dtype),
    }
  end

  return { name = "compressor", parts = parts, forward = tl.scope("compressor", forward), cache = cache }
end
