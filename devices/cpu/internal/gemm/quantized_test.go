package gemm

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

var formats = []kernel.Format{kernel.Int4, kernel.Int8}

func newQuantized(f kernel.Format, panels, blocks int) kernel.Quantized {
	scales := make([]uint16, panels*blocks*kernel.PanelColumns)
	codes := make([]uint32, len(scales)*int(f))
	return kernel.Quantized{Format: f, Codes: codes, Scales: scales, Panels: panels, Blocks: blocks}
}

// weightAt reads the layout as the kernel package describes it.
func weightAt(w kernel.Quantized, row, column int) (weight, scale float64) {
	block, lane := column/16*w.Blocks+row/32, column%16
	word, shift := row%32/4, row%4*8
	if w.Format == kernel.Int4 {
		word, shift = word%4, shift+word/4*4
	}
	code := w.Codes[(block*int(w.Format)+word)*16+lane] >> shift & (1<<w.Format - 1)
	scale = float64(math.Float32frombits(uint32(w.Scales[block*16+lane]) << 16))
	return float64(int(code)-w.ZeroCode()) * scale, scale
}

func roundedTo8Bits(row []float32) (rounded []float64) {
	for block := range slices.Chunk(row, kernel.BlockLength) {
		scale := max(max(slices.Max(block), -slices.Min(block))/127, 0x1p-100)
		for _, v := range block {
			rounded = append(rounded, math.RoundToEven(float64(v/scale))*float64(scale))
		}
	}
	return rounded
}

func checkQuantized(c kerneltest.Case, w kernel.Quantized, a []float32) {
	k, n := w.Blocks*kernel.BlockLength, w.Panels*kernel.PanelColumns
	var want []float64
	for row := range slices.Chunk(a, k) {
		rounded := roundedTo8Bits(row)
		for j := range n {
			sum := 0.0
			for l, v := range rounded {
				weight, _ := weightAt(w, l, j)
				sum += v * weight
			}
			want = append(want, sum)
		}
	}
	what := fmt.Sprintf("%d×%d×%d in %d bits", len(a)/k, k, n, w.Format)
	c.Near(what, c.OnAnyThreads(what, func(t workers.Threads) []float32 {
		got := c.Poisoned(len(want))
		MultiplyQuantized(t, got, Matrix[float32]{Data: a, RowStride: k, ColStride: 1}, w, len(a)/k)
		return got
	}), want, 2e-5)
}

func TestQuantizedProducts(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		shapes := [][3]int{{quantizedBandRows + 3, 2, 1}, {3, 40, 9}}
		for m := 1; m <= 17; m++ {
			shapes = append(shapes, [3]int{m, 1 + c.IntN(5), 1 + c.IntN(3)})
		}
		for _, f := range formats {
			for _, s := range shapes {
				w := newQuantized(f, s[2], s[1])
				for i := range w.Codes {
					w.Codes[i] = c.Uint32()
				}
				scales := c.Normal(len(w.Scales))
				for i := range scales {
					scales[i] /= float32(w.ZeroCode())
				}
				kernel.NarrowBF16(w.Scales, scales)
				a := c.Normal(s[0] * s[1] * kernel.BlockLength)
				a[c.IntN(len(a))] = []float32{0, 0, float32(math.Inf(1)), float32(math.NaN())}[c.IntN(4)]
				checkQuantized(c, w, a)
			}
		}
	})
}

func TestExtremeCodesDoNotOverflow(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, f := range formats {
			w := newQuantized(f, 1, 1)
			for i := range w.Codes {
				w.Codes[i] = uint32(i%2) * math.MaxUint32
			}
			kernel.NarrowBF16(w.Scales, slices.Repeat([]float32{1}, len(w.Scales)))
			rowOf := func(v float32) []float32 { return slices.Repeat([]float32{v}, kernel.BlockLength) }
			checkQuantized(c, w, slices.Concat(rowOf(1), rowOf(-1), rowOf(0), rowOf(1e-44)))
		}
	})
}

func TestQuantizeGivesEachWeightItsNearestCode(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		const panels, blocks = 2, taskBlocks + 1
		const k, n = blocks * kernel.BlockLength, panels * kernel.PanelColumns
		for _, f := range formats {
			from := Matrix[float32]{Data: c.Normal(k * n), RowStride: 1, ColStride: k}
			for i := range from.Data {
				from.Data[i] *= []float32{1, 0, 1e-20, 1e20}[i/k%4]
			}
			from.Data[40] = float32(math.NaN())
			w := newQuantized(f, panels, blocks)
			Quantize(workers.Serial, w, from)
			for i, want := range kerneltest.Float64s(from.Data) {
				got, scale := weightAt(w, i%k, i/k)
				block := from.Data[i&^(kernel.BlockLength-1):][:kernel.BlockLength]
				step := max(float64(max(slices.Max(block), -slices.Min(block))), 0x1p-100) / float64(w.ZeroCode())
				// A weight beyond the last code is clipped, and bfloat16 rounds the scale by up to 1 part in 256.
				nearest := min(max(math.RoundToEven(want/scale), -float64(w.ZeroCode())), float64(w.ZeroCode()-1))
				isNearest := math.Abs(got-want) <= math.Abs(nearest*scale-want)+1e-4*step
				scaleFits := math.Abs(math.Abs(scale)-step) <= step/256
				if math.IsNaN(step) != math.IsNaN(got) || !math.IsNaN(step) && (!isNearest || !scaleFits) {
					c.Fatalf("in %d bits, %v became %v, with a scale of %v for a step of %v", f, want, got, scale, step)
				}
			}
		}
	})
}

// BenchmarkWeights multiplies some rows by weights that no cache holds, stored as [outputs, inputs].
func BenchmarkWeights(b *testing.B) {
	const k, n, count = 960, 2560, 32
	floats := slices.Repeat(kerneltest.Random(k*n), count)
	halves := make([]uint16, len(floats))
	kernel.NarrowBF16(halves, floats)
	stacks := map[string]Matrix[float32]{
		"f32":  {Data: floats, RowStride: 1, ColStride: k},
		"bf16": {Halves: halves, Half: kernel.BF16, RowStride: 1, ColStride: k},
	}
	for _, name := range []string{"f32", "bf16", "int8", "int4"} {
		var w kernel.Quantized
		if f, ok := map[string]kernel.Format{"int8": kernel.Int8, "int4": kernel.Int4}[name]; ok {
			w = newQuantized(f, count*n/kernel.PanelColumns, k/kernel.BlockLength)
			Quantize(workers.Serial, w, stacks["bf16"])
		}
		for _, m := range []int{1, 4, 16, 64, 256} {
			b.Run(fmt.Sprintf("%s/%d", name, m), func(b *testing.B) {
				a := Matrix[float32]{Data: kerneltest.Random(m * k), RowStride: k, ColStride: 1}
				c, next := Matrix[float32]{Data: make([]float32, m*n), RowStride: n}, 0
				kerneltest.Measure(b, 2*m*k*n, "GFLOP/s", func(t workers.Threads) {
					next = (next + 1) % count
					if w.Codes == nil {
						Multiply(t, c, a, stacks[name].from(0, next*n), m, k, n)
						return
					}
					const panels = n / kernel.PanelColumns
					MultiplyQuantized(t, c.Data, a, w.Slice(next*panels, panels), m)
				})
			})
		}
	}
}
