package collective

import (
	"iter"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// Transfer is a piece of the block that one position holds of an argument. Its spans count from the
// starts of that block and of the result block.
type Transfer struct {
	graph.Piece
	Source int
}

// Routing says where each device gets the parts of its block in an exchange. It works them out when it is asked,
// because an all-to-all has one for each pair of devices. It is safe for concurrent use.
type Routing struct {
	exchange     Exchange
	inPlace      bool
	identityAxes []int
	// replicas holds, for each argument, the mesh axes along which its blocks are the same.
	replicas [][]int
	// pieces lists those that may reach a device, by the device's index along pieceAxes.
	pieces    [][]graph.Piece
	pieceAxes []int
}

// Routing prepares to answer for many devices.
func (o Exchange) Routing() *Routing {
	r := &Routing{
		exchange:     o,
		inPlace:      o.InPlace(),
		identityAxes: o.identityAxes(),
		replicas:     list.Map(o.From, (*mesh.Attr).Replicas),
		pieces:       [][]graph.Piece{o.Pieces},
	}
	if o.Pieces == nil {
		r.pieces[0] = []graph.Piece{{Spans: list.Map(o.Result.Shape, graph.WholeSpan)}}
	}
	for axis, size := range o.Result.Shape {
		if len(o.Pieces) > 1 && size > 0 && len(o.To.Dim(axis)) > 0 && o.shifts(axis) {
			r.indexPieces(axis)
			break
		}
	}
	return r
}

// indexPieces sorts the pieces by the blocks that they reach along an axis. A permute has a piece for each device, and
// without this each device would look at them all.
func (r *Routing) indexPieces(axis int) {
	o := r.exchange
	r.pieceAxes = o.To.Dim(axis)
	r.pieces = make([][]graph.Piece, o.To.Mesh().Parts(r.pieceAxes))
	_, blockLength := o.To.Span(axis, o.Result.Shape[axis], 0)
	for _, p := range o.Pieces {
		s := p.Spans[axis]
		if s.Count == 0 {
			continue
		}
		last := s.To + (s.Count-1)*s.ToStep
		for block := s.To / blockLength; block <= last/blockLength; block++ {
			r.pieces[block] = append(r.pieces[block], p)
		}
	}
}

// piecesAt returns the pieces that may reach a position of the result.
func (r *Routing) piecesAt(position int) []graph.Piece {
	m := r.exchange.To.Mesh()
	if m.Index(position, r.identityAxes) != 0 {
		return nil
	}
	return r.pieces[m.Index(position, r.pieceAxes)]
}

// Background returns the combiner whose identity is the value of what the transfers leave unwritten at a position.
// It reports false if they write the whole block.
func (r *Routing) Background(position int) (mesh.Combiner, bool) {
	o, written := r.exchange, 0
	for _, p := range r.piecesAt(position) {
		elements := 1
		for axis, s := range p.Spans {
			s = o.arriving(s, axis, position)
			if r.inPlace {
				s = o.held(s, p.Arg, axis, position)
			}
			elements *= s.Count
		}
		written += elements
	}
	hasGaps := written < o.To.Block(o.Result.Shape, position).Shape.Size()
	if r.inPlace || o.To.Mesh().Index(position, r.identityAxes) != 0 {
		return o.To.Combiner(), hasGaps
	}
	return mesh.Sum, hasGaps // What no piece covers is zero.
}

// Transfers yields the copies that fill the block at a position with the first term of the reduction. The other terms
// lie alike on the other devices along [Exchange.Reduced]. Each transfer overwrites the spans of the one before.
//
// When 2 devices go from a row each of a 2×2 matrix to a column each, device 1 gets column 1 of device 0's block as
// its row 0, and column 1 of its own block as its row 1.
func (r *Routing) Transfers(position int) iter.Seq[Transfer] {
	return func(yield func(Transfer) bool) {
		o := r.exchange
		wanted, taken := make([]graph.Span, o.Result.Rank()), make([]graph.Span, o.Result.Rank())
		for _, p := range r.piecesAt(position) {
			home, _ := o.home(o.From[p.Arg], position)
			for axis, s := range p.Spans {
				wanted[axis] = o.arriving(s, axis, position)
				if r.inPlace {
					wanted[axis] = o.held(wanted[axis], p.Arg, axis, home)
				}
			}
			empty := slices.ContainsFunc(wanted, func(s graph.Span) bool { return s.Count == 0 })
			if !empty && !r.cutAtBlocks(Transfer{graph.Piece{Arg: p.Arg, Spans: taken}, home}, wanted, 0, yield) {
				return
			}
		}
	}
}

// cutAtBlocks yields a transfer for each source block that the wanted spans touch, from an axis on. The spans of t
// before that axis are settled. It reports false if yield has.
func (r *Routing) cutAtBlocks(t Transfer, wanted []graph.Span, axis int, yield func(Transfer) bool) bool {
	if axis == len(wanted) {
		return yield(t)
	}
	from := r.exchange.From[t.Arg]
	_, blockLength := from.Span(axis, r.exchange.Args[t.Arg].Shape[axis], 0)
	for rest := wanted[axis]; rest.Count > 0; {
		block := rest.From / blockLength
		inBlock := rest.Clip(rest.From, rest.FromStep, block*blockLength, blockLength)
		rest = rest.Skip(inBlock.Count)
		inBlock.From -= block * blockLength
		t.Spans[axis], t.Source = inBlock, from.Mesh().Move(t.Source, from.Dim(axis), block)
		if !r.cutAtBlocks(t, wanted, axis+1, yield) {
			return false
		}
	}
	return true
}

// Holds reports whether the device at a position of the result has the source of a transfer itself.
func (r *Routing) Holds(position int, t Transfer) bool {
	from := r.exchange.From[t.Arg]
	if from == nil || r.exchange.To == nil {
		return true
	}
	home, member := r.exchange.home(from, position)
	firstReplica := func(position int) int { return from.Mesh().Move(position, r.replicas[t.Arg], 0) }
	return member && firstReplica(home) == firstReplica(t.Source)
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

// held cuts a span down to the block of an argument at a position of its mesh.
func (o Exchange) held(s graph.Span, arg, axis, position int) graph.Span {
	start, length := o.From[arg].Span(axis, o.Args[arg].Shape[axis], position)
	return s.Clip(s.From, s.FromStep, start, length)
}
