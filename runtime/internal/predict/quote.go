package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// Quotes prices kernels and collectives one by one, for a planner to weigh before it simulates.
type Quotes struct{ walk }

// NewQuotes returns the prices on a backend.
func NewQuotes(backend *hardware.Backend, stack hardware.Stack) *Quotes {
	return &Quotes{walk{simulation: newSimulation(nil, backend, Options{Stack: stack})}}
}

// Kernel returns the seconds of a partitioned node that reads some stored values and stores its results.
func (q *Quotes) Kernel(n *graph.Node, reads []*graph.Value) float64 {
	return q.backend.Model.Compute(hardware.Kernel{
		Cost: q.arithmetic(n, 0), DType: slices.Concat(n.Args, n.Results)[0].DType, Bytes: memoryTraffic(n, reads, 0), Flash: q.Stack.Flash,
	})
}

// Quote is how a collective gets through: alone, and as a part of a larger message.
type Quote struct {
	Kind            string
	Alone, Bucketed hardware.Passage
}

// bucketParts is how many collectives are taken to share a message.
const bucketParts = 8

// Collective prices a collective. The quote is zero if it moves nothing.
func (q *Quotes) Collective(o collective.Op) (quote Quote) {
	if bytes := collective.Worst(o); bytes > 0 {
		from, to := o.Layouts()
		r := route{o.Name(), bytes, from.Mesh(), to.Mesh(), mesh.SetOf(o.Axes())}
		quote.Kind, quote.Alone = r.kind, q.passage(r)
		r.bytes *= bucketParts
		quote.Bucketed = q.passage(r)
		quote.Bucketed.Seconds /= bucketParts
	}
	return quote
}

// Sketch is what the simulator makes of a graph whatever its layouts.
type Sketch struct {
	// Lives holds the first and the last node at which each stored value exists.
	Lives map[*graph.Value][2]int
	// Follows marks the values that come after some heavy work, and Precedes those that come before some.
	// The others can be gathered early, and reduced late.
	Follows, Precedes map[*graph.Value]bool
	// ReadOnce marks the stored values that only one kernel reads, and Epilogues the products that it finishes.
	ReadOnce, Epilogues map[*graph.Value]bool
}

// Sketch looks at a graph in which some first parameters and results pass from turn to turn.
func (q *Quotes) Sketch(g *graph.Graph, takes, gives int, donated []bool) Sketch {
	f, fused := flowOf(g, g.Params[:takes], g.Results[:gives]), q.fusion(g)
	s := Sketch{make(map[*graph.Value][2]int, len(g.Nodes)), f.follows, f.precedes, map[*graph.Value]bool{}, map[*graph.Value]bool{}}
	for _, l := range q.lives(g, donated) {
		s.Lives[l.value], s.ReadOnce[l.value] = [2]int{l.first, l.last}, fused.readers[l.value].only != nil
		if n := l.value.Node; n != nil {
			s.Epilogues[fused.product(n, fused.reads(n.Args), q.Stack.Eager)] = true
		}
	}
	return s
}
