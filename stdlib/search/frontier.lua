-- The inner nodes that a search has yet to branch. Bounds are much looser for some kinds of layout than for others, so
-- the least bound alone would keep the search among those. Each kind has a queue, and gives way the more it has had.
local _, host = ...
local new_heap = host.load("search/heap")

-- Each turn of a kind makes its bounds count as this share higher.
local CROWDING = 0.05

local Frontier = {}
Frontier.__index = Frontier

---@param candidate table with its bound as `score`
function Frontier:push(candidate)
  local kind = candidate.fixed.pp and candidate.pp .. " " .. candidate.recompute or "any"
  if not self.of_kind[kind] then
    self.of_kind[kind] = { heap = new_heap(), turns = 0 }
    table.insert(self.queues, self.of_kind[kind])
  end
  self.of_kind[kind].heap:push(candidate)
end

---@param cutoff number
---@return table? candidate nil if all have a higher bound than that
function Frontier:pop(cutoff)
  local chosen, least
  for _, queue in ipairs(self.queues) do
    local first = queue.heap[1]
    local rank = first and first.score <= cutoff and first.score * (1 + CROWDING * queue.turns)
    if rank and (not chosen or rank < least) then chosen, least = queue, rank end
  end
  if not chosen then return nil end
  chosen.turns = chosen.turns + 1
  return chosen.heap:pop()
end

return function() return setmetatable({ queues = {}, of_kind = {} }, Frontier) end
