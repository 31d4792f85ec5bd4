package bindings_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

func ExampleOpen() {
	L := lua.NewState()
	defer L.Close()
	module, err := bindings.Open(L, bindings.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer module.Close() //nolint:errcheck // It cannot fail.

	chunk, err := bindings.Load(L, "double.lua", "return ... * 2")
	if err != nil {
		log.Fatal(err)
	}
	x, _ := tensor.FromSlice([]int32{1, 2})
	fmt.Println(module.Run(context.Background(), chunk, x))
	// Output: [{2, 4}] <nil>
}

func openOn(t *testing.T, L *lua.LState, options bindings.Options) *bindings.Module {
	module, err := bindings.Open(L, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		L.Close()
		if module.Close() != nil {
			t.Error("Close failed")
		}
	})
	return module
}

// pcall runs a chunk as a host that knows only gopher-lua would.
func pcall(L *lua.LState, source string) (string, error) {
	chunk, err := bindings.Load(L, "host.lua", source)
	if err == nil {
		err = L.CallByParam(lua.P{Fn: chunk, NRet: 1, Protect: true})
	}
	if err != nil {
		return "", err
	}
	defer L.Pop(1)
	return L.Get(-1).String(), nil
}

func TestOnAHostsOwnState(t *testing.T) {
	L := lua.NewState()
	module := openOn(t, L, bindings.Options{MemoryLimit: 1 << 22})
	if err := module.Set("twice", func(n int) int { return 2 * n }); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][2]string{
		{"local a, b = 1, 2 a, b = b, a return a .. b", "21"},
		{"return require 'tl' == tl and require 'tl.optim' == tl.optim", "true"},
		{"return tl.jit(tl.grad(function(x) return (x * x):sum() end))(tl.tensor { 3 }):item()", "6"},
		{"local o, w = tl.optim.sgd { lr = 1 }, tl.ones {} return o:update(w, w, o:init(w)):item()", "0"},
		{"return coroutine.wrap(function() coroutine.yield(tl.ones { twice(2) }:sum():item()) end)()", "4"},
		{"return select(2, pcall(tl.jit(function()\nerror('inside', 0) end))) .. tl.ones {}:item()", "inside1"},
		{"for i = 1, 20 do local _ = tl.ones { 2e5 } end return (pcall(tl.ones, { 2e6 }))", "false"},
	} {
		if got, err := pcall(L, c[0]); got != c[1] {
			t.Errorf("%s: got %s and error %v, want %s", c[0], got, err, c[1])
		}
	}
	const mismatch = "\nreturn tl.ones { 2 } + tl.ones { 3 }"
	if _, err := pcall(L, mismatch); err == nil || !strings.HasPrefix(err.Error(), "host.lua:2: add: ") {
		t.Errorf("got error %v", err)
	}
	if err := L.DoString("assert(tl.ones { 2 }:sum():item() == 2)"); err != nil || L.GetTop() != 0 {
		t.Errorf("DoString gave error %v, and left %d values", err, L.GetTop())
	}
}

func TestErrorsOnAHostsOwnState(t *testing.T) {
	L := lua.NewState(lua.Options{SkipOpenLibs: true})
	module := openOn(t, L, bindings.Options{MemoryLimit: 1 << 22})
	_, err := bindings.Load(L, "host.lua", "\nx = = 1")
	if failure, ok := errors.AsType[*bindings.Error](err); !ok || failure.Line != 2 {
		t.Errorf("a syntax error gave %v", err)
	}
	for source, want := range map[string]error{"(...)()": io.EOF, "tl.ones { 2e6 }": client.ErrOutOfMemory} {
		chunk, _ := bindings.Load(L, "host.lua", source)
		if _, err := module.Run(t.Context(), chunk, func() error { return io.EOF }); !errors.Is(err, want) {
			t.Errorf("%s: got error %v, want %v", source, err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	L.SetContext(ctx)
	L.Register("cancel", func(*lua.LState) int { go cancel(); return 0 })
	_, err = pcall(L, "tl.while_loop(function(i) return i:ge(0) end, function(i) cancel() return i end, 0)")
	if err == nil || !strings.Contains(err.Error(), context.Canceled.Error()) {
		t.Errorf("the state's context gave error %v", err)
	}
	if _, err := bindings.Open(nil, bindings.Options{}); err == nil {
		t.Error("Open took a nil state")
	}
}
