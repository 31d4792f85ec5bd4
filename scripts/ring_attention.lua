-- Causal attention over a sequence that no device holds whole.
-- Keys and values travel round a ring, and each device folds one block at a time into an online softmax.
local mesh = tl.mesh("ring=4")
local devices, split = mesh:size(), mesh:spec("-,-,ring,-")

local ring = {} -- Pairs of a sender and a receiver.
for i = 1, devices do ring[i] = { i - 1, i % devices } end

local ring_attention = tl.shard_map(function(q, k, v)
  local length, rank = q:size(2), tl.comm.axis_index("ring")
  local query_positions = (rank * length + tl.arange(length)):unsqueeze(1)
  ---@type TensorLike, TensorLike, TensorLike
  local running_max, denominator, numerator = -math.huge, 0, 0
  for hop = 0, devices - 1 do
    if hop > 0 then k, v = tl.comm.permute(k, "ring", ring), tl.comm.permute(v, "ring", ring) end
    local source = (rank - hop) % devices -- The device that these keys started on.
    local key_positions = source * length + tl.arange(length)
    local scores = tl.einsum("bhqd,bhkd->bhqk", q, k) / math.sqrt(q:size(3))
    scores = tl.where(key_positions:le(query_positions), scores, -math.huge)

    -- The sums so far are relative to the old maximum, so they are rescaled to the new one.
    local new_max = tl.maximum(running_max, scores:max(3, { keepdims = true })):stop_gradient()
    local rescale = (running_max - new_max):exp()
    local weights = (scores - new_max):exp()
    denominator = denominator * rescale + weights:sum(3, { keepdims = true })
    numerator = numerator * rescale + weights:matmul(v)
    running_max = new_max
  end
  return numerator / denominator
end, { split, split, split }, split)

local function whole_attention(q, k, v) return tl.attention(q, k, v, { causal = true }) end

local shape = { 2, 4, 32, 8 }
local q, k, v = tl.random.normal(shape), tl.random.normal(shape), tl.random.normal(shape)
assert(tl.allclose(ring_attention(q, k, v), whole_attention(q, k, v), { atol = 1e-5 }))

local function by_keys(attend) return tl.grad(function(keys) return attend(q, keys, v):sin():sum() end)(k) end
assert(tl.allclose(by_keys(ring_attention), by_keys(whole_attention), { atol = 1e-4 }))

print("Ring attention and its gradient agree with attention on one device.")
print(tl.simulate(ring_attention, q, k, v))
