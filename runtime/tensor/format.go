package tensor

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// A tensor of more than fullLimit elements shows only edgeItems at both ends of each axis.
const (
	fullLimit = 200
	edgeItems = 3
	maxShown  = 2000
	gap       = -1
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
	x            *Tensor
	text         strings.Builder
	width, shown int
}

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
	if inner := len(shape) - axis - 1; inner > 0 {
		separator = "," + strings.Repeat("\n", min(inner, 2)) + strings.Repeat(" ", axis+1)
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

func shownIndices(size int, abridge bool) []int {
	abridge = abridge && size > 2*edgeItems
	var indices []int
	for i := 0; i < size; i++ {
		if abridge && i == edgeItems {
			indices, i = append(indices, gap), size-edgeItems
		}
		indices = append(indices, i)
	}
	return slices.Clip(indices)
}

func (x *Tensor) element(i int) string {
	d := x.typ.DType
	cell := x.View(Type{DType: d}, i*d.Size())
	if !d.IsFloat() {
		return string(appendInteger(nil, cell.Ints()[0], d))
	}
	v := cell.Floats()[0]
	text := strconv.FormatFloat(v, 'g', 6, 64)
	if v != v || math.IsInf(v, 0) {
		return strings.ToLower(strings.TrimPrefix(text, "+"))
	}
	return text
}
