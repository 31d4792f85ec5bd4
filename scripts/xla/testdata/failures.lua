-- What tlua stops with an error, an export reports, wherever in the program that is.
local harness = ...
local mesh = tl.mesh("x=2,y=3")
local rows = tl.arange(10):cast("f32"):reshape { 5, 2 }

-- Each takes six indices, and all are run on valid ones too.
local USES = {
  { "take", function(at) return rows:take(at, 0) end },
  { "index_add", function(at) return rows:index_add(at, tl.ones { 6, 2 }, 0) end },
  { "cross_entropy", function(at) return tl.cross_entropy(tl.zeros { 6, 5 }, at) end },
  { "a scan", function(at)
    return (tl.scan(function(total, i) return total + rows:take(i, 0) end, tl.zeros { 2 }, at))
  end },
  { "the branch that is taken", function(at)
    local function never(i) return rows:take(i + 100, 0) end
    return tl.cond(at:sum():lt(0), never, function(i) return rows:take(i, 0) end, at)
  end },
  { "the test of a while loop", function(at)
    local function goes_on(i) return rows:take(at:take(i), 0):sum():ge(0):logical_and(i:lt(4)) end
    return tl.while_loop(goes_on, function(i) return i + 1 end, tl.tensor(0, "i32"))
  end },
  { "one device of a shard_map", tl.shard_map(function(at) return rows:take(at, 0) end,
    { mesh:spec("x*y") }, mesh:spec("x*y,-")) },
}

local function indices(fifth) return { tl.tensor({ 0, 1, 2, 3, fifth, 0 }, "i32"):shard(mesh:spec("y")) } end

for _, use in ipairs(USES) do
  local name, f = use[1], function(at) return { (use[2](at)) } end
  harness.case("indices in range in " .. name, f, indices(4))
  harness.failure("an index out of range in " .. name, f, indices(5), "is out of range for an axis of size 5")
end

harness.failure("an integer division by 0", function(at) return { 7 % at } end, indices(4), "by 0")
