package luavm_test

import (
	"context"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
)

func compile(b *testing.B, vm *luavm.VM, source string) *lua.LFunction {
	chunk, err := luavm.Load(vm.State(), "benchmark", source)
	if err != nil {
		b.Fatal(err)
	}
	return chunk
}

// BenchmarkLoop gives the time of one iteration of a loop, here and in stock gopher-lua.
func BenchmarkLoop(b *testing.B) {
	for _, loop := range []struct{ name, body string }{
		{"sum", "s = s + i"},
		{"multiply", "s = s + i * x"},
		{"modulo", "s = (s + i) % 7"},
		{"append", "t[#t + 1] = x if i % 1000 == 0 then t = {} end"},
		{"index", "s = list[2]"},
		{"store", "list[2] = i"},
		{"queue", "t[i] = x t[i - 100] = nil"},
		{"if", "if unknown then s = x end"},
		{"equal", "if unknown == other then s = x end"},
		{"concat", "s = 'a' .. i"},
		{"call", "s = f(s)"},
		{"pcall", "pcall(f, s)"},
		{"caught", "pcall(error)"},
		{"resume", "step()"},
	} {
		source := `local s, x, t, f = 0, 1.5, {}, function(v) return v end
			local list, unknown, other = { 1, 2, 3 }, f(1), f(2)
			local step = coroutine.wrap(function() while true do coroutine.yield() end end)
			for i = 1, ... do ` + loop.body + " end"
		for name, sandbox := range map[string]*luavm.Sandbox{"trusted": nil, "sandbox": {Steps: 1 << 60}} {
			b.Run(loop.name+"/"+name, func(b *testing.B) {
				vm := newVM(b, luavm.Options{Sandbox: sandbox})
				if _, err := vm.Call(context.Background(), compile(b, vm, source), lua.LNumber(b.N)); err != nil {
					b.Fatal(err)
				}
			})
		}
		b.Run(loop.name+"/stock", func(b *testing.B) {
			L := lua.NewState()
			defer L.Close()
			chunk, err := L.LoadString(source)
			if err == nil {
				err = L.CallByParam(lua.P{Fn: chunk, Protect: true}, lua.LNumber(b.N))
			}
			if err != nil {
				b.Fatal(err)
			}
		})
	}
}

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		luavm.New(luavm.Options{}).Close()
	}
}

func BenchmarkCall(b *testing.B) {
	vm := newVM(b, luavm.Options{})
	identity := compile(b, vm, "return ...")
	for b.Loop() {
		if _, err := vm.Call(b.Context(), identity, lua.LTrue); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkCaller(b *testing.B) {
	vm := newVM(b, luavm.Options{})
	vm.State().Register("measure", func(L *lua.LState) int {
		for b.Loop() {
			luavm.Caller(L, func(source string) bool { return source == "library" })
		}
		return 0
	})
	if _, err := vm.Call(b.Context(), compile(b, vm, "measure()")); err != nil {
		b.Fatal(err)
	}
}
