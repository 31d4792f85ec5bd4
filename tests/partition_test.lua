-- The tables of counts and pieces follow XLA's tests of shape partitioning.
local test, support = require "tl.test", require "support"
support.suite("partition")

local assign, iterator = tl.partition.assign, tl.partition.iterator

local function pieces(...)
  local it, all = iterator(...), {}
  for i = 0, it:count() - 1 do all[i + 1] = it:get(i) end
  return all
end

-- Each row has a shape, a layout, and the counts of pieces for the targets 1, 2, 3 and so on.
test.case("counts for each target from 1", function(t)
  for _, row in ipairs {
    { { 1, 3 }, { 1, 0 }, "1 1,2" },
    { { 3, 1 }, { 0, 1 }, "1 1,2" },
    { { 5, 3 }, { 1, 0 }, "1 2 3 4 5 3,2" },
    { { 5, 3 }, { 0, 1 }, "1 2 3 2,2" },
    { { 5, 3, 2 }, { 2, 1, 0 }, "1 2 3 4 5 3,2 3,2 4,2 3,3 3,3 3,3 4,3 4,3 4,3 5,3 4,2,2" },
    { { 5, 3, 2 }, { 2, 0, 1 }, "1 2 3 2,2 2,2 3,2 3,2 3,2 3,3 3,3 3,3 3,4 3,4 3,4 3,5 3,2,2" },
  } do
    local shape, layout, want = unpack(row)
    local _, targets = want:gsub("%S+", "")
    local got = {}
    for target = 1, targets do got[target] = table.concat(assign(shape, target, { layout = layout }), ",") end
    t:equal(table.concat(got, " "), want)
  end
end)

test.case("roots are exact", function(t)
  t:equal({ assign({ 5, 5, 8 }, 64), assign({ 6, 6, 9 }, 125) }, { { 4, 4, 4 }, { 5, 5, 5 } })
end)

test.case("pieces", function(t)
  t:equal(pieces({ 5, 3 }, { 1 }), { { { 0, 5 } } })
  t:equal(pieces({ 5, 3 }, { 2 }), { { { 0, 2 } }, { { 2, 3 } } })
  t:equal(pieces({ 5, 3 }, { 3 }), { { { 0, 1 } }, { { 1, 1 } }, { { 2, 3 } } })
  t:equal(pieces({ 5, 3 }, { 2 }, { layout = { 0, 1 } }), { { { 0, 1 } }, { { 1, 2 } } })
  t:equal(pieces({ 5, 3, 2 }, { 1, 1 }), { { { 0, 5 }, { 0, 3 } } })
  t:equal(pieces({ 5, 3, 2 }, { 2, 2 }),
    { { { 0, 2 }, { 0, 1 } }, { { 0, 2 }, { 1, 2 } }, { { 2, 3 }, { 0, 1 } }, { { 2, 3 }, { 1, 2 } } })
end)

test.case("scalars and empty shapes are one piece", function(t)
  t:equal({ assign({}, 4), pieces({}, {}), pieces({ 0 }, assign({ 0 }, 4)) }, { {}, { {} }, { { { 0, 0 } } } })
end)

test.case("mistakes", function(t)
  t:fails("at least 1", assign, { 5 }, 0)
  t:fails("each axis of shape [5,3] once", assign, { 5, 3 }, 2, { layout = { 0 } })
  t:fails("size 5 cannot be cut into 6", iterator, { 5 }, { 6 })
  t:fails("piece 2 is out of range", function() return iterator({ 5 }, { 2 }):get(2) end)
end)
