-- A binary heap of tables, with the least `key` first, and the earliest among equals.
local Heap = {}
Heap.__index = Heap

local function before(a, b) return a.key < b.key or a.key == b.key and a.arrival < b.arrival end

function Heap:push(item)
  self.arrivals, item.arrival = self.arrivals + 1, self.arrivals
  local i = #self + 1
  while i > 1 and before(item, self[math.floor(i / 2)]) do self[i], i = self[math.floor(i / 2)], math.floor(i / 2) end
  self[i] = item
end

function Heap:pop()
  local first, item = self[1], table.remove(self)
  local i, size = 1, #self
  while 2 * i <= size do
    local child = 2 * i < size and before(self[2 * i + 1], self[2 * i]) and 2 * i + 1 or 2 * i
    if not before(self[child], item) then break end
    self[i], i = self[child], child
  end
  if size > 0 then self[i] = item end
  return first
end

return function() return setmetatable({ arrivals = 0 }, Heap) end
