-- Branch and bound: choices are opened in the order of their bounds, until none is left that could do better.
local _, host = ...
local heap, space = host.load("search/heap"), host.load("search/space")

-- Enough estimates at a time that the cores seldom wait for each other.
local PER_CORE = 4

local function better(a, b)
  if a.key ~= b.key then return a.key < b.key end
  for _, key in ipairs(space.KEYS) do
    if a[key] ~= b[key] then return tostring(a[key]) < tostring(b[key]) end
  end
  return false
end

---@class Quest
---@field root table a choice
---@field bounds table
---@field count integer how many of the best are wanted
---@field first? boolean stops at any that scores
---@field most? integer gives up after about this many estimates
---@field score fun(seconds: number, bytes: number): number? less is better, and nil is out
---@field try fun(choices: table[]): table[] estimates them
---@field cores integer
---@field progress fun(share: number, estimates: integer)

---@param quest Quest
---@return table[] choices each with its `trial`, the best first
---@return boolean sure unless it gave up
return function(quest)
  local open, best, bounds, estimates, lowest = heap(), {}, quest.bounds, 0, nil
  local function bar() return best[quest.count] and best[quest.count].key or math.huge end
  local function offer(c)
    c.key = quest.score(bounds:of(c))
    if c.key and c.key <= bar() then open:push(c) end
  end

  -- Of a family whose layer is not known yet it takes one, since that may rule the others out.
  local function next_batch()
    local batch, learning, waiting = {}, {}, {}
    while open[1] and open[1].key <= bar() and #batch < PER_CORE * quest.cores do
      local c = open:pop()
      local family, teaches = bounds:unknown(c)
      if quest.score(bounds:of(c)) ~= c.key then
        offer(c)
      elseif c.depth < #space.KEYS then
        for _, child in ipairs(learning[family] and {} or space.children(c)) do offer(child) end
        waiting[#waiting + 1] = learning[family] and c or nil
      elseif learning[family] then
        waiting[#waiting + 1] = c
      else
        batch[#batch + 1], learning[teaches and family or c] = c, true
      end
    end
    return batch, waiting
  end

  offer(quest.root)
  repeat
    local batch, waiting = next_batch()
    for i, trial in ipairs(quest.try(batch)) do
      local c = batch[i]
      bounds:learn(c, trial)
      lowest, c.trial, c.key = lowest or c.key, trial, quest.score(trial.seconds, trial.bytes)
      best[#best + 1] = c.key and c
    end
    table.sort(best, better)
    for _, c in ipairs(waiting) do offer(c) end
    estimates = estimates + #batch
    quest.progress(open[1] and lowest and math.min((open[1].key - lowest) / (bar() - lowest), 1) or 1, estimates)
  until #batch == 0 or quest.first and best[1] or estimates >= (quest.most or math.huge)
  return { unpack(best, 1, math.min(quest.count, #best)) }, not open[1] or estimates < (quest.most or math.huge)
end
