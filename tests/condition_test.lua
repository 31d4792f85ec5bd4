-- A tensor in a condition gives the right answer, or an error that says what to write.
local test = require "tl.test"
test.suite { name = "condition", disable = { "gpu", "tpu" }, disable_ref = { "cpu" } }

local T = tl.tensor

-- Each form gives a Lua boolean for the expression that replaces COND.
local FORMS = {
  "if COND then return true end return false",
  "if false then return nil elseif (COND) then return true else return false end",
  "while COND do return true end return false",
  "local tries = 0 repeat tries = tries + 1 until tries == 2 or COND return tries == 1",
  "return not not (COND)",
  "if not (COND) then return false end return true",
  "if true and COND and true then return true end return false",
  "return COND and true or false",
  "local result = COND and 'yes' return rawequal(result, 'yes')",
  "local result = COND or 'no' return not rawequal(result, 'no')",
  "local ok, fault = pcall(function() assert(COND, 'failed') end) assert(ok or fault:find 'failed', fault) return ok",
}

local function compiled(form, condition)
  return assert(loadstring("local x, object = ... " .. form:gsub("COND", condition)))
end

test.case("a 0-d bool is its value, wherever it comes from", function(t)
  for _, form in ipairs(FORMS) do
    for _, value in ipairs { true, false } do
      local x = T(value)
      local object = { field = x, method = function() return x end }
      for _, condition in ipairs { "x", "object.field", "object:method()", "x:all()", "x == true", "false ~= x" } do
        t:equal(compiled(form, condition)(x, object), value)
      end
    end
  end
end)

test.case("any other tensor is there", function(t)
  for _, form in ipairs(FORMS) do
    for _, x in ipairs { T { false, false }, T { false }, T(0), T { 0, 0 }, tl.abstract({ 2 }, "bool") } do
      local object = { field = x, load = function() return x:reshape { -1 } end }
      for _, condition in ipairs { "x", "object.field", "object.load()", "x ~= nil", "x ~= 'none'" } do
        t:equal(compiled(form, condition)(x, object), true)
      end
    end
  end
end)

test.case("a comparison of many elements is refused", function(t)
  local object = { positive = function(x) return x:gt(0) end }
  for _, form in ipairs(FORMS) do
    for _, condition in ipairs { "x:gt(0)", "tl.isnan(x)", "x:gt(0):all(0)" } do
      t:fails("add :all() or :any()", compiled(form, condition), T { { -1, 1 } })
    end
  end
  t:fails("add :all() or :any()", compiled(FORMS[1], "object.positive(x)"), T { -1, 1 }, object)
  t:fails("add :all() or :any()", function() assert(true and T { 1, 2 }:eq(1)) end)
end)

test.case("a mask may be made, kept and chosen", function(t)
  local ids, want = T { 0, 0 }, T { false, false }
  local mask = ids:ne(0)
  if not mask then error("a mask is there") end
  t:equal(ids and ids:ne(0) or nil, want)
  t:equal(({}).mask or ids:ne(0), want)
  local function load() return ids:ne(0) end
  t:equal(load() or ids, want)
  t:equal(assert(load()), want)
end)

test.case("c and x or y chooses x, even if it is a false tensor", function(t)
  local no, yes, mask = T(false), T(true), T { false }
  t:equal(mask and no or yes, no)
  t:equal(#FORMS == 0 and yes or #FORMS > 0 and no or yes, no)
  t:equal(tl.jit(function(x) return mask and x or yes end)(no), no)
  t:equal(no and no or yes, yes)
  t:equal(mask and no or #FORMS > 0, true)
  t:fails("choose with if and else", function() return yes and no or yes end)
end)

test.case("a traced condition is refused", function(t)
  for _, form in ipairs(FORMS) do
    t:fails("tl.cond", tl.jit(compiled(form, "x:gt(0)")), T(1))
    t:fails("tl.cond", tl.jit(compiled(form, "x == 1")), T(1))
  end
end)

test.case("a concrete condition works while tracing", function(t)
  local off, zero = T(false), T(0)
  t:equal(tl.jit(function(x) return (off or zero ~= 0) and x or -x end)(T(1)), T(-1))
end)

test.case("== compares one element with a number or a boolean", function(t)
  local function equal(a, b)
    t:equal(b == a, a == b)
    t:equal(a ~= b, not (a == b)) -- luacheck: ignore 581
    return a == b
  end
  t:equal({ T(0) == 0, 0 == T(0), T(1) == 0, 0 ~= T(1) }, { true, true, false, true })
  t:equal({ equal(T(0.1), 0.1), equal(T { { 3 } }, 3), equal(T(true), true) }, { true, true, true })
  t:equal({ equal(T(1, "i32"), 1.5), equal(T(44, "u8"), 300), equal(T(0 / 0), 0 / 0) }, { false, false, false })
  t:equal({ equal(T(2 ^ 53, "i64") + 1, 2 ^ 53), equal(T(math.huge, "f16"), 70000) }, { false, false })
  t:equal({ equal(T { 0, 0 }, false), equal(T(0), nil), equal(T(0), {}) }, { false, false, false })
  t:fails("x:eq(0)", equal, T { 0, 0 }, 0)
  t:fails("x:eq(true)", equal, T { true, true }, true)
  t:fails("tl.allclose", equal, T(0), T(0))
end)

test.case("a comparator may give a tensor", function(t)
  local list = { T(2), T(3), T(1), T(5), T(4) }
  table.sort(list, tl.lt)
  t:equal(tl.stack(list), T { 1, 2, 3, 4, 5 })
  t:fails("add :all() or :any()", table.sort, { T { 1, 2 }, T { 2, 1 } }, function(a, b) return a:lt(b) end)
end)

test.case("a function with hundreds of constants", function(t)
  local constants = {}
  for i = 1, 600 do constants[i] = i + 0.5 end
  local start = "local list = { " .. table.concat(constants, ", ") .. " } "
  for _, form in ipairs(FORMS) do
    t:equal(compiled(start .. form, "x")(T(false)), false)
    t:equal(compiled(start .. form, "x == list[599]")(T(599.5)), true)
    t:equal(compiled(start .. form, "600.5 == x")(T(600.5)), true)
  end
end)
