package kernel_test

import (
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

var (
	inf      = float32(math.Inf(1))
	nan      = float32(math.NaN())
	specials = []float32{
		0, float32(math.Copysign(0, -1)), inf, -inf, nan, 1, -1, 0.5, -0.5, 1.5, 2.5, 1e-8,
		1e-45, -1e-45, 1e-39, 0x1p-126, math.MaxFloat32, -math.MaxFloat32, 88.72, 88.73, -87.4, -103.9, -104,
	}
	lengths = []int{0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 33, 48, 63, 64, 65, 127, 200, 1031}
)

// awkward returns normal values mixed with special ones.
func awkward(c kerneltest.Case, n int) []float32 {
	x := c.Normal(n)
	for i := range x {
		if c.IntN(2) == 0 {
			x[i] = specials[c.IntN(len(specials))]
		}
	}
	return x
}

// A mapping is an elementwise kernel of up to three inputs.
type mapping struct {
	name string
	run  func(dst, x, y, z []float32)
	want func(x, y, z float32) float32 // nil if the result is not exactly specified
}

func unary(name string, run func(dst, x []float32), want func(float64) float64) mapping {
	m := mapping{name: name, run: func(dst, x, _, _ []float32) { run(dst, x) }}
	if want != nil {
		m.want = func(x, _, _ float32) float32 { return float32(want(float64(x))) }
	}
	return m
}

func binary(name string, run func(dst, x, y []float32), want func(x, y float32) float32) mapping {
	return mapping{name, func(dst, x, y, _ []float32) { run(dst, x, y) },
		func(x, y, _ float32) float32 { return want(x, y) }}
}

func either(cond bool, yes, no float32) float32 {
	if cond {
		return yes
	}
	return no
}

func mappings() []mapping {
	all := []mapping{
		binary("Add", kernel.Add, func(x, y float32) float32 { return x + y }),
		binary("Sub", kernel.Sub, func(x, y float32) float32 { return x - y }),
		binary("Mul", kernel.Mul, func(x, y float32) float32 { return x * y }),
		binary("Div", kernel.Div, func(x, y float32) float32 { return x / y }),
		binary("Max", kernel.Max, func(x, y float32) float32 { return max(x, y) }),
		binary("Min", kernel.Min, func(x, y float32) float32 { return min(x, y) }),
		binary("Eq", kernel.Eq, func(x, y float32) float32 { return either(x == y, 1, 0) }),
		binary("Ne", kernel.Ne, func(x, y float32) float32 { return either(x != y, 1, 0) }),
		binary("Lt", kernel.Lt, func(x, y float32) float32 { return either(x < y, 1, 0) }),
		binary("Le", kernel.Le, func(x, y float32) float32 { return either(x <= y, 1, 0) }),
		unary("Neg", kernel.Neg, func(x float64) float64 { return -x }),
		unary("Abs", kernel.Abs, math.Abs),
		unary("Sqrt", kernel.Sqrt, math.Sqrt),
		unary("Floor", kernel.Floor, math.Floor),
		unary("Ceil", kernel.Ceil, math.Ceil),
		unary("Round", kernel.Round, math.RoundToEven),
		unary("Relu", kernel.Relu, func(x float64) float64 { return max(x, 0) }),
		unary("Stream", kernel.Stream, func(x float64) float64 { return x }),
		unary("Fill", func(dst, _ []float32) { kernel.Fill(dst, -3) }, func(float64) float64 { return -3 }),
		{"Select", kernel.Select, func(cond, x, y float32) float32 { return either(cond != 0, x, y) }},
		{"MulAdd", kernel.MulAdd, nil},
	}
	for _, f := range transcendentals {
		all = append(all, unary(f.name, f.run, nil))
	}
	return all
}

func TestElementwise(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, m := range mappings() {
			for _, n := range lengths {
				x, y, z := awkward(c, n), awkward(c, n), awkward(c, n)
				got, alone := c.Poisoned(n), make([]float32, n)
				m.run(got, x, y, z)
				for i := range n {
					m.run(alone[i:i+1], x[i:], y[i:], z[i:])
				}
				c.Same(m.name+" one at a time", got, alone)
				if m.want != nil {
					want := make([]float32, n)
					for i := range n {
						want[i] = m.want(x[i], y[i], z[i])
					}
					c.Same(m.name, got, want)
				}
				m.run(x, x, y, z)
				c.Same(m.name+" in place", x, got)
			}
		}
	})
}

func TestFusedArithmetic(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, n := range lengths {
			x, y, z := c.Normal(n), c.Normal(n), c.Normal(n)
			if n > 2 {
				x[0], x[n/2] = nan, inf
			}
			check := func(name string, run func(dst []float32), formula func(x, y, z float64) float64) {
				got, want := c.Poisoned(n), make([]float64, n)
				run(got)
				for i := range want {
					want[i] = formula(float64(x[i]), float64(y[i]), float64(z[i]))
				}
				c.Near(name, got, want, 1e-6)
			}
			check("MulAdd", func(dst []float32) { kernel.MulAdd(dst, x, y, z) },
				func(x, y, z float64) float64 { return x*y + z })
			check("Affine", func(dst []float32) { kernel.Affine(dst, x, 2, 0.5, 3) },
				func(x, _, _ float64) float64 { return (x-2)*0.5 + 3 })
			check("Normalize", func(dst []float32) { kernel.Normalize(dst, x, y, nil, 2, 0.5) },
				func(x, y, _ float64) float64 { return (x - 2) * 0.5 * y })
			check("Normalize with bias", func(dst []float32) { kernel.Normalize(dst, x, y, z, 2, 0.5) },
				func(x, y, z float64) float64 { return (x-2)*0.5*y + z })
			check("NormGrad", func(dst []float32) { kernel.NormGrad(dst, x, y, 2, 3, 0.5) },
				func(x, y, _ float64) float64 { return (x - 2 - y*3) * 0.5 })
		}
	})
}

func TestStreamingChangesNoBit(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, n := range slices.Repeat(lengths, 16) { // Each buffer has an alignment of its own.
			x, scale := awkward(c, n), c.Normal(n)
			for _, bias := range [][]float32{nil, c.Normal(n)} {
				got, want := c.Poisoned(n), c.Poisoned(n)
				kernel.NormalizeStreamed(got, x, scale, bias, 2, 0.3)
				kernel.Fence()
				kernel.Normalize(want, x, scale, bias, 2, 0.3)
				c.Same(n, got, want)
			}
		}
	})
}

func TestShortBuffersPanic(t *testing.T) {
	long := make([]float32, 64)
	short := long[:63]
	square := func(data []float32) kernel.Matrix { return kernel.Matrix{Data: data, RowStride: 8, ColStride: 1} }
	product := func(c, a, b []float32) *kernel.Product {
		return &kernel.Product{C: square(c), A: square(a), B: square(b), M: 8, K: 8, N: 8}
	}
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for i, call := range []func(){
			func() { kernel.Add(long, long, short) },
			func() { kernel.Exp(long, short, kernel.Ahead{}) },
			func() { kernel.Stream(long, short) },
			func() { kernel.Dot(long, short) },
			func() { kernel.WidenF16(long, make([]uint16, 63)) },
			func() { kernel.Copy(short, 8, long, 8, 8, 8) },
			func() { kernel.Transpose(long, 8, short, 8, 8, 8) },
			func() { kernel.ScaleColumns(long[:8], short, 8, 8) },
			product(short, long, long).ByRows,
			product(long, short, long).ByRows,
			product(long, long, short).ByRows,
			product(long, long, long).ByPanels,
		} {
			func() {
				defer func() {
					if recover() == nil {
						c.Errorf("call %d did not panic", i)
					}
				}()
				call()
			}()
		}
	})
}

// BenchmarkElementwise reports the bytes written, with all data in the L1 cache.
func BenchmarkElementwise(b *testing.B) {
	const n, repeats = 2048, 64
	x := kerneltest.Random(n)
	kernel.Abs(x, x)
	dst, y := slices.Clone(x), slices.Clone(x)
	for _, m := range mappings() {
		b.Run(m.name, func(b *testing.B) {
			kerneltest.Measure(b, 4*n*repeats, "GB/s", func(workers.Threads) {
				for range repeats {
					m.run(dst, x, y, y)
				}
			})
		})
	}
}
