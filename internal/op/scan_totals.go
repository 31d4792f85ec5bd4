package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The backward pass of a scan adds to its gradients in every iteration. This file keeps those running totals from
// stalling in a narrow float, where 256 + 1 may be 256, and from costing a whole table for each row that is read.

// inlineUnrounded is [graph.Builder.Inline] for a graph that is given some of its narrow floats in f32. They stay in
// f32 through the ops that add, scale or move them, and are rounded for any other. So results may be in f32 too.
func inlineUnrounded(b *graph.Builder, g *graph.Graph, args []*value) []*value {
	// fromWide holds the values that follow from those arguments without a rounding.
	fromWide := map[*value]bool{}
	for i, param := range g.Params {
		fromWide[args[i]] = args[i].DType != param.DType
	}
	defer func(origin graph.Origin) { b.Origin = origin }(b.Origin)
	return graph.Walk(g, args, func(n *graph.Node, args []*value) []*value {
		b.Origin = n.Origin
		b.Origin.Backward = true
		if !slices.ContainsFunc(args, func(x *value) bool { return fromWide[x] }) || !keepsWide(n) {
			for i, arg := range n.Args {
				args[i] = cast(args[i], arg.DType)
			}
			results := b.Apply(n.Op, args...)
			graph.CopyTags(results, n.Results)
			return results
		}
		result := applyWide(n.Op, args)
		fromWide[result] = true
		return []*value{result}
	})
}

// keepsWide reports whether a node computes the same thing from wider floats.
func keepsWide(n *graph.Node) bool {
	if len(n.Results) != 1 || !isFloat(n.Results[0]) || n.Results[0].DType == tensor.F64 {
		return false
	}
	switch o := n.Op.(type) {
	case Pointwise:
		return slices.Contains([]Pointwise{"add", "sub", "neg", "mul", "div"}, o)
	case Reduce:
		return o.Combiner == mesh.Sum
	case wideAdd, Convert, Select, Reshape, Transpose, Broadcast, Gather, ScatterAdd, ScatterSet,
		graph.Mover, graph.Constraint, graph.OpenConstraint:
		return true
	}
	return false
}

// applyWide applies an op that [keepsWide] in f32. One of its arguments is in f32 already.
func applyWide(o graph.Op, args []*value) *value {
	switch name, _ := o.(Pointwise); {
	case graph.Is[Convert](o):
		return widened(args[0])
	case (name == "add" || graph.Is[wideAdd](o)) && args[0].Rank() == args[1].Rank():
		if args[0].DType == tensor.F32 {
			return addedTo(args[0], args[1])
		}
		return addedTo(args[1], args[0])
	}
	return apply(o, list.Map(args, func(x *value) *value {
		if isFloat(x) {
			return widened(x)
		}
		return x
	})...)
}

// addedTo returns total + term. A term that is made of scatters is added one scatter at a time, each in the dtype of
// the total. A device can then add its few rows where the total lies.
func addedTo(total, term *value) *value {
	scatters := scattersOf(term, total.DType)
	if scatters == nil {
		return add(total, term)
	}
	for _, n := range scatters {
		total = add(total, apply(n.Op, cast(n.Args[0], total.DType), n.Args[1]))
	}
	return total
}

// scattersOf returns the scatters that a value is the sum of, if it is one of a few that are no wider than d.
func scattersOf(sum *value, d tensor.DType) (scatters []*graph.Node) {
	const mostNodes = 256 // A sum that doubles itself again and again has too many terms to list.
	pending := []*value{sum}
	for visited := 0; len(pending) > 0; visited++ {
		term := pending[0]
		pending = pending[1:]
		if visited == mostNodes || !isFloat(term) || term.DType.Size() > d.Size() || term.Rank() != sum.Rank() {
			return nil
		}
		o := term.Producer()
		name, _ := o.(Pointwise)
		switch {
		case graph.Is[ScatterAdd](o):
			scatters = append(scatters, term.Node)
		case name == "add", graph.Is[wideAdd](o), graph.Is[Convert](o):
			pending = append(pending, term.Node.Args...)
		default:
			return nil
		}
	}
	return scatters
}
