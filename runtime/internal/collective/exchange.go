package collective

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Exchange has each device fetch exactly the parts of its result block that it lacks. Gathers,
// all-to-alls, permutes and halos are all this one op, so none moves a byte that it need not.
//
// Where the arguments have a reduction pending that the result does not, a device fetches every
// term and combines them: a reduce-scatter. Where only the result has, the first device along those
// axes gets the value and the others the identity, unless the blocks can stay [Exchange.InPlace].
type Exchange struct {
	Args   []tensor.Type
	From   []*mesh.Attr
	Result tensor.Type
	To     *mesh.Attr
	// Pieces says where each part of the result comes from. Nil is a change of layout alone.
	Pieces []graph.Piece
	// Windows replaces, along some axes, the span of the one piece by one for each block of the result.
	Windows map[int][]graph.Span
}

func (o Exchange) String() string                             { return axisNames(o) }
func (o Exchange) Infer([]tensor.Type) ([]tensor.Type, error) { return []tensor.Type{o.Result}, nil }

func (o Exchange) Layouts() (from, to *mesh.Attr) {
	return o.From[max(slices.IndexFunc(o.From, func(a *mesh.Attr) bool { return a != nil }), 0)], o.To
}

// Name is the name of the usual collective that comes closest.
func (o Exchange) Name() string {
	from, to := o.Layouts()
	everyAxis := func(holds func(from, to []int) bool) bool { return slices.EqualFunc(from.Splits(), to.Splits(), holds) }
	switch {
	case Worst(o) == 0:
		return "local_copy"
	case len(o.Reduced()) > 0:
		return "reduce_scatter"
	case o.Pieces != nil || !from.Mesh().Equal(to.Mesh()):
		return "permute"
	case everyAxis(func(from, to []int) bool { return list.IsPrefix(to, from) }):
		return "all_gather"
	case everyAxis(func(a, b []int) bool { return from.Mesh().Parts(a) == to.Mesh().Parts(b) }):
		return "permute"
	default:
		return "all_to_all"
	}
}

// Reduced returns the mesh axes whose pending reduction the exchange finishes.
func (o Exchange) Reduced() []int { return list.Without(o.From[0].Partial(), o.To.Partial()) }

// InPlace reports whether the exchange only turns splits into a pending reduction. Each device's term
// is then its own block, with the identity around it.
func (o Exchange) InPlace() bool {
	from, to := o.From[0], o.To
	if len(to.Partial()) == 0 || len(from.Partial()) > 0 || to.Combiner() == mesh.Apart || o.Pieces != nil || !from.Mesh().Equal(to.Mesh()) {
		return false
	}
	return slices.EqualFunc(from.Splits(), to.Splits(), func(before, after []int) bool {
		return slices.Equal(before, after) || len(after) == 0 && len(list.Without(before, to.Partial())) == 0
	})
}

// Blank reports whether a position gets only the identity of a newly pending reduction.
func (o Exchange) Blank(position int) bool {
	if o.InPlace() {
		return o.To.Mesh().Index(position, list.Without(o.To.Partial(), slices.Concat(o.From[0].Splits()...))) != 0
	}
	return len(o.To.Partial()) > 0 && o.To.Combiner() != mesh.Apart && o.To.Mesh().Index(position, list.Without(o.To.Partial(), o.From[0].Partial())) != 0
}

func (o Exchange) Axes() []int {
	from, to := o.Layouts()
	axes := o.Reduced()
	for axis, split := range from.Splits() {
		kept := 0
		if from.Mesh().Equal(to.Mesh()) && !o.shifts(axis) && (o.even(axis) || slices.Equal(split, to.Dim(axis))) {
			for kept < len(split) && list.IsPrefix(split[:kept+1], to.Dim(axis)) {
				kept++
			}
		}
		axes = append(axes, split[kept:]...)
	}
	return slices.Sorted(slices.Values(axes))
}

// shifts reports whether elements change their index along an axis.
func (o Exchange) shifts(axis int) bool {
	return o.Windows[axis] != nil || slices.ContainsFunc(o.Pieces, func(p graph.Piece) bool {
		return p.Spans[axis] != graph.WholeSpan(o.Result.Shape[axis]) || o.Args[p.Arg].Shape[axis] != o.Result.Shape[axis]
	})
}

// even reports whether an axis that does not shift has blocks of one size before, and of one size after.
func (o Exchange) even(axis int) bool {
	from, to := o.Layouts()
	return splitsEvenly(from, axis, o.Result.Shape[axis]) && splitsEvenly(to, axis, o.Result.Shape[axis])
}

func (o Exchange) pieces() []graph.Piece {
	if o.Pieces != nil {
		return o.Pieces
	}
	return []graph.Piece{{Spans: list.Map(o.Result.Shape, graph.WholeSpan)}}
}

func (o Exchange) Unevenness() (u Unevenness) {
	from, to := o.Layouts()
	switch {
	case from == nil || to == nil:
		return u
	case !from.Mesh().Equal(to.Mesh()):
		return Unevenness{Irregular: mesh.SetOf(list.Range(0, to.Mesh().Rank()))}
	}
	u.Irregular = mesh.SetOf(to.Partial()) &^ mesh.SetOf(from.Partial())
	for axis, after := range to.Splits() {
		before, alike := from.Dim(axis), true
		for _, other := range o.From {
			alike = alike && (other == nil || slices.Equal(other.Dim(axis), before))
		}
		switch plain := alike && !o.shifts(axis); {
		case plain && o.even(axis) && (list.IsPrefix(before, after) || list.IsPrefix(after, before)):
		case plain && (slices.Equal(before, after) || len(before) == 0):
			u.Tapers = append(u.Tapers, Taper{after, o.Result.Shape[axis]})
		case plain && len(after) == 0:
			u.Rising |= mesh.SetOf(before)
		default:
			u.Irregular |= mesh.SetOf(after) | mesh.SetOf(list.Map(o.From, func(a *mesh.Attr) []int { return a.Dim(axis) })...)
		}
	}
	if tapering := u.tapering(); tapering&u.Rising|(tapering|u.Rising)&u.Irregular != 0 {
		return Unevenness{Irregular: tapering | u.Rising | u.Irregular}
	}
	return u
}

// Received counts nothing from a plain tensor, which every device is taken to have.
func (o Exchange) Received(positions []int) []float64 {
	received, terms := make([]float64, len(positions)), 1
	if o.InPlace() {
		return received
	}
	if reduced := o.Reduced(); len(reduced) > 0 {
		terms = o.From[0].Mesh().Parts(reduced)
	}
	for _, p := range o.pieces() {
		from := o.From[p.Arg]
		if from == nil {
			continue
		}
		for i, position := range positions {
			if o.Blank(position) {
				continue
			}
			home, member := o.home(from, position)
			needed, held := float64(terms), 0.0
			if member {
				held = 1
			}
			for axis, s := range p.Spans {
				s = o.arriving(s, axis, position)
				start, length := from.Span(axis, o.Args[p.Arg].Shape[axis], home)
				needed *= float64(s.Count)
				held *= float64(s.Clip(s.From, s.FromStep, start, length).Count)
			}
			received[i] += (needed - held) * float64(o.Result.DType.Size())
		}
	}
	return received
}

// home finds the device at a position of the result in an argument's mesh. A device that is not there
// is given some position to fetch replicas from.
func (o Exchange) home(from *mesh.Attr, position int) (home int, member bool) {
	if from == nil || o.To == nil || from.Mesh().Equal(o.To.Mesh()) {
		return position % from.Blocks(), true
	}
	if home, ok := from.Mesh().Position(o.To.Mesh().ID(position)); ok {
		return home, true
	}
	return position % from.Blocks(), false
}

// arriving cuts a span down to the result block at a position, and counts To from that block.
func (o Exchange) arriving(s graph.Span, axis, position int) graph.Span {
	if windows := o.Windows[axis]; windows != nil {
		return windows[o.To.Mesh().Index(position, o.To.Dim(axis))]
	}
	start, length := o.To.Span(axis, o.Result.Shape[axis], position)
	s = s.Clip(s.To, s.ToStep, start, length)
	s.To -= start
	return s
}

// Transfer is a piece of the block that one position holds of an argument. Its spans count from the
// starts of that block and of the result block.
type Transfer struct {
	graph.Piece
	Source int
}

// Holds reports whether the device at a position of the result has the source of a transfer itself.
func (o Exchange) Holds(position int, t Transfer) bool {
	from := o.From[t.Arg]
	if from == nil || o.To == nil {
		return true
	}
	home, member := o.home(from, position)
	return member && from.Mesh().Move(home, from.Replicas(), 0) == from.Mesh().Move(t.Source, from.Replicas(), 0)
}

// Transfers returns, for each position of the result, the copies that fill its block with the first
// term of the reduction. The other terms lie alike on the other devices along [Exchange.Reduced].
func (o Exchange) Transfers(positions []int) [][]Transfer {
	all := make([][]Transfer, len(positions))
	for _, p := range o.pieces() {
		for i, position := range positions {
			home, _ := o.home(o.From[p.Arg], position)
			transfers := []Transfer{{graph.Piece{Arg: p.Arg}, home}}
			for axis, s := range p.Spans {
				transfers = o.extend(transfers, axis, o.arriving(s, axis, position))
			}
			if o.InPlace() {
				transfers = list.Filter(transfers, func(t Transfer) bool { return o.Holds(position, t) })
			}
			all[i] = append(all[i], transfers...)
		}
	}
	return all
}

// extend gives each transfer one more axis, with a copy for each source block that a span touches.
func (o Exchange) extend(transfers []Transfer, axis int, s graph.Span) []Transfer {
	var longer []Transfer
	for _, t := range transfers {
		from, size := o.From[t.Arg], o.Args[t.Arg].Shape[axis]
		_, block := from.Span(axis, size, 0)
		for rest := s; rest.Count > 0; {
			part, source := rest.From/block, t.Source
			if from != nil {
				source = from.Mesh().Move(source, from.Dim(axis), part)
			}
			taken := rest.Clip(rest.From, rest.FromStep, part*block, block)
			rest.Count, rest.From, rest.To = rest.Count-taken.Count, rest.From+taken.Count*s.FromStep, rest.To+taken.Count*s.ToStep
			taken.From -= part * block
			longer = append(longer, Transfer{graph.Piece{Arg: t.Arg, Spans: append(slices.Clip(t.Spans), taken)}, source})
		}
	}
	return longer
}
