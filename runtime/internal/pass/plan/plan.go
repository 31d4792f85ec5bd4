// Package plan chooses the layout of every value of a program, and its mesh, for the least simulated time
// within a memory limit.
//
// The program becomes sites, each with the ways that its op's rule allows, and like sites of repeated layers
// are tied together. A sum of kernel and collective times guides the search: it is minimised over one mesh axis
// at a time, with a price on memory where that is short. The simulator overlaps collectives with kernels, which no
// sum describes. So the finalists, and then changes to the best, go through the real partitioner and simulator.
package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// Plan is the layouts of the arguments, and of each op that does not simply follow its own.
type Plan struct {
	// Mesh is nil for a program that puts its values on devices itself. Such a plan changes nothing.
	Mesh  *mesh.Mesh
	Args  []*mesh.Attr
	Steps []Step
	// Seconds is the time that the search saw it take, if it came from one.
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

// arguments returns the sites of the arguments.
func (o *outline) arguments(p Program) []*site { return graph.Visible(o.graph, o.sites)[:p.Args] }

// groups lists the sites that a step can name, by their label.
func (o *outline) groups() (labels []string, groups map[string][]*site) {
	groups = map[string][]*site{}
	for _, s := range o.sites[len(o.graph.Params):] {
		if s.fixed {
			continue
		}
		if groups[s.label] == nil {
			labels = append(labels, s.label)
		}
		groups[s.label] = append(groups[s.label], s)
	}
	return labels, groups
}

// describe returns the plan that gives each site its way.
func (o *outline) describe(p Program, b *board, ways []*way) *Plan {
	plan := &Plan{Mesh: b.Mesh, Args: list.Map(o.arguments(p), func(s *site) *mesh.Attr { return ways[s.index].Results[0] })}
	labels, groups := o.groups()
	for _, label := range labels {
		var steps []Step
		for at, s := range groups[label] {
			if w := ways[s.index]; w != b.follow(s.kind, b.arriving(s, ways)) {
				i := slices.IndexFunc(steps, func(step Step) bool { return w.Equal(step.way()) })
				if i < 0 {
					source := strings.TrimSpace(s.node.Origin.Where() + " " + s.node.Origin.Op)
					i, steps = len(steps), append(steps, Step{label, nil, w.Args, w.Results, source})
				}
				steps[i].At = append(steps[i].At, at)
			}
		}
		if len(steps) == 1 && !slices.ContainsFunc(groups[label], func(s *site) bool { return !ways[s.index].Equal(steps[0].way()) }) {
			steps[0].At = nil
		}
		plan.Steps = append(plan.Steps, steps...)
	}
	return plan
}

func (s Step) way() spmd.Way { return spmd.Way{Args: s.Args, Results: s.Results} }

// Apply returns the program with the constraints of a plan, and the steps that name none of its ops.
// It fails as [graph.Builder.Fail] does.
func (plan *Plan) Apply(p Program) (g *graph.Graph, unused []Step, err error) {
	meshes, placed := survey(p.Graph)
	if placed || plan.Mesh == nil {
		return p.Graph, plan.Steps, nil
	}
	if len(meshes) > 0 && !meshes[0].Equal(plan.Mesh) {
		return nil, nil, fmt.Errorf("the plan is for mesh %v, but the function uses mesh %v", plan.Mesh, meshes[0])
	}
	o, b := newOutline(p), newBoard(plan.Mesh)
	ways := make([]*way, len(o.sites))
	for i, s := range o.arguments(p) {
		ways[s.index] = b.uniform(s.kind, plan.Args[i])
	}
	_, groups := o.groups()
	for _, step := range plan.Steps {
		sites := groups[step.Op]
		if step.At != nil {
			sites = list.Pick(sites, list.Filter(step.At, func(at int) bool { return at >= 0 && at < len(sites) }))
		}
		if len(sites) < max(len(step.At), 1) {
			unused = append(unused, step)
		}
		for _, s := range sites {
			if err := step.check(s.node, plan.Mesh); err != nil {
				return nil, nil, fmt.Errorf("the layouts for %q: %w", step.Op, err)
			}
			ways[s.index] = b.way(s.kind, b.Adopt(s.node, step.way()))
		}
	}
	for i, s := range o.sites {
		if ways[i] == nil {
			ways[i] = b.follow(s.kind, b.arriving(s, ways))
		}
	}
	return o.pin(b, ways), unused, nil
}

func (s Step) check(n *graph.Node, m *mesh.Mesh) error {
	if len(s.Args) != len(n.Args) || len(s.Results) != len(n.Results) {
		return fmt.Errorf("it needs %d before the arrow and %d after, got %d and %d", len(n.Args), len(n.Results), len(s.Args), len(s.Results))
	}
	values := slices.Concat(n.Args, n.Results)
	for i, attr := range slices.Concat(s.Args, s.Results) {
		if !attr.Mesh().Equal(m) || len(attr.Splits()) != values[i].Rank() {
			return fmt.Errorf("%v does not fit %v on mesh %v", attr, values[i].Type, m)
		}
	}
	if _, stops := n.Op.(stop); stops && (!s.Args[0].Equal(s.Results[0]) || len(s.Args[0].Partial()) > 0) {
		return errors.New("both sides must be the same, with nothing pending")
	}
	return nil
}
