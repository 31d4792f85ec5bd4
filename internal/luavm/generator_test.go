package luavm_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// prelude is what generated programs call. Programs log values with out, and
// every loop that might not end asks tick.
const prelude = `local log, fuel = {}, 0
function tick() fuel = fuel + 1 return fuel % 4 ~= 0 and fuel < 60 end
function show(v)
  local kind = type(v)
  if v ~= v then return "nan" end
  return (kind == "table" or kind == "function" or kind == "thread") and kind or tostring(v)
end
function out(...)
  if #log > 2000 then return end
  log[#log + 1] = select("#", ...) .. ":"
  for i = 1, select("#", ...) do log[#log + 1] = show((select(i, ...))) end
end
function id(...) return ... end
function none() end
function N(v) return type(v) == "number" and v == v and v or 3 end
function S(v) return type(v) == "string" and v:sub(1, 9) or type(v) == "number" and v == v and v or "?" end
function items(t) for _, k in ipairs { 1, 2, 3, 49, 50, 51, 52, 100, 101, "x", "y" } do out(t[k]) end end
local meta = {}
for _, event in ipairs { "add", "sub", "mul", "div", "mod", "pow", "concat", "lt", "le", "eq", "newindex", "index" } do
  meta["__" .. event] = function(a, b, c) out(event, a, b, c) return #log % 3 end
end
function meta.__call(_, ...) out("call", ...) return ... end
M, M2, O = setmetatable({}, meta), setmetatable({}, meta), { m = function(_, ...) return ... end }
G, H, kept = 1, nil, {}
local u, w = 4, "w"
local function main(p, q, ...)
local a, b, t = 0, false, { 5, x = 6 }
local function bump() a, u = N(a) + 1, N(u) - 1 return a, u end
`

const epilogue = `
out(a, b, p, q) items(t)
end
out(pcall(main, 8, -9, 10, nil, 11))
for i = 1, math.min(#kept, 50) do out(pcall(kept[i], i)) end
out(u, w, G, H)
print(table.concat(log, " "))`

// generator writes random programs that exercise the compiler. Their output
// does not depend on anything that Lua leaves open, such as the order of pairs.
type generator struct {
	random *rand.Rand
	surroundings
}

// surroundings are what the code being written may use.
type surroundings struct {
	names                       []string
	inLoop, hasVararg, canYield bool
}

func randomProgram(seed uint64) string {
	g := &generator{random: rand.New(rand.NewPCG(seed, 1))}
	g.names, g.hasVararg = strings.Fields("a b p q u w G H"), true
	body := g.statements(3, 6)
	if g.random.IntN(8) == 0 { // push constants out of the range that instructions can hold
		body = "none{" + g.list(300, 300, func() string { return fmt.Sprint(g.random.Float64()) }) + "}\n" + body
	}
	return prelude + body + epilogue
}

func (g *generator) pick(choices ...string) string { return choices[g.random.IntN(len(choices))] }

func (g *generator) list(least, most int, item func() string) string {
	items := make([]string, least+g.random.IntN(most-least+1))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, ", ")
}

// fill expands the placeholders of one of the templates, from the left.
func (g *generator) fill(depth int, templates ...string) string {
	var text strings.Builder
	parts := strings.Split(g.pick(templates...), "$")
	text.WriteString(parts[0])
	for _, part := range parts[1:] {
		text.WriteString(g.expand(part[0], depth) + part[1:])
	}
	return text.String()
}

// expand returns random text for the letter after a $. A capital is a larger form of the same thing.
func (g *generator) expand(placeholder byte, depth int) string {
	switch placeholder {
	case 'e': // expression
		return g.expression(depth - 1)
	case 'E':
		return g.expression(3)
	case 'n': // number
		return g.number(depth - 1)
	case 'l': // list
		return g.list(1, 3, func() string { return g.expression(min(depth-1, 1)) })
	case 'L':
		return g.list(1, 4, func() string { return g.expression(2) })
	case 'v': // variable
		return g.pick(g.names...)
	case 'd': // a name to declare
		return g.pick("a", "b", "p", "u", "w")
	case 'a': // the target of an assignment
		return g.fill(2, "$v", "$v", "$v", "$v", "t.x", "t.y", "t[1]", "t[$k]", "M[$k]", "id(t).x")
	case 'k': // key
		return g.fill(1, "1", "2", "100", `"x"`, "S($v)", "$v or 3")
	case 'o': // operator
		return g.pick("+", "-", "*", "/", "%", "+", "-", "*")
	case 'c': // comparison
		return g.pick("<", "<=", ">", ">=", "==", "~=")
	case 't': // table
		return g.constructor(depth - 1)
	case 'b': // block
		return g.block(depth-1, func(*surroundings) {})
	case 'B': // the body of a loop
		return g.block(depth-1, func(c *surroundings) { c.inLoop, c.names = true, append(c.names, "i", "k") })
	case 'f': // function
		return g.function(depth-1, false)
	}
	return g.function(depth-1, true) // y: a function that may yield
}

func (g *generator) block(depth int, adjust func(*surroundings)) string {
	outer := g.surroundings
	defer func() { g.surroundings = outer }()
	g.names = slices.Clone(g.names)
	adjust(&g.surroundings)
	return "\n" + g.statements(depth, 3)
}

func (g *generator) function(depth int, canYield bool) string {
	parameters := g.pick("", "p", "a, b", "...", "q, ...", "w, a, ...")
	return "(" + parameters + ")" + g.block(depth, func(c *surroundings) {
		c.inLoop, c.hasVararg, c.canYield = false, strings.HasSuffix(parameters, "..."), canYield
	}) + "end"
}

func (g *generator) statements(depth, most int) string {
	var text strings.Builder
	for range 1 + g.random.IntN(most) {
		text.WriteString(g.statement(depth) + ";\n")
	}
	return text.String()
}

func (g *generator) statement(depth int) string {
	templates := []string{
		"$a = $E", "$v = $E", "$a, $a = $L", "$a, $a, $a = $L", "$v, $v = $v, $v", "local $d = $E",
		"local $d, $d = $L", "local $d", "out($L)", "out($v, $v)", "bump()", "items($t)",
		"kept[#kept + 1] = function(x) local old = $v $v = x return old, $v end",
		"do local t, k = t, $k t[k], k, t.x, t = $e, 2, $e, O end",
	}
	if g.inLoop {
		templates = append(templates, "if $E then break end")
	}
	if g.canYield {
		templates = append(templates, "$a, $a = coroutine.yield($l)", "out(coroutine.yield())",
			"local $d = coroutine.yield($v)", "if $e then return coroutine.yield($l) end")
	}
	if depth > 0 && g.random.IntN(3) > 0 {
		templates = []string{
			"do $b end", "if $E then $b end", "if $E then $b elseif $E then $b else $b end",
			"while $E and tick() do $B end", "while tick() do $B end", "repeat $B until not tick() or $E",
			"for i = $n % 2, 2 do $B end", `for i = 2, "1", -1 do $B end`, "for i, k in ipairs { 7, 8 } do $B end",
			"for k in next, { 5, 6 } do $B end", "for i, k, a in function() return tick() or nil, $v end do $B end",
			"out(pcall(function$f, $l))", "out(xpcall(function$f, id))", "out((function$f)($l))",
			"do local function z$f out(z($l)) end", "do local o = {} function o:z$f out(o:z($l)) end",
			"do local co = coroutine.create(function$y) for _ = 1, 4 do out(coroutine.resume(co, $l)) end end",
			"kept[#kept + 1] = coroutine.wrap(function$y)",
		}
	}
	if depth < 2 && g.random.IntN(12) == 0 {
		templates = []string{"if $e then return $L end", "do return $E end", "error($e)", "error(S($v), 2)",
			"$a = $v $o $v", "out($v.x.y)", "$v($l)", "out($v < $e)", "out(S($v) .. $v)", "$v[$k] = 1", "out(-$v, #$v)"}
	}
	return g.fill(depth, templates...)
}

func (g *generator) number(depth int) string {
	if depth <= 0 {
		// PUC gives a literal 0 and a folded -0 the same constant, so zeros come from variables.
		return g.fill(0, "N($v)", "N($v)", "N(a)", "1", "2", "-1", "0.5", "N(t.x)")
	}
	return g.fill(depth,
		"(N($v) $o $n)", "($n $o N($e))", "(-N($v))", "N($e)", "(N($v) ^ 2)", `("2" $o $n)`, "#show($e)")
}

func (g *generator) expression(depth int) string {
	if depth <= 0 || g.random.IntN(5) == 0 {
		leaves := strings.Fields(`$v $v $v $v nil true false 7 "s" t.x t.y t[1] bump() none()`)
		if g.hasVararg {
			leaves = append(leaves, "...", "(...)", `select("#", ...)`)
		}
		return g.fill(0, leaves...)
	}
	return g.fill(depth, "($e and $e)", "($e or $e)", "($e and $e or $e)", "($e or $e and $e)", "(not $e)",
		"($e and $e or $e and $e or $e)", "($v and $v or $e == $e)",
		"($e == $e)", "($e ~= $e)", "($n $c $n)", "$n", "id($l)", "(id($l))", "O:m($l)", "M($l)", "($t)[$k]",
		"(S($e) .. S($e) .. S($v))", "((S($v) .. S($e)) .. M .. S($v))", "(M $o $e)", "($e $o M)", "(M $c M2)", "M[$e]",
		"(function(...) return $v, ... end)($l)", "(function() return $v end)()",
		"(function(...) return arg.n, arg[1] end)($l)")
}

func (g *generator) constructor(depth int) string {
	var padding string
	if g.random.IntN(6) == 0 {
		padding = strings.Repeat("1, ", []int{47, 48, 49, 50, 99, 100}[g.random.IntN(6)])
	}
	field := func() string { return g.fill(depth+1, "$e", "$e", "x = $e", "[$k] = $e") }
	return "{" + padding + g.list(0, 4, field) + "}"
}
