// Package gemm multiplies matrices on several threads.
//
// The shapes and strides alone settle the order in which an element's terms
// are added, so results are bit-identical for any number of threads.
package gemm

import (
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/workers"
)

// Work is counted in multiply-adds.
const (
	minTaskWork = 1 << 18 // less than this is not worth another thread
	maxTaskWork = 1 << 28 // a few milliseconds
)

// Multiply sets the m×n matrix c to the product of the m×k matrix a and the
// k×n matrix b. The rows of c must be contiguous and overlap neither operand.
func Multiply[T kernel.Element](t workers.Threads, c, a, b Matrix[T], m, k, n int) {
	if k == 0 && n > 0 { // A sum of no terms is 0.
		for i := range m {
			clear(c.Data[i*c.RowStride:][:n])
		}
	}
	dispatch(t, &product[T]{c, a, b, m, k, n, false})
}

// MultiplyAdd is Multiply that adds the product to c.
func MultiplyAdd[T kernel.Element](t workers.Threads, c, a, b Matrix[T], m, k, n int) {
	dispatch(t, &product[T]{c, a, b, m, k, n, true})
}

// dispatch runs p by the method that suits it.
func dispatch[T kernel.Element](t workers.Threads, p *product[T]) {
	p.c.ColStride = 1
	switch how, transposed := p.choose(); {
	case p.m == 0 || p.k == 0 || p.n == 0:
	case p.k > passDepth && p.m <= smallSide && p.n <= smallSide:
		splitK(t, *p)
	case transposed:
		runTiles(t, how, new(p.transposed()))
	default:
		runTiles(t, how, p)
	}
}

// choose returns the method for p's shape and layout, or for its transpose. Decoding a token, 1×4096 by 4096×4096,
// takes dot products or streams, as the weights lie by columns or by rows. A training step's 512×512 by 512×512 is
// packed.
func (p *product[T]) choose() (how method, transposed bool) {
	m, k, n := p.m, p.k, p.n
	aRowMajor, aColumnMajor := p.a.ColStride == 1, p.a.RowStride == 1
	bRowMajor, bColumnMajor := p.b.ColStride == 1, p.b.RowStride == 1
	longDots := k >= minDotLength
	// Short dot products still beat a strip that is mostly empty, or that would have B transposed for so few rows.
	isVeryFlat := k > 1 && m <= veryFew && n > veryFew && !bRowMajor
	isVeryNarrow := k > 1 && n <= veryFew && (m > fewRows || bColumnMajor)
	bOutgrowsL1 := k*p.b.RowStride > fitting[T](l1Bytes)
	switch {
	case (m <= fewRows && m <= n && longDots || isVeryFlat) && bColumnMajor:
		return dots, false
	case (n <= fewRows && longDots || isVeryNarrow) && aRowMajor:
		return dots, true
	case m <= maxStreamingRows && n > fewRows && bRowMajor && bOutgrowsL1:
		return streaming, false
	case n <= fewRows && m > n && aColumnMajor:
		return streaming, true
	case p.suitsSwapping():
		return swapped, false
	}
	return packed, false
}

// shareProducts runs count products of up to some work each: side by side on a thread each, or if they are long or
// would leave threads idle, one after the other on all threads.
func shareProducts(t workers.Threads, count int, work int64, multiply func(t workers.Threads, i int)) {
	worthSplitting := work >= 8*minTaskWork
	if worthSplitting && (work > maxTaskWork || !isBalanced(count, t.Count())) {
		for i := range count {
			multiply(t, i)
		}
		return
	}
	perTask := int(max(1, minTaskWork/work))
	t.For(kernel.CeilDiv(count, perTask), func(task int) {
		for i := task * perTask; i < min(count, (task+1)*perTask); i++ {
			multiply(workers.Serial, i)
		}
	})
}

// isBalanced reports whether equal tasks keep all threads busy for nearly all the time.
func isBalanced(tasks, threads int) bool { return tasks%threads == 0 || tasks >= 8*threads }

// workOf estimates the time of a product. A thin one is bound by memory, so
// each size counts for a little more than it is.
func workOf(m, k, n int) int64 { return int64(m+16) * int64(k+8) * int64(n+16) }

// workIn counts a multiply-add of 64 bits as two.
func workIn[T kernel.Element](m, k, n int) int64 {
	return workOf(m, k, n) * int64(unsafe.Sizeof(T(0))/4)
}

func roundUp(a, multiple int) int { return kernel.CeilDiv(a, multiple) * multiple }
