-- Causal attention over a sequence that no device holds whole.
-- Keys and values travel round a ring, and each device folds one block at a time into a running softmax.
local mesh = tl.mesh("ring=4")
local devices, split = mesh:size(), mesh:spec("-,-,ring,-")

local ring = {}
for i = 1, devices do ring[i] = { i - 1, i % devices } end

local ring_attention = tl.shard_map(function(q, k, v)
  local length, own = q:size(2), tl.comm.axis_index("ring")
  local rows = (own * length + tl.arange(length)):unsqueeze(1)
  local peak, total, mixed = -math.huge, 0, 0
  for turn = 0, devices - 1 do
    if turn > 0 then k, v = tl.comm.permute(k, "ring", ring), tl.comm.permute(v, "ring", ring) end
    local columns = (own - turn) % devices * length + tl.arange(length)
    local scores = tl.where(columns:le(rows), tl.einsum("bhqd,bhkd->bhqk", q, k) / math.sqrt(q:size(3)), -math.huge)
    local new_peak = tl.maximum(peak, scores:max(3, { keepdims = true })):stop_gradient()
    local weights, decay = (scores - new_peak):exp(), (peak - new_peak):exp()
    total, mixed = total * decay + weights:sum(3, { keepdims = true }), mixed * decay + weights:matmul(v)
    peak = new_peak
  end
  return mixed / total
end, { split, split, split }, split)

local function whole_attention(q, k, v) return tl.attention(q, k, v, { causal = true }) end

local shape = { 2, 4, 32, 8 }
local q, k, v = tl.random.normal(shape), tl.random.normal(shape), tl.random.normal(shape)
assert(tl.allclose(ring_attention(q, k, v), whole_attention(q, k, v), { atol = 1e-5 }))

local function by_keys(attend) return tl.grad(function(keys) return attend(q, keys, v):sin():sum() end)(k) end
assert(tl.allclose(by_keys(ring_attention), by_keys(whole_attention), { atol = 1e-4 }))

print("Ring attention and its gradient agree with attention on one device.")
print(tl.simulate(ring_attention, q, k, v))
