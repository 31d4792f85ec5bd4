package luavm_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
)

func run(ctx context.Context, vm *luavm.VM, source string) ([]lua.LValue, error) {
	chunk, err := luavm.Load(vm.State(), "case", source)
	if err != nil {
		return nil, err
	}
	return vm.Call(ctx, chunk)
}

func newVM(t testing.TB, options luavm.Options) *luavm.VM {
	vm := luavm.New(options)
	t.Cleanup(vm.Close)
	return vm
}

// wantResults checks what source returns, as fmt prints a list.
func wantResults(t *testing.T, vm *luavm.VM, source, want string) {
	t.Helper()
	if results, err := run(t.Context(), vm, source); err != nil || fmt.Sprint(results) != want {
		t.Errorf("%s\ngot %v, %v; want %s", source, results, err, want)
	}
}

func failure(t *testing.T, vm *luavm.VM, source string) *luavm.Error {
	t.Helper()
	_, err := run(t.Context(), vm, source)
	fault, ok := errors.AsType[*luavm.Error](err)
	if !ok {
		t.Fatalf("%.200s\ngot %v; want a Lua error", source, err)
	}
	return fault
}

func TestErrorsKnowTheirPosition(t *testing.T) {
	vm := newVM(t, luavm.Options{})
	vm.State().Register("raise", func(L *lua.LState) int { luavm.Raise(L, "100%d"); return 0 })
	vm.State().Register("crash", func(*lua.LState) int { panic("bug") })
	for source, want := range map[string]string{
		"\n\nx = = 1":                  "3 case:3: unexpected symbol near '='",
		"\uFEFF#!tlua\r\n\r\nerror'e'": "3 case:3: e",
		"x = [[\r\n]]\rerror(x, 0)":    "3 ",
		"\nraise()":                    "2 100%d",
		"\ncrash()":                    "2 case:2: internal error: bug",
		"error{}":                      "1 (error object is a table value)",

		"local function f() error('e', 2) end\nf()":                         "2 case:2: e",
		"error(setmetatable({}, {__tostring = function() return 'e' end}))": "1 e",
		"error(setmetatable({}, {__tostring = error}))":                     "1 (error object is a table value)",
	} {
		if fault := failure(t, vm, source); fault.File != "case" || fmt.Sprint(fault.Line, " ", fault) != want {
			t.Errorf("%q: got %s:%d %q, want %q", source, fault.File, fault.Line, fault, want)
		}
	}
}

func TestTraceback(t *testing.T) {
	vm := newVM(t, luavm.Options{})
	const source = "local function inner() return 1 .. nil end\nfunction outer() inner() end\nouter()"
	const want = `stack traceback:
	case:1: in function 'inner'
	case:2: in function 'outer'
	case:3: in main chunk`
	if got := failure(t, vm, source).Traceback; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if got := failure(t, vm, "local function f() f() end f()").Traceback; strings.Count(got, "\n") != 23 {
		t.Errorf("a deep stack is not abridged:\n%.2000s", got)
	}
}

func TestIncomplete(t *testing.T) {
	L := newVM(t, luavm.Options{}).State()
	for source, want := range map[string]bool{
		"if x then": true, "f(1,\n": true, "x = [[a": true, "x = 1 +": true, "--[[": true, "x = 'a\\\n": true,
		"x = 'a": false, "x = = 1": false, "end": false, "x = 1": false,
	} {
		if _, err := luavm.Load(L, "repl", source); luavm.Incomplete(err) != want {
			t.Errorf("%q: Incomplete(%v) is not %v", source, err, want)
		}
	}
}

func TestLoadOnAHostsOwnState(t *testing.T) {
	L := lua.NewState()
	defer L.Close()
	chunk, err := luavm.Load(L, "host", `setfenv(1, {})
		local a, b = 1, 1e15
		a, b = b, a
		return a .. " " .. b % 2 .. #{...}`)
	if err != nil {
		t.Fatal(err)
	}
	err = L.CallByParam(lua.P{Fn: chunk, NRet: 1, Protect: true}, lua.LTrue)
	if err != nil || L.ToString(-1) != "1e+15 11" {
		t.Errorf("got %v, %v", L.Get(-1), err)
	}
	if luavm.Of(L).Context(L) != context.Background() {
		t.Error("a state with no context should give Background")
	}
}

func TestCallerSkipsLibrariesAndLooksThroughThreads(t *testing.T) {
	vm := newVM(t, luavm.Options{})
	vm.State().Register("where", func(L *lua.LState) int {
		file, line := luavm.Caller(L, func(source string) bool { return source == "library" })
		L.Push(lua.LString(fmt.Sprint(file, ":", line)))
		return 1
	})
	wantResults(t, vm, `indirect = loadstring("return (where())", "=library")
		local a = where()
		local _, b = pcall(indirect)
		local c = coroutine.wrap(indirect)()
		return a, b, c, (function() return where() end)()`, "[case:2 case:3 case:4 case:5]")
	if results, err := vm.Call(t.Context(), vm.State().GetGlobal("indirect")); fmt.Sprint(results) != "[library:1]" {
		t.Errorf("with only skipped frames, got %v, %v", results, err)
	}
}

func TestErrorsUnwindThroughGoFunctions(t *testing.T) {
	vm, cleanups := newVM(t, luavm.Options{}), 0
	vm.State().Register("through", func(L *lua.LState) int {
		defer func() { cleanups++ }()
		L.Call(0, 0)
		return 0
	})
	vm.State().Register("catch", func(L *lua.LState) int {
		_, err := vm.Call(luavm.Of(L).Context(L), L.Get(1))
		L.Push(lua.LString(fmt.Sprint(err)))
		return 1
	})
	// Each depth ends at a different place in a segment of gopher-lua's stack.
	wantResults(t, vm, `local n, get = 0
		local function fail() local v = n get = function() return v end error("e", 0) end
		local function at(depth)
			if depth > 0 then at(depth - 1) return end
			assert(select(2, pcall(through, function() through(fail) end)) == "e")
			assert(not pcall(nil) and catch(fail) == "e" and coroutine.wrap(catch)(fail) == "e")
			n = n + 1
		end
		for depth = 1, 20 do at(depth) end
		return n, get()`, "[20 19]")
	if cleanups != 40 {
		t.Errorf("%d deferred calls ran, want 40", cleanups)
	}
}

func TestCancellationCannotBeCaught(t *testing.T) {
	for _, source := range []string{
		"cancel()",
		"cancel() while true do end",
		"return pcall(function() cancel() while true do end end)",
		"while true do xpcall(function() cancel() while true do end end, function() while true do end end) end",
		"return coroutine.resume(early)",
		"local function f() return f() end cancel() f()",
		"return pcall(cancelThen, string.find, ('a'):rep(40), ('a*'):rep(20) .. 'b')",
		"return pcall(cancelThen, table.insert, {}, -1e6, 1)",
		"return detached(function() cancel() while true do end end), (function() while true do end end)()",
	} {
		for _, sandbox := range []*luavm.Sandbox{nil, {}} {
			vm := newVM(t, luavm.Options{Sandbox: sandbox})
			ctx, cancel := context.WithCancel(t.Context())
			vm.State().Register("cancel", func(*lua.LState) int {
				cancel()
				return 0
			})
			vm.State().Register("cancelThen", func(L *lua.LState) int {
				cancel()
				L.Call(L.GetTop()-1, 0)
				return 0
			})
			vm.State().Register("detached", func(L *lua.LState) int {
				_, _ = vm.Call(context.Background(), L.Get(1))
				return 0
			})
			wantResults(t, vm, `early = coroutine.create(function() cancel() while true do end end)
				later = coroutine.wrap(function() coroutine.yield() return "alive" end) later()`, "[]")
			if _, err := run(ctx, vm, source); !errors.Is(err, context.Canceled) {
				t.Errorf("%s: got %v", source, err)
			}
			wantResults(t, vm, "return later()", "[alive]")
		}
	}
}

func TestContextIsTheCallers(t *testing.T) {
	for _, sandbox := range []*luavm.Sandbox{nil, {}} {
		vm := newVM(t, luavm.Options{Sandbox: sandbox})
		vm.State().Register("same", func(L *lua.LState) int {
			L.Push(lua.LBool(luavm.Of(L).Context(L).Done() == t.Context().Done()))
			return 1
		})
		wantResults(t, vm, "return same(), coroutine.wrap(same)()", "[true true]")
	}
}

func TestExitEndsOnlyTheCall(t *testing.T) {
	vm, path := newVM(t, luavm.Options{}), filepath.Join(t.TempDir(), "log")
	vm.State().SetGlobal("path", lua.LString(path))
	_, err := run(t.Context(), vm, `io.open(path, "w"):write("kept")
		pcall(coroutine.wrap(function() pcall(os.exit, 7) end))
		went_on = true`)
	if exit, ok := errors.AsType[*luavm.Exit](err); !ok || exit.Code != 7 {
		t.Errorf("got %v, want exit status 7", err)
	}
	wantResults(t, vm, `return went_on, io.lines(path)()`, "[nil kept]")
}

func TestRequireLooksBesideTheScript(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd; 100% dir")
	if err := os.MkdirAll(filepath.Join(dir, "pkg"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"pkg/init.lua": "\uFEFFreturn require 'pkg.swap'",
		"pkg/swap.lua": "local a, b = 1, 2 a, b = b, a return a .. b",
		"bad.lua":      "\nx =",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	vm := newVM(t, luavm.Options{})
	vm.SetScriptDir(dir)
	vm.State().PreloadModule("host", func(L *lua.LState) int { L.Push(lua.LString("preloaded")); return 1 })
	wantResults(t, vm, "return require 'pkg', (require 'host')", "[21 preloaded]")
	fault := failure(t, vm, "require 'bad'")
	if !strings.HasSuffix(fault.Message, "bad.lua:2: unexpected symbol near '<eof>'") {
		t.Error(fault)
	}
}

func TestStreamsAndEnvironmentBelongToTheVM(t *testing.T) {
	var stderr strings.Builder
	options := luavm.Options{
		Stdin:  strings.NewReader("4 rest\n"),
		Stderr: &stderr,
		Getenv: func(name string) (string, bool) { return "value", name == "SET" },
	}
	got := output(t, options, `print(io.read("*n", "*l"))
		io.stdout:write(os.getenv "SET", "\n")
		print(os.getenv "PATH")
		io.stderr:write "e"`)
	if got != "4\t rest\nvalue\nnil\n" || stderr.String() != "e" {
		t.Errorf("got %q and %q", got, stderr.String())
	}
}

func TestProcesses(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the commands are for a Unix shell")
	}
	got := output(t, luavm.Options{}, `print(os.execute "echo a; exit 2") print(io.popen "echo b":read())
		local cat = io.popen("cat", "w") cat:write "c\n" cat:close()`)
	if got != "a\n512\nb\nc\n" {
		t.Errorf("got %q", got)
	}
}

func TestVMsShareNothing(t *testing.T) {
	const source = `math.randomseed(1)
		string.x = (string.x or 0) + 1
		for i = 1, 1000 do math.random() end
		print(string.x, math.random())`
	want := output(t, luavm.Options{}, source)
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() {
			if got := output(t, luavm.Options{}, source); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
	group.Wait()
}

func TestClosedVMRefusesCalls(t *testing.T) {
	vm := newVM(t, luavm.Options{})
	vm.Close()
	if fault := failure(t, vm, "return 1"); !strings.Contains(fault.Message, "closed") {
		t.Error(fault)
	}
}
