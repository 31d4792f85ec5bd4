package linalg

import (
	"cmp"
	"math"
	"slices"
)

// This file keeps eigenvectors and singular vectors while they are rotated, and puts them in order.

// stripWidth is how many elements of each vector are in a strip: as many as [Kernels.Rotate] keeps in registers.
const stripWidth = 32

// strips holds n vectors of n elements. Row j of strip i is the elements of vector j from i·stripWidth on, so a
// rotation of two neighbouring vectors works on contiguous memory.
type strips struct {
	n, count int
	data     []float64
}

// strip returns strip i. The last is padded with zeros to whole cache lines.
func (s *strips) strip(i int) Matrix {
	cols := min(stripWidth, s.n-i*stripWidth)
	stride := roundUp(cols, 8)
	return Matrix{Rows: s.n, Cols: cols, Stride: stride, Data: s.data[i*stripWidth*s.n:][:s.n*stride]}
}

// toStrips takes the columns of a square matrix as the vectors.
func (w *Workspace) toStrips(q Matrix) strips {
	s := strips{n: q.Rows, count: ceilDiv(q.Rows, stripWidth), data: w.vector(q.Rows * roundUp(q.Rows, 8))}
	clear(s.strip(s.count - 1).Data)
	for i := range s.count {
		strip := s.strip(i)
		w.guard.Work(len(strip.Data))
		w.transpose(strip, q.rows(i*stripWidth, i*stripWidth+strip.Cols))
	}
	return s
}

// fromStrips makes vector order[j] column j of the first rows of q.
func (w *Workspace) fromStrips(q Matrix, s *strips, order []int) {
	sorted := w.New(s.n, min(stripWidth, s.n))
	for i := range s.count {
		strip := s.strip(i)
		w.guard.Work(len(strip.Data))
		for j, source := range order {
			copy(sorted.Row(j), strip.Row(source))
		}
		w.transpose(q.from(i*stripWidth, 0), sorted.columns(0, strip.Cols))
	}
}

// ascending returns the indices that sort some keys. Equal ones keep their order.
func (w *Workspace) ascending(keys []float64) []int {
	order := w.indices(len(keys))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(keys[i], keys[j]) })
	return order
}

// leadingSigns has, for each column, the sign of the element of largest magnitude. The first of those within rounding
// of it decides, so that a vector like (1, -1)/√2 comes out the same on every machine.
func (w *Workspace) leadingSigns(a Matrix) []float64 {
	thresholds, signs := w.vector(a.Cols), w.vector(a.Cols)
	clear(thresholds)
	for i := range a.Rows {
		w.guard.Work(a.Cols)
		for j, x := range a.Row(i) {
			thresholds[j] = math.Float64frombits(max(math.Float64bits(thresholds[j]), magnitudeBits(x)))
		}
	}
	for j := range thresholds {
		thresholds[j] *= 1 - 1e-10
		signs[j] = 1
	}
	for i := a.Rows - 1; i >= 0; i-- {
		w.guard.Work(a.Cols)
		for j, x := range a.Row(i) {
			if math.Abs(x) >= thresholds[j] {
				signs[j] = math.Copysign(1, x)
			}
		}
	}
	return signs
}

func (w *Workspace) scaleColumns(a Matrix, factors []float64) {
	for i := range a.Rows {
		w.guard.Work(a.Cols)
		row := a.Row(i)[:len(factors)]
		for j, factor := range factors {
			row[j] *= factor
		}
	}
}
