package loop

import (
	"slices"
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// partTiles is the most tiles that are combined one after another, which bounds both the rounding
// error and the time of one unit of work.
const partTiles = 64

// A reduction combines tiles element by element, and then reduces the rows or columns of that.
type reduction struct {
	combine    routine
	foldRows   func(dst, x tile, e extent)
	halvesRows bool // foldRows is scalar, so combine first shortens the rows
	// shortestFold is the length from which folding a row costs less than transposing it.
	shortestFold int

	identity    *tensor.Tensor
	accumulator term // a whole tile
	folded      term // one element for each row of the accumulator

	results int // how many elements the whole reduction gives
	tiles   int // how many tiles go into each of them
	parts   int // how many groups those are cut into, each with a partial result
}

// Reduce stores the reduction of v in a slot, as a row-major tensor for each of [Loop.Parts]. It
// must come last. V is F32, F64 or an integer, and a product is not F32.
func (b *Builder) Reduce(v *Value, o op.Reduce, slot int) {
	l, size := b.loop, v.dtype.Size()
	kept := list.Without(list.Range(0, len(b.shape)), o.Axes)
	shape := list.Pick(b.shape, kept)
	to := Operand{slot, strided.RowMajor(shape).Spread(kept, len(b.shape))}
	l.accesses = append(l.accesses, access{Operand: to, term: v.stored, size: size, reduces: true})
	combine, cost := bestRoutine(op.Combining(o.Combiner), v.dtype, v.dtype)
	l.reduction = &reduction{
		combine:      combine,
		halvesRows:   v.dtype.IsInteger(),
		shortestFold: shortestFold(v.dtype),
		foldRows:     rowFolds[v.dtype][o.Combiner],
		identity:     op.Identity(o.Combiner, v.dtype),
		accumulator:  b.newTerm(size),
		folded:       b.newTerm(size),
		results:      shape.Size(),
	}
	l.cost += cost
}

// Parts returns how many partial results the loop's reduction leaves. They are yet to be combined.
func (l *Loop) Parts() int { return l.reduction.parts }

// groupTiles numbers consecutively the tiles that go into the same results.
func (l *Loop) groupTiles() {
	r := l.reduction
	reduced := list.Filter(l.grid, func(g gridAxis) bool { return g.reduced })
	l.grid = append(slices.DeleteFunc(l.grid, func(g gridAxis) bool { return g.reduced }), reduced...)
	r.tiles = 1
	for _, g := range reduced {
		r.tiles *= g.tiles
	}
	r.parts = kernel.CeilDiv(r.tiles, partTiles)
}

// reduce computes one partial result for one tile of the results. It accumulates that part's tiles element by element,
// then adds the rows of that pairwise if the rows are reduced, and then the elements of each row if the columns are.
func (l *Loop) reduce(state *taskState, unit int) {
	r, last := l.reduction, len(l.accesses)-1
	a := &l.accesses[last]
	resultTile, part := unit/r.parts, unit%r.parts
	first := resultTile*r.tiles + part*partTiles
	count := min(partTiles, r.tiles-part*partTiles)
	// The result has a stride of 0 along what is reduced.
	downRows := a.row == 0 && l.tile.rows > 1
	acrossCols := a.col == 0

	e := l.compute(state, first)
	accumulator := state.terms[a.term]
	foldsOneTile := count == 1 && acrossCols && !downRows // which needs no accumulator
	if !foldsOneTile {
		next := e
		// A tile at the edge is smaller, and the accumulator must hold any of them.
		if downRows {
			e.rows = l.tile.rows
		}
		if acrossCols {
			e.cols = l.tile.cols
		}
		accumulator = state.terms[r.accumulator]
		movers[a.size].load(accumulator, r.identity, position{}, e)
		r.add(accumulator, e, state.terms[a.term], next, a.size)
		for i := 1; i < count; i++ {
			next = l.compute(state, first+i)
			r.add(accumulator, e, state.terms[a.term], next, a.size)
		}
	}
	for downRows && e.rows > 1 {
		remaining := kernel.CeilDiv(e.rows, 2)
		secondHalf := unsafe.Add(accumulator, remaining*e.cols*a.size)
		r.combine((e.rows-remaining)*e.cols, accumulator, accumulator, secondHalf, nil)
		e.rows = remaining
	}
	to := position{part*r.results + state.starts[last], a.row, a.col}
	if acrossCols { // The column of results is stored as one row.
		r.fold(state, accumulator, e, a.size)
		accumulator, e = state.terms[r.folded], extent{1, e.rows}
		to.row, to.col = 0, a.row
	}
	movers[a.size].store(accumulator, state.slots[a.Slot], to, e)
}

// fold reduces each row of x to an element of the folded term. It may overwrite the accumulator.
func (r *reduction) fold(state *taskState, x tile, e extent, size int) {
	block := max(lanes, lineBytes/size) // a whole number of steps for any typed kernel of a combiner
	if !r.halvesRows || e.cols < 4*block {
		r.foldRows(state.terms[r.folded], x, e)
		return
	}
	for i := range e.rows {
		row, length := unsafe.Add(x, i*e.cols*size), e.cols
		shorter := unsafe.Add(state.terms[r.accumulator], i*e.cols*size)
		// With blocks of 16, a row of 100 becomes 48 + 4, and then 16 + 20.
		for length >= 2*block {
			half := length / (2 * block) * block
			r.combine(half, shorter, row, unsafe.Add(row, half*size), nil)
			copy(elements[byte](shorter, length*size)[half*size:], elements[byte](row, length*size)[2*half*size:])
			row, length = shorter, length-half
		}
		r.foldRows(unsafe.Add(state.terms[r.folded], i*size), row, extent{1, length})
	}
}

// add combines x with the top left corner of the accumulator.
func (r *reduction) add(accumulator tile, whole extent, x tile, e extent, size int) {
	if e.cols == whole.cols {
		e = extent{1, e.size()}
	}
	for i := range e.rows {
		row := unsafe.Add(accumulator, i*whole.cols*size)
		r.combine(e.cols, row, row, unsafe.Add(x, i*e.cols*size), nil)
	}
}

// folds holds, for each combiner, the function that reduces each row of a tile to one element.
type folds = [4]func(dst, x tile, e extent)

var rowFolds = [...]folds{
	tensor.I8: foldsOf[int8](), tensor.U8: foldsOf[uint8](),
	tensor.I16: foldsOf[int16](), tensor.U16: foldsOf[uint16](),
	tensor.I32: foldsOf[int32](), tensor.U32: foldsOf[uint32](),
	tensor.I64: foldsOf[int64](), tensor.U64: foldsOf[uint64](),
	tensor.F32: {
		mesh.Sum: ofFloats(kernel.SumOfRows),
		mesh.Max: ofFloats(kernel.MaxOfRows), mesh.Min: ofFloats(kernel.MinOfRows),
	},
	tensor.F64: {
		mesh.Sum: byRow(kernel.SumOfDoubles), mesh.Prod: byRow(kernel.ProductOfDoubles),
		mesh.Max: byRow(kernel.MaxOfDoubles), mesh.Min: byRow(kernel.MinOfDoubles),
	},
}

func ofFloats(fold func(dst, x []float32, cols int)) func(dst, x tile, e extent) {
	return func(dst, x tile, e extent) {
		fold(elements[float32](dst, e.rows), elements[float32](x, e.size()), e.cols)
	}
}

func shortestFold(d tensor.DType) int {
	switch d {
	case tensor.F32: // Its kernels take many rows at once.
		return 5
	case tensor.F64:
		return 48
	default:
		return 128
	}
}

func foldsOf[T integer]() folds {
	return folds{
		mesh.Sum: byRow(func(row []T) (sum T) {
			for _, v := range row {
				sum += v
			}
			return sum
		}),
		mesh.Prod: byRow(func(row []T) T {
			product := T(1)
			for _, v := range row {
				product *= v
			}
			return product
		}),
		mesh.Max: byRow(slices.Max[[]T]),
		mesh.Min: byRow(slices.Min[[]T]),
	}
}

func byRow[T number](fold func(row []T) T) func(dst, x tile, e extent) {
	return func(dst, x tile, e extent) {
		rows := elements[T](x, e.size())
		each(elements[T](dst, e.rows), func(i int) T { return fold(rows[i*e.cols:][:e.cols]) })
	}
}
