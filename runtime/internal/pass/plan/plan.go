// Package plan is the auto-sharding planner. It chooses the mesh of a program and the layout of every value, for the
// least predicted time within a memory limit.
//
//  1. The program becomes a graph of decisions: one for each op, and for each argument, result and edge of a loop
//     (decisions.go). Each picks one of the sharding strategies that its op's rule allows (strategies.go).
//  2. Like decisions of repeated layers become one variable (repeats.go) of a cost graph (costgraph.go).
//  3. A cost model adds up kernel and resharding times, with a penalty on memory where that is short (costmodel.go).
//     It is minimised over one mesh axis at a time (descent.go, mrf.go), on each mesh worth trying (meshes.go).
//  4. No sum describes how collectives overlap kernels. So the finalists (finalists.go), and then small changes to the
//     best (localsearch.go), are written as constraints (constrain.go), and really partitioned and simulated.
package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// Plan is the layouts of the arguments, and the strategy of each op that does not simply follow its own arguments.
type Plan struct {
	// Mesh is nil for a program that puts its values on devices itself. Such a plan changes nothing.
	Mesh  *mesh.Mesh
	Args  []*mesh.Attr
	Steps []Step
	// Seconds is the time that the search predicted for it, if it came from one.
	Seconds float64
}

// Step gives the layouts in which some like ops work.
type Step struct {
	// Op is their name and types, like "dot f32[8,4] f32[4,2] -> f32[8,2]".
	Op string
	// At numbers them among all such ops, in running order. Nil is all.
	At            []int
	Args, Results []*mesh.Attr
	// Source is the script line and the call of the first. It is only for a reader.
	Source string
}

func (s Step) strategy() spmd.Strategy { return spmd.Strategy{Args: s.Args, Results: s.Results} }

// byLabel groups the decisions that a step can name. Labels lists the groups in the order of their first member.
func (g *decisionGraph) byLabel() (labels []string, groups map[string][]*decision) {
	groups = map[string][]*decision{}
	for _, d := range graph.Each(g.ctx, g.decisions[len(g.graph.Params):]) {
		if d.fixed {
			continue
		}
		if groups[d.label] == nil {
			labels = append(labels, d.label)
		}
		groups[d.label] = append(groups[d.label], d)
	}
	return labels, groups
}

// describe returns the plan that gives each decision its strategy.
func (g *decisionGraph) describe(table *strategyTable, strategies []*strategy) *Plan {
	plan := &Plan{Mesh: table.Mesh}
	plan.Args = list.Map(g.arguments, func(d *decision) *mesh.Attr { return strategies[d.index].Results[0] })
	labels, groups := g.byLabel()
	for _, label := range labels {
		plan.Steps = append(plan.Steps, g.describeGroup(groups[label], table, strategies)...)
	}
	return plan
}

// describeGroup returns a step for each strategy that some decisions with one label would not take by themselves.
func (g *decisionGraph) describeGroup(group []*decision, table *strategyTable, strategies []*strategy) (steps []Step) {
	allAlike := true
	for at, d := range graph.Each(g.ctx, group) {
		chosen := strategies[d.index]
		allAlike = allAlike && chosen.Equal(strategies[group[0].index].Strategy)
		if chosen == table.byDefault(d, strategies) {
			continue
		}
		i := slices.IndexFunc(steps, func(step Step) bool { return chosen.Equal(step.strategy()) })
		if i < 0 {
			i = len(steps)
			source := strings.TrimSpace(d.node.Origin.Where() + " " + d.node.Origin.Op)
			steps = append(steps, Step{Op: d.label, Args: chosen.Args, Results: chosen.Results, Source: source})
		}
		steps[i].At = append(steps[i].At, at)
	}
	if len(steps) == 1 && allAlike {
		steps[0].At = nil
	}
	return steps
}

// Apply returns the program with the constraints of a plan, and the steps that name ops which it lacks.
// It fails as [graph.Builder.Fail] does.
func (plan *Plan) Apply(ctx context.Context, p Program) (constrained *graph.Graph, unused []Step, err error) {
	meshes, placed := placementOf(ctx, p.Graph)
	if placed || plan.Mesh == nil {
		return p.Graph, plan.Steps, nil
	}
	if len(meshes) > 0 && !meshes[0].Equal(plan.Mesh) {
		return nil, nil, fmt.Errorf("the plan is for mesh %v, but the function uses mesh %v", plan.Mesh, meshes[0])
	}
	g, table := newDecisionGraph(ctx, p), newStrategyTable(ctx, plan.Mesh)
	strategies := make([]*strategy, len(g.decisions))
	for i, d := range graph.Each(ctx, g.arguments) {
		strategies[d.index] = table.uniform(d.signature, plan.Args[i])
	}
	_, groups := g.byLabel()
	for _, step := range plan.Steps {
		named, complete := step.pick(groups[step.Op])
		if !complete {
			unused = append(unused, step)
		}
		for _, d := range graph.Each(ctx, named) {
			if err := step.check(d.node, plan.Mesh); err != nil {
				return nil, nil, fmt.Errorf("the layouts for %q: %w", step.Op, err)
			}
			strategies[d.index] = table.intern(d.signature, table.InternStrategy(d.node, step.strategy()))
		}
	}
	for i, d := range graph.Each(ctx, g.decisions) {
		if strategies[i] == nil {
			strategies[i] = table.byDefault(d, strategies)
		}
	}
	return g.constrain(table, strategies), unused, nil
}

// pick returns the decisions that a step names, among those with its label. It reports whether it found them all.
func (s Step) pick(group []*decision) (named []*decision, complete bool) {
	named = group
	if s.At != nil {
		named = list.Pick(group, list.Filter(s.At, func(at int) bool { return at >= 0 && at < len(group) }))
	}
	return named, len(named) > 0 && len(named) >= len(s.At)
}

// check says why a step, which a user may have edited, does not fit a node.
func (s Step) check(n *graph.Node, m *mesh.Mesh) error {
	if len(s.Args) != len(n.Args) || len(s.Results) != len(n.Results) {
		return fmt.Errorf("it needs %d before the arrow and %d after, got %d and %d",
			len(n.Args), len(n.Results), len(s.Args), len(s.Results))
	}
	values := slices.Concat(n.Args, n.Results)
	for i, attr := range slices.Concat(s.Args, s.Results) {
		if !attr.Mesh().Equal(m) || len(attr.Splits()) != values[i].Rank() {
			return fmt.Errorf("%v does not fit %v on mesh %v", attr, values[i].Type, m)
		}
	}
	if graph.Is[boundary](n.Op) && (!s.Args[0].Equal(s.Results[0]) || isPending(s.Args[0])) {
		return errors.New("both sides must be the same, with nothing pending")
	}
	return nil
}

func isPending(attr *mesh.Attr) bool { return len(attr.Partial()) > 0 }
