package kernel_test

import (
	"math"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
)

func TestProducts(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		matrix := func(rows, cols int) kernel.Matrix {
			stride := cols + c.IntN(3)
			return kernel.Matrix{Data: c.Normal((rows-1)*stride + cols), RowStride: stride, ColStride: 1}
		}
		for trial := range 1200 {
			m, k, n := 1+c.IntN(15), 1+c.IntN(40), 1+c.IntN(140)
			method := []string{"rows", "streaming", "panels", "dots"}[trial%4]
			p := kernel.Product{C: matrix(m, n), A: matrix(m, k), B: matrix(k, n), M: m, K: k, N: n,
				Accumulate: c.IntN(2) == 0}
			if method == "dots" {
				p.M, p.B = min(m, kernel.MaxStripRows), matrix(n, k).T()
			} else if c.IntN(2) == 0 {
				p.A = matrix(k, m).T()
			}
			p.A.From(c.IntN(m), c.IntN(k)).Data[0] = either(trial%5 == 0, inf, 0)
			p.B.From(c.IntN(k), c.IntN(n)).Data[0] = either(trial%7 == 0, nan, 0)

			want := kerneltest.Float64s(p.C.Data)
			for i := range p.M {
				for j := range n {
					sum := float64(either(p.Accumulate, p.C.From(i, j).Data[0], 0))
					for l := range k {
						sum += float64(p.A.From(i, l).Data[0]) * float64(p.B.From(l, j).Data[0])
					}
					want[i*p.C.RowStride+j] = sum
				}
			}
			switch method {
			case "rows":
				p.ByRows()
			case "streaming":
				p.ByStreaming()
			case "dots":
				p.ByDots()
			case "panels":
				width := kernel.PanelWidth[float32]()
				panels := c.Poisoned((n + width - 1) / width * width * k)
				for j := 0; j < n; j += width {
					kernel.Copy(panels[j*k:], width, p.B.Data[j:], p.B.RowStride, k, min(width, n-j))
				}
				p.B = kernel.Matrix{Data: panels}
				p.ByPanels()
			}
			c.Near([]any{method, p.M, k, n}, p.C.Data, want, 1e-5)
		}
	})
}

func TestColumnKernels(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for range 200 {
			rows, cols := 1+c.IntN(9), 1+c.IntN(90)
			stride := cols + c.IntN(3)
			eachElement := func(f func(j, at int)) {
				for i := range rows {
					for j := range cols {
						f(j, i*stride+j)
					}
				}
			}
			block, grads, first, second := c.Normal(rows*stride), c.Normal(rows*stride), c.Normal(cols), c.Normal(cols)
			block[c.IntN(cols)] = -inf

			want := kerneltest.Float64s(block)
			eachElement(func(j, at int) { want[at] *= math.Abs(float64(first[j])) })
			kernel.Abs(first, first)
			kernel.ScaleColumns(first, block, stride, rows)
			c.Near("ScaleColumns", block, want, 1e-6)

			scores := c.Poisoned(len(block))
			copy(scores, block)
			want, wantGrads := kerneltest.Float64s(scores), kerneltest.Float64s(grads)
			eachElement(func(j, at int) {
				want[at] = math.Exp(want[at] - float64(first[j]))
				wantGrads[at] = want[at] * (wantGrads[at] - float64(second[j])) * 0.5
			})
			kernel.SoftmaxGrad(first, second, scores, grads, stride, rows, 0.5)
			c.Near("SoftmaxGrad probabilities", scores, want, 2e-6)
			c.Near("SoftmaxGrad gradients", grads, wantGrads, 2e-6)

			peak, total, rescale := first, second, c.Poisoned(cols)
			want, wantPeak, wantTotal := kerneltest.Float64s(block), kerneltest.Float64s(peak),
				kerneltest.Float64s(total)
			wantRescale := make([]float64, cols)
			eachElement(func(j, at int) { wantPeak[j] = max(wantPeak[j], want[at]) })
			for j := range cols {
				wantRescale[j] = math.Exp(float64(peak[j]) - wantPeak[j])
				wantTotal[j] *= wantRescale[j]
			}
			eachElement(func(j, at int) {
				want[at] = math.Exp(want[at] - wantPeak[j])
				wantTotal[j] += want[at]
			})
			kernel.SoftmaxStep(peak, total, rescale, block, stride, rows)
			c.Near("SoftmaxStep scores", block, want, 1e-6)
			c.Near("SoftmaxStep peak", peak, wantPeak, 0)
			c.Near("SoftmaxStep total", total, wantTotal, 1e-6)
			c.Near("SoftmaxStep rescale", rescale, wantRescale, 1e-6)
		}
	})
}
