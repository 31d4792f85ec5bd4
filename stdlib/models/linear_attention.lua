-- The recurrence of Mamba-2 (Dao and Gu 2024) and of gated delta nets (Yang et al. 2024). Each head has a matrix S,
-- which every token decays, adds to and then reads:
--
--   S = decay S + k' u        output = q S
--
-- Mamba-2 writes the value itself, u = v. The delta rule writes a correction, u = beta (v - k decay S).
--
-- Within a chunk of tokens this is a masked attention, made of matmuls, and a scan carries the state between chunks.
-- A chunk of one token, as in decoding, is the recurrence as it stands.
local tl, host = ...
local widening, sequence = host.load("common/widening"), host.load("models/sequence")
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

---What each of some chunks does to the state: S becomes decay S + mix S + added.
---@class StateSteps
---@field decay Tensor [chunks, ..., 1, 1]
---@field mix? Tensor [chunks, ..., key_dim, key_dim]. Only the delta rule has it.
---@field added Tensor [chunks, ..., key_dim, value_dim]

local function applied(steps, states, product)
  local after = steps.decay * states + steps.added
  return steps.mix and after + product(steps.mix, states) or after
end

local function composed(first, second, product)
  return {
    decay = second.decay * first.decay,
    mix = first.mix and second.decay * first.mix + second.mix * first.decay + product(second.mix, first.mix),
    added = applied(second, first.added, product),
  }
end

-- The state at the start of each chunk, by a parallel scan. The steps of neighbours are composed, which gives the
-- states of the even chunks from a problem of half the size, and one more step gives those of the odd ones.
local function states_before(steps, state, product)
  local count = steps.decay:size(0)
  if count == 1 then return state:unsqueeze(0) end
  local function every_other(first)
    return tl.tree.map(function(x)
      local in_pairs = count % 2 == 0 and x or tl.concat { x, x:slice(0, -1) } -- The copy only fills the last pair.
      return in_pairs:slice(0, first, nil, 2)
    end, steps)
  end
  local even = every_other(0)
  local of_even = states_before(composed(even, every_other(1), product), state, product)
  local of_odd = applied(even, of_even, product)
  return tl.stack({ of_even, of_odd }, 1):reshape { -1, unpack(state:shape()) }:slice(0, 0, count)
end

local function chunked(inputs, size)
  local dtype, seq = inputs.v:dtype(), inputs.v:size(1)
  -- As in fused kernels, products take the model's dtype, and sums, decays and the state have 32 bits.
  local wide = { dtype = widening.wide_dtype(dtype) }
  local function product(a, b) return tl.matmul(a:cast(dtype), b:cast(dtype), wide) end
  local q, k, v = in_chunks(inputs.q, size), in_chunks(inputs.k, size), in_chunks(inputs.v, size)

  local log_decay = in_chunks(inputs.log_decay, size):cumsum(-2)
  local log_decay_of_chunk = log_decay:slice(-2, -1)
  local is_earlier = tl.arange(size):unsqueeze(1):ge(tl.arange(size))
  local decay_between = tl.where(is_earlier, log_decay - transposed(log_decay), -math.huge):exp()
  local decay_from_start, decay_of_chunk = log_decay:exp(), log_decay_of_chunk:exp()
  local keys_at_end = transposed(k * (log_decay_of_chunk - log_decay):exp())

  -- What a chunk writes is `values + lookups S`, for the state S at its start.
  local values, lookups = v, nil
  if inputs.beta then
    -- Each correction depends on the earlier ones of its chunk, which is a triangular system of equations.
    local beta = in_chunks(inputs.beta, size)
    local solver = unit_triangular_inverse(product(k, transposed(k)) * decay_between * beta) * transposed(beta)
    values, lookups = product(solver, v), product(-solver * transposed(decay_from_start), k)
  end
  local states = states_before({
    decay = decay_of_chunk, mix = lookups and product(keys_at_end, lookups), added = product(keys_at_end, values),
  }, inputs.state, product)
  local written = lookups and values + product(lookups, states) or values

  local from_earlier_chunks = product(q, states) * decay_from_start
  local from_own_chunk = product(product(q, transposed(k)) * decay_between, written)
  local last_state = decay_of_chunk[-1] * states[-1] + product(keys_at_end[-1], written[-1])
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
  own.state = pass.cache and pass.cache.state or tl.zeros(state_shape, widening.wide_dtype(inputs.v:dtype()))

  -- The backward pass computes the chunks again, and does not keep a score for each pair of their tokens.
  local outputs, state = tl.checkpoint(pass.hooks.recurrence or chunked)(own, math.min(chunk, seq))
  if pass.cache then pass.cache.state = state end
  return outputs
end

---A block's `cache`, with the key `state`.
---@param shape integer[] groups, heads in a group, key_dim and value_dim
---@return fun(batch: integer, length: integer, dtype: string): table
function linear_attention.cache(shape)
  return function(batch, _, dtype)
    return { state = tl.abstract({ batch, unpack(shape) }, widening.wide_dtype(dtype)) }
  end
end

---A block's `cost`: that of the projections around the recurrence, whose results it keeps.
---@param hidden integer
---@param projected integer the outputs of the first ones together
---@param values integer the inputs of the last
---@return fun(training: Training): BlockCost
function linear_attention.cost(hidden, projected, values)
  return function(training)
    local columns, rows = math.ceil(projected / training.tp), math.ceil(values / training.tp)
    local saved = { all = columns + rows, products = columns, alternate = 0 }
    return { hidden = hidden, columns = { columns }, rows = rows, elementwise = 2 * (columns + rows), saved = saved }
  end
end

---A block's `split_problem`. Each device must have whole groups.
---@param groups integer
---@param what string what the architecture calls them
---@return fun(tp: integer): string?
function linear_attention.split_problem(groups, what)
  return function(tp)
    if groups % tp == 0 then return nil end
    return ("tp (%d) cannot split %d %s; set tp to a divisor of %d"):format(tp, groups, what, groups)
  end
end

return linear_attention
