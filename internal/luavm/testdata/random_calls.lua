-- Calls the library with random arguments and prints each call with its results.
-- luacheck: globals collect operate rounds
-- The test sets rounds.
local state = 1
local function random(n)
  state = state * 16807 % 2147483647
  return state % n + 1
end
local function pick(list) return list[random(#list)] end
local function text(pieces, most)
  local parts = {}
  for i = 1, random(most + 1) - 1 do parts[i] = pick(pieces) end
  return table.concat(parts)
end
local function report(name, ...)
  local line = { name }
  local function add(...)
    for i = 1, select("#", ...) do
      local v = select(i, ...)
      line[#line + 1] = type(v) == "string" and ("%q"):format(v) or v ~= v and "nan" or type(v) == "table" and "{}"
        or tostring(v)
    end
  end
  add(...)
  add(pcall(string[name] or table[name] or math[name] or _G[name], ...))
  print(table.concat(line, " "))
end

local letters = { "a", "a", "b", "B", "1", " ", "(", ")", "-", "]", "%", "\n", "\200", "." }
local items = {
  "a", "b", ".", "%a", "%d", "%s", "%W", "%p", "%u", "%x", "%c", "%%", "%.", "[ab]", "[^a]", "[a-c1]", "[%s-]",
  "[]a]", "*", "*", "+", "-",
  "?", "(", ")", "(a*)", "(.)", "()", "%1", "%b()", "%f[%w]", "%f[^a]", "^", "$", "[", "]", "%",
}
local numerals = { "0", "1", "9", "0x", "f", "e", "E", ".", "-", "+", " ", "p", "_" }
local numbers = {
  0, 1, -1, 2, 0.5, -2.5, 255, 1e5, 123456.789, 1e-5, 1 / 3, 99.995, 1e15, 2 ^ 53, -2 ^ 31, 1e100, 5e-324, 1 / 0,
  -1 / 0,
}
local function position() return random(13) - 7 end

function collect(subject, pattern)
  local all = {}
  for a, b in subject:gmatch(pattern) do all[#all + 1] = a .. "," .. tostring(b) end
  return table.concat(all, ";")
end
function operate(a, b) return a + b, a - b, a * b, a / b, a % b, -a, a < b, a .. b end

for _ = 1, rounds do
  local subject, pattern = text(letters, 8), text(items, 5)
  report("find", subject, pattern, position(), random(8) == 1)
  report("match", subject, pattern)
  report("collect", subject, pattern)
  report("gsub", subject, pattern, text({ "x", "%0", "%1", "%2", "%%" }, 2), random(5) - 1)
  report("gsub", subject, pattern, { a = "A", b = false, [2] = 2 })
  report("sub", subject, position(), position())
  report("byte", subject, position(), position())
  report("format", "%" .. text({ "-", "+", " ", "#", "0" }, 2) .. pick { "", "1", "9" }
    .. pick { "", "", ".", ".0", ".3", ".17" }
    .. pick { "d", "i", "u", "o", "x", "X", "e", "E", "f", "g", "G", "s" }, pick(numbers))
  report("tonumber", text(numerals, 5), pick { 10, 10, 10, 16, 2, 36 })
  report("operate", pick(numbers), pick(numbers))
  report(pick { "floor", "ceil", "abs", "sqrt", "modf", "frexp", "fmod", "pow", "log", "log10", "max", "min" },
    pick(numbers), pick(numbers))
  local list = {}
  for i = 1, random(12) - 1 do list[i] = random(9) end
  report("remove", list, random(13) - 1)
  report("insert", list, random(#list + 1), 0)
  report("sort", list)
  report("concat", list, ",", random(4), random(12))
  report("unpack", list)
end
