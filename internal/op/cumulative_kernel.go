package op

import (
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// evalRunning fills out with the running sums or products of x.
func evalRunning(guard *limit.Guard, by mesh.Combiner, axis int, fromEnd bool, out, x *tensor.Tensor) error {
	const wideRow = 16 // From this width on it pays to take the lines side by side.
	run := runningTotal{guard, by, axis, fromEnd, out, x}
	isWide := x.Shape()[axis+1:].Size() >= wideRow
	isFloat := x.DType().IsFloat()
	switch {
	case isWide && isFloat:
		runDownRows[float64](run)
	case isWide:
		runDownRows[int64](run)
	case isFloat:
		runAlongLines[float64](run)
	default:
		runAlongLines[int64](run)
	}
	return nil
}

// runningTotal holds the arguments of evalRunning.
type runningTotal struct {
	guard   *limit.Guard
	by      mesh.Combiner
	axis    int
	fromEnd bool
	out, x  *tensor.Tensor
}

// ends returns where a line starts and the step along it, given those of the forward direction.
func (r runningTotal) ends(first, step int) (int, int) {
	if r.fromEnd {
		return first + (r.x.Shape()[r.axis]-1)*step, -step
	}
	return first, step
}

func runAlongLines[T tensor.Wide](r runningTotal) {
	size := r.x.Shape()[r.axis]
	chunk := newChunk[T](size)
	eachLine(r.x.Shape(), r.axis, 1, func(first, step, _ int) {
		first, step = r.ends(first, step)
		var total T
		for start, length := range r.guard.Chunks(size) {
			terms := chunk[:length]
			tensor.Load(terms, r.x, first+start*step, step)
			if start == 0 {
				total, terms = terms[0], terms[1:]
			}
			total = accumulateAlong(r.by, total, terms)
			tensor.Store(r.out, first+start*step, step, chunk[:length])
		}
	})
}

// accumulateAlong replaces each term with the total up to it, and returns the last.
func accumulateAlong[T tensor.Wide](by mesh.Combiner, total T, terms []T) T {
	for i, term := range terms {
		if by == mesh.Prod {
			total *= term
		} else {
			total += term
		}
		terms[i] = total
	}
	return total
}

// runDownRows keeps the totals of many neighbouring lines, and so reads memory in order.
func runDownRows[T tensor.Wide](r runningTotal) {
	shape := r.x.Shape()
	size, width := shape[r.axis], shape[r.axis+1:].Size()
	totals, terms := newChunk[T](width), newChunk[T](width)
	for block := range shape[:r.axis].Size() {
		for column, length := range r.guard.Chunks(width) {
			first, step := r.ends(block*size*width+column, width)
			for row := range size {
				r.guard.Work(length)
				if row == 0 {
					tensor.Load(totals[:length], r.x, first, 1)
				} else {
					tensor.Load(terms[:length], r.x, first+row*step, 1)
					accumulateEach(r.by, totals, terms[:length])
				}
				tensor.Store(r.out, first+row*step, 1, totals[:length])
			}
		}
	}
}

func accumulateEach[T tensor.Wide](by mesh.Combiner, totals, terms []T) {
	for i, term := range terms {
		if by == mesh.Prod {
			totals[i] *= term
		} else {
			totals[i] += term
		}
	}
}
