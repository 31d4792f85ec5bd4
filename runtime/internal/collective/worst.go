package collective

import "github.com/tlua/tlua/runtime/mesh"

// worstOfReshard is [Worst] for a change of layout within a mesh, which seldom has to visit each device.
func (o Exchange) worstOfReshard(u Unevenness) (bytes float64, ok bool) {
	from, to, shape := o.From[0], o.To, o.Result.Shape
	if o.Pieces != nil || !from.Mesh().Equal(to.Mesh()) {
		return 0, false
	}
	if o.InPlace() {
		return 0, true
	}
	// Devices along a newly pending axis, but for the first, receive nothing.
	m, blank := to.Mesh(), mesh.SetOf(to.Partial())&^mesh.SetOf(from.Partial())
	if to.Combiner() == mesh.Apart {
		blank = 0
	}
	terms := float64(m.Parts(o.Reduced()))
	at := func(position int) float64 {
		needed, held := terms, 1.0
		for axis, size := range shape {
			start, length := to.Span(axis, size, position)
			ownStart, ownLength := from.Span(axis, size, position)
			needed, held = needed*float64(length), held*float64(max(min(start+length, ownStart+ownLength)-max(start, ownStart), 0))
		}
		return (needed - held) * float64(o.Result.DType.Size())
	}
	// No device receives more than all of the first block, and mostly one at the far end of a mesh axis does.
	most := terms * float64(to.Block(shape, 0).Shape.Size()) * float64(o.Result.DType.Size())
	axes := ((u.Irregular | u.Rising) &^ blank).List()
	for i, axis := range axes {
		if at(m.Move(0, axes[i:i+1], m.AxisSize(axis)-1)) == most {
			return most, true
		}
	}
	for index := 0; index < m.Parts(axes) && bytes < most; index++ {
		bytes = max(bytes, at(m.Move(0, axes, index)))
	}
	return bytes, true
}
