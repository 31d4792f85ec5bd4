package tlua_test

import (
	"testing"

	"github.com/tlua/tlua"
)

func BenchmarkNew(b *testing.B) {
	for b.Loop() {
		rt, err := tlua.New()
		must(b, err)
		must(b, rt.Close())
	}
}

func BenchmarkCall(b *testing.B) {
	x := vector(make([]float32, 16)...)
	for name, option := range map[string]tlua.Option{"trusted": nil, "sandbox": tlua.WithSandbox()} {
		b.Run(name, func(b *testing.B) {
			rt := open(b, option)
			run(b, rt, "f = tl.jit(function(x) return (x * x + 1):sum() end)")
			for b.Loop() {
				if _, err := rt.Call(b.Context(), "f", x); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkCallWithReads is BenchmarkCall for a function that reads a global tensor, a setting and a function of tl.
func BenchmarkCallWithReads(b *testing.B) {
	rt, x := open(b), vector(make([]float32, 16)...)
	run(b, rt, `w, config = tl.ones { 16 }, { bias = 1 }
		f = tl.jit(function(x) return tl.sum(x * w + config.bias) end)`)
	for b.Loop() {
		if _, err := rt.Call(b.Context(), "f", x); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkExecutable(b *testing.B) {
	rt, x := open(b), vector(make([]float32, 16)...)
	run(b, rt, "function f(x) return (x * x + 1):sum() end")
	e, err := rt.Compile(b.Context(), "f", x)
	must(b, err)
	for b.Loop() {
		if _, err := e.Call(b.Context(), x); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkEager times two ops on 16 floats, called from Lua.
func BenchmarkEager(b *testing.B) {
	run(b, open(b), "local x, y = tl.ones { 16 }, tl.full({ 16 }, 0.5) for _ = 1, ... do x = x * y + y end", b.N)
}

// BenchmarkPool is BenchmarkCall through a pool, whose set-up also has a table of 100,000 words.
func BenchmarkPool(b *testing.B) {
	const setup = `
		words = {} for i = 1, 1e5 do words["word" .. i] = { i } end
		f = tl.jit(function(x) return (x * x + 1):sum() end)
		function write(x) last = x return f(x) end`
	x := vector(make([]float32, 16)...)
	for name, options := range map[string][]tlua.Option{
		"trusted": nil, "sandbox": {tlua.WithSandbox()}, "kept": {tlua.WithSandbox(), tlua.WithKeptState()},
	} {
		for _, function := range []string{"f", "write"} {
			b.Run(name+"/"+function, func(b *testing.B) {
				pool := poolOfOne(b, setup, options...)
				for b.Loop() {
					if _, err := pool.Call(b.Context(), function, x); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
