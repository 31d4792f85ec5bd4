package tlua_test

import (
	"errors"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// predict calls a global function on a vector of ones, and returns the first element of its result.
func predict(t *testing.T, rt *tlua.Runtime, name string) float64 {
	t.Helper()
	results, err := rt.Call(t.Context(), name, vector(1, 1))
	must(t, err)
	return results[0].(*tensor.Tensor).Floats()[0]
}

func TestAJittedFunctionTakesNewWeightsWithoutATrace(t *testing.T) {
	for _, option := range []tlua.Option{nil, tlua.WithSandbox()} {
		rt, traces := open(t, option), 0
		must(t, rt.Set("traced", func() { traces++ }))
		run(t, rt, "f = tl.jit(function(x) traced() return x * w + params.b end)")
		for _, n := range []float32{1, 2, 3} {
			must(t, rt.Set("w", vector(n, n)))
			must(t, rt.Set("params", map[string]any{"b": vector(10*n, 10*n)}))
			if got := predict(t, rt, "f"); got != float64(11*n) || traces != 1 {
				t.Errorf("with weights of %v, got %v after %d traces", n, got, traces)
			}
		}
	}
}

func TestAHostsAnswerIsNeverFrozen(t *testing.T) {
	rt, scale := open(t), 0.0
	must(t, rt.Set("scale", func() float64 { return scale }))
	must(t, rt.Set("choose", func(a, b *client.Array) *client.Array { return []*client.Array{a, b}[int(scale)%2] }))
	run(t, rt, `
		scaled = tl.jit(function(x) return x * select(2, pcall(scale)) end)
		chosen = tl.jit(function(x) return choose(x, -x) end)`)
	for _, scale = range []float64{2, 3} {
		if got := predict(t, rt, "scaled"); got != scale {
			t.Errorf("got %v, want %v", got, scale)
		}
	}
	for _, scale = range []float64{0, 1} {
		if got := predict(t, rt, "chosen"); got != 1-2*scale {
			t.Errorf("got %v, want %v", got, 1-2*scale)
		}
	}
	_, err := rt.Compile(t.Context(), "scaled", vector(1, 1))
	if err == nil || !strings.Contains(err.Error(), "it calls scale, which may answer differently") {
		t.Errorf("Compile gave the error %v", err)
	}
	_, err = rt.Compile(t.Context(), "chosen", vector(1, 1))
	must(t, err)
}

func TestJitFollowsReadsOnAHostsOwnState(t *testing.T) {
	const script = `
		local config, list, traces = { scale = 1 }, { 1 }, 0
		local function plain(x)
			local sum = 0
			for _, n in ipairs(list) do sum = sum + n end
			local inner = coroutine.wrap(function() coroutine.yield(config.scale) end)
			return x * inner() * (sum + #list) + offset
		end
		local f = tl.jit(function(x)
			traces = traces + 1
			return plain(x)
		end)
		offset = 0
		for step, change in ipairs {
			function() end,
			function() config.scale = 2 end,
			function() list[2] = 5 end,
			function() offset = 7 end,
		} do
			change()
			local x = tl.ones {}
			assert(f(x):item() == plain(x):item() and f(x):item() == plain(x):item(), "wrong at step " .. step)
			assert(traces == step, traces .. " traces at step " .. step)
		end`
	compilers := map[string]func(*lua.LState) (*lua.LFunction, error){
		"ours":         func(L *lua.LState) (*lua.LFunction, error) { return bindings.Load(L, "script", script) },
		"gopher-lua's": func(L *lua.LState) (*lua.LFunction, error) { return L.LoadString(script) },
	}
	for name, compile := range compilers {
		t.Run(name, func(t *testing.T) {
			L := lua.NewState()
			defer L.Close()
			L.SetContext(t.Context())
			module, err := bindings.Open(L, bindings.Options{})
			must(t, err)
			chunk, err := compile(L)
			must(t, err)
			must(t, L.CallByParam(lua.P{Fn: chunk, Protect: true}))
			must(t, module.Close())
			if L.Context() != t.Context() {
				t.Errorf("the state is left with the context %v", L.Context())
			}
		})
	}
}

func TestGuardsCountAgainstTheMemoryLimit(t *testing.T) {
	rt := open(t, tlua.WithSandbox(), tlua.WithMemoryLimit(16<<20))
	_, err := rt.Run(t.Context(), "guards.lua", `
		local list, kept = {}, {}
		for i = 1, 20000 do list[i] = i end
		for i = 1, 100 do
			kept[i] = tl.jit(function(x) for _ in ipairs(list) do end return x end)
			kept[i](tl.ones {})
		end`)
	if !errors.Is(err, tlua.ErrOutOfMemory) {
		t.Errorf("a hundred guards of 20,000 reads gave the error %v", err)
	}
}
