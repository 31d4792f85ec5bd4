package predict

import (
	"context"

	"github.com/tlua/tlua/internal/graph"
)

// Analysis is what the simulator makes of a program whatever its layouts: what is fused, what can overlap, and when
// each stored value is live. With it a planner accounts for memory by the simulator's own rules, before it partitions.
//
// Its steps are the nodes of the program in running order, with those of each region inside the range of its node.
type Analysis struct {
	Steps   int
	regions map[*graph.Value]*Region
	nodes   map[*graph.Node]Range
	live    map[*graph.Value]Range
	// epilogued marks the results of matmuls that their one reader finishes in the same kernel.
	epilogued map[*graph.Value]bool
}

// Region is the program, or a graph inside it.
type Region struct {
	Graph *graph.Graph
	Kernels
	CriticalPath
	// Runs is how often it runs in one run of the program.
	Runs float64
	// end is the step at which it returns its results.
	end int
}

// Analyze looks at a program that is not partitioned yet, as a compiler would run it.
func Analyze(ctx context.Context, g *graph.Graph, donated []bool) *Analysis {
	a := &Analysis{
		regions:   make(map[*graph.Value]*Region, len(g.Nodes)),
		nodes:     make(map[*graph.Node]Range, len(g.Nodes)),
		live:      make(map[*graph.Value]Range, len(g.Nodes)),
		epilogued: map[*graph.Value]bool{},
	}
	s := newSimulation(ctx, g, nil, Options{})
	a.add(s, g, criticalPathOf(ctx, g, nil, nil), s.ownBuffers(g, donated), 1)
	return a
}

// add numbers the steps of a graph, and restates the live ranges of its buffers in those.
func (a *Analysis) add(s *simulation, g *graph.Graph, path CriticalPath, buffers []*buffer, runs float64) {
	r := &Region{Graph: g, Kernels: s.kernelsOf(g), CriticalPath: path, Runs: runs}
	for _, v := range g.Params {
		a.regions[v] = r
	}
	steps := make([]Range, 0, len(g.Nodes)+1) // for each node, and for the end
	for _, n := range graph.Each(s.ctx, g.Nodes) {
		first := a.Steps
		a.addRegions(s, n, runs)
		a.nodes[n] = Range{first, a.Steps}
		steps = append(steps, a.nodes[n])
		a.Steps++
		for _, v := range n.Results {
			a.regions[v] = r
		}
		if r.Stores(n.Results[0]) {
			a.epilogued[r.epilogueOf(n, r.reads(n.Args))] = true
		}
	}
	r.end = a.Steps
	steps = append(steps, Range{r.end, r.end})
	a.Steps++

	for _, b := range graph.Each(s.ctx, buffers) {
		if graph.Is[graph.UserDefined](b.value.Producer()) { // Its graph is not here to count its results.
			b.First--
		}
		if b.First <= b.Last {
			a.live[b.value] = Range{steps[b.First].First, steps[b.Last].Last}
		}
	}
}

// addRegions adds the graphs inside a node, if it has any.
func (a *Analysis) addRegions(s *simulation, n *graph.Node, runs float64) {
	loop, isLoop := graph.LoopOf(n.Op)
	for _, g := range n.Regions() {
		entries, exits, regionRuns := g.Params, g.Results, runs
		if isLoop && loop.Counted() {
			entries, exits = entries[:loop.Carried], exits[:loop.Carried]
			regionRuns *= float64(loop.Length)
		}
		consumed := 0
		if g == loop.Body {
			consumed = loop.Carried
		}
		a.add(s, g, criticalPathOf(s.ctx, g, entries, exits), s.consumingBuffers(g, consumed), regionRuns)
	}
}

// RegionOf returns the graph that has a value as a parameter, or computes it.
func (a *Analysis) RegionOf(v *graph.Value) *Region { return a.regions[v] }

// Live returns the steps at which a value takes memory of its own. It reports false if there are none.
func (a *Analysis) Live(v *graph.Value) (Range, bool) {
	r, ok := a.live[v]
	return r, ok
}

// During returns the steps at which a node of a region runs or, for a nil node, that at which the region returns.
func (a *Analysis) During(r *Region, n *graph.Node) Range {
	if n == nil {
		return Range{r.end, r.end}
	}
	return a.nodes[n]
}

// HasEpilogue reports whether a value is the result of a matmul that its one reader finishes in the same kernel.
func (a *Analysis) HasEpilogue(v *graph.Value) bool { return a.epilogued[v] }
