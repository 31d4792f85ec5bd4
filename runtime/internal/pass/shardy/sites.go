package shardy

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
)

// place is a line of the program, and the type of a value there.
type place struct{ where, valueType string }

func placeOf(n *graph.Node, v *graph.Value) place { return place{n.Origin.Where(), v.String()} }

// sites lists where an author could write a constraint, in the order of the text: on what a line of the forward pass
// hands to another, and on its matmuls and lookups. Each site has the values that one constraint would reach: that of
// each pass through the line, and then their gradients.
func (p *program) sites(g *graph.Graph) (sites [][]*graph.Value) {
	leavesItsLine, gradients := crossings(g)
	isFree := func(v *graph.Value) bool { return p.tensors[v].isUntouched() && v.DType.IsFloat() }
	type call struct {
		place
		op string
	}
	numbers := map[call]int{}
	g.EachNode(func(n *graph.Node) {
		isNamed := n.Cost().Class == hardware.Matrix || graph.Is[graph.Lookup](n.Op)
		for _, v := range n.Results {
			if n.Origin.InGradient() || !isFree(v) || !isNamed && !leavesItsLine[v] {
				continue
			}
			key := call{placeOf(n, v), n.Origin.Op}
			if _, known := numbers[key]; !known {
				numbers[key] = len(sites)
				sites = append(sites, nil)
			}
			sites[numbers[key]] = append(sites[numbers[key]], v)
		}
	})
	for key, i := range numbers {
		sites[i] = slices.Concat(sites[i], list.Filter(gradients[key.place], isFree))
	}
	return sites
}

// crossings finds the values that go from one line to another. In the backward pass, one that enters a line and is
// like that line's result is taken for the gradient of the result.
func crossings(g *graph.Graph) (leavesItsLine map[*graph.Value]bool, gradients map[place][]*graph.Value) {
	leavesItsLine, gradients = map[*graph.Value]bool{}, map[place][]*graph.Value{}
	g.EachNode(func(user *graph.Node) {
		for _, v := range user.Args {
			switch {
			case v.Node == nil || v.Node.Origin.Where() == user.Origin.Where():
			case !user.Origin.InGradient():
				leavesItsLine[v] = true
			case v.Node.Origin.InGradient() && !v.Node.Origin.Repeated && !user.Origin.Repeated:
				gradients[placeOf(user, v)] = append(gradients[placeOf(user, v)], v)
			}
		}
	})
	return leavesItsLine, gradients
}
