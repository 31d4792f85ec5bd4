-- The recurrence of Mamba-2 (Dao and Gu 2024) and of gated delta nets (Yang et al. 2024). Each head has a matrix S,
-- which every token decays, adds to and then reads:
--
--   S = decay S + k' u        output = q S
--
-- Mamba-2 writes the value itself, u = v. The delta rule writes a correction, u = beta (v - k decay S).
--
-- Within a chunk of tokens this is a masked attention, made of matmuls, so only the states between chunks are computed
-- one after another. A chunk of one token, as in decoding, is the recurrence as it stands.
local tl, host = ...
local precision, sequence = host.load("models/precision"), host.load("models/sequence")
local linear_attention = {}

-- From [batch, seq, groups, heads, dim] to [chunks, batch, groups, heads, size, dim], and back.
local function in_chunks(x, size) return sequence.chunks(x, size):transpose { 0, 1, 3, 4, 2, 5 } end
local function in_sequence(x, seq) return sequence.unchunked(x:transpose { 0, 1, 4, 2, 3, 5 }, seq) end

local function transposed(x) return x:transpose { 0, 1, 2, 3, 5, 4 } end

-- The inverse of 1 + the part of `a` below its diagonal. The inverses of the diagonal blocks of one size give those of
-- twice that size. The shorter series 1 - a + a^2 - ... would cancel catastrophically where keys are alike.
local function unit_triangular_inverse(a)
  local size = a:size(-1)
  local function between_blocks(width)
    local block = tl.arange(size):floor_div(width)
    local row, column = block:unsqueeze(1), block:unsqueeze(0)
    return tl.where(row:eq(column + 1):logical_and((column % 2):eq(0)), a, 0)
  end
  local inverse, width = tl.eye(size, size, a:dtype()) - between_blocks(1), 2
  while width < size do
    inverse = inverse - inverse:matmul(between_blocks(width)):matmul(inverse)
    width = 2 * width
  end
  return inverse
end

local function chunked(inputs, size)
  local dtype, seq = inputs.v:dtype(), inputs.v:size(1)
  -- As in fused kernels, products take the model's dtype, and sums, decays and the state have 32 bits.
  local function product(a, b) return tl.matmul(a:cast(dtype), b:cast(dtype), { dtype = precision.wide(dtype) }) end
  local q, k, v = in_chunks(inputs.q, size), in_chunks(inputs.k, size), in_chunks(inputs.v, size)

  local log_decay = in_chunks(inputs.log_decay, size):cumsum(-2)
  local log_decay_of_chunk = log_decay:slice(-2, -1)
  local is_earlier = tl.arange(size):unsqueeze(1):ge(tl.arange(size))
  local decay_between = tl.where(is_earlier, log_decay - transposed(log_decay), -math.huge):exp()
  local decay_from_start, decay_to_end = log_decay:exp(), (log_decay_of_chunk - log_decay):exp()

  local chunks = { values = v, keys = transposed(k * decay_to_end):cast(dtype), decay = log_decay_of_chunk:exp() }
  if inputs.beta then
    -- Each correction depends on the earlier ones of its chunk, which is a triangular system of equations.
    local beta = in_chunks(inputs.beta, size)
    local solver = unit_triangular_inverse(product(k, transposed(k)) * decay_between * beta) * transposed(beta)
    chunks.values = product(solver, v)
    chunks.lookups = product(solver * transposed(decay_from_start), k):cast(dtype)
  end

  local last_state, steps = tl.scan(function(state, chunk)
    local written = chunk.lookups and chunk.values - product(chunk.lookups, state) or chunk.values
    local next_state = state * chunk.decay + product(chunk.keys, written)
    return next_state, { state = state:cast(dtype), written = written:cast(dtype) }
  end, inputs.state, chunks)

  local from_earlier_chunks = product(q, steps.state) * decay_from_start
  local from_own_chunk = product(product(q, transposed(k)) * decay_between, steps.written)
  return in_sequence((from_earlier_chunks + from_own_chunk):cast(dtype), seq), last_state
end

---The heads of a group share their queries and keys.
---@class LinearAttentionInputs
---@field q Tensor [batch, seq, groups, 1, key_dim]
---@field k Tensor [batch, seq, groups, 1, key_dim]
---@field v Tensor [batch, seq, groups, heads, value_dim]
---@field log_decay Tensor [batch, seq, groups, heads, 1], in at least 32 bits
---@field beta? Tensor The same shape. It selects the delta rule.

---Runs the recurrence on from the cache's `state`, and leaves the new one there.
---@param inputs LinearAttentionInputs
---@param pass Pass
---@param chunk integer tokens
---@return Tensor outputs with the shape of v
function linear_attention.run(inputs, pass, chunk)
  local batch, seq, groups, heads, value_dim = unpack(inputs.v:shape())
  local own = {}
  for key, x in pairs(inputs) do
    -- Padding writes nothing and decays nothing.
    own[key] = pass.cache and pass.mask and tl.where(pass.mask:reshape { batch, seq, 1, 1, 1 }, x, 0) or x
  end
  local state_shape = { batch, groups, heads, inputs.k:size(-1), value_dim }
  own.state = pass.cache and pass.cache.state or tl.zeros(state_shape, precision.wide(inputs.v:dtype()))

  -- The backward pass computes the chunks again, and does not keep a score for each pair of their tokens.
  local outputs, state = tl.checkpoint(chunked)(own, math.min(chunk, seq))
  if pass.cache then pass.cache.state = state end
  return outputs
end

---A block's `cache`, with the key `state`.
---@param shape integer[] groups, heads in a group, key_dim and value_dim
---@return fun(batch: integer, length: integer, dtype: string): table
function linear_attention.cache(shape)
  return function(batch, _, dtype) return { state = tl.abstract({ batch, unpack(shape) }, precision.wide(dtype)) } end
end

return linear_attention
