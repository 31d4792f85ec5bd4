package collective

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// Unevenness says along which axes of a result's mesh devices may receive different amounts. It lets
// a few devices stand for a whole cluster.
type Unevenness struct {
	// Along a taper the amount is in proportion to the length of a block, so the first device gets most.
	Tapers []Taper
	// Along Rising axes the last device gets most: in an all-gather of blocks of 3, 3, 3 and 1, it lacks 9 and the
	// others 7. Along Irregular axes any device may.
	Rising, Irregular mesh.AxisSet
}

// Taper is the mesh axes that split an axis whose size they do not divide. 10 over 4 devices is 3, 3, 3 and 1.
type Taper struct {
	Axes []int
	Size int
}

// Worst is the most bytes that any device receives. It may visit every device, and fails as [graph.CheckContext] does.
func Worst(ctx context.Context, o Op) float64 {
	_, to := o.Layouts()
	u, m := o.Unevenness(), to.Mesh()
	if m == nil {
		return 0
	}
	if exchange, ok := o.(Exchange); ok && u.Irregular != 0 && exchange.isReshardWithinMesh() {
		return exchange.worstOfReshard(ctx, u)
	}
	rising := u.Rising.List()
	lastAlongRising := m.Move(0, rising, m.Parts(rising)-1)
	return slices.Max(o.Received(ctx, m.Along(lastAlongRising, u.Irregular.List())))
}

// Table returns the bytes that each device receives, by its index along the axes that matter.
func Table(ctx context.Context, o Op) (axes []int, bytes []float64) {
	_, to := o.Layouts()
	u, m := o.Unevenness(), to.Mesh()
	axes = (u.Rising | u.Irregular).List()
	bytes = o.Received(ctx, m.Along(0, axes))
	for _, t := range u.Tapers {
		blocks, ofFirstBlock := m.Parts(t.Axes), bytes
		longest := (t.Size + blocks - 1) / blocks
		axes = slices.Concat(t.Axes, axes)
		bytes = make([]float64, 0, blocks*len(ofFirstBlock))
		for block := range blocks {
			length := min(max(t.Size-block*longest, 0), longest)
			for _, whole := range ofFirstBlock {
				bytes = append(bytes, whole*float64(length)/float64(longest))
			}
		}
	}
	return axes, bytes
}

func (o Exchange) Unevenness() (u Unevenness) {
	from, to := o.Layouts()
	if from == nil || to == nil {
		return u
	}
	if !from.Mesh().Equal(to.Mesh()) {
		return Unevenness{Irregular: mesh.SetOf(list.Range(0, to.Mesh().Rank()))}
	}
	u.Irregular = mesh.SetOf(to.Partial()) &^ mesh.SetOf(from.Partial())
	var tapering mesh.AxisSet
	for axis, after := range to.Splits() {
		before := from.Dim(axis)
		splitOtherwise := func(other *mesh.Attr) bool { return other != nil && !slices.Equal(other.Dim(axis), before) }
		onlyReshards := !o.shifts(axis) && !slices.ContainsFunc(o.From, splitOtherwise)
		nested := list.IsPrefix(before, after) || list.IsPrefix(after, before)
		switch {
		case onlyReshards && nested && o.even(axis): // All devices are alike.
		case onlyReshards && (slices.Equal(before, after) || len(before) == 0):
			u.Tapers = append(u.Tapers, Taper{after, o.Result.Shape[axis]})
			tapering |= mesh.SetOf(after)
		case onlyReshards && len(after) == 0:
			u.Rising |= mesh.SetOf(before)
		default:
			u.Irregular |= mesh.SetOf(after)
			for _, layout := range o.From {
				u.Irregular |= mesh.SetOf(layout.Dim(axis))
			}
		}
	}
	inTwoRoles := tapering&u.Rising | tapering&u.Irregular | u.Rising&u.Irregular
	if inTwoRoles != 0 {
		return Unevenness{Irregular: tapering | u.Rising | u.Irregular}
	}
	return u
}

// Received counts nothing from a plain tensor, which every device is taken to have.
func (o Exchange) Received(ctx context.Context, positions []int) []float64 {
	received := make([]float64, len(positions))
	if o.InPlace() {
		return received
	}
	routing, terms := o.Routing(), float64(o.Terms())
	for i, position := range graph.Each(ctx, positions) {
		for _, p := range routing.piecesAt(position) {
			if o.From[p.Arg] != nil {
				received[i] += o.lacking(p, position, terms) * float64(o.Result.DType.Size())
			}
		}
	}
	return received
}

// lacking counts the elements of a piece that the device at a position needs, over all terms, less those that it has.
func (o Exchange) lacking(p graph.Piece, position int, terms float64) float64 {
	home, member := o.home(o.From[p.Arg], position)
	needed, held := terms, 1.0
	for axis, s := range p.Spans {
		s = o.arriving(s, axis, position)
		needed *= float64(s.Count)
		held *= float64(o.held(s, p.Arg, axis, home).Count)
	}
	if !member {
		return needed
	}
	return needed - held
}

// worstOfReshard is [Worst] for a change of layout within a mesh, which seldom has to visit each device.
func (o Exchange) worstOfReshard(ctx context.Context, u Unevenness) (bytes float64) {
	if o.InPlace() {
		return 0
	}
	from, to, m := o.From[0], o.To, o.To.Mesh()
	terms, elementBytes := float64(o.Terms()), float64(o.Result.DType.Size())
	received := func(position int) float64 {
		needed, held := terms, 1.0
		for axis, size := range o.Result.Shape {
			start, length := to.Span(axis, size, position)
			ownStart, ownLength := from.Span(axis, size, position)
			overlap := min(start+length, ownStart+ownLength) - max(start, ownStart)
			needed *= float64(length)
			held *= float64(max(overlap, 0))
		}
		return (needed - held) * elementBytes
	}
	// No device receives more than all of the first block, and mostly one at the far end of a mesh axis does.
	bound := terms * float64(to.Block(o.Result.Shape, 0).Shape.Size()) * elementBytes
	axes := ((u.Irregular | u.Rising) &^ mesh.SetOf(o.identityAxes())).List()
	for i, axis := range axes {
		if received(m.Move(0, axes[i:i+1], m.AxisSize(axis)-1)) == bound {
			return bound
		}
	}
	for index := 0; index < m.Parts(axes) && bytes < bound; index++ {
		graph.CheckContext(ctx)
		bytes = max(bytes, received(m.Move(0, axes, index)))
	}
	return bytes
}
