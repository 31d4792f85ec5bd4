package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/mesh"
)

// partitioner holds what the three sweeps know about one graph.
type partitioner struct {
	*cache
	Options
	graph *graph.Graph
	uses  map[*graph.Value]int

	// requests lists the layouts in which the users of a value would like it, and priorities says how strongly.
	requests   map[*graph.Value][]*mesh.Attr
	priorities map[*graph.Value]priority
	// copies lists the layouts in which a value exists so far. The first is the one that it was computed in.
	copies map[*graph.Value][]layoutCopy
	// controlFlow saves partitioning the regions of a node again in a sweep that gives it the same layouts.
	controlFlow map[*graph.Node]savedLowering

	// sawConflict says that the arguments of some node have had layouts that disagree.
	sawConflict bool
	// constraintsFirst has the backward sweep take a constraint's layout upstream, whatever that costs.
	constraintsFirst bool

	// phase counts the switches between forward and backward code so far.
	phase int
	// out builds the distributed graph. It is nil until the last sweep.
	out *graph.Builder
}

// priority says what the requests for a value may do to the splits of the node that computes it. The closer the
// value is to a constraint, the more they may do.
type priority uint8

const (
	// mayAddSplits can only split further than the node's arguments do.
	mayAddSplits priority = iota
	// mayMoveSplits can also move a mesh axis from one factor to another.
	mayMoveSplits
	// mayUndoSplits can also drop a split, so that devices repeat the last matmul before a constraint.
	mayUndoSplits
)

// direction is that of a sweep.
type direction bool

const (
	forward  direction = false
	backward direction = true
)

// run makes the sweeps, and returns the distributed graph.
func (p *partitioner) run(params []*mesh.Attr) *graph.Graph {
	g := p.graph
	p.requests = map[*graph.Value][]*mesh.Attr{}
	p.priorities = map[*graph.Value]priority{}
	p.controlFlow = map[*graph.Node]savedLowering{}
	for i, attr := range p.Results {
		p.request(g.Results[i], attr)
	}
	hasChoices := len(g.Nodes) > 1 && len(p.meshes) > 0
	if p.fullyConstrained {
		p.requestConstrainedLayouts()
	} else if hasChoices {
		p.sweepForward(params)
		p.sweepBackward()
	}

	p.out = graph.NewBuilder()
	p.sweepForward(params)
	results := make([]*graph.Value, len(g.Results))
	for i := range graph.Each(p.ctx, results) {
		results[i] = p.emitResult(i)
	}
	out := p.out.Build(results...)
	out.Draws = g.Draws
	dropUnusedLoopStacks(p.ctx, out)
	out.Nodes = schedule(p.ctx, out)
	if p.partitioners != nil {
		p.partitioners[out] = p
	}
	return out
}

// sweepForward chooses a lowering for each node in running order. The last sweep also emits it.
func (p *partitioner) sweepForward(params []*mesh.Attr) {
	p.copies = make(map[*graph.Value][]layoutCopy, len(p.uses))
	for i, param := range graph.Each(p.ctx, p.graph.Params) {
		given := layoutCopy{attr: params[i]}
		if p.out != nil {
			given.value = p.out.Param(param.Type, params[i], param.Device)
		}
		p.copies[param] = []layoutCopy{given}
	}
	p.phase = 0
	inBackwardPass := false
	for _, n := range graph.Each(p.ctx, p.graph.Nodes) {
		if n.Origin.Backward != inBackwardPass && !p.keepsGathered {
			inBackwardPass = n.Origin.Backward
			p.phase++
		}
		l := p.choose(n, forward)
		if isCheap(n) { // It is computed only when a user asks, in the layout that the user needs.
			p.copies[n.Results[0]] = []layoutCopy{{attr: l.results[0]}}
			continue
		}
		p.recordResults(n, l, p.emit(n, l))
	}
}

// sweepBackward has each node, from last to first, request the layouts in which it would take its arguments.
func (p *partitioner) sweepBackward() {
	// The first sweep's reshardings may not happen, so no choice may count on them.
	for v, copies := range p.copies {
		graph.CheckContext(p.ctx)
		p.copies[v] = []layoutCopy{{attr: copies[0].attr}}
	}
	for _, n := range graph.EachBackward(p.ctx, p.graph.Nodes) {
		if isCheap(n) {
			for _, requested := range p.requests[n.Results[0]] {
				for i, attr := range p.rematerialization(n, requested).args {
					p.request(n.Args[i], attr)
				}
			}
			continue
		}
		inherited := p.priorityOfArguments(n)
		for i, attr := range p.choose(n, backward).args {
			arg := n.Args[i]
			p.request(arg, attr)
			p.priorities[arg] = max(p.priorities[arg], inherited)
		}
	}
}

// priorityOfArguments is the priority with which a node requests layouts. It is highest at a constraint, passes
// unchanged through elementwise ops and views, and drops at any other op.
func (p *partitioner) priorityOfArguments(n *graph.Node) priority {
	ofResult := p.priorities[n.Results[0]]
	switch {
	case graph.Is[graph.Constraint](n.Op):
		return mayUndoSplits
	case isElementwiseOrView(n):
		return ofResult
	case p.constraintsFirst:
		return min(ofResult, mayMoveSplits)
	default:
		return mayAddSplits
	}
}

// requestConstrainedLayouts stands in for the first two sweeps where the graph is fully constrained. Only what
// depends on no parameter has no constraint there. So requests go on through elementwise formulas, such as that of the
// counters of a random draw, and each device computes only its own block of those.
func (p *partitioner) requestConstrainedLayouts() {
	for _, n := range graph.Each(p.ctx, p.graph.Nodes) {
		if constraint, ok := n.Op.(graph.Constraint); ok {
			p.request(n.Args[0], p.intern(constraint.Layout()))
		}
	}
	isElementwise := func(n *graph.Node) bool { return n != nil && n.Cost().Class == hardware.Elementwise }
	for _, n := range graph.EachBackward(p.ctx, p.graph.Nodes) {
		for _, arg := range n.Args {
			if !isElementwise(n) || !isElementwise(arg.Node) || !slices.Equal(arg.Shape, n.Results[0].Shape) {
				continue
			}
			for _, attr := range p.requests[n.Results[0]] {
				p.request(arg, attr)
			}
		}
	}
}

func (p *partitioner) request(v *graph.Value, attr *mesh.Attr) {
	if !slices.Contains(p.requests[v], attr) {
		p.requests[v] = append(p.requests[v], attr)
	}
}

// layout is the layout that a value was computed in. It is nil for a plain value.
func (p *partitioner) layout(v *graph.Value) *mesh.Attr { return p.copies[v][0].attr }

// reducedLayout is the layout of a value once any pending reduction is done.
func (p *partitioner) reducedLayout(v *graph.Value) *mesh.Attr {
	return p.intern(p.layout(v).Reduced())
}

func (p *partitioner) isSharded(v *graph.Value) bool { return p.layout(v) != nil }

// isSplit reports whether a layout cuts any axis of its tensor.
func isSplit(attr *mesh.Attr) bool { return mesh.SetOf(attr.Splits()...) != 0 }

// isPending reports whether a layout has a reduction pending.
func isPending(attr *mesh.Attr) bool { return len(attr.Partial()) > 0 }

// isCheap reports whether a node, which may be nil, is better computed again than moved, as a broadcast is.
func isCheap(n *graph.Node) bool { return n != nil && n.Results[0].IsCheap() }

func isElementwiseOrView(n *graph.Node) bool {
	class := n.Cost().Class
	return class == hardware.Elementwise || class == hardware.Reindexing
}
