package shardy

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

const (
	// worthSaving is the share of the cost that a constraint must save to be advised.
	worthSaving = 0.02
	// tolerableDetour is the share that one may add for now, since it may help only together with a later one.
	tolerableDetour = 0.1
)

// Advise looks for the fewest constraints that lower the cost of a program most. It asks for the cost at most so many
// times, and for as many again as it takes to prune its answer. [Applies] must hold.
//
// It has some goals in view, each a layout for every value. It walks the forward pass, and tries a constraint
// wherever propagation first strays from the goal.
func Advise(ctx context.Context, g *graph.Graph, trials int, cost func([]Constraint) float64) []Constraint {
	start := newProgram(ctx, g, Options{})
	a := advisor{ctx: ctx, graph: g, sites: start.sites(g), cost: cost}
	unadvised := cost(nil)
	best, least := []Constraint(nil), unadvised
	goals := a.goals(start)
	for _, goal := range goals {
		constraints, reached := a.approach(goal, unadvised, max(trials/len(goals), 1))
		if reached < least*(1-worthSaving) {
			best, least = constraints, reached
		}
	}
	return a.prune(best, least)
}

type advisor struct {
	ctx   context.Context
	graph *graph.Graph
	sites [][]*graph.Value
	cost  func([]Constraint) float64
}

// goal gives a layout for each value, or nil where it does not care.
type goal func(v *graph.Value) *mesh.Attr

// goals lists the layouts that the data alone would give; those once the weights have added theirs; and spmd's.
func (a advisor) goals(p *program) []goal {
	var weights []*tensor
	for _, param := range a.graph.Params {
		// A step returns a gradient or a new value for each weight. Inference does not, but its data are token ids.
		isLike := func(result *graph.Value) bool { return result.Equal(param.Type) }
		isWeight := slices.ContainsFunc(a.graph.Results, isLike) || param.DType.IsFloat() && a.takesIDs()
		if t := p.tensors[param]; t != nil && isWeight {
			t.silent = true
			weights = append(weights, t)
		}
	}
	p.propagate()
	ofData := p.snapshot()
	for _, t := range weights {
		t.silent = false
	}
	p.propagate()

	own, _ := spmd.Layouts(a.ctx, a.graph)
	ofSPMD := func(v *graph.Value) *mesh.Attr {
		if own[v] == nil {
			return nil
		}
		return own[v].Reduced()
	}
	return []goal{ofData, p.snapshot(), ofSPMD}
}

// takesIDs reports whether the program has a batch of integers among its arguments.
func (a advisor) takesIDs() bool {
	return slices.ContainsFunc(a.graph.Params, func(v *graph.Value) bool { return v.Rank() > 1 && !v.DType.IsFloat() })
}

func (p *program) snapshot() goal {
	layouts := make(map[*graph.Value]*mesh.Attr, len(p.tensors))
	for v, t := range p.tensors {
		layouts[v] = p.layout(t)
	}
	return func(v *graph.Value) *mesh.Attr { return layouts[v] }
}

// approach adds constraints towards a goal, and returns those that cost least on the way.
func (a advisor) approach(wanted goal, cost float64, trials int) (best []Constraint, least float64) {
	var kept []Constraint
	least = cost
	current := a.propagated(nil)
	for _, site := range a.sites {
		attr := wanted(site[0])
		strays := func(v *graph.Value) bool { return !current(v).Equal(attr) }
		if mesh.SetOf(attr.Splits()...) == 0 || !slices.ContainsFunc(site, strays) {
			continue
		}
		if trials == 0 {
			break
		}
		trials--
		more := append(slices.Clip(kept), Constraint{site, attr})
		tried := a.cost(more)
		if tried > least*(1+tolerableDetour) {
			continue
		}
		kept, current = more, a.propagated(more)
		if tried < least {
			best, least = kept, tried
		}
	}
	return best, least
}

func (a advisor) propagated(constraints []Constraint) goal {
	p := newProgram(a.ctx, a.graph, Options{Constraints: constraints})
	p.propagate()
	return p.snapshot()
}

// prune drops each constraint that saves too little.
func (a advisor) prune(constraints []Constraint, cost float64) []Constraint {
	for i := len(constraints) - 1; i >= 0; i-- {
		others := slices.Delete(slices.Clone(constraints), i, i+1)
		if a.cost(others)*(1-worthSaving) < cost {
			constraints = others
		}
	}
	return constraints
}
