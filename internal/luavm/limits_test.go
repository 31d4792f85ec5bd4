package luavm_test

import (
	"errors"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/tlua/tlua/internal/luavm"
)

// wantErrors runs each source in a new VM, which must give the error and stay usable.
func wantErrors(t *testing.T, sandbox *luavm.Sandbox, cases map[string]string) {
	t.Helper()
	for source, want := range cases {
		vm := newVM(t, luavm.Options{Sandbox: sandbox})
		if fault := failure(t, vm, source); !strings.Contains(fault.Message, want) || len(fault.Traceback) > 4096 {
			t.Errorf("%.100s\ngot %.200s, want %q\n%.4096s", source, fault.Message, want, fault.Traceback)
		}
		wantResults(t, vm, "return 1 + 1", "[2]")
	}
}

func TestLimitsOfEveryScript(t *testing.T) {
	for _, sandbox := range []*luavm.Sandbox{nil, {}} {
		wantErrors(t, sandbox, map[string]string{
			"string.rep('x', 2^36)":                                    "not enough memory",
			"string.rep('xx', 1e300)":                                  "not enough memory",
			"local s = ('x'):rep(2^23) s = s" + repeat("..s", 150):     "not enough memory",
			"string.find('a', ('('):rep(5e6))":                         "too many captures",
			"string.find('', ('a?'):rep(1e6))":                         "pattern too complex",
			"return " + repeat("{", 1e6):                               "too many syntax levels",
			repeat("do ", 1e6):                                         "too many syntax levels",
			"return " + repeat("- ", 1e6):                              "too many syntax levels",
			"return x" + repeat("+x", 1e5):                             "operators in a chain",
			"if x" + repeat(" or x", 1e5) + " then end":                "operators in a chain",
			"f" + repeat("()", 1e5):                                    "operators in a chain",
			"f(x" + repeat(",x", 300) + ")":                            "too complex",
			repeat("local x ", 201):                                    "more than 200 local variables",
			"while x do " + repeat("f() ", 70000) + "end":              "control structure too long",
			"table.insert({}, 0/0, 1)":                                 "position out of bounds",
			"unpack({}, 1, 2^31)":                                      "too many results",
			"local function f() f() end f()":                           "case:1: stack overflow",
			"local function f(...) f(unpack({}, 1, 1e4)) end f()":      "case:1: stack overflow",
			"local function f() string.gsub('a', 'a', f) end f()":      "case:1: stack overflow",
			"local function f() error(select(2, pcall(f)), 0) end f()": "case:1: stack overflow",
			"local function f() coroutine.wrap(f)() end f()":           "stack overflow",

			"setmetatable(_G, {__index = function(t, k) return t[k] end}) return x":                        "stack overflow",
			"local function f(n) if n == 0 then coroutine.wrap(f)(15000) else f(n - 1) end end f(0)":       "stack overflow",
			"local a, b a = coroutine.wrap(function() b() end) b = coroutine.wrap(function() a() end) a()": "cannot resume normal coroutine",
		})
	}
}

func repeat(text string, count int) string { return strings.Repeat(text, count) }

func TestSandboxLimitsSteps(t *testing.T) {
	const want = "more than the limit of 1000000 steps"
	wantErrors(t, &luavm.Sandbox{Steps: 1e6}, map[string]string{
		"while true do end": want,
		"return pcall(function() while true do end end)":                       want,
		"local function f() return f() end f()":                                want,
		"coroutine.resume(coroutine.create(function() while true do end end))": want,
		"pcall(string.find, ('a'):rep(40), ('a*'):rep(20) .. 'b')":             want,
		"string.gsub(('a'):rep(1e6), '', '')":                                  want,
		"table.insert({}, -1e6, 1)":                                            want,
		"loadstring(('x=1 '):rep(1e6))":                                        want,
		"load(math.random)":                                                    want,
	})
}

func TestSandboxLimitsMemory(t *testing.T) {
	const (
		long  = "string is longer than the limit of 1048576 bytes"
		heap  = "the heap grew by more than the limit"
		large = "local s = ('x'):rep(2^19) "
	)
	wantErrors(t, &luavm.Sandbox{StringBytes: 1 << 20, HeapBytes: 16 << 20, SourceBytes: 1000}, map[string]string{
		"local s = 'x' while true do s = s .. s end":                           long,
		large + "string.format('%s%s%s', s, s, s)":                             long,
		large + "s:gsub('x', s)":                                               long,
		large + "table.concat({1, 2, 3, 4}, s)":                                long,
		"local t while true do t = {t} end":                                    heap,
		"local f while true do local g = f f = function() return g end end":    heap,
		"local t = {} while true do t[#t + 1] = coroutine.create(print) end":   heap,
		large + "local t = {} for i = 1, 100 do t[i] = debug.traceback(s) end": heap,
		repeat(" ", 1001):                         "longer than the limit of 1000 bytes",
		"assert(load(function() return ' ' end))": "longer than the limit of 1000 bytes",
	})
}

func TestSandboxAllowsOrdinaryWork(t *testing.T) {
	vm := newVM(t, luavm.Options{Sandbox: &luavm.Sandbox{Steps: 2e6, HeapBytes: 16 << 20}})
	for range 3 { // each call has the whole budget, and garbage does not count
		wantResults(t, vm, "local t = {} for i = 1, 1e5 do t[i % 10 + 1] = ('x'):rep(500) end return #t", "[10]")
	}
}

func TestAccountCountsWhatIsReachable(t *testing.T) {
	const most = 4 << 20
	for source, want := range map[string]string{
		"local s = ('x'):rep(3e6) return (pcall(function() return s .. 'y' end))":                                            "[false]",
		"local s, t = ('x'):rep(3e6), {} for i = 1, 100 do t[i] = s end return #('y'):rep(5e5)":                              "[500000]",
		"local t = {} for i = 1, 20 do t[i] = ('x'):rep(1e6):sub(1, 100) end return #t":                                      "[20]",
		"local f = ('x'):rep(3e6):gmatch 'x' return (pcall(string.rep, 'y', 3e6))":                                           "[false]",
		"local f = coroutine.wrap(function(s) coroutine.yield() end) f(('x'):rep(3e6)) return (pcall(string.rep, 'y', 3e6))": "[false]",
	} {
		vm := newVM(t, luavm.Options{})
		m := luavm.Of(vm.State())
		m.LimitMemory(luavm.Account{Limit: most, Weigh: func(any) (any, int64) { return nil, 0 }, Reserve: func(bytes int64) error {
			if m.Size(true)+bytes > most {
				return errors.New("over budget")
			}
			return nil
		}})
		wantResults(t, vm, source, want)
	}
}

func TestSandboxReachesOnlyItsFiles(t *testing.T) {
	files := fstest.MapFS{"lib/m.lua": {Data: []byte("return 'module'")}, "data.txt": {Data: []byte("line\n")}}
	getenv := func(string) (string, bool) { return "secret", true }
	vm := newVM(t, luavm.Options{Getenv: getenv, Sandbox: &luavm.Sandbox{Files: files}})
	vm.SetScriptDir("lib")
	wantResults(t, vm, "return require 'm', dofile './lib/m.lua', io.open 'data.txt':read()", "[module module line]")
	wantResults(t, vm, `return os.getenv "HOME", os.exit, os.execute, os.remove, os.rename, os.tmpname, io.popen, io.tmpfile,
		debug.getregistry, debug.setmetatable, debug.getupvalue, debug.getinfo(1).func, channel`, "["+repeat("nil ", 12)+"nil]")
	wantResults(t, vm, "return io.open 'limits_test.go'", "[nil limits_test.go: No such file or directory 2]")
	for _, source := range []string{"io.open '../luavm/luavm.go'", "io.open '/data.txt'", "io.open('data.txt', 'r+')", "io.open('new', 'w')"} {
		if fault := failure(t, vm, "assert("+source+")"); !strings.HasSuffix(fault.Message, "Permission denied") {
			t.Errorf("%s: %v", source, fault)
		}
	}
	wantErrors(t, &luavm.Sandbox{Files: files}, map[string]string{"while true do assert(io.open 'data.txt') end": "Too many open files"})
	wantErrors(t, &luavm.Sandbox{}, map[string]string{
		"dofile 'luavm.go'":                     "Permission denied",
		"io.lines 'luavm.go'":                   "Permission denied",
		"io.output 'new'":                       "Permission denied",
		"package.path = '?.go' require 'luavm'": "not found",
	})
}

func TestNoArgumentsMakeTheLibraryPanic(t *testing.T) {
	vm := newVM(t, luavm.Options{Sandbox: &luavm.Sandbox{StringBytes: 1 << 16}})
	wantResults(t, vm, `local function values()
			return { nil, false, 0, -1, 2, 0.5, 0/0, 1e300, "", "%", "*", {}, { 1, "a" }, math.abs, io.stdout, coroutine.create(print) }
		end
		local faults, tried = {}, 0
		for _, module in ipairs { _G, string, table, math, io, os, debug, coroutine, package, getmetatable "", getmetatable(io.stdout) } do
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
