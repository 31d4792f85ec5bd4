package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// A 0-d value that depends on nothing but the device is folded like a constant, as a table with an entry for
// each position of the mesh, as the module has written it.

// maxTableBytes bounds those tables. Beyond it, the devices do such arithmetic themselves.
const maxTableBytes = 256 << 20

// known returns what x is, if it is a 0-d constant or has a table, and else nil.
func (r *reader) known(x *value) *tensor.Tensor {
	if r.manual != nil && r.manual.tables[x] != nil {
		return r.manual.tables[x]
	}
	return scalarOf(x)
}

// byPosition returns a 0-d value that each device works out from its position.
func (r *reader) byPosition(d tensor.DType, f func(position int) int) *value {
	size := r.manual.written.Size()
	table := tensor.New(tensor.Type{DType: d, Shape: tensor.Shape{size}})
	table.SetInts(list.Map(list.Range(0, size), func(position int) int64 { return int64(f(position)) }))
	return r.perDevice(table)
}

// isFirstAlong is true on the devices whose index along some manual axes is 0.
func (r *reader) isFirstAlong(axes []int) *value {
	return r.eq(r.byPosition(tensor.I32, func(position int) int { return r.manual.written.Index(position, axes) }), 0)
}

// perDevice gives each device its entry of a table, as a value that varies along just the manual axes along which
// the entries differ. JAX writes axis_index("y") on x=2,y=4 as partition_id % 4, and that must not vary along x.
func (r *reader) perDevice(table *tensor.Tensor) *value {
	m, width := r.manual.written, table.DType().Size()
	entry := func(position int) []byte { return tensor.Data[byte](table)[position*width:][:width] }
	differsAlong := func(axis int) bool {
		for position := range m.Size() {
			if !slices.Equal(entry(position), entry(m.Move(position, []int{axis}, 0))) {
				return true
			}
		}
		return false
	}
	axes := list.Filter(r.manual.axes.List(), differsAlong)
	entries := tensor.New(tensor.Type{DType: table.DType(), Shape: tensor.Shape{m.Parts(axes)}})
	for i := range m.Parts(axes) {
		copy(tensor.Data[byte](entries)[i*width:], entry(m.Move(0, axes, i)))
	}
	block := r.apply(op.ToBlocks{Attr: r.distAttr(r.manual.mesh, [][]int{axes}, nil)}, r.constant(entries))
	x := r.reshape(block)
	r.tableBytes += table.Type().Bytes()
	if r.tableBytes <= maxTableBytes {
		r.manual.tables[x] = table
	}
	return x
}
