-- Gumbel noise from a seed. The token whose logit plus noise is largest is a draw from the softmax of the logits.
-- The noise is a hash, so a seeded call neither reads nor moves the stream of `tl.random`.
local tl = ...
local noise = {}

local WORD = 2 ^ 32
local GOLDEN_RATIO = 0x9e3779b9 -- Keeps a run of zeros from hashing to zero.

local function xor_shift(words, by) return words:bitwise_xor(words:right_shift(by)) end

-- The 32-bit hash "lowbias32" (Chris Wellons, 2018).
local function hash(words)
  words = xor_shift(words + GOLDEN_RATIO, 16) * 0x7feb352d
  words = xor_shift(words, 15) * 0x846ca68b
  return xor_shift(words, 16)
end

---The words that name one draw: -1 and step 7 give {4294967295, 4294967295, 7}.
---@param seed integer
---@param step integer
---@return Tensor key u32 [3]
function noise.key(seed, step)
  return tl.tensor({ seed % WORD, math.floor(seed / WORD) % WORD, step }, "u32")
end

---A row's noise depends on the key and on its place in the batch, and not on the other rows.
---@param key Tensor from `noise.key`
---@param batch integer
---@param tokens Tensor the ids to draw among, [1 or batch, count]
---@return Tensor noise f32 [batch, count]
function noise.gumbel(key, batch, tokens)
  local draw = hash(hash(hash(key[0]) + key[1]) + key[2])
  local rows = hash(draw + tl.arange(batch):cast("u32")):unsqueeze(1)
  local words = hash(hash(tokens:cast("u32")) + rows)
  -- The large noise that lets a rare token win comes from numbers near 0, where a float has the most detail.
  local uniform = (words:cast("f32") + 0.5) * ((1 - 2 ^ -23) / WORD)
  local exponential = -(-uniform):log1p()
  return -exponential:log()
end

return noise
