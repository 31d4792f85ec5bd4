-- Runs a function on the tokens of many texts. Those of like lengths go together, so that little is padding, in batches
-- of a few shapes, so that few programs are compiled.
local tl, host = ...
local merged = host.load("common/helpers").merged

local NARROWEST, MOST_TOKENS = 16, 2048

-- The least of 16, 32, 48, 64, 96, 128, 192, ... that holds a length.
local function width_for(length)
  local width = NARROWEST
  while width < length do width = 2 * width end
  local three_quarters = 0.75 * width
  return width > 2 * NARROWEST and length <= three_quarters and three_quarters or width
end

local function longest_first(lengths)
  local order = {}
  for i = 1, #lengths do order[i] = i end
  table.sort(order, function(a, b)
    if lengths[a] == lengths[b] then return a < b end
    return lengths[a] > lengths[b]
  end)
  return order
end

-- A power of two, up to the rows that are left and the tokens that a batch may have.
local function rows_for(width, left)
  local rows = 1
  while 2 * rows <= left and 2 * rows * width <= MOST_TOKENS do rows = 2 * rows end
  return rows
end

local function picked(list, numbers)
  local items = {}
  for i, number in ipairs(numbers) do items[i] = list[number] end
  return items
end

local function encoded_batch(input, numbers, width)
  local options = merged(input.options, { pairs = input.pairs and picked(input.pairs, numbers), pad_side = "right" })
  local encoded = input.tokenizer:encode_batch(picked(input.texts, numbers), options)
  local room = { { 0, 0 }, { 0, width - encoded.ids:size(1) } }
  return { ids = encoded.ids:pad(room), types = encoded.types:pad(room), counts = encoded.mask:cast("i32"):sum(1) }
end

---@class Texts
---@field tokenizer Tokenizer
---@field texts string[]
---@field pairs? string[] The second text of each row.
---@field options { max_length: integer?, lowercase: boolean? } Those of the tokenizer.

local function lengths_of(name, input)
  local lengths = {}
  for i, text in ipairs(input.texts) do
    local options = merged(input.options, { pair = input.pairs and input.pairs[i] })
    local is_encoded, ids = pcall(input.tokenizer.encode, input.tokenizer, text, options)
    if not is_encoded then error(("%s (in text %d of %s)"):format(ids, i, name), 0) end
    if #ids == 0 then host.fail(name, ("text %d has no tokens"):format(i)) end
    lengths[i] = #ids
  end
  return lengths
end

---@param name string for errors
---@param f fun(batch: { ids: Tensor, types: Tensor, counts: Tensor }, ...): Tensor with a first axis of rows
---@return fun(input: Texts, ...): Tensor run gives the results for all texts, in their order
return function(name, f)
  local jitted = host.jit_for_shapes(f)
  return function(input, ...)
    local lengths = lengths_of(name, input)
    local order, results, first = longest_first(lengths), {}, 1
    while first <= #order do
      local width = math.min(width_for(lengths[order[first]]), input.options.max_length or math.huge)
      local count = rows_for(width, #order - first + 1)
      local batch = encoded_batch(input, { unpack(order, first, first + count - 1) }, width)
      table.insert(results, jitted(batch, ...))
      first = first + count
    end

    local places = {}
    for place, number in ipairs(order) do places[number] = place - 1 end
    return tl.concat(results):take(tl.tensor(places, "i32"))
  end
end
