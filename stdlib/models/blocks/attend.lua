-- What all kinds of attention share: the cache of keys and values, and the hiding of padding.
local tl, host = ...
local merged = host.load("common/helpers").merged
local attend = {}

---From [batch, seq, heads, dim], as projections give it, to [batch, heads, seq, dim], or back.
---@param x Tensor
---@return Tensor
function attend.swap_seq_and_heads(x) return x:transpose { 0, 2, 1, 3 } end

---A block's `cache`, with the keys `k` and `v`.
---@param kv_heads integer
---@param key_dim integer
---@param value_dim? integer
---@return fun(batch: integer, length: integer, dtype: string): table
function attend.cache(kv_heads, key_dim, value_dim)
  return function(batch, length, dtype)
    return {
      k = tl.abstract({ batch, kv_heads, length, key_dim }, dtype),
      v = tl.abstract({ batch, kv_heads, length, value_dim or key_dim }, dtype),
    }
  end
end

---Writes the new positions after those that a tensor of the cache has, and returns all of it. Without a cache it
---returns them alone. What padding writes is hidden by causality, until real tokens overwrite it.
---@param pass Pass
---@param key string
---@param x Tensor [batch, heads, seq, dim]
---@return Tensor
function attend.append(pass, key, x)
  if not pass.cache then return x end
  local past = pass.cache[key]
  if pass.hooks.append then
    pass.cache[key] = pass.hooks.append(past, x)
  elseif pass.start:rank() == 0 then
    pass.cache[key] = past:update_slice(x, { 0, 0, pass.start, 0 })
  else
    local slots = pass.positions:unsqueeze(1):unsqueeze(-1):broadcast_to(x:shape())
    pass.cache[key] = past:put_along(slots, x, 2)
  end
  return pass.cache[key]
end

---Attention over keys and values as `append` gives them.
---@param q Tensor [batch, heads, seq, dim]
---@param k Tensor
---@param v Tensor
---@param pass Pass
---@param options table those of `tl.attention`, but causal by default
---@return Tensor
function attend.over(q, k, v, pass, options)
  options = merged({ causal = true }, options)
  if pass.bidirectional and options.causal then
    options.causal = false
    options.window = options.window and options.window + 1 -- Transformers then sees that far on either side.
  end
  if pass.start then options.lengths = pass.start + q:size(2) end
  if pass.mask and not options.causal then
    local is_real = pass.mask:unsqueeze(1):unsqueeze(1)
    options.mask = options.mask and options.mask:logical_and(is_real) or is_real
  end
  return pass.hooks.attention(q, k, v, options)
end

---Attention over the new keys and values, and those in the cache.
---@param q Tensor [batch, heads, seq, dim]
---@param k Tensor
---@param v Tensor
---@param pass Pass
---@param options table
---@return Tensor
function attend.run(q, k, v, pass, options)
  return attend.over(q, attend.append(pass, "k", k), attend.append(pass, "v", v), pass, options)
end

---The keys that an indexer has chosen, as a mask.
---@param chosen Tensor [batch, seq, keep]
---@param keys integer
---@return Tensor [batch, seq, keys]
function attend.mask_of(chosen, keys)
  local none = tl.zeros({ chosen:size(0), chosen:size(1), keys }, "bool")
  return none:put_along(chosen, tl.ones(chosen:shape(), "bool"), -1)
end

---Why tensor parallelism cannot split some heads, if it cannot. With grouped queries, a device must have whole groups
---or an equal part of one.
---@param heads integer
---@param kv_heads integer
---@param tp integer
---@return string?
function attend.split_problem(heads, kv_heads, tp)
  local respects_groups = heads % tp == 0 and (kv_heads % tp == 0 or tp % kv_heads == 0)
  if tp > heads or kv_heads < heads and not respects_groups then
    local problem = "tp (%d) cannot split %d heads with %d of keys and values; set tp to a divisor of %d"
    return problem:format(tp, heads, kv_heads, kv_heads)
  end
end

---At least how many keys a causal query sees, on average. Of 8 positions that is 4, or 3 with a window of 4.
---@param seq integer
---@param options { window: integer?, chunk: integer? }
---@return number
function attend.mean_keys_seen(seq, options)
  local chunk = math.min(options.chunk or seq, seq)
  local window = math.min(options.window or chunk, chunk)
  local in_whole_chunks = 1 - seq % chunk / seq
  return in_whole_chunks * (window - window ^ 2 / (2 * chunk))
end

return attend
