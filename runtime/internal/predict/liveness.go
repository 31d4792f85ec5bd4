package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
)

// Range is the steps of a program from First to Last, both included. It is empty if Last is before First.
type Range struct{ First, Last int }

// Contains reports whether a step is in the range.
func (r Range) Contains(step int) bool { return r.First <= step && step <= r.Last }

// Profile adds up the bytes that are live at each step. It holds the change at each, so that a range of any length
// costs two additions.
type Profile []int64

// NewProfile returns an empty profile of some steps.
func NewProfile(steps int) Profile { return make(Profile, steps+1) }

// Add counts some bytes during a range.
func (p Profile) Add(r Range, bytes int64) {
	p[r.First] += bytes
	p[r.Last+1] -= bytes
}

// Peak returns the most bytes at any step, and the first step that has them.
func (p Profile) Peak() (peak int64, step int) {
	var bytes int64
	for i, change := range p {
		bytes += change
		if bytes > peak {
			peak, step = bytes, i
		}
	}
	return peak, step
}

// totals returns the bytes at each step, in the memory of the profile.
func (p Profile) totals() []int64 {
	for step := 1; step < len(p); step++ {
		p[step] += p[step-1]
	}
	return p[:len(p)-1]
}

// buffer is a stored value with its live range. The steps of a graph are its nodes, and then one for its end.
type buffer struct {
	value *graph.Value
	Range
	category category
}

// buffers lists the stored values of a graph, its parameters first. A value is live from the kernel that computes it
// to the last that reads it. A parameter is live to the end, unless the graph may consume it and does read it.
//
// In b = exp(a); c = b @ b; d = c + 1 the ranges are a 0-3, b 0-1 and c 1-2. That of d is 3-3, since it overwrites c.
func (s *simulation) buffers(g *graph.Graph, consumable []bool) []*buffer {
	fusion, end := s.kernelsOf(g), len(g.Nodes)
	var buffers []*buffer
	of := make(map[*graph.Value]*buffer, len(g.Nodes))
	add := func(v *graph.Value, r Range, c category) {
		of[v] = &buffer{v, r, c}
		buffers = append(buffers, of[v])
	}
	for _, v := range g.Params {
		add(v, Range{0, end}, argument)
	}
	for i, n := range graph.Each(s.ctx, g.Nodes) {
		if !fusion.Stores(n.Results[0]) {
			continue
		}
		for _, v := range fusion.reads(n.Args) {
			of[v].Last = i
			if n.Origin.Backward && v.Node != nil && !v.Node.Origin.Backward {
				of[v].category = activation
			}
		}
		for _, v := range n.Results {
			add(v, Range{i, i}, temporary)
		}
	}
	for i, v := range g.Params {
		if i >= len(consumable) || !consumable[i] {
			of[v].Last = end
		}
	}
	for _, v := range g.Results {
		of[v].Last = end
		if g == s.program && v.Node != nil {
			of[v].category = result
		}
	}
	for i, n := range graph.Each(s.ctx, g.Nodes) {
		v := n.Results[0]
		if !fusion.Stores(v) || graph.Is[graph.Looping](n.Op) {
			continue
		}
		diesHere := func(input *graph.Value) bool { return of[input].Last == i }
		if slices.ContainsFunc(fusion.Reusable(n), diesHere) { // It takes that memory over, and needs none before.
			of[v].First++
		}
	}
	return buffers
}

// ownBuffers is [simulation.buffers] without what a region of a node counts itself while the node runs: the results of
// a conditional or a custom op, and the state of a loop.
func (s *simulation) ownBuffers(g *graph.Graph, consumable []bool) []*buffer {
	buffers := s.buffers(g, consumable)
	overwrittenBy := map[*graph.Value]int{} // the last loop that may take a value over as its state
	for i, n := range graph.Each(s.ctx, g.Nodes) {
		if graph.Is[graph.Looping](n.Op) {
			for _, v := range s.kernelsOf(g).Reusable(n) {
				overwrittenBy[v] = i
			}
		}
	}
	for _, b := range graph.Each(s.ctx, buffers) {
		if known, ok := s.categories[b.value]; ok {
			b.category = known
		}
		if isCountedInRegion(b.value) {
			b.First++
		}
		if loop, ok := overwrittenBy[b.value]; ok && loop == b.Last {
			b.Last--
		}
	}
	return buffers
}

// isCountedInRegion reports whether a value is counted, while its node runs, as part of a graph inside that.
func isCountedInRegion(v *graph.Value) bool {
	o := v.Producer()
	loop, _ := graph.LoopOf(o)
	return v.Index < loop.Carried || graph.Is[graph.Conditional](o) || graph.Is[graph.UserDefined](o)
}

// consumingBuffers is [simulation.ownBuffers] for a graph inside another, which consumes some first parameters. The
// other parameters are the caller's, and are counted there.
func (s *simulation) consumingBuffers(g *graph.Graph, consumed int) []*buffer {
	buffers := s.ownBuffers(g, slices.Repeat([]bool{true}, consumed))
	return slices.Delete(buffers, consumed, len(g.Params))
}

// regionBuffers lists all that a graph inside another holds itself. The parameters that it consumes are named by like
// values outside, which have script lines and categories.
func (s *simulation) regionBuffers(g *graph.Graph, consumed []*graph.Value) []*buffer {
	buffers := s.consumingBuffers(g, len(consumed))
	for i, v := range consumed {
		buffers[i].value, buffers[i].category = v, s.categories[v]
	}
	// The caller gets a copy of each result that the graph only borrows, or has returned already.
	needsCopy := map[*graph.Value]bool{}
	mark(needsCopy, g.Params[len(consumed):])
	end := len(g.Nodes)
	for _, v := range g.Results {
		if needsCopy[v] {
			buffers = append(buffers, &buffer{v, Range{end, end}, temporary})
		}
		needsCopy[v] = true
	}
	return s.withBuckets(g, buffers)
}
