-- A matmul that needs all of a row-split x on every device, without ever gathering it.
-- Each device multiplies the rows that it has while it passes them on, so it holds one block of x and not all.
local mesh = tl.mesh("tp=4")
local devices, rows, columns = mesh:size(), mesh:spec("tp,-"), mesh:spec("-,tp")

local ring = {} -- Pairs of a sender and a receiver.
for i = 1, devices do ring[i] = { i - 1, i % devices } end

local collective_matmul = tl.shard_map(function(x, w)
  local height, rank = x:size(0), tl.comm.axis_index("tp")
  local y = tl.zeros { devices * height, w:size(1) }
  for hop = 0, devices - 1 do
    if hop > 0 then x = tl.comm.permute(x, "tp", ring) end
    local source = (rank - hop) % devices -- The device that these rows started on.
    y = y:update_slice(x:matmul(w), { source * height, 0 })
  end
  return y
end, { rows, columns }, columns)

local function gathered_matmul(x, w) return x:shard(mesh:spec("-,-")):matmul(w) end

local x, w = tl.random.normal({ 64, 512 }, { attr = rows }), tl.random.normal({ 512, 16 }, { attr = columns })
assert(tl.allclose(collective_matmul(x, w), gathered_matmul(x, w), { atol = 1e-4 }))

local ringed, gathered = tl.simulate(collective_matmul, x, w), tl.simulate(gathered_matmul, x, w)
assert(ringed.comm_bytes == gathered.comm_bytes and ringed.peak_bytes < gathered.peak_bytes)
print(("Both move %d bytes. The ring peaks at %d bytes a device, and the gather at %d.")
  :format(ringed.comm_bytes, ringed.peak_bytes, gathered.peak_bytes))
