package cpu

import (
	"context"
	"maps"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/tensor"
)

func tinyProduct(s *script) *graph.Value { return s.call("mul", s.f32(16), s.f32(16)) }

// chain has twice as many nodes as it has links.
func chain(links int) formula {
	return func(s *script) *graph.Value {
		x, y := s.f32(16), s.f32(16)
		for range links {
			x = s.call("tanh", s.call("add", x, y))
		}
		return x
	}
}

func BenchmarkCompile(b *testing.B) {
	for name, f := range map[string]formula{"one_node": tinyProduct, "100k_nodes": chain(50_000)} {
		g, _ := f.build()
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := (Device{}).Compile(eval.Graph{Graph: g, Context: context.Background()}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkTiny(b *testing.B) {
	p, args := formula(tinyProduct).compile(b)
	env := newHeap()
	b.ReportAllocs()
	for b.Loop() {
		results, _ := p.Run(context.Background(), env, args)
		env.Free(results[0])
	}
}

const side = 2048

// applied is an op on a square matrix.
func applied(d tensor.DType, name string, args ...any) formula {
	return func(s *script) *graph.Value { return s.call(name, append([]any{s.input(d, side, side)}, args...)...) }
}

func gated(d tensor.DType) formula {
	return func(s *script) *graph.Value {
		x, y, z := s.input(d, side, side), s.input(d, side, side), s.input(d, side, side)
		return s.call("mul", s.call("tanh", s.call("add", s.call("mul", x, y), z)), s.call("sigmoid", x))
	}
}

var streams = map[string]formula{
	"gated_f32": gated(tensor.F32), "gated_bf16": gated(tensor.BF16), "gated_f64": gated(tensor.F64),
	"add_f32":        applied(tensor.F32, "add", 1),
	"add_i32":        applied(tensor.I32, "add", 1),
	"add_f64":        applied(tensor.F64, "add", 1),
	"sum_all":        applied(tensor.F32, "sum"),
	"sum_rows":       applied(tensor.F32, "sum", 1),
	"sum_columns":    applied(tensor.F32, "sum", 0),
	"sum_i32":        applied(tensor.I32, "sum"),
	"argmax":         applied(tensor.F32, "argmax", 1),
	"variance":       applied(tensor.F32, "var", 1),
	"deviation":      applied(tensor.F32, "std", 1),
	"norm":           applied(tensor.F32, "linalg.norm", 1),
	"transpose_f32":  applied(tensor.F32, "transpose"),
	"transpose_bf16": applied(tensor.BF16, "transpose"),
	"compare":        applied(tensor.F32, "gt", 0),
	"triangle":       applied(tensor.F32, "tril"),
	"log1p":          applied(tensor.F32, "log1p"),
	"shift_u32":      applied(tensor.U32, "right_shift", 3),
	"sine":           applied(tensor.F32, "sin"),
	"dropout":        applied(tensor.F32, "dropout", 0.1), "cumsum": applied(tensor.F32, "cumsum", 1),
	"bias": func(s *script) *graph.Value { return s.call("add", s.f32(side*side/100, 100), s.f32(100)) },
	"gelu_gradient": func(s *script) *graph.Value {
		y := s.call("gelu", s.f32(side, side), options{"approximate": true})
		return y.Node.Op.(graph.Differentiable).Gradient(y.Node, []*graph.Value{s.f32(side, side)})[0]
	},
}

func BenchmarkStream(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(streams)) {
		b.Run(name, func(b *testing.B) { measure(b, streams[name], side*side, "Gelements/s") })
	}
}

func BenchmarkDot(b *testing.B) {
	const n = 512
	for _, d := range []tensor.DType{tensor.F32, tensor.BF16, tensor.F64, tensor.I32} {
		product := func(s *script) *graph.Value { return s.call("matmul", s.input(d, n, n), s.input(d, n, n)) }
		b.Run(d.String(), func(b *testing.B) { measure(b, product, 2*n*n*n, "GFLOP/s") })
	}
}

func measure(b *testing.B, f formula, units int, metric string) {
	p, args := f.compile(b)
	env := newHeap()
	kerneltest.Measure(b, units, metric, func(t workers.Threads) {
		env.Threads = t
		results, _ := p.Run(context.Background(), env, args)
		for _, x := range results {
			env.Free(x)
		}
	})
}
