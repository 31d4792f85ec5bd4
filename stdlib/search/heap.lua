-- A binary heap of tables, with the least `score` first, and the earliest among equals.
local Heap = {}
Heap.__index = Heap

local function comes_before(a, b)
  if a.score ~= b.score then return a.score < b.score end
  return a.arrival < b.arrival
end

function Heap:push(item)
  item.arrival = self.arrivals
  self.arrivals = self.arrivals + 1
  local i = #self + 1
  while i > 1 do
    local parent = math.floor(i / 2)
    if not comes_before(item, self[parent]) then break end
    self[i] = self[parent]
    i = parent
  end
  self[i] = item
end

function Heap:pop()
  local least = self[1]
  local item = table.remove(self)
  local i, size = 1, #self
  while 2 * i <= size do
    local child = 2 * i
    if child < size and comes_before(self[child + 1], self[child]) then child = child + 1 end
    if not comes_before(self[child], item) then break end
    self[i] = self[child]
    i = child
  end
  if size > 0 then self[i] = item end
  return least
end

return function() return setmetatable({ arrivals = 0 }, Heap) end
