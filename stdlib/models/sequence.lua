-- Ways to cut up and extend the sequence axis of a [batch, seq, ...].
local tl, host = ...
local joined = host.load("common/helpers").joined
local sequence = {}

local function axes_from(x, first) return { unpack(x:shape(), first + 1) } end

local function swap_first_axes(x)
  local order = { 1, 0 }
  for axis = 2, x:rank() - 1 do table.insert(order, axis) end
  return x:transpose(order)
end

---@param x Tensor [batch, seq, ...]
---@param before integer
---@param after integer
---@return Tensor x with that many positions of zeros on each side
function sequence.padded(x, before, after)
  if before + after == 0 then return x end
  local widths = {}
  for axis = 1, x:rank() do widths[axis] = { 0, 0 } end
  widths[2] = { before, after }
  return x:pad(widths)
end

---Cuts a sequence into chunks, the last of which is filled up with zeros.
---@param x Tensor [batch, seq, ...]
---@param size integer
---@return Tensor [chunks, batch, size, ...]
function sequence.chunks(x, size)
  local count = math.ceil(x:size(1) / size)
  local whole = sequence.padded(x, 0, count * size - x:size(1))
  return swap_first_axes(whole:reshape(joined({ x:size(0), count, size }, axes_from(x, 2))))
end

---The inverse of `chunks`.
---@param chunks Tensor [chunks, batch, size, ...]
---@param seq integer
---@return Tensor [batch, seq, ...]
function sequence.unchunked(chunks, seq)
  local shape = joined({ chunks:size(1), chunks:size(0) * chunks:size(2) }, axes_from(chunks, 3))
  return swap_first_axes(chunks):reshape(shape):slice(1, 0, seq)
end

---The vectors at some places of each row.
---@param x Tensor [batch, seq, ...]
---@param places Tensor [1 or batch, count]
---@return Tensor [batch, count, ...]
function sequence.at(x, places)
  while places:rank() < x:rank() do places = places:unsqueeze(-1) end
  return x:take_along(places, 1)
end

---Puts before x the `count` positions that came before it, or zeros at the start of a row. The cache then keeps the
---last `count` real positions.
---@param pass Pass
---@param key string of a [batch, count, ...] in the cache
---@param x Tensor [batch, seq, ...]
---@param count integer
---@return Tensor [batch, count + seq, ...]
function sequence.with_past(pass, key, x, count)
  if not pass.cache or count == 0 then return sequence.padded(x, count, 0) end
  local all = tl.concat({ pass.cache[key], x }, 1)
  if pass.counts then
    pass.cache[key] = sequence.at(all, pass.counts:unsqueeze(1) + tl.arange(count))
  else
    pass.cache[key] = all:slice(1, x:size(1))
  end
  return all
end

return sequence
