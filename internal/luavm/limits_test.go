package luavm_test

import (
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tlua/tlua/internal/luavm"
)

// wantError runs each source in a new VM, which must give the error and stay usable.
func wantError(t *testing.T, sandbox *luavm.Sandbox, want string, sources ...string) {
	t.Helper()
	for _, source := range sources {
		vm := newVM(t, luavm.Options{Sandbox: sandbox})
		if fault := failure(t, vm, source); !strings.Contains(fault.Message, want) || len(fault.Traceback) > 4096 {
			t.Errorf("%.100s\ngot %.200s, want %q\n%.4096s", source, fault.Message, want, fault.Traceback)
		}
		wantResults(t, vm, "return 1 + 1", "[2]")
	}
}

func TestLimitsOfEveryScript(t *testing.T) {
	repeat := strings.Repeat
	for _, sandbox := range []*luavm.Sandbox{nil, {}} {
		refuses := func(want string, sources ...string) { wantError(t, sandbox, want, sources...) }
		refuses("not enough memory",
			"string.rep('x', 2^36)",
			"string.rep('xx', 1e300)",
			"local s = ('x'):rep(2^23) s = s"+repeat("..s", 150))
		refuses("too many captures", "string.find('a', ('('):rep(5e6))")
		refuses("pattern too complex", "string.find('', ('a?'):rep(1e6))")
		refuses("too many syntax levels", "return "+repeat("{", 1e6), repeat("do ", 1e6), "return "+repeat("- ", 1e6))
		refuses("operators in a chain",
			"return x"+repeat("+x", 1e5),
			"if x"+repeat(" or x", 1e5)+" then end",
			"f"+repeat("()", 1e5))
		refuses("too complex", "f(x"+repeat(",x", 300)+")")
		refuses("more than 200 local variables", repeat("local x ", 201))
		refuses("control structure too long", "while x do "+repeat("f() ", 70000)+"end")
		refuses("position out of bounds", "table.insert({}, 0/0, 1)")
		refuses("too many results", "unpack({}, 1, 2^31)")
		refuses("case:1: stack overflow",
			"local function f() f() end f()",
			"local function f(...) f(unpack({}, 1, 1e4)) end f()",
			"local function f() string.gsub('a', 'a', f) end f()",
			"local function f() error(select(2, pcall(f)), 0) end f()")
		refuses("stack overflow",
			"local function f() coroutine.wrap(f)() end f()",
			"setmetatable(_G, {__index = function(t, k) return t[k] end}) return x",
			"local function f(n) if n == 0 then coroutine.wrap(f)(15000) else f(n - 1) end end f(0)")
		refuses("cannot resume normal coroutine",
			"local a, b a = coroutine.wrap(function() b() end) b = coroutine.wrap(function() a() end) a()")
	}
}

func TestSandboxLimitsSteps(t *testing.T) {
	wantError(t, &luavm.Sandbox{Steps: 1e6}, "more than the limit of 1000000 steps",
		"while true do end",
		"return pcall(function() while true do end end)",
		"local function f() return f() end f()",
		"coroutine.resume(coroutine.create(function() while true do end end))",
		"pcall(string.find, ('a'):rep(40), ('a*'):rep(20) .. 'b')",
		"string.gsub(('a'):rep(1e6), '', '')",
		"table.insert({}, -1e6, 1)",
		"loadstring(('x=1 '):rep(1e6))",
		"load(math.random)")
}

func TestSandboxLimitsMemory(t *testing.T) {
	const large = "local s = ('x'):rep(2^19) "
	sandbox := &luavm.Sandbox{StringBytes: 1 << 20, HeapBytes: 16 << 20, SourceBytes: 1000}
	wantError(t, sandbox, "string is longer than the limit of 1048576 bytes",
		"local s = 'x' while true do s = s .. s end",
		large+"string.format('%s%s%s', s, s, s)",
		large+"s:gsub('x', s)",
		large+"table.concat({1, 2, 3, 4}, s)")
	wantError(t, sandbox, "the heap grew by more than the limit",
		"local t while true do t = {t} end",
		"local t = {} for i = 1, 1e9, 50 do t[i] = true end",
		"local f while true do local g = f f = function() return g end end",
		"local t = {} while true do t[#t + 1] = coroutine.create(print) end",
		large+"local t = {} for i = 1, 100 do t[i] = debug.traceback(s) end")
	wantError(t, sandbox, "longer than the limit of 1000 bytes",
		strings.Repeat(" ", 1001),
		"assert(load(function() return ' ' end))")
}

func TestSandboxAllowsOrdinaryWork(t *testing.T) {
	vm := newVM(t, luavm.Options{Sandbox: &luavm.Sandbox{Steps: 2e6, HeapBytes: 16 << 20}})
	for range 3 { // each call has the whole budget, and garbage does not count
		wantResults(t, vm, "local t = {} for i = 1, 1e5 do t[i % 10 + 1] = ('x'):rep(500) end return #t", "[10]")
	}
}

func TestAccountCountsWhatIsReachable(t *testing.T) {
	const limit = 4 << 20
	for source, fits := range map[string]bool{
		"s = ('x'):rep(3e6)": false,
		"s, t = ('x'):rep(5e5), {} for i = 1, 100 do t[i] = s end":                true,
		"t = {} for i = 1, 20 do t[i] = ('x'):rep(1e6):sub(1, 100) end":           true,
		"t = { [20240304] = ('x'):rep(3e6) }":                                     false,
		"t = setmetatable({ { ('x'):rep(3e6) } }, { __mode = 'v' })":              true,
		"f = ('x'):rep(3e6):gmatch 'x'":                                           false,
		"f = coroutine.wrap(function(s) coroutine.yield() end) f(('x'):rep(3e6))": false,
	} {
		vm := newVM(t, luavm.Options{})
		m := luavm.Of(vm.State())
		m.LimitMemory(luavm.Account{
			Limit: limit,
			Weigh: func(any) (any, int64) { return nil, 0 },
			Reserve: func(bytes int64) error {
				if m.Size(true)+bytes > limit {
					return errors.New("over budget")
				}
				return nil
			},
		})
		wantResults(t, vm, source, "[]")
		if _, err := run(t.Context(), vm, "return ('y'):rep(3e6)"); (err == nil) != fits {
			t.Errorf("after %s\ngot %v for 3 MB more", source, err)
		}
	}
}

func TestSandboxReachesOnlyItsFiles(t *testing.T) {
	files := fstest.MapFS{"lib/m.lua": {Data: []byte("return 'module'")}, "data.txt": {Data: []byte("line\n")}}
	sandbox := &luavm.Sandbox{Files: files}
	vm := newVM(t, luavm.Options{Getenv: func(string) (string, bool) { return "secret", true }, Sandbox: sandbox})
	vm.SetScriptDir("lib")
	wantResults(t, vm, "return require 'm', dofile './lib/m.lua', io.open 'data.txt':read()", "[module module line]")
	for _, missing := range strings.Fields(`os.getenv"HOME" os.exit os.execute os.remove os.rename os.tmpname channel
		io.popen io.tmpfile debug.getregistry debug.setmetatable debug.getupvalue debug.getinfo(1).func`) {
		wantResults(t, vm, "return "+missing, "[nil]")
	}
	wantResults(t, vm, "return io.open 'limits_test.go'", "[nil limits_test.go: No such file or directory 2]")
	wantError(t, sandbox, "Permission denied",
		"assert(io.open '../luavm/luavm.go')",
		"assert(io.open '/data.txt')",
		"assert(io.open('data.txt', 'r+'))",
		"assert(io.open('new', 'w'))")
	wantError(t, &luavm.Sandbox{}, "Permission denied", "dofile 'luavm.go'", "io.lines 'luavm.go'", "io.output 'new'")
	wantError(t, &luavm.Sandbox{}, "not found", "package.path = '?.go' require 'luavm'")
}

func TestOnlyFilesInUseCountAgainstTheSandbox(t *testing.T) {
	sandbox := &luavm.Sandbox{Files: fstest.MapFS{"data.txt": {}}}
	wantError(t, sandbox, "Too many open files", "local t = {} for i = 1, 257 do t[i] = assert(io.open 'data.txt') end")
	vm := newVM(t, luavm.Options{Sandbox: sandbox})
	wantResults(t, vm, "for i = 1, 1000 do assert(io.open 'data.txt'):read() end", "[]")
}

func TestNoArgumentsMakeTheLibraryPanic(t *testing.T) {
	vm := newVM(t, luavm.Options{Sandbox: &luavm.Sandbox{StringBytes: 1 << 16}})
	wantResults(t, vm, `local function values()
			local thread = coroutine.create(print)
			return { nil, false, 0, -1, 2, 0.5, 0/0, 1e300, "", "%", "*", {}, { 1, "a" }, math.abs, io.stdout, thread }
		end
		local faults, tried = {}, 0
		local strings, files = getmetatable "", getmetatable(io.stdout)
		for _, module in ipairs { _G, string, table, math, io, os, debug, coroutine, package, strings, files } do
			for name, f in pairs(module) do
				if type(f) == "function" and name ~= "setfenv" and name ~= "module" then
					local v = values()
					for i = 1, 16 do for j = 1, 16 do for _, k in ipairs { 1, 4, 7, 10, 12 } do
						local _, fault = pcall(f, v[i], v[j], v[k])
						if type(fault) == "string" and fault:find "internal error" then faults[name] = fault end
					end end end
					tried = tried + 1
				end
			end
		end
		return tried > 100, next(faults)`, "[true nil]")
}
