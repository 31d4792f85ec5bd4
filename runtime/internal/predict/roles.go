package predict

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
)

// role is what a value's bytes are for.
type role uint8

const (
	temporary role = iota
	result
	activation
	gradient
	argument
	optimizer
	parameter
)

var roleNames = []string{
	temporary: "temporaries", result: "results", activation: "activations", gradient: "gradients",
	argument: "arguments", optimizer: "optimizer state", parameter: "parameters",
}

// cast holds the roles that do not follow from a value's life.
type cast map[*graph.Value]role

// castOf finds the parameters, gradients and optimizer state among the values of a program.
func castOf(g *graph.Graph, o Options) cast {
	c, sizes := cast{}, map[int]bool{}
	for i, trained := range o.Trained {
		if trained {
			c[g.Params[i]] = parameter
		}
	}
	if len(c) > 0 {
		c.copies(g)
		for v := range c {
			sizes[v.Shape.Size()] = true
		}
		f := flowOf(g, nil, nil)
		for _, n := range g.Nodes {
			_, pipelined := n.Op.(pipeline.Op)
			for _, v := range n.Results {
				final := sizes[v.Shape.Size()] && !f.precedes[v] && c[v] != parameter && goesBackward(n)
				if final || pipelined && v.Index > 0 || len(n.Args) == 1 && c[n.Args[0]] == gradient && isCopy(n) {
					c[v] = gradient
				}
			}
		}
		c.terms(g)
		c.state(g)
	}
	c.successors(g, o.Donated)
	return c
}

// goesBackward reports whether a node is part of a backward pass, or has one inside it.
func goesBackward(n *graph.Node) bool {
	nested, ok := n.Op.(graph.Nested)
	return n.Origin.Backward || ok && slices.ContainsFunc(nested.Regions(), func(g *graph.Graph) bool { return slices.ContainsFunc(g.Nodes, goesBackward) })
}

// isCopy reports whether a node gives its one argument, or some of it, in another dtype or layout.
func isCopy(n *graph.Node) bool {
	switch n.Op.(type) {
	case op.Convert, op.Transfer, collective.Op:
		return len(n.Args) == 1
	}
	return n.Cost().Class == hardware.Reindexing && !n.Results[0].IsCheap()
}

// copies marks the copies of parameters, in g and in the graphs inside it.
func (c cast) copies(g *graph.Graph) {
	enter := func(region *graph.Graph, params, args []*graph.Value) {
		for i, v := range params {
			if c[args[i]] == parameter {
				c[v] = parameter
			}
		}
		c.copies(region)
	}
	for _, n := range g.Nodes {
		switch o := n.Op.(type) {
		case op.Scan:
			enter(o.Body, o.Body.Params, n.Args)
		case op.While:
			enter(o.Body, o.Body.Params, n.Args)
		case op.Cond:
			enter(o.Then, o.Then.Params, n.Args[1:])
			enter(o.Else, o.Else.Params, n.Args[1+len(o.Then.Params):])
		case pipeline.Op:
			for _, part := range o.Parts {
				for _, r := range list.Without([]*pipeline.Routine{part.Forward, part.Backward}, []*pipeline.Routine{nil}) {
					enter(r.Graph, r.Params[len(r.Params)-len(r.Totals)-len(part.Operands):][:len(part.Operands)], list.Pick(n.Args, part.Operands))
				}
			}
		default:
			if len(n.Args) == 1 && c[n.Args[0]] == parameter && isCopy(n) {
				c[n.Results[0]] = parameter
			}
		}
	}
}

// terms marks what the gradients of the parameters are added up from, in g and in the loops inside it.
func (c cast) terms(g *graph.Graph) {
	for _, n := range slices.Backward(g.Nodes) {
		switch o := n.Op.(type) {
		case op.Scan:
			for i, v := range n.Results {
				if c[v] == gradient {
					c[o.Body.Results[i]] = gradient
				}
			}
			c.terms(o.Body)
		case pipeline.Op:
			for _, part := range o.Parts {
				if r := part.Backward; r != nil {
					for _, v := range r.Results[r.Gives:] {
						c[v] = gradient
					}
					c.terms(r.Graph)
				}
			}
		default:
			if v := n.Results[0]; c[v] == gradient && !isHeavy(n) {
				for _, arg := range n.Args {
					if arg.Node != nil && arg.Node.Origin.Backward && c[arg] != parameter && arg.Shape.Size() == v.Shape.Size() {
						c[arg] = gradient
					}
				}
			}
		}
	}
}

// state marks the arguments that no gradient needs, but that meet the gradients later.
func (c cast) state(g *graph.Graph) {
	updates, needed, meets := map[*graph.Value]bool{}, map[*graph.Value]bool{}, map[*graph.Value]bool{}
	for _, n := range g.Nodes {
		if slices.ContainsFunc(n.Args, func(v *graph.Value) bool { return updates[v] || c[v] == gradient }) {
			mark(updates, n.Results)
		}
	}
	for _, n := range slices.Backward(g.Nodes) {
		if goesBackward(n) || anyMarked(needed, n.Results) {
			mark(needed, n.Args)
		}
		if updates[n.Results[0]] || anyMarked(meets, n.Results) {
			mark(meets, n.Args)
		}
	}
	for _, v := range g.Params {
		if c[v] != parameter && meets[v] && !needed[v] {
			c[v] = optimizer
		}
	}
}

// successors gives the role of a donated argument to the results that are its next value.
func (c cast) successors(g *graph.Graph, donated []bool) {
	if !slices.Contains(donated, true) {
		return
	}
	heirs := cast{}
	for i, given := range donated {
		if given {
			heirs[g.Params[i]] = max(c[g.Params[i]], argument)
		}
	}
	for _, n := range g.Nodes {
		for _, arg := range n.Args {
			if v := n.Results[0]; heirs[arg] > heirs[v] && !isHeavy(n) && c[v] != gradient && arg.Shape.Size() == v.Shape.Size() {
				heirs[v] = heirs[arg]
			}
		}
	}
	for _, v := range g.Results {
		if heirs[v] >= argument {
			c[v] = heirs[v]
		}
	}
}
