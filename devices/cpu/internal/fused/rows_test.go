package fused

import (
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

var rowShapes = [][2]int{{0, 0}, {0, 5}, {3, 0}, {1, 1}, {5, 7}, {4, 64}, {700, 33}, {97, 301}, {3, 5001}}

// logSoftmax64 gives NaN for a row with no finite maximum.
func logSoftmax64(x []float64) (y []float64, lse float64) {
	peak, total := math.Inf(-1), 0.0
	for _, v := range x {
		peak = max(peak, v)
	}
	for _, v := range x {
		total += math.Exp(v - peak)
	}
	for _, v := range x {
		y = append(y, v-peak-math.Log(total))
	}
	return y, peak + math.Log(total)
}

// logits returns rows of which the first few are awkward, and their log-softmax.
func logits(c kerneltest.Case, rows, n int) (x []float32, logs []float64) {
	x = c.Normal(rows * n)
	if rows >= 5 && n > 0 {
		kernel.Affine(row(x, 0, n), x, 0, 4, 1e4)
		x[n], x[2*n], x[3*n] = -infinity, infinity, float32(math.NaN())
		kernel.Fill(row(x, 4, n), -infinity)
	}
	for i := range rows {
		y, _ := logSoftmax64(kerneltest.Float64s(row(x, i, n)))
		logs = append(logs, y...)
	}
	return x, logs
}

func TestSoftmax(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, s := range rowShapes {
			for _, log := range []bool{false, true} {
				x, want := logits(c, s[0], s[1])
				for i := 0; i < len(want) && !log; i++ {
					want[i] = math.Exp(want[i])
				}
				got := c.OnAnyThreads(s, func(t workers.Threads) []float32 {
					y := c.Poisoned(len(x))
					Softmax(t, y, x, s[0], s[1], log)
					return y
				})
				c.Near(s, got, want, 3e-7)
				Softmax(workers.Serial, x, x, s[0], s[1], log)
				c.Same("in place", x, got)
			}
		}
	})
}

func TestCrossEntropy(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, s := range rowShapes {
			rows, n := s[0], s[1]
			if n == 0 {
				rows = 0 // No label would be valid.
			}
			x, logs := logits(c, rows, n)
			labels, dloss := make([]int32, rows), c.Normal(rows)
			want := make([]float64, rows+rows*n)
			for i := range rows {
				label, grad := c.IntN(n), want[rows+i*n:][:n]
				labels[i], want[i] = int32(label), -logs[i*n+label]
				for j := range grad {
					grad[j] = math.Exp(logs[i*n+j]) * float64(dloss[i])
				}
				grad[label] -= float64(dloss[i])
			}
			c.Near(s, c.OnAnyThreads(s, func(t workers.Threads) []float32 {
				loss, dx := c.Poisoned(rows), c.Poisoned(rows*n)
				CrossEntropy(t, loss, x, labels, rows, n)
				CrossEntropyGrad(t, dx, x, labels, dloss, rows, n)
				return slices.Concat(loss, dx)
			}), want, 1e-6)
		}
	})
}

func normalize64(p Norm, x []float64) []float64 {
	var mean, variance float64
	for i := 0; i < len(x) && p.Center; i++ {
		mean += x[i] / float64(len(x))
	}
	for _, v := range x {
		variance += (v - mean) * (v - mean) / float64(len(x))
	}
	unit := make([]float64, len(x))
	for i, v := range x {
		unit[i] = (v - mean) / math.Sqrt(variance+float64(p.Eps))
	}
	return unit
}

func TestNorm(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, s := range rowShapes {
			checkNorm(c, Norm{Rows: s[0], N: s[1], Eps: 0.01})
			checkNorm(c, Norm{Rows: s[0], N: s[1], Eps: 0.01, Center: true})
			checkNorm(c, Norm{Rows: s[0], N: s[1], Eps: 0.01, Center: true, Streamed: true})
		}
	})
}

func checkNorm(c kerneltest.Case, p Norm) {
	size := p.Rows * p.N
	x, dy, scale, bias := c.Normal(size), c.Normal(size), c.Normal(p.N), c.Normal(p.N)
	got := c.OnAnyThreads(p, func(t workers.Threads) []float32 {
		y, biased, dx, dscale := c.Poisoned(size), c.Poisoned(size), c.Poisoned(size), c.Poisoned(p.N)
		p.Forward(t, y, x, scale, nil)
		p.Forward(t, biased, x, scale, bias)
		p.Backward(t, dx, dscale, x, scale, dy)
		return slices.Concat(y, biased, dx, dscale)
	})
	want, wantDscale := make([]float64, 2*size), make([]float64, p.N)
	for i := 0; i < p.Rows && p.N > 0; i++ {
		wide, probe := kerneltest.Float64s(row(x, i, p.N)), c.IntN(p.N)
		for j, unit := range normalize64(p, wide) {
			want[i*p.N+j] = unit * float64(scale[j])
			want[size+i*p.N+j] = want[i*p.N+j] + float64(bias[j])
			wantDscale[j] += unit * float64(dy[i*p.N+j])
		}
		slope := derivative(&wide[probe], func() (loss float64) {
			for j, unit := range normalize64(p, wide) {
				loss += unit * float64(scale[j]) * float64(dy[i*p.N+j])
			}
			return loss
		})
		c.Near(p, got[2*size+i*p.N+probe:][:1], []float64{slope}, 2e-6)
	}
	c.Near(p, got[:2*size], want, 1e-6)
	c.Near(p, got[3*size:], wantDscale, 2e-5)
}

// derivative is the central difference of f with respect to x.
func derivative(x *float64, f func() float64) float64 {
	const step = 1e-5
	original := *x
	defer func() { *x = original }()
	*x = original + step
	above := f()
	*x = original - step
	return (above - f()) / (2 * step)
}

func TestLayerNormSurvivesALargeMean(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		x, y := []float32{1e6 - 1, 1e6 + 1, 1e6 - 1, 1e6 + 1}, c.Poisoned(4)
		Norm{Rows: 1, N: 4, Center: true}.Forward(workers.Serial, y, x, []float32{1, 1, 1, 1}, nil)
		c.Same("layer norm", y, []float32{-1, 1, -1, 1})
	})
}

func TestNormOfRowsThatFloat32CannotCentreOrSquare(t *testing.T) {
	const n = 4096
	rows := map[string]func(i int) float32{
		"constant":     func(int) float32 { return 101325.3 },
		"large mean":   func(i int) float32 { return 1e6 + float32(min(i%3, 1)) },
		"huge squares": func(i int) float32 { return 1e20 * float32(i%7-3) },
		"huge sum":     func(i int) float32 { return 1e37 * float32(i%7) },
		"tiny squares": func(i int) float32 { return 1e-25 * float32(i%7-3) },
	}
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for name, element := range rows {
			for _, center := range []bool{false, true} {
				p := Norm{Rows: 1, N: n, Center: center}
				if name == "constant" {
					p.Eps = 1e-5
				}
				x, ones := make([]float32, n), make([]float32, n)
				for i := range x {
					x[i], ones[i] = element(i), 1
				}
				want := normalize64(p, kerneltest.Float64s(x))
				y, dx, dscale := c.Poisoned(n), c.Poisoned(n), c.Poisoned(n)
				p.Forward(workers.Serial, y, x, ones, nil)
				p.Backward(workers.Serial, dx, dscale, x, ones, ones)
				c.Near(name, y, want, 1e-5)
				c.Near(name, dscale, want, 1e-5)
			}
		}
	})
}

// BenchmarkRows reports the bytes of one input.
func BenchmarkRows(b *testing.B) {
	for name, s := range map[string][2]int{"large": {4096, 1024}, "small": {1024, 256}} {
		rows, n := s[0], s[1]
		x, y, dx := kerneltest.Random(rows*n), kerneltest.Random(rows*n), kerneltest.Random(rows*n)
		scale, dscale, labels := kerneltest.Random(n), kerneltest.Random(n), make([]int32, rows)
		layer, rms := Norm{Rows: rows, N: n, Eps: 1e-5, Center: true}, Norm{Rows: rows, N: n, Eps: 1e-5}
		measure := func(op string, run func(t workers.Threads)) {
			b.Run(op+"/"+name, func(b *testing.B) { kerneltest.Measure(b, 4*rows*n, "GB/s", run) })
		}
		measure("Softmax", func(t workers.Threads) { Softmax(t, y, x, rows, n, false) })
		measure("LayerNorm", func(t workers.Threads) { layer.Forward(t, y, x, scale, scale) })
		measure("RMSNorm", func(t workers.Threads) { rms.Forward(t, y, x, scale, nil) })
		measure("RMSNormBackward", func(t workers.Threads) { rms.Backward(t, dx, dscale, x, scale, y) })
		measure("CrossEntropy", func(t workers.Threads) { CrossEntropy(t, y, x, labels, rows, n) })
	}
}
