package shardy

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
)

// edge is an op, or a flow of data into or out of a region. Splits pass along the factors of its rule.
type edge struct {
	rule graph.Rule
	// tensors lists the arguments and then the results, and factors has those of each one's axes.
	tensors []*tensor
	factors [][]int
	kind    kind
	// sharesArgument says that another op reads one of its arguments, and may want it in another layout.
	sharesArgument bool
	// hint, unless nil, limits what passes.
	hint     graph.PropagationHint
	isQueued bool
}

// kind is what Shardy's order of ops goes by.
type kind uint8

const (
	otherOp kind = iota
	elementwise
	view
	broadcast
)

// stage is one of the runs of propagation to a fixed point. Each lets splits pass through more ops than the last.
type stage uint8

const (
	unsharedPassThroughOps stage = iota
	passThroughOps
	passThroughFactors
	allButBroadcastsForward
	everything
	stageCount
)

// passes reports in which directions a factor's split may cross the edge.
func (e *edge) passes(factor int, s stage, priority int) (forward, backward bool) {
	passesThrough := e.kind == elementwise || e.kind == view
	switch s {
	case unsharedPassThroughOps:
		backward = passesThrough && !e.sharesArgument
	case passThroughOps:
		backward = passesThrough
	case passThroughFactors:
		backward = e.rule.Factors[factor].Kind == graph.Free
	default:
		backward = true
	}
	forward = backward && (e.kind != broadcast || s == everything)
	if e.hint == nil {
		return forward, backward
	}
	mayGoForward, mayGoBackward := e.hint.Passes(factor, priority)
	return forward && mayGoForward, backward && mayGoBackward
}

func (e *edge) isResult(tensor int) bool { return tensor >= len(e.rule.Args) }

func (p *program) connect(rule graph.Rule, k kind, args, results []*graph.Value) *edge {
	e := &edge{
		rule:    rule,
		tensors: p.tensorsOf(slices.Concat(args, results)),
		factors: slices.Concat(rule.Args, rule.Results),
		kind:    k,
		sharesArgument: slices.ContainsFunc(args, func(v *graph.Value) bool {
			return p.tensors[v] != nil && p.uses[v] > 1
		}),
	}
	for _, t := range e.tensors {
		if t != nil {
			t.edges = append(t.edges, e)
		}
	}
	p.edges = append(p.edges, e)
	return e
}

// connectAlike has some values split alike. One with an axis more than another is a stack of such, whole along that.
func (p *program) connectAlike(args, results []*graph.Value) *edge {
	var rule graph.Rule
	rank := min(args[0].Rank(), results[0].Rank())
	axes := rule.Add(rank, graph.Factor{Kind: graph.Free})
	factorsOf := func(v *graph.Value) []int {
		return slices.Concat(slices.Repeat([]int{graph.Whole}, v.Rank()-rank), axes)
	}
	rule.Args, rule.Results = list.Map(args, factorsOf), list.Map(results, factorsOf)
	return p.connect(rule, elementwise, args, results)
}

func (p *program) connectOp(n *graph.Node) {
	switch o := n.Op.(type) {
	case graph.PropagationHint:
		p.connectAlike(n.Args, n.Results).hint = o
		p.lastPriority = max(p.lastPriority, o.LastPriority())
	case graph.LayoutHint:
		p.connectAlike(n.Args, n.Results)
	case graph.Shardable:
		rule := spmd.RuleOf(n)
		p.connect(rule, kindOf(n, rule), n.Args, n.Results)
	default:
		if returnsItsArguments(n) {
			for i := range n.Args {
				p.connectAlike(n.Args[i:i+1], n.Results[i:i+1])
			}
		}
	}
}

// returnsItsArguments reports whether an op that has no rule only speaks to a pass, as a barrier does.
func returnsItsArguments(n *graph.Node) bool {
	sameShape := func(arg, result *graph.Value) bool { return slices.Equal(arg.Shape, result.Shape) }
	computesNothing := !graph.Is[graph.Costed](n.Op) || graph.Is[graph.DeviceCopy](n.Op)
	return computesNothing && slices.EqualFunc(n.Args, n.Results, sameShape)
}

func kindOf(n *graph.Node, rule graph.Rule) kind {
	differsFromResult := func(factors []int) bool { return len(factors) > 0 && !slices.Equal(factors, rule.Results[0]) }
	isBound := func(f graph.Factor) bool { return f.Kind != graph.Free }
	switch {
	case n.Results[0].IsCheap():
		return broadcast
	case graph.Is[graph.Mover](n.Op):
		return otherOp
	case n.Cost().Class == hardware.Reindexing:
		return view
	case !slices.ContainsFunc(rule.Args, differsFromResult) && !slices.ContainsFunc(rule.Factors, isBound):
		return elementwise
	}
	return otherOp
}
