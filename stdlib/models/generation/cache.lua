-- What a model has read of some sequences: each layer's keys and values, latents or recurrent state. Prefill and decode
-- are one operation, which is to read the tokens that the sequences have gained.
--
-- Tokens are read in chunks of a few widths, and the cache has a power of two of positions. So prompts of any length
-- share a few compiled programs.
local tl, host = ...
local weights = host.load("models/weights")

local NARROWEST_CHUNK, WIDEST_CHUNK, SHORTEST_CACHE = 16, 512, 64

---@class Cache
---@field private reader table what the caches of one model share
---@field private layers table[]? the tensors, or nil if nothing has been read
---@field private length integer how many positions the tensors have room for
---@field private rows { ids: integer[], filled: integer, regime: string? }[] the first `filled` ids have been read
---@field private params Tensor[] the parameters that read them
local Cache = {}
Cache.__index = Cache

local function power_of_two(at_least, first)
  local power = first
  while power < at_least do power = 2 * power end
  return power
end

-- A chunk is padded by at most a quarter, unless it is small. So 100 tokens take one of 128, and 130 go on with 16.
local function chunk_width(unread)
  if unread == 1 then return 1 end
  local width = math.min(power_of_two(unread, NARROWEST_CHUNK), WIDEST_CHUNK)
  local is_wasteful = width > 2 * NARROWEST_CHUNK and unread <= 0.75 * width
  return is_wasteful and width / 2 or width
end

local function common_prefix(a, b, limit)
  for i = 1, limit do
    if not rawequal(a[i], b[i]) then return i - 1 end
  end
  return limit
end

local function all_equal(numbers, wanted)
  for _, n in ipairs(numbers) do
    if n ~= wanted then return false end
  end
  return true
end

local function grown(old, new)
  local room = {}
  for i, size in ipairs(old:shape()) do room[i] = { 0, new:size(i - 1) - size } end
  return old:pad(room)
end

function Cache:clear()
  self.layers, self.length = nil, 0
  for _, row in ipairs(self.rows) do row.filled = 0 end
end

local give_back = host.jit_for_shapes(function(_) end, { donate = { 0 } })

-- Clears the cache, and lets the next one have its memory. Fresh memory costs more to touch than to fill.
function Cache:release()
  local layers = self.layers
  self:clear()
  if layers then give_back(layers) end
end

-- Forgets all but the first tokens of a row. A recurrent state cannot go back, so it starts again.
function Cache:rewind(row, kept)
  if kept == row.filled then return end
  if not self.reader.can_rewind then return self:clear() end
  row.filled = kept
end

-- Some rotary scalings change as a sequence grows, and what was read under the old one is then of no use.
function Cache:drop_other_regimes()
  for _, row in ipairs(self.rows) do
    local regime = self.reader.network.regime(#row.ids)
    if regime ~= row.regime then self:rewind(row, 0) end
    row.regime = regime
  end
end

-- Turns to new sequences, to which the caller may append. Returns how many tokens of each it has read already.
function Cache:follow(params, sequences)
  local leaves = tl.tree.leaves(params)
  local same_params = #leaves == #self.params and common_prefix(leaves, self.params, #leaves) == #leaves
  if not (self.layers and same_params and #sequences == #self.rows) then
    self.rows, self.params = {}, leaves
    self:clear()
  end
  for i, ids in ipairs(sequences) do
    local row = self.rows[i] or { filled = 0 }
    self:rewind(row, common_prefix(ids, row.ids, math.min(row.filled, #ids - 1))) -- The last token gives the logits.
    row.ids, self.rows[i] = ids, row
  end
  self:drop_other_regimes()
  local filled = {}
  for i, row in ipairs(self.rows) do filled[i] = row.filled end
  return filled
end

function Cache:follows(sequences) return self.rows[1].ids == sequences[1] end

-- Makes room for a number of positions in each row.
function Cache:reserve(positions)
  if self.layers and positions <= self.length then return end
  local length = power_of_two(positions, SHORTEST_CACHE)
  local dtype = self.reader.network.dtype or self.params[1]:dtype()
  local empty = self.reader.network.new_cache(#self.rows, length, dtype)
  self.layers = self.layers and tl.tree.map(grown, self.layers, empty) or empty
  self.length = length
end

function Cache:most_unread()
  local most = 0
  for _, row in ipairs(self.rows) do most = math.max(most, #row.ids - row.filled) end
  return most
end

-- The next tokens of each row, padded on the right. Every row leaves up to `later` tokens for further chunks, so that
-- all end in the last one.
function Cache:next_chunk(width, later)
  local chunk = { ids = {}, counts = {}, starts = {}, totals = {}, reach = 0 }
  for i, row in ipairs(self.rows) do
    local count, ids = math.max(#row.ids - row.filled - later, 0), {}
    for j = 1, width do ids[j] = j <= count and row.ids[row.filled + j] or 0 end
    chunk.ids[i], chunk.counts[i], chunk.starts[i], chunk.totals[i] = ids, count, row.filled, #row.ids
    chunk.reach = math.max(chunk.reach, row.filled + width)
  end
  return chunk
end

function Cache:read_chunk(params, width, later)
  local chunk = self:next_chunk(width, later)
  self:reserve(chunk.reach)
  local is_aligned = all_equal(chunk.starts, chunk.starts[1])
  local is_padded = width > 1 or not all_equal(chunk.counts, 1)
  local place = {
    start = tl.tensor(is_aligned and chunk.starts[1] or chunk.starts, "i32"),
    counts = is_padded and tl.tensor(chunk.counts, "i32") or nil,
    totals = tl.tensor(chunk.totals, "i32"),
  }

  -- The cache is empty until the step is accounted for, so that a cancelled call cannot leave it wrong.
  local donated = self.layers
  self.layers = nil
  local layers, logits = self.reader.step(donated, params, tl.tensor(chunk.ids, "i32"), place)
  for i, row in ipairs(self.rows) do row.filled = row.filled + chunk.counts[i] end
  self.layers = layers
  return logits
end

-- Reads all that is unread. Returns the logits of each row's next token, [batch, vocab], which mean nothing for a row
-- that had none.
function Cache:read(params)
  self:drop_other_regimes()
  local unread, logits = self:most_unread(), nil
  while unread > 0 do
    local width = chunk_width(unread)
    unread = math.max(unread - width, 0)
    logits = self:read_chunk(params, width, unread)
  end
  return logits
end

-- Whether every tensor of the cache has an entry for each position, which a later token can overwrite.
local function is_kept_by_position(definition)
  local long, by_position = 2 ^ 20, true
  weights.each_block({ parts = definition.kinds }, function(block)
    if not block.cache then return end
    local longer = block.cache(1, long + 1, "f32")
    for key, x in pairs(block.cache(1, long, "f32")) do
      by_position = by_position and x:size() < longer[key]:size()
    end
  end)
  return by_position
end

-- Each row's last real token of x, [batch, 1, ...].
local function last_tokens(x, counts)
  if not counts then return x end
  local places = (counts - 1):maximum(0)
  while places:rank() < x:rank() do places = places:unsqueeze(-1) end
  return x:take_along(places, 1)
end

---@param network table
---@return fun(): Cache new_cache
---@return fun(value: any): boolean is_cache whether a value came from `new_cache`
return function(network)
  local function step(layers, params, ids, place)
    local options = { cache = layers, start = place.start, counts = place.counts, totals = place.totals }
    local x, next_layers = network.hidden(params, ids, options)
    return next_layers, network.head(params, last_tokens(x, place.counts)):squeeze(1)
  end
  local reader = { network = network, step = host.jit_for_shapes(step, { donate = { 0 } }) }

  local function new_cache()
    if reader.can_rewind == nil then reader.can_rewind = is_kept_by_position(network.definition) end
    return setmetatable({ reader = reader, length = 0, rows = {}, params = {} }, Cache)
  end
  local function is_cache(value) return getmetatable(value) == Cache and value.reader == reader end
  return new_cache, is_cache
end
