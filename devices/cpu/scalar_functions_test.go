package cpu

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

var integerDTypes = []tensor.DType{
	tensor.I8, tensor.U8, tensor.I16, tensor.U16, tensor.I32, tensor.U32, tensor.I64, tensor.U64,
}

// evaluate runs one op on a device.
func evaluate(t *testing.T, d device.Device, o graph.Op, args ...*tensor.Tensor) *tensor.Tensor {
	b := graph.NewBuilder()
	var params []*graph.Value
	for _, x := range args {
		params = append(params, b.Param(x.Type(), nil, ""))
	}
	p, err := d.Compile(eval.Graph{Graph: b.Build(b.Apply(o, params...)[0]), Context: context.Background()})
	if err != nil {
		t.Fatal(err)
	}
	results, err := p.Run(t.Context(), newHeap(), args)
	if err != nil {
		t.Fatal(err)
	}
	return results[0]
}

func arityOf(name op.Pointwise, d tensor.DType) int {
	if _, err := name.Infer([]tensor.Type{{DType: d}}); err == nil {
		return 1
	}
	return 2
}

// awkward returns runs of small, middling, arbitrary and extreme values. Each is longer than a tile, so that a
// partial kernel accepts some tiles and declines others, and the last tile has a tail.
func awkward(r *rand.Rand, d tensor.DType) *tensor.Tensor {
	const run = 2101
	x := tensor.New(tensor.Type{DType: d, Shape: tensor.Shape{4 * run}})
	if !d.IsFloat() {
		values := make([]int64, 4*run)
		for i := range run {
			values[i] = r.Int64N(70)
			values[run+i] = r.Int64N(1<<50) >> r.IntN(50)
			values[2*run+i] = int64(r.Uint64()) >> r.IntN(64)
			values[3*run+i] = 1<<[]int{0, 7, 8, 15, 16, 24, 31, 32, 50, 51, 53, 63}[r.IntN(12)] + r.Int64N(4) - 2
		}
		for i := range values {
			if !d.IsUnsigned() && r.IntN(2) == 0 {
				values[i] = -values[i]
			}
			if d == tensor.Bool {
				values[i] &= 1
			}
		}
		x.SetInts(values)
		return x
	}
	extremes := []float64{
		0, 0.5, math.Nextafter(0.5, 0), 1, 1.5, 2.5, 3, 127.5, 255.5, 0x1p31, 0x1p32, 0x1p51, 0x1p63, 0x1p64, math.Pi,
		1 + 0x1p-8 + 0x1p-40, 0x1.0000001p-134, 88, 700, 740, 1e-40, 1e-310, 3e38, 1e308, math.Inf(1), math.NaN(),
	}
	values := make([]float64, 4*run)
	for i := range run {
		values[i] = r.Float64()
		values[run+i] = 30 * r.Float64()
		values[2*run+i] = math.Ldexp(1+r.Float64(), r.IntN(2*8*d.Size())-8*d.Size())
		values[3*run+i] = extremes[r.IntN(len(extremes))]
	}
	for i := range values {
		values[i] = math.Copysign(values[i], r.NormFloat64())
	}
	x.SetFloats(values)
	return x
}

func sameFloat(x, y float64) bool {
	return math.Float64bits(x) == math.Float64bits(y) || math.IsNaN(x) && math.IsNaN(y)
}

// checkExact fails unless the CPU device gives what the reference kernel does.
func checkExact(t *testing.T, o graph.Op, args ...*tensor.Tensor) {
	t.Helper()
	got, want := evaluate(t, Device{}, o, args...), evaluate(t, eval.Device{}, o, args...)
	same := slices.EqualFunc(got.Floats(), want.Floats(), sameFloat)
	if !want.DType().IsFloat() {
		same = slices.Equal(got.Ints(), want.Ints())
	}
	if !same {
		t.Errorf("%s %+v of %v differs from its reference kernel", o.Name(), o, args[len(args)-1].Type())
	}
}

func TestIntegerAndBoolFunctionsAreExact(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, d := range append(integerDTypes, tensor.Bool) {
			args := []*tensor.Tensor{awkward(c.Rand, d), awkward(c.Rand, d)}
			for _, name := range op.ScalarFunctions(d) {
				checkExact(c.T, name, args[:arityOf(name, d)]...)
			}
		}
	})
}

func TestDivisionsByAScalarAreExact(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		x := awkward(c.Rand, tensor.I32)
		for _, divisor := range []int64{math.MinInt32, -7, -1, 0, 1, 2, 3, 7, 1 << 16, 1<<30 + 1, math.MaxInt32} {
			y := tensor.New(tensor.Type{DType: tensor.I32})
			y.SetInts([]int64{divisor})
			checkExact(c.T, op.Pointwise("floor_div"), x, y)
			checkExact(c.T, op.Pointwise("mod"), x, y)
		}
		hashes := awkward(c.Rand, tensor.U64)
		for _, divisor := range []int64{0, 1, 2, 3, 100, 1<<32 + 1, math.MaxInt64, math.MinInt64, -1} {
			y := tensor.New(tensor.Type{DType: tensor.U64})
			y.SetInts([]int64{divisor})
			checkExact(c.T, op.Pointwise("rem"), hashes, y)
		}
	})
}

func TestConversionsAndSelectsAreExact(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, from := range tensor.DTypes() {
			x := awkward(c.Rand, from)
			checkExact(c.T, op.Select{}, awkward(c.Rand, tensor.Bool), x, awkward(c.Rand, from))
			for _, to := range tensor.DTypes() {
				if to != from {
					checkExact(c.T, op.Convert{To: to}, x)
				}
			}
		}
	})
}

var (
	exactFunctions = []op.Pointwise{
		"add", "sub", "mul", "div", "rem", "mod", "floor_div", "maximum", "minimum", "neg", "abs", "sign", "relu",
		"sqrt", "floor", "ceil", "round", "round_nearest_afz", "eq", "ne", "lt", "le", "gt", "ge", "isnan", "isfinite",
		"relu6", "leaky_relu",
	}
	// Package kernel tests its float32 forms of the first list, which have bounds of their own.
	commonFunctions = []op.Pointwise{
		"exp", "log", "log1p", "rsqrt", "tanh", "sigmoid", "silu", "gelu_tanh", "sin", "cos", "erf", "gelu",
	}
	rareFunctions = []op.Pointwise{
		"expm1", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "asinh", "acosh", "atanh", "cbrt", "erfc",
		"erf_inv",
	}
	// These have no kernel for f64.
	specialFunctions = []op.Pointwise{"lgamma", "digamma", "bessel_i1e"}
)

func TestExactFloatFunctions(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, d := range []tensor.DType{tensor.BF16, tensor.F32, tensor.F64} {
			args := []*tensor.Tensor{awkward(c.Rand, d), awkward(c.Rand, d)}
			for _, name := range exactFunctions {
				checkExact(c.T, name, args[:arityOf(name, d)]...)
			}
		}
	})
}

func TestRareFunctionsOfF32AreWithinOneULP(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, name := range slices.Concat(rareFunctions, specialFunctions) {
			args := []*tensor.Tensor{awkward(c.Rand, tensor.F32), awkward(c.Rand, tensor.F32)}
			args = args[:arityOf(name, tensor.F32)]
			got := tensor.Data[float32](evaluate(c.T, Device{}, name, args...))
			for i, want := range tensor.Data[float32](evaluate(c.T, eval.Device{}, name, args...)) {
				isNeighbour := want != 0 && math.Nextafter32(want, got[i]) == got[i]
				if !isNeighbour && !sameFloat(float64(got[i]), float64(want)) {
					c.Errorf("%s(%v) is %v, want %v", name, args[0].Floats()[i], got[i], want)
					break
				}
			}
		}
	})
}

// Package math is itself only as accurate as this where a function is steep: its result is right for an argument
// a few ULP away.
func TestFunctionsOfF64AreWithinFourULP(t *testing.T) {
	const ulps = 4 * 0x1p-52
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, name := range slices.Concat(commonFunctions, rareFunctions) {
			args := []*tensor.Tensor{awkward(c.Rand, tensor.F64), awkward(c.Rand, tensor.F64)}
			args = args[:arityOf(name, tensor.F64)]
			got, want := evaluate(c.T, Device{}, name, args...).Floats(), evaluate(c.T, eval.Device{}, name, args...)
			x := slices.Clone(args[0].Floats())
			for i, v := range x {
				tensor.Data[float64](args[0])[i] = v * (1 - ulps)
			}
			nearby := evaluate(c.T, eval.Device{}, name, args...).Floats()
			for i, want := range want.Floats() {
				allowed := ulps*math.Abs(want) + math.Abs(nearby[i]-want)
				if math.Abs(x[i]) > 1 {
					allowed += 0x1p-1000 // The reference sigmoid underflows early.
				}
				isNear := math.Abs(got[i]-want) <= allowed && !math.IsInf(want, 0) && x[i] != 0
				if !isNear && !sameFloat(got[i], want) {
					c.Errorf("%s(%v) is %v, want %v", name, x[i], got[i], want)
					break
				}
			}
		}
	})
}

// Package math loses |y·ln x| ULP, so it only checks the special cases. The exact (r²)^(k + ½) is r^(2k + 1).
func TestPowerOfF64IsWithinFourULP(t *testing.T) {
	const n, precision = 1000, 128
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		if kernel.FindTyped("pow", "f64") == nil {
			c.Skip("this level uses package math")
		}
		x, y := awkward(c.Rand, tensor.F64), awkward(c.Rand, tensor.F64)
		exact := make([]float64, n)
		for i := range exact {
			root, k := float64(float32(0.5+2*c.Float64())), 1+c.IntN(200)
			tensor.Data[float64](x)[i], tensor.Data[float64](y)[i] = root*root, float64(k)+0.5
			power := big.NewFloat(root).SetPrec(precision)
			for range 2 * k {
				power.Mul(power, big.NewFloat(root))
			}
			exact[i], _ = power.Float64()
		}
		got := evaluate(c.T, Device{}, op.Pointwise("pow"), x, y).Floats()
		for i, want := range evaluate(c.T, eval.Device{}, op.Pointwise("pow"), x, y).Floats() {
			tolerance := 1e-12
			if i < n {
				want, tolerance = exact[i], 4*0x1p-52
			}
			isNear := math.Abs(got[i]/want-1) <= tolerance
			if !isNear && !sameFloat(got[i], want) {
				c.Fatalf("%v ^ %v is %v, want %v", x.Floats()[i], y.Floats()[i], got[i], want)
			}
		}
	})
}

func TestReductionsOfEveryWidth(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, d := range append(integerDTypes, tensor.F64) {
			for _, shape := range []tensor.Shape{{8, 100}, {3, 301}, {4, 1024}, {2, 3001}} {
				x := awkward(c.Rand, d).View(tensor.Type{DType: d, Shape: shape}, 0)
				for _, axes := range [][]int{{0}, {1}, {0, 1}} {
					checkExact(c.T, op.Reduce{Combiner: mesh.Max, Axes: axes}, x)
					checkExact(c.T, op.Reduce{Combiner: mesh.Min, Axes: axes}, x)
					whole := evaluate(c.T, Device{}, op.Pointwise("round"), x) // Its sum is exact in any order.
					if d != tensor.F64 || shape.Size() <= 4096 {
						checkExact(c.T, op.Reduce{Combiner: mesh.Sum, Axes: axes}, whole)
					}
				}
			}
		}
	})
}

func TestAStreamedResultOfF64(t *testing.T) {
	x := tensor.New(tensor.Type{DType: tensor.F64, Shape: tensor.Shape{streamedBytes/8 + 37}})
	x.SetFloats(inDomain("neg", x))
	checkExact(t, op.Pointwise("neg"), x)
}

func TestBroadcastColumnsOfEveryWidth(t *testing.T) {
	for _, d := range integerDTypes {
		column := awkward(rand.New(rand.NewPCG(1, 2)), d).View(tensor.Type{DType: d, Shape: tensor.Shape{5}}, 0)
		checkExact(t, op.Broadcast{Shape: tensor.Shape{5, 301}, Axes: []int{0}}, column)
	}
}

func TestRandomNumbersAreThoseOfTheReferenceKernel(t *testing.T) {
	const rows, cols = 1000, 1031 // enough for ties between narrow floats, and for a normal that the kernel declines
	draws := []formula{func(s *script) *graph.Value { return s.call("random.permutation", 5) }}
	for _, d := range []string{"f32", "bf16", "f16", "f64"} {
		for _, name := range []string{"random.uniform", "random.normal"} {
			draws = append(draws, func(s *script) *graph.Value {
				return s.call(name, []int{rows, cols}, options{"dtype": d})
			})
		}
	}
	for _, draw := range draws {
		g, _ := draw.build()
		isRandom := func(n *graph.Node) bool { return graph.Is[op.Random](n.Op) }
		ops := []graph.Op{g.Nodes[slices.IndexFunc(g.Nodes, isRandom)].Op}
		if whole := ops[0].(op.Random); whole.Type.Rank() == 2 {
			ops = append(ops, whole.Local(nil, []mesh.Box{{Start: []int{3, 5}, Shape: tensor.Shape{40, 77}}}))
		}
		for _, o := range ops {
			want := tensor.Data[byte](evaluate(t, eval.Device{}, o, op.Seed(1)))
			kerneltest.EachLevel(t, func(c kerneltest.Case) {
				if !slices.Equal(tensor.Data[byte](evaluate(c.T, Device{}, o, op.Seed(1))), want) {
					c.Errorf("%+v differs from its reference kernel", o)
				}
			})
		}
	}
}

// BenchmarkScalarFunctions times every scalar function, conversion and reduction, in bytes read and written.
func BenchmarkScalarFunctions(b *testing.B) {
	const rows, cols = 256, 1024
	run := func(name string, d tensor.DType, o graph.Op, arity int) {
		b.Run(fmt.Sprintf("%s/%v", name, d), func(b *testing.B) {
			applied := formula(func(s *script) *graph.Value {
				var args []*graph.Value
				for range arity {
					args = append(args, s.input(d, rows, cols))
				}
				for _, x := range s.args {
					x.SetFloats(inDomain(name, x))
				}
				return s.Apply(o, args...)[0]
			})
			g, _ := applied.build()
			measure(b, applied, arity*rows*cols*d.Size()+g.Results[0].Bytes(), "GB/s")
		})
	}
	for _, d := range tensor.DTypes() {
		for _, name := range op.ScalarFunctions(d) {
			run(string(name), d, name, arityOf(name, d))
		}
		for _, to := range tensor.DTypes() {
			if to != d {
				run("to_"+to.String(), d, op.Convert{To: to}, 1)
			}
		}
		for axis := range 2 {
			run(fmt.Sprint("sum_axis", axis), d, op.Reduce{Combiner: mesh.Sum, Axes: []int{axis}}, 1)
			run(fmt.Sprint("max_axis", axis), d, op.Reduce{Combiner: mesh.Max, Axes: []int{axis}}, 1)
			run(fmt.Sprint("argmax_axis", axis), d, op.ArgExtreme{Combiner: mesh.Max, Axis: axis}, 1)
		}
	}
}

// inDomain returns values for x on which a function is defined.
func inDomain(name string, x *tensor.Tensor) []float64 {
	low, width := 0.1, 0.8
	if name == "acosh" || x.DType().IsInteger() {
		low, width = 1, 7
	}
	values := make([]float64, x.Shape().Size())
	for i := range values {
		values[i] = low + width*rand.Float64()
	}
	return values
}
