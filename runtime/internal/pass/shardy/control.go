package shardy

import (
	"github.com/tlua/tlua/internal/graph"
)

// readControlFlow adds the regions of a loop or a conditional, and then the edges by which values are carried and
// returned. That is Shardy's order. So a carried split that is new in some stage reaches a body only after all its ops
// have had a turn, in which the weights may have claimed its mesh axes.
func (p *program) readControlFlow(n *graph.Node, flow graph.ControlFlow) {
	loop, _ := graph.LoopOf(n.Op)
	p.declareFlowing(n, flow, loop)
	for _, region := range flow.Regions() {
		p.read(region, nil)
	}
	for i, result := range n.Results {
		var sources []*graph.Value
		if i < loop.Carried {
			sources = append(sources, n.Args[i])
		}
		for _, region := range flow.Regions() {
			if region != loop.Test {
				sources = append(sources, region.Results[i])
				p.manual[result] = p.manual[result] || p.manual[region.Results[i]]
			}
		}
		p.connectAlike(sources, []*graph.Value{result})
	}
}

// declareFlowing declares the results of a node and the parameters of its regions. A carried value has one layout in
// all iterations, and after the last. One that a region captures is the same tensor inside.
func (p *program) declareFlowing(n *graph.Node, flow graph.ControlFlow, loop graph.Loop) {
	isManual := p.readsBlocks(n)
	for _, v := range n.Results {
		p.manual[v] = isManual
		p.declare(v)
	}
	for i, region := range flow.Regions() {
		for k, operand := range flow.Operands(i) {
			arg, param := n.Args[operand], region.Params[k]
			p.manual[param] = isManual
			switch {
			case operand < loop.Carried:
				p.share(param, n.Results[operand])
			case operand < loop.Invariant():
				p.declare(param)
				p.connectAlike([]*graph.Value{arg}, []*graph.Value{param})
			default:
				p.constant[param] = p.constant[arg]
				p.share(param, arg)
			}
		}
	}
}

// share gives v the tensor of another value, if that has one.
func (p *program) share(v, other *graph.Value) {
	if t := p.tensors[other]; t != nil {
		p.tensors[v] = t
	}
}
