package gemm

import (
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

const (
	// pieceRows is the most rows of a group that are gathered at once. Each piece packs the group's matrix again.
	pieceRows = 512
	// pieceElements bounds the working memory of a piece whose rows are very long.
	pieceElements = 1 << 23
	// copyElements is about how many elements are worth a task that only copies.
	copyElements = 1 << 16
)

// Groups lists the numbers of the rows in each group, in ascending order.
type Groups [][]int

// SortRows takes the group of each row, and keeps count groups from first on. For {3, 1, 3, 0}, the three groups
// from 1 on are {{1}, {}, {0, 2}}.
func SortRows(groupOf []int32, first, count int) Groups {
	sizes := make([]int, count)
	for _, group := range groupOf {
		if g := int(group) - first; g >= 0 && g < count {
			sizes[g]++
		}
	}
	groups, room := make(Groups, count), make([]int, len(groupOf))
	for g, size := range sizes {
		groups[g], room = room[:0:size], room[size:]
	}
	for row, group := range groupOf {
		if g := int(group) - first; g >= 0 && g < count {
			groups[g] = append(groups[g], row)
		}
	}
	return groups
}

// pieces cuts the rows of a group evenly. Each row takes some width of working memory.
func pieces(rows []int, width int) [][]int {
	if len(rows) == 0 {
		return nil
	}
	count := kernel.CeilDiv(len(rows), min(pieceRows, max(1, pieceElements/width)))
	return slices.Collect(slices.Chunk(rows, kernel.CeilDiv(len(rows), count)))
}

// Rows is a matrix of some Width in which each stored row stands for Repeat consecutive ones, as a token does for
// each of its experts.
type Rows struct {
	Matrix[float32]
	Width, Repeat int
}

// gather copies some rows to a matrix of their own.
func (r Rows) gather(t workers.Threads, rows []int) (*scratch.Buffer, Matrix[float32]) {
	stride := scratch.Stride(r.Width)
	memory, data := scratch.Of[float32](len(rows) * stride)
	eachRow(t, len(rows), r.Width, func(i int) {
		pack(data[i*stride:], stride, r.from(rows[i]/r.Repeat, 0), 1, r.Width)
	})
	return memory, Matrix[float32]{Data: data, RowStride: stride, ColStride: 1}
}

func eachRow(t workers.Threads, rows, width int, visit func(i int)) {
	perTask := max(1, copyElements/width)
	t.For(kernel.CeilDiv(rows, perTask), func(task int) {
		for i := task * perTask; i < min(rows, (task+1)*perTask); i++ {
			visit(i)
		}
	})
}

// Grouped sets each row of c, which has n elements, to that row of a times the matrix of its group. It leaves the
// rows of no group as they are, and never reads the matrix of a group with no rows. No size may be 0.
func Grouped(t workers.Threads, c []float32, a Rows, matrixOf func(group int) Matrix[float32], groups Groups, n int) {
	type piece struct {
		group int
		rows  []int
	}
	var all []piece
	tallest := 0
	for group, members := range groups {
		for _, rows := range pieces(members, a.Width+n) {
			all = append(all, piece{group, rows})
			tallest = max(tallest, len(rows))
		}
	}
	shareProducts(t, len(all), workOf(tallest, a.Width, n), func(t workers.Threads, i int) {
		rows, stride := all[i].rows, scratch.Stride(n)
		gatheredMemory, gathered := a.gather(t, rows)
		defer gatheredMemory.Release()
		memory, products := scratch.Of[float32](len(rows) * stride)
		defer memory.Release()

		result := Matrix[float32]{Data: products, RowStride: stride}
		Multiply(t, result, gathered, matrixOf(all[i].group), len(rows), a.Width, n)
		eachRow(t, len(rows), n, func(i int) { copy(c[rows[i]*n:][:n], products[i*stride:]) })
	})
}

// GroupedOuter sets c, a row-major stack of a matrix for each group, to aᵀ·b over the rows of that group.
func GroupedOuter(t workers.Threads, c []float32, a, b Rows, groups Groups) {
	m, n, tallest := a.Width, b.Width, 0
	for _, members := range groups {
		tallest = max(tallest, len(members))
	}
	shareProducts(t, len(groups), workOf(m, tallest, n), func(t workers.Threads, group int) {
		sums := Matrix[float32]{Data: c[group*m*n:][:m*n], RowStride: n}
		if len(groups[group]) == 0 {
			clear(sums.Data)
		}
		for i, rows := range pieces(groups[group], m+n) {
			leftMemory, left := a.gather(t, rows)
			rightMemory, right := b.gather(t, rows)
			dispatch(t, &product[float32]{sums, left.transposed(), right, m, len(rows), n, i > 0})
			leftMemory.Release()
			rightMemory.Release()
		}
	})
}
