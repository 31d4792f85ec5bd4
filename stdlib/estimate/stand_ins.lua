-- Frameworks run sparse and linear attention as fused kernels, which tlua has no ops for. The blocks' own formulas give
-- the right values, but would store every score and cost many times as much. These hooks have the arithmetic and the
-- memory traffic of the fused kernels instead. Only the shapes of their results are right, so they are never run.
local tl, host = ...
local sequence = host.load("models/sequence")
local stand_ins = {}

---What an indexer's fused kernel costs: the scores of an attention over the keys that a query sees, which are half of
---them on average. They never reach memory.
---@param queries { q: Tensor, weights: Tensor } [batch, seq, heads, dim] and [batch, seq, heads]
---@param keys Tensor [batch, keys, dim]
---@param keep integer
---@return Tensor chosen [batch, seq, keep]
function stand_ins.best_keys(queries, keys, keep)
  local seen = keys:slice(1, 0, math.ceil(keys:size(1) / 2)):unsqueeze(1)
  local by_head = tl.attention(queries.q:transpose { 0, 2, 1, 3 }, seen, seen:slice(-1, 0, 1))
  local score = (by_head:squeeze(-1):transpose { 0, 2, 1 } * queries.weights):sum(-1, { keepdims = true })
  return score:cast("i32") + tl.arange(keep):cast("i32")
end

---What an attention over some `chosen` keys costs: that over a window of as many, beside any that it has already.
---@param attention fun(q: Tensor, k: Tensor, v: Tensor, options: table): Tensor
---@return fun(q: Tensor, k: Tensor, v: Tensor, options: table): Tensor
function stand_ins.sparse_attention(attention)
  return function(q, k, v, options)
    local chosen = options.chosen
    local has_keys = chosen:max(-1, { keepdims = true }):ge(0):unsqueeze(1) -- Without a use, the indexer would not run.
    local window = (options.window or 0) + chosen:size(2)
    local windowed = { causal = true, window = window, scale = options.scale, sinks = options.sinks }
    return attention(tl.where(has_keys, q, 0), k, v, windowed)
  end
end

---What the chunked kernels of Mamba-2 and of the delta rule cost: an attention within each chunk, and a state for each
---that is written, carried forward and read. The delta rule does the first and the last once more, for its corrections.
---@param inputs LinearAttentionInputs
---@param size integer of a chunk
---@return Tensor
function stand_ins.recurrence(inputs, size)
  local batch, seq, groups = unpack(inputs.v:shape())
  local dtype, chunks = inputs.v:dtype(), math.ceil(seq / size)
  local function by_group(x) return x:cast(dtype):reshape { batch, seq, groups, -1 } end
  local function in_chunks(x)
    return sequence.padded(x, 0, chunks * size - seq):reshape { batch, chunks, size, groups, -1 }
  end
  local function within_chunks(queries, keys, values)
    local function swapped(x) return x:transpose { 0, 2, 1, 3 } end
    return swapped(tl.attention(swapped(queries), swapped(keys), swapped(values), { causal = true, chunk = size }))
  end
  local function read(queries, states)
    local found = tl.einsum("bncgk,bngkv->bncgv", in_chunks(queries), states)
    return found:reshape { batch, chunks * size, groups, -1 }:slice(1, 0, seq)
  end

  local q, k = by_group(inputs.q), by_group(inputs.k)
  local values = by_group(inputs.v * (inputs.log_decay * (inputs.beta or 1)):cast(dtype))
  if inputs.beta then values = within_chunks(k, k, values) end
  local states = tl.einsum("bncgk,bncgv->bngkv", in_chunks(k), in_chunks(values)):cumsum(1)
  if inputs.beta then values = values + read(k, states) end
  return (read(q, states) + within_chunks(q, k, values)):reshape(inputs.v:shape())
end

return stand_ins
