package shardy

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// pin returns g with each result constrained to its propagated layout. So a partial sum is finished where it arises,
// as XLA's partitioner has it.
func (p *program) pin(g *graph.Graph) *graph.Graph {
	return graph.Rebuild(p.ctx, g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		constrain := func(v *graph.Value, attr *mesh.Attr) *graph.Value { return b.Apply(op.Shard{Attr: attr}, v)[0] }
		strategy := p.strategy(n)
		for i, needed := range strategy.Args {
			if t := p.tensors[n.Args[i]]; t != nil && needed != nil && needed != p.layout(t) {
				args[i] = constrain(args[i], needed)
			}
		}
		results := p.apply(b, n, args)
		for i, t := range p.tensorsOf(n.Results) {
			if t == nil || p.manual[n.Results[i]] {
				continue
			}
			if strategy.Results != nil && strategy.Results[i] != p.layout(t) {
				results[i] = constrain(results[i], strategy.Results[i])
			}
			results[i] = constrain(results[i], p.layout(t))
		}
		return results
	})
}

// apply adds a node, but for one that has had its say in propagation.
func (p *program) apply(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
	if nested, ok := n.Op.(graph.Nested); ok {
		return slices.Clone(b.Apply(nested.WithRegions(list.Map(nested.Regions(), p.pin)), args...))
	}
	isSpent := graph.Is[graph.OpenConstraint](n.Op) || graph.Is[graph.LayoutHint](n.Op)
	if isSpent && p.tensors[n.Results[0]] != nil {
		return args[:1]
	}
	return slices.Clone(b.Apply(n.Op, args...))
}

// strategy returns the layouts in which XLA computes a node. It is empty, or has nils, where XLA weighs bytes as
// spmd does.
func (p *program) strategy(n *graph.Node) spmd.Strategy {
	tensors := p.tensorsOf(slices.Concat(n.Args, n.Results))
	hasPendingSum := slices.ContainsFunc(tensors, func(t *tensor) bool { return t != nil && t.pending != nil })
	if hasPendingSum || p.readsBlocks(n) {
		return spmd.Strategy{}
	}
	if flow, ok := n.Op.(graph.ControlFlow); ok {
		return spmd.Strategy{Args: p.operandLayouts(n, flow)}
	}
	result := p.tensors[n.Results[0]]
	if !graph.Is[graph.Shardable](n.Op) || result == nil {
		return spmd.Strategy{}
	}
	rule := spmd.RuleOf(n)
	ofResult := p.space.Project(rule, result.splits, rule.Results[0])
	switch k := kindOf(n, rule); {
	case k == elementwise || k == broadcast:
		return p.space.Strategy(rule, ofResult)
	case n.Cost().Class == hardware.Matrix && len(n.Args) == 2:
		return p.space.Strategy(rule, p.productSharding(n, rule, ofResult))
	}
	return spmd.Strategy{}
}

// operandLayouts returns the layout that the regions of a node want of each argument that they take whole.
func (p *program) operandLayouts(n *graph.Node, flow graph.ControlFlow) []*mesh.Attr {
	layouts := make([]*mesh.Attr, len(n.Args))
	for i, region := range flow.Regions() {
		for k, operand := range flow.Operands(i) {
			param := region.Params[k]
			if t := p.tensors[param]; t != nil {
				stackAxis := make([][]int, n.Args[operand].Rank()-param.Rank())
				layouts[operand] = p.space.Layout(slices.Concat(stackAxis, t.splits), nil, mesh.Sum)
			}
		}
	}
	return layouts
}

// productSharding follows XLA's order of choices for a matmul. Each takes what mesh axes the earlier ones have left.
//
//  1. The splits of the result that an argument has too.
//  2. A split of the contraction that both arguments have, and so costs only a sum.
//  3. The other splits of the result.
//  4. A split of the contraction in one argument, if that is larger than the result.
//
// An argument is gathered along whatever else splits it.
func (p *program) productSharding(n *graph.Node, rule graph.Rule, ofResult [][]int) [][]int {
	var ofArgs [2][][]int
	for i, t := range p.tensorsOf(n.Args) {
		ofArgs[i] = make([][]int, len(rule.Factors))
		if t != nil {
			ofArgs[i] = p.space.Project(rule, t.splits, rule.Args[i])
		}
	}
	larger := 0
	if n.Args[1].Bytes() > n.Args[0].Bytes() {
		larger = 1
	}
	chosen := make([][]int, len(rule.Factors))
	take := func(factor int, meshAxes []int) {
		for n := len(chosen[factor]); n < len(meshAxes) && list.IsPrefix(chosen[factor], meshAxes); n++ {
			if mesh.SetOf(chosen...)&mesh.SetOf(meshAxes[n:n+1]) != 0 {
				return
			}
			chosen[factor] = meshAxes[:n+1]
		}
	}
	contracted := list.Indices(rule.Factors, func(f graph.Factor) bool { return f.Kind == graph.Reduced })

	for factor, meshAxes := range ofResult {
		for _, ofArg := range ofArgs {
			take(factor, commonPrefix(meshAxes, ofArg[factor]))
		}
	}
	for _, factor := range contracted {
		if len(ofArgs[0][factor]) > 0 && len(ofArgs[1][factor]) > 0 {
			take(factor, ofArgs[larger][factor])
		}
	}
	for factor, meshAxes := range ofResult {
		take(factor, meshAxes)
	}
	for _, factor := range contracted {
		for i, ofArg := range ofArgs {
			if n.Args[i].Shape.Size() > n.Results[0].Shape.Size() {
				take(factor, ofArg[factor])
			}
		}
	}
	return chosen
}
