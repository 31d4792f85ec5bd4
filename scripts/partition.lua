-- Cuts a loop over a 5 x 6 matrix into at most 12 tasks, as the CPU device does for its threads.
local shape = { 5, 6 }
local counts = tl.partition.assign(shape, 12)
local pieces = tl.partition.iterator(shape, counts)
print(("%s pieces, %d in all"):format(table.concat(counts, " x "), pieces:count()))

local owners, visits = tl.zeros(shape, "i32"), tl.zeros(shape, "i32")
for task = 0, pieces:count() - 1 do
  local rows, columns = unpack(pieces:get(task))
  local start, size = { rows[1], columns[1] }, { rows[2], columns[2] }
  local piece = tl.zeros(shape, "i32"):update_slice(tl.ones(size, "i32"), start)
  owners = owners + task * piece
  visits = visits + piece
end
print(owners)
assert(visits:eq(1):all():item(), "each element is in one piece")
