package tensor

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

const (
	// A tensor of more than fullLimit elements shows only edgeItems at both ends of each axis.
	fullLimit = 200
	edgeItems = 3
	// maxShown bounds the elements shown of a tensor with many short axes.
	maxShown = 2000
	// gap stands for the indices that are left out.
	gap = -1
)

// String shows the elements as nested Lua tables, in aligned columns and abridged.
func (x *Tensor) String() string {
	if x.typ.Shape.Size() == 0 {
		return "{}"
	}
	f := formatter{x: x}
	f.write(0, 0) // The first pass finds the width of a column.
	f.text.Reset()
	f.shown = 0
	f.write(0, 0)
	return f.text.String()
}

type formatter struct {
	x    *Tensor
	text strings.Builder
	// width is that of the widest element so far, and shown their number.
	width, shown int
}

// write shows the part of the tensor from an axis on. Offset numbers that part among its like, in row-major order.
func (f *formatter) write(axis, offset int) {
	shape := f.x.typ.Shape
	if axis == len(shape) {
		cell := f.x.element(offset)
		f.width = max(f.width, len(cell))
		f.shown++
		if len(shape) > 1 {
			f.text.WriteString(strings.Repeat(" ", f.width-len(cell)))
		}
		f.text.WriteString(cell)
		return
	}
	separator := ", "
	innerAxes := len(shape) - axis - 1
	if innerAxes > 0 { // Rows go on lines of their own, and matrices have a blank line between them.
		separator = "," + strings.Repeat("\n", min(innerAxes, 2)) + strings.Repeat(" ", axis+1)
	}
	f.text.WriteString("{")
	for n, i := range shownIndices(shape[axis], shape.Size() > fullLimit) {
		if n > 0 {
			f.text.WriteString(separator)
		}
		if f.shown >= maxShown {
			f.text.WriteString("...")
			break
		}
		if i == gap {
			f.text.WriteString("...")
		} else {
			f.write(axis+1, offset*shape[axis]+i)
		}
	}
	f.text.WriteString("}")
}

// shownIndices gives 0, 1, 2, gap, 7, 8, 9 for an abridged axis of size 10.
func shownIndices(size int, abridge bool) []int {
	if !abridge || size <= 2*edgeItems {
		return list.Range(0, size)
	}
	return slices.Concat(list.Range(0, edgeItems), []int{gap}, list.Range(size-edgeItems, size))
}

func (x *Tensor) element(i int) string {
	d := x.typ.DType
	cell := x.View(Type{DType: d}, i*d.Size())
	if !d.IsFloat() {
		return string(appendInteger(nil, cell.Ints()[0], d))
	}
	v := cell.Floats()[0]
	text := strconv.FormatFloat(v, 'g', 6, 64)
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return strings.ToLower(strings.TrimPrefix(text, "+"))
	}
	return text
}
