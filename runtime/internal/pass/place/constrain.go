package place

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// constrain unifies the domains of all values that must share a device.
func (p planner) constrain(g *graph.Graph) {
	if g.Draws {
		p.anywhere[g.Params[0]] = true
	}
	for _, n := range graph.Each(p.ctx, g.Nodes) {
		for _, region := range n.Regions() {
			p.constrain(region)
		}
		failAt(n.Origin, p.constrainNode(n))
	}
}

func (p planner) constrainNode(n *graph.Node) error {
	if p.runsAnywhere(n) {
		p.anywhere[n.Results[0]] = true
		return nil
	}
	if regions := n.Regions(); len(regions) > 0 && regions[len(regions)-1].Draws {
		p.anywhere[n.Results[0]] = true // That result is the random stream.
	}
	switch o := n.Op.(type) {
	case graph.Constraint, graph.Staged: // They take their arguments onto a mesh, from any device.
		return nil
	case graph.Effect: // The host sees each argument where it is.
		return nil
	case graph.Barrier:
		return p.pair(n.Args, n.Results)
	case graph.Conditional:
		return p.constrainConditional(n, o)
	case graph.Looping:
		return p.constrainLoop(n, o.Loop())
	case graph.Nested:
		return fmt.Errorf("%s cannot be placed", n.Op.Name())
	default:
		return p.constrainCall(n)
	}
}

// runsAnywhere reports whether a node makes a constant, or the next state of the random stream, from nothing that
// has a device.
func (p planner) runsAnywhere(n *graph.Node) bool {
	result := n.Results[0]
	isStream := len(n.Results) == 1 && len(n.Args) > 0 && result.Equal(tensor.Type{DType: tensor.U64})
	hasDevice := func(v *graph.Value) bool { return !p.anywhere[v] }
	return (result.IsCheap() || isStream) && !slices.ContainsFunc(n.Args, hasDevice)
}

// constrainCall matches the arguments and the results of a node with the domain of its op.
func (p planner) constrainCall(n *graph.Node) error {
	callee, err := p.ForCallee(n)
	if err != nil {
		return err
	}
	for _, v := range n.Results {
		call := p.Func(list.Map(n.Args, p.forUse), p.ForValue(v))
		if p.Unify(callee, call) == nil {
			return p.conflict()
		}
	}
	return nil
}

// constrainConditional keeps each value on its device as it enters a branch or leaves one, and the results with the
// predicate.
func (p planner) constrainConditional(n *graph.Node, o graph.Conditional) error {
	then, otherwise := o.Branches()
	withPredicate := n.Results
	if n.Origin.Backward { // A gradient has a result for each value that a branch took, wherever that is.
		withPredicate = nil
	}
	return cmp.Or(
		p.pair(n.Args[1:], slices.Concat(then.Params, otherwise.Params)),
		p.pair(n.Results, then.Results),
		p.pair(n.Results, otherwise.Results),
		p.pair(withPredicate, slices.Repeat(n.Args[:1], len(withPredicate))),
	)
}

// constrainLoop keeps each value on its device as it enters the loop, comes round again, or leaves.
// Different values may be on different devices, so the body can copy between them.
func (p planner) constrainLoop(n *graph.Node, loop graph.Loop) error {
	if !loop.Counted() {
		if err := p.pair(loop.Test.Params, list.Pick(n.Args, loop.TestOperands())); err != nil {
			return err
		}
	}
	return cmp.Or(
		p.pair(loop.Body.Params, n.Args),
		p.pair(n.Results, loop.Body.Results),
		p.pair(n.Results[:loop.Carried], loop.Body.Params),
	)
}

// pair puts each of some values on the device of its counterpart.
func (p planner) pair(values, counterparts []*graph.Value) error {
	for i, v := range values {
		if p.Unify(p.forUse(v), p.forUse(counterparts[i])) == nil {
			return p.conflict()
		}
	}
	return nil
}

// forUse is the domain of one use of a value. Each use of one that can be anywhere has its own.
func (p planner) forUse(v *graph.Value) *Domain {
	if p.anywhere[v] {
		return &Domain{}
	}
	return p.ForValue(v)
}

func (p planner) conflict() error {
	a, b := p.clash[0], p.clash[1]
	const remedy = "allow a copy with tl.on_device or tl.device_copy"
	return fmt.Errorf("it would have to run on both %v (because of %s) and %v (because of %s); %s",
		a.device, a.cause, b.device, b.cause, remedy)
}
