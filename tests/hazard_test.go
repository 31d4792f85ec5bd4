//go:build linux && !race

// The race detector maps far more memory than the cap allows.

package tests

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tlua/tlua"
)

const (
	hazardVariable = "TLUA_TEST_HAZARD"
	hazardMemory   = 32 << 20
	hazardSteps    = 10_000_000
	// The system ends a child that takes more than these.
	childMemory = 768 << 20
	childTime   = 20 * time.Second
)

// hazard is a script that must end in an error. That must be of a kind, unless the kind is nil, and contain a text.
type hazard struct {
	source string
	kind   error
	text   string
}

// keep starts a loop that holds on to every value of the expression after it.
const keep = "local t = {} for i = 1, 1e9 do t[i] = "

var hazards = map[string]hazard{
	"rep": {`assert(pcall(string.rep, "x", 2^36))`, tlua.ErrOutOfMemory, "string is longer"},
	"format": {
		`local s = ("x"):rep(1e7) string.format(("%s"):rep(8), s, s, s, s, s, s, s, s)`,
		tlua.ErrOutOfMemory, "",
	},
	"gsub": {`local s = ("x"):rep(1e6) s:gsub("x", s)`, tlua.ErrOutOfMemory, ""},
	"table.concat": {
		`local t = {} for i = 1, 1e4 do t[i] = "" end table.concat(t, ("x"):rep(1e6))`,
		tlua.ErrOutOfMemory, "",
	},
	"doubling":         {`local s = "x" while true do s = s .. s end`, tlua.ErrOutOfMemory, ""},
	"long concat":      {`local s = ("x"):rep(2e7) s = s` + strings.Repeat("..s", 150), tlua.ErrOutOfMemory, ""},
	"many strings":     {keep + `("x"):rep(1e6) .. i end`, tlua.ErrOutOfMemory, "strings and tables"},
	"many substrings":  {`local s = ("x"):rep(1e6) ` + keep + `s:sub(i) end`, tlua.ErrOutOfMemory, ""},
	"sparse keys":      {`local t = {} for i = 1, 1e9 do t[i * 1000] = 1 end`, tlua.ErrOutOfMemory, ""},
	"table growth":     {keep + `{ x = i } end`, tlua.ErrOutOfMemory, ""},
	"closure growth":   {`local f while true do local g = f f = function() return g end end`, tlua.ErrOutOfMemory, ""},
	"coroutine growth": {keep + `coroutine.wrap(print) end`, tlua.ErrOutOfMemory, ""},
	"dead keys": {
		`local t = {} for i = 1, 1e9 do t["k" .. i] = 1 t["k" .. i] = nil end`,
		tlua.ErrLimit, "steps",
	},
	"backtracking":    {`pcall(string.find, ("a"):rep(40), ("a*"):rep(20) .. "b")`, tlua.ErrLimit, "steps"},
	"many matches":    {`while true do ("a"):rep(3e5):gsub("a", "b") end`, tlua.ErrLimit, "steps"},
	"nested captures": {`("a"):find(("("):rep(5e6))`, nil, "too many captures"},
	"nested source":   {"return " + strings.Repeat("{", 1e6), nil, "too many syntax levels"},
	"long chain":      {"return x" + strings.Repeat("+x", 1e5), nil, "operators in a chain"},
	"many constants": {
		`local t = {} for i = 1, 2e4 do t[i] = "x=" .. i .. ".5" end
		while true do loadstring(table.concat(t, " ")) end`,
		tlua.ErrLimit, "steps",
	},
	"long source": {strings.Repeat(" ", 8<<20+1), tlua.ErrLimit, "chunk is longer"},
	"mutual resume": {
		`local a, b a = coroutine.wrap(function() b() end) b = coroutine.wrap(function() a() end) a()`,
		nil, "cannot resume",
	},
	"nested resume": {`local function f() coroutine.wrap(f)() end f()`, nil, "stack overflow"},
	"endless coroutine": {
		`coroutine.resume(coroutine.create(function() while true do end end))`,
		tlua.ErrLimit, "steps",
	},
	"endless pcall":  {`return pcall(function() while true do end end)`, tlua.ErrLimit, "steps"},
	"tail calls":     {`local function f() return f() end f()`, tlua.ErrLimit, "steps"},
	"recursion":      {`local function f() f() end f()`, nil, "stack overflow"},
	"os.exit":        {`assert(pcall(os.exit, 7))`, nil, "attempt to call"},
	"os.execute":     {`os.execute("true")`, nil, "attempt to call"},
	"environment":    {`assert(os.getenv("` + hazardVariable + `"), "no variable")`, nil, "no variable"},
	"io.open":        {`assert(io.open "go.mod")`, nil, "Permission denied"},
	"dofile":         {`dofile "stdlib/nn.lua"`, nil, "Permission denied"},
	"require":        {`require "stdlib.nn"`, nil, "not found"},
	"debug":          {`debug.getregistry()`, nil, "attempt to call"},
	"collectgarbage": {`while true do collectgarbage() end`, tlua.ErrLimit, "steps"},

	"tl.load":      {`tl.json.load "devices/sim/chips.json"`, nil, "granted no files"},
	"tl.save":      {`tl.save("x.npy", tl.ones { 1 })`, nil, "in a sandbox"},
	"huge tensor":  {`tl.ones { 2^20, 2^20 }`, tlua.ErrOutOfMemory, ""},
	"large tensor": {`tl.ones { 2^28 }`, tlua.ErrOutOfMemory, "the limit is"},
	"many tensors": {keep + `tl.ones { 1e5 } end`, tlua.ErrOutOfMemory, "a live tensor"},
	"tiny tensors": {`local x = tl.ones { 1000 } ` + keep + `x + x end`, tlua.ErrOutOfMemory, ""},
	"from_bytes":   {`local s = ("x"):rep(4e6) ` + keep + `tl.from_bytes(s) end`, tlua.ErrOutOfMemory, ""},
	"traced constants": {
		`local s = ("x"):rep(4e6) tl.trace(function() while true do tl.from_bytes(s) end end)`,
		tlua.ErrOutOfMemory, "",
	},
	"repeated rows": {`local t = { 1, 1 } for i = 1, 30 do t = { t, t } end tl.tensor(t)`, tlua.ErrOutOfMemory, ""},
	"repeated subtree": {
		`local t = { 1, 1 } for i = 1, 30 do t = { t, t } end tl.tree.leaves(t)`,
		tlua.ErrOutOfMemory, "",
	},
	"repeated result": {`local t = { 1, 1 } for i = 1, 30 do t = { t, t } end return t`, tlua.ErrOutOfMemory, ""},
	"cyclic result":   {`local t = {} t[1] = t return t`, nil, "contains itself"},
	"json.encode": {
		`local s, t = ("x"):rep(1e6), {} for i = 1, 1e4 do t[i] = s end tl.json.encode(t)`,
		tlua.ErrOutOfMemory, "",
	},
	"unflatten": {
		`local t = {} for i = 1, 1e3 do t[i .. (".a"):rep(1e4)] = 1 end tl.tree.unflatten(t)`,
		tlua.ErrOutOfMemory, "",
	},
	"totable": {`tl.ones({ 2e7 }, "u8"):totable()`, tlua.ErrOutOfMemory, ""},
	"bytes":   {`local x = tl.ones { 1e6 } ` + keep + `x:bytes() end`, tlua.ErrOutOfMemory, ""},
	"one shard each": {
		`local attr = tl.mesh("x=2"):spec("x") ` + keep + `
			tl.ones({ 1e6 }, { attr = attr }):shards()[2] end`,
		tlua.ErrOutOfMemory, "",
	},
	"endless trace": {
		`tl.trace(function(x) while true do x = x + 1 end end, tl.ones { 1 })`,
		tlua.ErrOutOfMemory, "traced programs",
	},
	"many jits": {
		`local x = tl.ones { 1 } ` + keep + `
			tl.jit(function(x) for j = 1, 200 do x = x * x end return x end) t[i](x) end`,
		tlua.ErrOutOfMemory, "traced programs",
	},
	"captured tensors": {
		keep + `(function(big) return tl.jit(function(x) return x + big end) end)(tl.ones { 1e6 })
		t[i](tl.ones {}) end`,
		tlua.ErrOutOfMemory, "",
	},
	"doubled program": {
		`local p, x = tl.tensor(true), tl.ones { 1 }
		local c = tl.trace(function(p, x) return x + 1 end, p, x)
		for i = 1, 60 do local d = c c = tl.trace(function(p, x) return tl.cond(p, d, d, p, x) end, p, x) end
		c(p, x)`,
		tlua.ErrOutOfMemory, "",
	},
	"nested transforms": {
		`local function f(x) return tl.checkpoint(f)(x) end f(tl.ones { 1 })`,
		nil, "nested more than",
	},
	"recursive op": {
		`local op op = tl.define_op("op", { forward = function(x) return op(x) end }) op(tl.ones { 1 })`,
		nil, "nested more than",
	},
	"recursive jit": {`local f f = tl.jit(function(x) return f(x) end) f(tl.ones { 1 })`, nil, "nested more than"},
	"hidden tables": {
		keep + `(function(big) return tl.jit(function() return big end) end)(("x"):rep(1e6)) end`,
		tlua.ErrOutOfMemory, "",
	},
	"hidden by ops": {
		keep + `(function(big)
			tl.define_op("op" .. i, { forward = function() return big end })
		end)(("x"):rep(1e6)) end`,
		tlua.ErrOutOfMemory, "",
	},
	"long paths": {
		`local key, t = ("k"):rep(1e5), {} for i = 1, 1e4 do t[i] = i end tl.tree.flatten { [key] = t }`,
		tlua.ErrOutOfMemory, "",
	},
	"huge convolution": {
		`tl.ones { 1, 1, 1500, 1500 }:conv2d(tl.ones { 1, 1, 700, 700 }, { padding = 1e4 })`,
		tlua.ErrOutOfMemory, "",
	},
	"many splits":      {`tl.abstract({ 2^40 }, "f32"):split(2^40, 0)`, nil, ""},
	"huge permutation": {`tl.random.permutation(2^40)`, nil, ""},
	"huge pool":        {`tl.abstract({ 1, 1, 2^20, 2^20 }, "f32"):max_pool2d(2^15):item()`, nil, ""},
	"huge partition":   {`tl.partition.assign({ 2^50 }, 2^50) error "returned"`, nil, "returned"},
	"huge program text": {
		`local x = tl.ones { 1 }
		local c = tl.trace(function(x) for i = 1, 5000 do x = x * x end return x end, x)
		` + keep + `tostring(c) end`,
		tlua.ErrOutOfMemory, "",
	},
	"endless while": {
		`pcall(tl.while_loop, function(i) return i:ge(0) end, function(i) return i end, 0)
		while true do end`,
		tlua.ErrLimit, "steps",
	},
	"endless scan":     {`tl.scan(function(c) return c + 1 end, 0, nil, { length = 2^50 })`, tlua.ErrLimit, "steps"},
	"huge mesh":        {`tl.mesh("x=2000000000")`, nil, "a mesh has 1 to"},
	"many meshes":      {keep + `tl.mesh("x=1000000"):spec("x") end`, tlua.ErrOutOfMemory, ""},
	"run on huge mesh": {`tl.ones { 8 }:shard(tl.mesh("x=1000000"):spec("x"))`, nil, "limit"},
	"huge exchange": {
		`local m = tl.mesh("x=2000")
		tl.ones { 2400, 2400 }:shard(m:spec("x,-")):shard(m:spec("-,x"))`,
		tlua.ErrOutOfMemory, "",
	},
	"huge cluster": {`tl.use_backend("h100_2000000000")`, nil, "or 1 to 1048576 devices"},
	"device lists": {
		`tl.use_backend("h100_1000000") ` + keep + `tl.backend():devices() end`,
		tlua.ErrOutOfMemory, "",
	},
	"composite's parts": {
		`local q = tl.ones({ 1, 1, 2e4, 1 }, "f64") tl.attention(q, q, q)`,
		tlua.ErrOutOfMemory, "the limit is",
	},
	"many operands": {
		`local x, t = tl.ones {}, {} for i = 1, 1e5 do t[i] = x end
		tl.einsum((","):rep(1e5 - 1) .. "->", unpack(t))`,
		nil, "at most",
	},
	"partial sums": {`tl.jit(function() return tl.ones { 2^45 }:sum() end)()`, tlua.ErrOutOfMemory, ""},
	"empty lines": {
		`local function f() return tl.ones { 0, 2^40 }:sort(0):cumsum(0) end f() tl.jit(f)():item()`,
		nil, "has 0 elements",
	},
	"sort's scratch": {`tl.ones({ 1.5e7 }, "u8"):sort(0)`, tlua.ErrOutOfMemory, ""},
	"qr's scratch":   {`tl.linalg.qr(tl.ones { 1e6, 2 })`, tlua.ErrOutOfMemory, ""},
}

func TestHazardsEndInAnError(t *testing.T) {
	if name := os.Getenv(hazardVariable); name != "" {
		runHazard(t, hazards[name])
		return
	}
	for _, name := range slices.Sorted(maps.Keys(hazards)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), childTime)
			defer cancel()
			child := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestHazardsEndInAnError$")
			child.Env = append(os.Environ(), hazardVariable+"="+name, "GOMAXPROCS=2")
			// A script that managed to exit would leave no verdict.
			if output, err := child.CombinedOutput(); err != nil || !strings.HasPrefix(string(output), "PASS") {
				t.Errorf("%v\n%.1500s", err, output)
			}
		})
	}
}

// runHazard runs in a child process, which the system ends if the sandbox does not hold.
func runHazard(t *testing.T, h hazard) {
	must(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: childMemory, Max: childMemory}))
	rt := open(t, tlua.WithLimits(tlua.Limits{Steps: hazardSteps}), tlua.WithMemoryLimit(hazardMemory))
	_, err := rt.Run(t.Context(), "hazard.lua", h.source)
	_, isScriptError := errors.AsType[*tlua.Error](err)
	isOfKind := h.kind == nil || errors.Is(err, h.kind)
	if !isScriptError || !isOfKind || !strings.Contains(err.Error(), h.text) {
		t.Fatalf("got error %.500v, want one of kind %v with %q", err, h.kind, h.text)
	}
	if sum := run(t, rt, "return tl.ones { 1000 }:sum():item()")[0]; sum != 1000.0 {
		t.Errorf("afterwards, a sum of 1000 ones is %v", sum)
	}
}
