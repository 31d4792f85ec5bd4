package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/op"
)

// fusion says which values a compiler would never store: views, widenings, and elementwise results that
// only one kernel reads, and which it can compute on the fly.
type fusion struct {
	inlined map[*graph.Value]bool
	// stored holds, for each inlined value, the stored ones that it is computed from.
	stored  map[*graph.Value][]*graph.Value
	readers map[*graph.Value]readers
}

// maxFusedInputs is how many stored values one kernel reads, at most.
const maxFusedInputs = 16

func (s *simulation) fusion(g *graph.Graph) fusion {
	if _, ok := s.fusions[g]; !ok {
		s.fusions[g] = fuse(g, s.Stack.Eager)
	}
	return s.fusions[g]
}

// readers is the kernels that read a value.
type readers struct {
	// only is nil if there are several.
	only *graph.Node
	// rigid says that one of them needs it in memory.
	rigid bool
}

// fuse, if eager, does not fuse the ops of different calls.
func fuse(g *graph.Graph, eager bool) fusion {
	f := fusion{inlined: make(map[*graph.Value]bool, len(g.Nodes)), stored: map[*graph.Value][]*graph.Value{}, readers: map[*graph.Value]readers{}}
	read := func(v *graph.Value, by readers) {
		if known, ok := f.readers[v]; ok {
			if by.rigid = by.rigid || known.rigid; known.only != by.only {
				by.only = nil
			}
		}
		f.readers[v] = by
	}
	results := map[*graph.Value]bool{}
	for _, v := range g.Results {
		results[v], f.readers[v] = true, readers{rigid: true}
	}
	for _, n := range slices.Backward(g.Nodes) {
		v, class := n.Results[0], n.Cost().Class
		by := f.readers[v]
		_, converts := n.Op.(op.Convert)
		repeatable := v.IsCheap() || converts && !eager && v.DType.Size() >= n.Args[0].DType.Size()
		fusible := class == hardware.Elementwise && by.only != nil && (!eager || by.only.Origin.SameWork(n.Origin))
		if f.inlined[v] = !results[v] && (class == hardware.Reindexing || v.IsCheap() && v.Rank() == 0 || !by.rigid && (repeatable || fusible)); !f.inlined[v] {
			_, costed := n.Op.(graph.Costed)
			by = readers{n, !costed || class > hardware.Reindexing}
		}
		for _, arg := range n.Args {
			read(arg, by)
		}
	}
	for _, n := range g.Nodes {
		if v := n.Results[0]; f.inlined[v] {
			f.stored[v] = f.reads(n.Args)
			f.inlined[v] = len(f.stored[v]) <= maxFusedInputs
		}
	}
	return f
}

// reads returns the stored values that a kernel reads to get some arguments.
func (f fusion) reads(args []*graph.Value) (values []*graph.Value) {
	for _, arg := range args {
		sources := []*graph.Value{arg}
		if f.inlined[arg] {
			sources = f.stored[arg]
		}
		for _, v := range sources {
			if len(values) > maxFusedInputs || !slices.Contains(values, v) {
				values = append(values, v)
			}
		}
	}
	return values
}

// product returns the result of a matrix product that an elementwise kernel alone reads, and of which it can
// be the epilogue; or nil. Without a compiler, only a bias is added that way.
func (f fusion) product(n *graph.Node, reads []*graph.Value, eager bool) *graph.Value {
	size := n.Results[0].Shape.Size()
	large := slices.DeleteFunc(slices.Clone(reads), func(v *graph.Value) bool { return v.Shape.Size() < size })
	if n.Cost().Class != hardware.Elementwise || eager && (len(large) > 1 || len(reads) == 1) {
		return nil
	}
	for _, v := range large {
		if v.Node != nil && f.readers[v].only == n && v.Node.Cost().Class == hardware.Matrix {
			return v
		}
	}
	return nil
}
