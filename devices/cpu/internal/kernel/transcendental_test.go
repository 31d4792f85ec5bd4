package kernel_test

import (
	"flag"
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
)

var ulpStep = flag.Uint64("ulp-step", 40009, "measure errors on every nth float32; 1 tries them all")

func logistic(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func gated(gate func(float64) float64) func(float64) float64 {
	return func(x float64) float64 { return x * gate(x) }
}

var geluTanh = gated(func(x float64) float64 { return logistic(math.Sqrt(8/math.Pi) * (x + 0.044715*x*x*x)) })

// withAhead has a kernel prefetch runs that do not exist, which must be harmless.
func withAhead(run func(dst, x []float32, a kernel.Ahead)) func(dst, x []float32) {
	short := new(byte)
	return func(dst, x []float32) { run(dst, x, kernel.Ahead{First: short, Second: short}) }
}

// The bounds are those in the doc comments. Each holds for all x from its start.
var transcendentals = []struct {
	name        string
	run         func(dst, x []float32)
	exact       func(float64) float64
	bound, from float64
}{
	{"Rsqrt", withAhead(kernel.Rsqrt), func(x float64) float64 { return 1 / math.Sqrt(x) }, 1.5, math.Inf(-1)},
	{"Exp", withAhead(kernel.Exp), math.Exp, 1.5, math.Inf(-1)},
	{"Log", withAhead(kernel.Log), math.Log, 1.5, math.Inf(-1)},
	{"Log1p", withAhead(kernel.Log1p), math.Log1p, 1.5, math.Inf(-1)},
	{"Tanh", withAhead(kernel.Tanh), math.Tanh, 3, math.Inf(-1)},
	{"Sigmoid", withAhead(kernel.Sigmoid), logistic, 3, math.Inf(-1)},
	{"Erf", withAhead(kernel.Erf), math.Erf, 1.5, math.Inf(-1)},
	{"Sin", kernel.Sin, math.Sin, 0.51, math.Inf(-1)},
	{"Cos", kernel.Cos, math.Cos, 0.51, math.Inf(-1)},
	{"Silu", withAhead(kernel.Silu), gated(logistic), 4, math.Inf(-1)},
	{"Gelu", withAhead(kernel.Gelu), gated(func(x float64) float64 {
		return math.Erfc(-x/math.Sqrt2) / 2
	}), 8, math.Inf(-1)},
	{"GeluTanh", withAhead(kernel.GeluTanh), geluTanh, 6, -1},
	{"GeluTanhTail", withAhead(kernel.GeluTanh), geluTanh, 256, math.Inf(-1)},
}

// ulps is the error of got in units of the spacing of float32s at want. A wrong
// sign or a wrong special value is an infinite error.
func ulps(got float32, want float64) float64 {
	switch g := float64(got); {
	case math.IsNaN(g) && math.IsNaN(want), math.IsInf(g, 0) && got == float32(want):
		return 0
	case math.IsNaN(g), math.IsNaN(want), math.IsInf(want, 0), math.Signbit(g) != math.Signbit(want):
		return math.Inf(1)
	default:
		_, exponent := math.Frexp(max(math.Abs(want), 0x1p-126))
		return math.Ldexp(math.Abs(g-want), 24-exponent)
	}
}

func TestTranscendentalErrors(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, f := range transcendentals {
			var worst float64
			var worstAt float32
			got := make([]float32, 1<<12)
			measure := func(x []float32) {
				f.run(got[:len(x)], x)
				for i, v := range x {
					if float64(v) < f.from {
						continue
					}
					if e := ulps(got[i], f.exact(float64(v))); e > worst {
						worst, worstAt = e, v
					}
				}
			}
			measure(specials)
			x := slices.Clone(got)
			for bits := uint64(0); bits < 1<<32; {
				for i := range x {
					x[i], bits = math.Float32frombits(uint32(bits)), bits+*ulpStep
				}
				measure(x)
			}
			c.Logf("%s: %.2f ULP at %g", f.name, worst, worstAt)
			if worst > f.bound {
				c.Errorf("%s is outside its bound of %g ULP", f.name, f.bound)
			}
		}
	})
}

func TestTanhOfTinyValuesIsExact(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		x, got := []float32{1e-8, -1e-8, 1e-30, 1e-45}, c.Poisoned(4)
		kernel.Tanh(got, x, kernel.Ahead{})
		c.Same("Tanh", got, x)
	})
}

func TestPowErrors(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, n := range slices.Repeat(lengths, 20) {
			x, y := awkward(c, n), awkward(c, n)
			for i := range x {
				switch c.IntN(4) {
				case 0: // These results span all float32s, and some way beyond.
					x[i] = math.Float32frombits(c.Uint32() >> 1)
					y[i] = float32((c.Float64()*340 - 170) / math.Log2(float64(x[i])))
				case 1:
					y[i] = float32(c.IntN(41) - 20)
				case 2:
					x[i], y[i] = 1+float32(c.NormFloat64())/1e4, float32(c.NormFloat64())*3e5
				}
			}
			got := c.Poisoned(n)
			copy(got, x)
			kernel.Pow(got, got, y)
			for i, v := range got {
				if want := math.Pow(float64(x[i]), float64(y[i])); ulps(v, want) > 0.51 {
					c.Fatalf("%g to the power %g is %g, want %g", x[i], y[i], v, want)
				}
			}
		}
	})
}
