package gemm

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

// Runs describes a batch of Count products. They come in runs of a Length, whose matrices are Steps apart.
type Runs struct {
	Count, Length int
	Steps         kernel.Steps
}

// Batch does multiplications of one shape. It may call at from several goroutines at once.
func Batch[T kernel.Element](t workers.Threads, runs Runs, at func(i int) (c, a, b Matrix[T]), m, k, n int) {
	productAt := func(i int) *product[T] {
		c, a, b := at(i)
		c.ColStride = 1
		return &product[T]{c: c, a: a, b: b, m: m, k: k, n: n}
	}
	work := workOf(m, k, n)
	if runs.Count == 0 || work > minTaskWork || !productAt(0).suitsRuns() {
		shareProducts(t, runs.Count, work, func(t workers.Threads, i int) {
			c, a, b := at(i)
			Multiply(t, c, a, b, m, k, n)
		})
		return
	}
	perTask := int(4 * minTaskWork / work)
	t.For(kernel.CeilDiv(runs.Count, perTask), func(task int) {
		end := min(runs.Count, (task+1)*perTask)
		for i := task * perTask; i < end; {
			count := min(runs.Length-i%runs.Length, end-i)
			productAt(i).multiplyRun(count, runs.Steps)
			i += count
		}
	})
}

// suitsRuns reports whether p is so small that its method comes down to one call of a kernel for each strip.
// Choosing that anew would take about as long.
func (p *product[T]) suitsRuns() bool {
	isPlain := !p.a.narrow() && !p.b.narrow() && min(p.m, p.k, p.n) > 0
	if !isPlain || p.k > maxDepth || p.k*p.n > fitting[T](l1Bytes)/2 {
		return false
	}
	switch how, _ := p.choose(); how {
	case dots:
		return p.a.ColStride == 1 && p.b.RowStride == 1
	case streaming:
		return p.k <= streamCount
	}
	return true
}

// multiplyRun computes a run of small products, of which p is the first, to the bits that each would have alone.
func (p *product[T]) multiplyRun(count int, steps kernel.Steps) {
	switch how, transposed := p.choose(); {
	case how == dots && transposed:
		flipped := p.transposed()
		new(flipped.plain()).EachByDots(count, kernel.Steps{C: steps.C, A: steps.B, B: steps.A})
	case how == dots:
		new(p.plain()).EachByDots(count, steps)
	case p.b.ColStride == 1:
		new(p.plain()).EachByRows(count, steps)
	default:
		p.multiplyRunPacked(count, steps)
	}
}

// multiplyRunPacked gives B contiguous rows, for as many products at a time as fit the cache.
func (p *product[T]) multiplyRunPacked(count int, steps kernel.Steps) {
	size := p.k * p.n
	atOnce := min(count, fitting[T](l1Bytes)/2/size)
	memory, packed := scratch.Of[T](atOnce * size)
	defer memory.Release()
	part, b := p.plain(), p.b
	part.B = kernel.MatrixOf[T]{Data: packed, RowStride: p.n, ColStride: 1}
	for first := 0; first < count; first += atOnce {
		length := min(atOnce, count-first)
		for i := range length {
			b.Data = p.b.Data[(first+i)*steps.B:]
			pack(packed[i*size:], p.n, b, p.k, p.n)
		}
		part.C.Data, part.A.Data = p.c.Data[first*steps.C:], p.a.Data[first*steps.A:]
		part.EachByRows(length, kernel.Steps{C: steps.C, A: steps.A, B: size})
	}
}
