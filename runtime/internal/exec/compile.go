package exec

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
)

// Compile prepares a partitioned and placed graph. It fails as [graph.Builder.Fail] does.
func Compile(ctx context.Context, g *graph.Graph, backend *hardware.Backend) *Program {
	p := compiler{ctx: ctx, backend: backend}.compile(g, nil)
	if slices.ContainsFunc(p.steps, func(s *step) bool { return s.inPlace != nil }) {
		p.updatesInPlace, p.singleKernel = true, false
		p.markSoleReaders()
	}
	return p
}

// compiler makes the programs of a graph and of those inside it. They do not keep it, or its context.
type compiler struct {
	ctx     context.Context
	backend *hardware.Backend
	// measured programs run one kernel in each step, and keep an account.
	measured bool
}

// compile makes a program that takes over its caller's reference to each parameter that is marked consumed.
// The marks may be fewer than the parameters.
func (c compiler) compile(g *graph.Graph, consumed []bool) *Program {
	p := &Program{consumed: make([]bool, len(g.Params))}
	copy(p.consumed, consumed)
	if c.measured {
		p.steps = c.measuredSteps(g)
	} else {
		for _, s := range graph.Each(c.ctx, cut(c.ctx, g)) {
			p.steps = append(p.steps, c.step(s))
		}
	}
	p.assignSlots(c.ctx, g)
	if len(p.steps) == 1 && !c.measured {
		s := p.steps[0]
		onOneDevice := s.programs != nil && s.nodes[len(s.nodes)-1].Results[0].Attr == nil
		p.singleKernel = onOneDevice && slices.Equal(s.results, p.results)
	}
	return p
}

// region compiles a graph inside another, which consumes some first parameters.
func (c compiler) region(g *graph.Graph, consumed int) *Program {
	p := c.compile(g, slices.Repeat([]bool{true}, consumed))
	if !c.measured {
		return p
	}
	p.copied = make([]*graph.Value, len(g.Results))
	for i, slot := range p.results {
		isCallersOwn := slot >= consumed && slot < len(g.Params)
		returnedTwice := slices.Contains(p.results[:i], slot)
		if isCallersOwn || returnedTwice {
			p.copied[i] = g.Results[i]
		}
	}
	return p
}

func (c compiler) step(s *segment) *step {
	n := s.nodes[0]
	switch o := n.Op.(type) {
	case collective.Exchange:
		return c.exchange(n, o)
	case collective.AllReduce:
		return c.allReduce(n, o)
	case pipeline.Op:
		return c.pipeline(n, o)
	case graph.Effect:
		return effect(n)
	case graph.Conditional:
		return c.conditional(n, o)
	case graph.Looping:
		return c.loop(n, o.Loop())
	default:
		return c.segment(s)
	}
}

// nodeStep is the step of one node.
func nodeStep(n *graph.Node, run func(r *run, args []Blocks) ([]Blocks, error)) *step {
	return &step{run: run, nodes: []*graph.Node{n}, origin: n.Origin, inputs: n.Args, outputs: n.Results}
}

// assignSlots numbers the values that pass between steps, and finds the step after which each is dead.
func (p *Program) assignSlots(ctx context.Context, g *graph.Graph) {
	slots := map[*graph.Value]int{}
	var lastUse []*step // By slot.
	slotOf := func(v *graph.Value) int { return slots[v] }
	define := func(v *graph.Value) int {
		slots[v] = len(lastUse)
		lastUse = append(lastUse, nil)
		return slots[v]
	}
	for _, param := range g.Params {
		define(param)
	}
	for _, s := range graph.Each(ctx, p.steps) {
		s.args = list.Map(s.inputs, slotOf)
		s.results = list.Map(s.outputs, define)
		for _, slot := range slices.Concat(s.args, s.results) {
			lastUse[slot] = s
		}
	}
	p.slots, p.results = len(lastUse), list.Map(g.Results, slotOf)
	for _, slot := range p.results {
		lastUse[slot] = nil
	}
	for slot, s := range lastUse {
		owned := slot >= len(g.Params) || p.consumed[slot]
		if s != nil && owned {
			s.dead = append(s.dead, slot)
		}
	}
}
