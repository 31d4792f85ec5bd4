-- An update of a few elements, as of a KV cache, works in place where it can. No program may be able to tell.
local test, support = require "tl.test", require "support"
test.suite {
  name = "update", disable = { "gpu", "tpu" }, disable_ref = { "cpu" },
  size = "medium",
}

local SHAPE = { 2, 64, 128 } -- Large enough for its memory to be recycled.
local function fresh() return support.wave(SHAPE) * 1 end
local function index(n) return tl.tensor(n, "i32") end

local function mark(cache, at) return cache:update_slice(tl.full({ 2, 1, 128 }, 7), { 0, at, 0 }) end

local function marked(...)
  local expected = fresh()
  for _, at in ipairs { ... } do expected = tl.where(tl.arange(64):eq(at):unsqueeze(1), 7, expected) end
  return expected
end

test.case("a donated cache goes through many steps", function(t)
  for _, layout in ipairs { "-,-,-", "x,-,-", "-,x,-" } do
    local step, cache = tl.jit(mark, { donate = { 0 } }), fresh():shard(tl.mesh("x=2"):spec(layout)) * 1
    for at = 3, 5 do cache = step(cache, index(at)) end
    t:equal(cache, marked(3, 4, 5))
  end
end)

test.case("a call that fails after its update takes nothing", function(t)
  local function by_rows(cache, at)
    return cache:put_along(tl.stack({ at, at + 1 }):reshape { 2, 1, 1 }, 7, 1)
  end
  for _, update in ipairs { mark, by_rows } do
    local step = tl.jit(function(cache, at)
      cache = update(cache, at)
      return cache, tl.check(at, cache:max():lt(7), "too large")
    end, { donate = { 0 } })
    local cache = fresh()
    t:fails("too large", step, cache, index(3))
    t:equal(cache, fresh())
  end
end)

test.case("whatever else has the old value keeps it", function(t)
  local at = index(3)
  local kept = fresh()
  t:equal({ tl.jit(mark)(kept, at), kept }, { marked(3), fresh() })

  local donated = fresh()
  local view = donated:reshape { 128, 128 }
  t:equal({ tl.jit(mark, { donate = { 0 } })(donated, at), view:reshape(SHAPE) }, { marked(3), fresh() })

  for _, read_old in ipairs {
    function(old) return old end,
    function(old, new) return old + 0 * new end,
    function(old, new) return tl.cond(new:max():gt(0), function() return old * 1 end, function() return -old end) end,
  } do
    local function f(cache, place, alias)
      local new = mark(cache, place)
      return new, read_old(alias or cache, new)
    end
    local twice = fresh()
    t:equal({ tl.jit(f, { donate = { 0 } })(fresh(), at) }, { marked(3), fresh() })
    t:equal({ tl.jit(f, { donate = { 0 } })(twice, at, twice) }, { marked(3), fresh() })
  end
end)

test.case("a loop updates its state, and not what it started from or has stacked", function(t)
  local start, places = fresh(), index { 1, 2, 3 }
  t:equal({ (tl.scan(mark, start, places)), start }, { marked(1, 2, 3), fresh() })
  local _, before = tl.scan(function(cache, at) return mark(cache, at), cache end, start, places)
  t:equal(before, tl.stack { fresh(), marked(1), marked(1, 2) })

  local each_from_start = tl.jit(function(cache)
    return select(2, tl.scan(function(count, at) return count, mark(cache, at) end, tl.zeros {}, places))
  end, { donate = { 0 } })
  t:equal(each_from_start(fresh()), tl.stack { marked(1), marked(2), marked(3) })
end)

test.case("the parts of a loop's state may swap, repeat, go unread or stay", function(t)
  local other = -fresh()
  local function turn(s, at)
    local written = mark(s.b, at)
    return { a = written, b = s.a, twin = written, unread = other, kept = s.kept }, s.twin
  end
  local start = { a = fresh(), b = fresh(), twin = other, unread = fresh(), kept = other }
  local wanted, stacked = start, {}
  for at = 1, 5 do wanted, stacked[at] = turn(wanted, index(at)) end
  t:equal({ tl.scan(turn, start, index { 1, 2, 3, 4, 5 }) }, { wanted, tl.stack(stacked) })

  for turns, last in pairs { [0] = start, [5] = wanted } do
    local result = tl.while_loop(function(s) return s.at:le(turns) end, function(s)
      return { at = s.at + 1, state = (turn(s.state, s.at)) }
    end, { at = index(1), state = start })
    t:equal(result.state, last)
  end
  t:equal({ start.a, start.b, other }, { fresh(), fresh(), -fresh() })
end)
