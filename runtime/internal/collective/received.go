package collective

import (
	"slices"

	"github.com/tlua/tlua/runtime/mesh"
)

// Unevenness says along which axes of a result's mesh devices may receive different amounts. It lets
// a few devices stand for a whole cluster.
type Unevenness struct {
	// Along a taper the amount is in proportion to the length of a block, so the first device gets most.
	Tapers []Taper
	// Along Rising axes it is what a shrinking block lacks, so the last does.
	Rising, Irregular mesh.AxisSet
}

// Taper is the mesh axes that split an axis of some size.
type Taper struct {
	Axes []int
	Size int
}

func (u Unevenness) tapering() (axes mesh.AxisSet) {
	for _, t := range u.Tapers {
		axes |= mesh.SetOf(t.Axes)
	}
	return axes
}

// Worst is the most bytes that any device receives.
func Worst(o Op) float64 {
	_, to := o.Layouts()
	u, m := o.Unevenness(), to.Mesh()
	if m == nil {
		return 0
	}
	if exchange, ok := o.(Exchange); ok && u.Irregular != 0 {
		if bytes, ok := exchange.worstOfReshard(u); ok {
			return bytes
		}
	}
	rising := u.Rising.List()
	return slices.Max(o.Received(m.Along(m.Move(0, rising, m.Parts(rising)-1), u.Irregular.List())))
}

// Table returns the bytes that each device receives, by its index along the axes that matter.
func Table(o Op) (axes []int, bytes []float64) {
	_, to := o.Layouts()
	u, m := o.Unevenness(), to.Mesh()
	axes = (u.Rising | u.Irregular).List()
	bytes = o.Received(m.Along(0, axes))
	for _, t := range u.Tapers {
		parts, first := m.Parts(t.Axes), bytes
		block := (t.Size + parts - 1) / parts
		axes, bytes = slices.Concat(t.Axes, axes), make([]float64, 0, parts*len(first))
		for i := range parts {
			length := float64(min(max(t.Size-i*block, 0), block))
			for _, whole := range first {
				bytes = append(bytes, whole*length/float64(block))
			}
		}
	}
	return axes, bytes
}
