package linalg

import (
	"math"

	"gonum.org/v1/gonum/lapack/gonum"
)

// This file has what the QR iterations of [Workspace.SVD] and [Workspace.Eigh] share. A sweep works on the band
// alone, and records its rotations. Those of several sweeps are then applied to the vectors, a strip of them at a
// time, while one thread goes on to the next sweeps.

const (
	epsilon = 0x1p-53
	// negligible is nothing beside a matrix of unit scale, and yet the product of two such does not underflow.
	negligible = 0x1p-400
	// maxSweeps for each row is ten times what is usual.
	maxSweeps = 30
	// sweepsInBatch is how many sweeps a strip of the vectors gets while it is in the cache.
	sweepsInBatch = 16
	// minSharedSide is the side of a matrix whose batches take long enough to share out.
	minSharedSide = 64
)

// band is a bidiagonal or a symmetric tridiagonal matrix. beside[i] joins rows i and i+1.
type band struct{ diagonal, beside []float64 }

func (w *Workspace) newBand(n int) band { return band{w.vector(n), w.vector(n - 1)} }

// deflate makes beside[i] zero if it is no more than rounding, and reports whether it did.
func (b *band) deflate(i int) bool {
	size := math.Abs(b.beside[i])
	if size <= epsilon*(math.Abs(b.diagonal[i])+math.Abs(b.diagonal[i+1])) || size <= negligible {
		b.beside[i] = 0
		return true
	}
	return false
}

// A sweepFunc is one QR step on an unreduced band. It records its rotations of the left and the right vectors.
type sweepFunc func(d, e, ofLeft, ofRight []float64)

// An iteration sweeps the last block of a band that is not yet diagonal, until none is left.
type iteration struct {
	band
	sweep sweepFunc
	// last is the last row that has not converged.
	last       int
	sweepsLeft int
}

// A batch is the record of some sweeps.
type batch struct {
	count int
	// Sweep i starts at row first[i], and has length[i] rotations.
	first, length []int
	// Row i of each holds the rotations of sweep i: of the left vectors, and of the right ones.
	rotations [2]Matrix
}

func (w *Workspace) newBatch(n int) batch {
	rotations := [2]Matrix{w.New(sweepsInBatch, 2*n), w.New(sweepsInBatch, 2*n)}
	return batch{first: w.indices(sweepsInBatch), length: w.indices(sweepsInBatch), rotations: rotations}
}

// record fills a batch with the next sweeps. It leaves it empty once the iteration has ended.
func (it *iteration) record(b *batch) {
	for b.count = 0; b.count < sweepsInBatch && it.sweepsLeft > 0; b.count++ {
		for it.last > 0 && it.deflate(it.last-1) {
			it.last--
		}
		if it.last == 0 {
			return
		}
		first := it.last - 1
		for first > 0 && !it.deflate(first-1) {
			first--
		}
		b.first[b.count], b.length[b.count] = first, it.last-first
		ofLeft, ofRight := b.rotations[0].Row(b.count), b.rotations[1].Row(b.count)
		it.sweep(it.diagonal[first:it.last+1], it.beside[first:it.last], ofLeft, ofRight)
		it.sweepsLeft--
	}
}

// replay applies a batch to strip i of the left vectors, or on side 1 of the right ones.
func (b *batch) replay(k *Kernels, vectors *strips, side, i int) {
	strip := vectors.strip(i)
	for sweep, first := range b.first[:b.count] {
		length := b.length[sweep]
		rows := strip.Data[first*strip.Stride:][:(length+1)*strip.Stride]
		k.Rotate(b.rotations[side].Row(sweep)[:2*length], rows, strip.Stride)
	}
}

// diagonalise iterates on a band, and reports whether that came to an end. It rotates the vectors that it is given:
// none, the left ones, or those and the right ones.
func (w *Workspace) diagonalise(b band, sweep sweepFunc, vectors []strips) bool {
	n := len(b.diagonal)
	it := iteration{band: b, sweep: sweep, last: n - 1, sweepsLeft: maxSweeps * n}
	if n >= minSharedSide && len(vectors) > 0 {
		return w.diagonaliseOnThreads(it, append([]strips(nil), vectors...))
	}
	current := w.newBatch(n)
	for it.record(&current); current.count > 0; it.record(&current) {
		w.guard.Work(sweepsInBatch * n)
		for side := range vectors {
			for i := range vectors[side].count {
				current.replay(w.kernels, &vectors[side], side, i)
			}
		}
	}
	return it.last == 0
}

func (w *Workspace) diagonaliseOnThreads(it iteration, vectors []strips) bool {
	n, count := len(it.diagonal), vectors[0].count
	current, next := w.newBatch(n), w.newBatch(n)
	for it.record(&current); current.count > 0; current, next = next, current {
		w.forEach(1+len(vectors)*count, func(task int) {
			if task == 0 {
				it.record(&next)
				return
			}
			side := (task - 1) / count
			current.replay(w.kernels, &vectors[side], side, (task-1)%count)
		})
	}
	return it.last == 0
}

// rotation is a Givens rotation.
type rotation struct{ cos, sin float64 }

// newRotation returns the rotation that takes (x, y) to (length, 0). Neither is far above 1.
func newRotation(x, y float64) (r rotation, length float64) {
	squares := x*x + y*y
	if squares < negligible*negligible {
		r.cos, r.sin, length = gonum.Implementation{}.Dlartg(x, y)
		return r, length
	}
	length = math.Sqrt(squares)
	return rotation{x / length, y / length}, length
}

func (r rotation) apply(x, y float64) (float64, float64) {
	return r.cos*x + r.sin*y, r.cos*y - r.sin*x
}

// store makes r rotation i of a record.
func (r rotation) store(record []float64, i int) { record[2*i], record[2*i+1] = r.cos, r.sin }
