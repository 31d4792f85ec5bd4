-- Turns one row's tokens into text as they come, up to the first stop string. It hands out only whole UTF-8, and holds
-- back what may yet turn out to begin a stop string.
local Text = {}
Text.__index = Text

local function first_stop(text, stops)
  local first
  for _, stop in ipairs(stops) do
    local at = text:find(stop, 1, true)
    if at and at < (first or math.huge) then first = at end
  end
  return first
end

-- Where the longest end of the text that begins a stop string starts: 3 for "a <e" and {"<end>"}, and 5 for {"\n"}.
local function first_doubtful(text, stops)
  for at = 1, #text do
    local ending = text:sub(at)
    for _, stop in ipairs(stops) do
      if stop:sub(1, #ending) == ending then return at end
    end
  end
  return #text + 1
end

-- Adds a token, if there is one. Returns the text that is now settled, and whether a stop string has ended it.
function Text:add(id, is_last)
  local text = self.held
  if id then text = text .. self.stream:add(id) end
  if is_last then text = text .. self.stream:finish() end

  local stop = first_stop(text, self.stops)
  local unsettled = stop or is_last and #text + 1 or first_doubtful(text, self.stops)
  local piece = text:sub(1, unsettled - 1)
  self.held = text:sub(unsettled)
  table.insert(self.pieces, piece)
  return piece, stop ~= nil
end

function Text:whole() return table.concat(self.pieces) end

---@param tokenizer Tokenizer
---@param before integer[] the tokens that the text follows. Some decoders drop the space that starts a text
---@param stops string[]
return function(tokenizer, before, stops)
  local stream = tokenizer:stream()
  for _, id in ipairs(before) do stream:add(id) end
  return setmetatable({ stream = stream, stops = stops, held = "", pieces = {} }, Text)
end
