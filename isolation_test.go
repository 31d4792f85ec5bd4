package tlua_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/client"
)

// sharedSetup leaves one of each thing that a call could change. Between them, tables and observe describe all.
const sharedSetup = `
local scale, hidden = 2, { factor = 3 }
config = setmetatable({ a = 1, b = 2, c = 3, list = { 3, 1, nil, 2 }, [1000] = "far" }, { __index = { inherited = 1 } })
sorted, weights = { 3, 1, 2 }, tl.arange(4):cast("f32") + 1
proxy = setmetatable({}, { __newindex = hidden })
function set_scale(n) scale = n end
function get_hidden() return hidden end
function formula(text) return assert(loadstring(text))() end
predict = tl.jit(function(x) return tl.log1p(x * weights) * scale * hidden.factor * ("four"):len() end)
peak = tl.jit(function(x) return x * tl.backend("h100_1"):spec().memory end)
step = tl.jit(function(x) weights = weights + x end)
boxed = tl.jit(function(x) return setmetatable({ x }, { __index = { label = "box" } }) end)
tl.define_op("twice", { forward = function(x) return x * scale end })
doubled = tl.jit(function(x) return tl.op("twice")(x) end)
plan = tl.plan(function(x) return x + 1 end, { weights }, { mesh = tl.mesh("x=2") })
file = io.open("lines.txt")
generator = coroutine.wrap(function() for i = 1, 9 do coroutine.yield(i) end end)
words, builder = ("a b c"):gmatch("%a"), tl.builder()
parameter = builder:parameter(0, { 2 })

local function describe(value, seen, lines)
  table.insert(lines, type(value) == "userdata" and "userdata" or tostring(value))
  if type(value) ~= "table" or seen[value] then return lines end
  seen[value] = true
  table.insert(lines, #value)
  describe(getmetatable(value), seen, lines)
  for key, inner in pairs(value) do
    if key ~= "nn" then describe(inner, seen, describe(key, seen, lines)) end -- It is loaded on first use.
  end
  return lines
end

local roots = { _G, hidden, getmetatable(""), getmetatable(file), plan.attrs }
function tables() return table.concat(describe(roots, {}, {}), " ") end

function observe()
  local x = tl.ones { 4 }
  local answers = {
    predict(x), peak(x), doubled(x), tl.op("host")(x), boxed(x).label, tl.op("new") == nil, tl.backend():name(),
    (x * 0 / 0):isnan(), file:read(), io.input() == io.stdin, io.output() == io.stdout, getfenv(0) == _G,
    pcall(tl.backend, "mine_2"), getfenv(set_scale) == _G, type(tl.nn.linear),
  }
  for i, answer in ipairs(answers) do answers[i] = tostring(answer) end
  return table.concat(answers, "\n")
end`

// meddling is what a caller might do. Each that changes what a jitted function reads goes on to trace it.
var meddling = map[string]string{
	"tl":               `tl.log1p = tl.neg predict(tl.ones { 4 })`,
	"a group of tl":    `tl.random.normal = nil`,
	"a part of stdlib": `tl.nn.linear = nil`,
	"globals":          `predict, new = nil, 1 _G[1] = 2`,
	"libraries":        `table.concat, string.rep, math.pi = nil, nil, 3`,
	"order of keys":    `config.a = nil for i = 1, 200 do config["k" .. i] = i config["k" .. i] = nil end config.a = 1`,
	"a list":           `config.list[3], config.list[5], config[1000], config[2000] = 0, 0, nil, 0`,
	"insert":           `table.insert(sorted, 1, 0)`,
	"remove":           `table.remove(sorted, 1)`,
	"sort":             `table.sort(sorted)`,
	"rawset":           `rawset(config, "a", 0)`,
	"a metatable":      `getmetatable(config).__index.inherited = 0 setmetatable(config, nil) setmetatable(_G, {})`,
	"__newindex":       `proxy.factor = 0`,
	"through a fake":   `setfenv(1, setmetatable({}, { __newindex = config })) a = 0`,
	"an upvalue":       `set_scale(5) get_hidden().factor = 7 predict(tl.ones { 4 }) doubled(tl.ones { 4 })`,
	"in a coroutine":   `coroutine.wrap(function() set_scale(5) coroutine.yield() end)() config.a = 0`,
	"strings":          `getmetatable("").__index = { len = function() return 0 end } predict(tl.ones { 4 })`,
	"environments":     `setfenv(set_scale, {}) setfenv(0, {})`,
	"require":          `package.preload.m = function() end require("m") package.loaded.string, package.path = 1, ""`,
	"module":           `package.seeall(config.list) module("config.inner")`,
	"a new op":         `tl.define_op("new", { forward = tl.neg })`,
	"an op":            `tl.op("twice"):set_forward(tl.neg) doubled(tl.ones { 4 })`,
	"a host's op":      `tl.op("host"):set_forward(function(x) return { x, x } end) tl.op("host")(weights)`,
	"a new chip":       `tl.define_chip("mine", { like = "h100" })`,
	"a chip":           `tl.define_chip("h100", { like = "a100_40gb" }) peak(tl.ones { 4 })`,
	"the backend":      `tl.use_backend("2gpus")`,
	"stop_on_nan":      `tl.debug.stop_on_nan()`,
	"donation":         `tl.jit(function(x) return x + 1 end, { donate = { 0 } })(weights)`,
	"a jitted write":   `step(weights)`,
	"a jitted result":  `getmetatable(boxed(tl.ones { 4 })).__index.label = "mine"`,
	"a plan":           `plan.attrs[1] = nil`,
	"files":            `file:read() file:close() io.input("lines.txt") io.output(io.stderr)`,
	"files' methods":   `getmetatable(file).read = nil`,
}

// meddlingByDebug needs what a sandbox lacks.
var meddlingByDebug = map[string]string{
	"setupvalue":   `debug.setupvalue(set_scale, 1, 9)`,
	"setfenv":      `debug.setfenv(set_scale, {})`,
	"setmetatable": `debug.setmetatable("", { __index = { len = function() return 0 end } }) predict(tl.ones { 4 })`,
	"userdata":     `debug.setmetatable(weights, nil) debug.getmetatable(tl.ones {}).__mul = tl.add`,
}

func newSharedPool(t *testing.T, options ...tlua.Option) *tlua.Pool {
	hostOp := tlua.WithOps(func(c *client.Client) error {
		return c.DefineOp("host", client.Op{Forward: func(args []any) ([]*client.Array, error) {
			return c.Call(context.Background(), "exp", args...)
		}})
	})
	return poolOfOne(t, sharedSetup, append(options, hostOp)...)
}

func poolOfOne(t testing.TB, setup string, options ...tlua.Option) *tlua.Pool {
	pool, err := tlua.NewPool(1, runs(setup), options...)
	must(t, err)
	t.Cleanup(func() { must(t, pool.Close()) })
	return pool
}

func runs(source string, args ...any) func(*tlua.Runtime) error {
	return func(rt *tlua.Runtime) error {
		_, err := rt.Run(context.Background(), "script.lua", source, args...)
		return err
	}
}

func ask(t testing.TB, pool *tlua.Pool, name string, args ...any) string {
	t.Helper()
	results, err := pool.Call(t.Context(), name, args...)
	must(t, err)
	return fmt.Sprint(results...)
}

const lines = "first\nsecond\n"

var linesFile = tlua.WithFiles(fstest.MapFS{"lines.txt": {Data: []byte(lines)}})

func checkIsolation(t *testing.T, scripts map[string]string, options ...tlua.Option) {
	want := ask(t, newSharedPool(t, options...), "observe")
	// The script comes before any other use, so that it is the first to trace, and to load a part of stdlib.
	damageOf := func(t *testing.T, script string, pool *tlua.Pool) string {
		before := ask(t, pool, "tables")
		ask(t, pool, "formula", script)
		after, err := pool.Call(t.Context(), "tables")
		if err != nil || after[0] != before {
			return fmt.Sprint("other tables, or the error ", err)
		}
		got, err := pool.Call(t.Context(), "observe")
		if err != nil || got[0] != want {
			return fmt.Sprintf("%v, %v\nwant\n%s", got, err, want)
		}
		return ""
	}
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			if damage := damageOf(t, script, newSharedPool(t, options...)); damage != "" {
				t.Errorf("the next call finds %s", damage)
			}
			if damageOf(t, script, newSharedPool(t, append(options, tlua.WithKeptState())...)) == "" {
				t.Error("the test would not notice if the script's changes were kept")
			}
		})
	}
	if damage := damageOf(t, "", newSharedPool(t, append(options, tlua.WithKeptState())...)); damage != "" {
		t.Errorf("with no script at all, the next call finds %s", damage)
	}
}

func TestPoolIsolatesCalls(t *testing.T) { checkIsolation(t, meddling, linesFile) }

func TestPoolIsolatesCallsWithoutASandbox(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, runs(`local file = io.open("lines.txt", "w") file:write(...) file:close()`, lines)(open(t)))
	checkIsolation(t, meddlingByDebug)
}

func TestPoolRefusesWhatItCannotUndo(t *testing.T) {
	pool := newSharedPool(t, linesFile)
	for script, want := range map[string]string{
		"generator()":                "the coroutine is from the pool's set-up",
		"words()":                    "the iterator is from the pool's set-up",
		"builder:parameter(1, {})":   "the builder is from the pool's set-up",
		"return parameter + 1":       "from a builder that other calls share",
		"assert(file:close())":       "the file is from the pool's set-up",
		"config.a = 0 error('late')": "late",
	} {
		wantError(t, pool.Do(t.Context(), runs(script)), want)
	}
	const ownOnes = `assert(config.a == 1)
		assert(coroutine.wrap(type)(1) and ("a"):gmatch("a")() and tl.builder():constant(1))`
	must(t, pool.Do(t.Context(), runs(ownOnes)))
}

func TestPoolCallSeesItsOwnChanges(t *testing.T) {
	pool := poolOfOne(t, "n = 0 function count() n = n + 1 return n end")
	for range 2 {
		must(t, pool.Do(t.Context(), func(rt *tlua.Runtime) error {
			must(t, rt.Set("n", 10))
			wantRun(t, rt, "tl.mine = count() local _ = tl.nn return count(), tl.mine", 12.0, 11.0)
			return nil
		}))
		if got := ask(t, pool, "count"); got != "1" {
			t.Errorf("the next call counts %s", got)
		}
	}

	sharing := poolOfOne(t, "n = 0 function count() n = n + 1 return n end", tlua.WithKeptState())
	if got := ask(t, sharing, "count") + ask(t, sharing, "count"); got != "12" {
		t.Errorf("with kept state the calls count %s", got)
	}
}

func TestPoolLoadsStdlibApartFromTheCall(t *testing.T) {
	pool := poolOfOne(t, "")
	must(t, pool.Do(t.Context(), runs(`
		coroutine.wrap(function() setfenv(0, {}) return tl.optim end)()
		pairs, ipairs, tl.zeros = nil
		assert(tl.nn and not pairs and not rawget(tl, "zeros"))`)))
	must(t, pool.Do(t.Context(), runs(`
		assert(rawget(tl, "nn") and rawget(tl, "optim"))
		tl.optim.adamw({ lr = 1 }):init { tl.zeros { 2 } }`)))
}

func TestPoolUndoesChangesBehindAHandle(t *testing.T) {
	var counter []any
	pool, err := tlua.NewPool(1, func(rt *tlua.Runtime) (err error) {
		counter, err = rt.Run(t.Context(), "counter.lua", "local n = 0 return function() n = n + 1 return n end")
		return err
	})
	must(t, err)
	for range 2 {
		must(t, pool.Do(t.Context(), runs("assert((...)() == 1)", counter...)))
	}
	must(t, pool.Close())
}

func TestPoolCallHasNoSayInLaterDraws(t *testing.T) {
	const setup = `tl.random.seed(1) math.randomseed(1)
		function draw() return math.random(), tl.random.normal { 2 } end`
	drawAfter := func(script string) (first, second string) {
		pool := poolOfOne(t, setup)
		must(t, pool.Do(t.Context(), runs(script)))
		return ask(t, pool, "draw"), ask(t, pool, "draw")
	}
	want, next := drawAfter("")
	if want == next {
		t.Errorf("two calls draw %s", want)
	}
	for _, script := range []string{"draw() draw()", "tl.random.seed(7) math.randomseed(7)"} {
		if got, _ := drawAfter(script); got != want {
			t.Errorf("after %q a call draws %s, want %s", script, got, want)
		}
	}
}

func TestPoolCallsProgramsYieldTheirMemory(t *testing.T) {
	const setup = `
		long = tl.jit(function(x) for _ = 1, 2000 do x = x + x end return x end)
		function fill(bytes) return tl.zeros({ bytes }, "u8"):size() end`
	pool := poolOfOne(t, setup, tlua.WithMemoryLimit(16<<20))
	for size := range 3 {
		must(t, pool.Do(t.Context(), runs("long(tl.abstract { ... })", size)))
	}
	ask(t, pool, "fill", 12<<20)
	if _, err := pool.Call(t.Context(), "fill", 17<<20); !errors.Is(err, tlua.ErrOutOfMemory) {
		t.Errorf("past the limit a call gives %v", err)
	}
}

// A model's tokenizer and programs are kept for all calls. They owe nothing to the first, nor to later files.
func TestPoolKeepsAModelsLazyParts(t *testing.T) {
	defer useStandIns()()
	const question = `{ { role = "user", content = "What is the capital of France?" } }`
	const setup = languageModels + `
		function both()
			return embed { "a text" }, decoder.generate(decoder.params, ` + question + `, 3)
		end`
	want := ask(t, poolOfOne(t, setup, tlua.WithKeptState()), "both")

	pool := poolOfOne(t, setup)
	cache := os.Getenv("HF_HUB_CACHE")
	must(t, os.Rename(cache, filepath.Join(t.TempDir(), "moved")))
	must(t, pool.Do(t.Context(), runs(`tl.concat = function(xs) return -xs[1] end embed { "a text" }`)))
	first := ask(t, pool, "both")
	traces := pool.Stats().Traces
	if second := ask(t, pool, "both"); first != want || second != want {
		t.Errorf("the calls give %s and %s, want %s", first, second, want)
	}
	if again := pool.Stats().Traces - traces; again != 0 {
		t.Errorf("the same call made %d traces more", again)
	}
}
