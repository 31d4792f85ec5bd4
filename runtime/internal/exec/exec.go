// Package exec runs a partitioned graph on per-device buffers. It cuts the graph into stretches
// that devices compute alone, and does the collectives and the control flow between them itself.
// A device is handed its own blocks and nothing else.
package exec

import (
	"cmp"
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/tensor"
)

// Program is a compiled graph. It is safe for concurrent use.
type Program struct {
	// SetAside is what the caller takes from its memory limit for each run. A run asks for any more.
	SetAside int64

	steps []*step
	// Values live in numbered slots, the parameters first.
	slots   int
	results []int
	// consumed marks the parameters that it releases.
	consumed []bool
	// copied holds those results of a measured region that its caller must get a copy of.
	copied []*graph.Value
	// measures is nil, except in the outermost program of a measured run.
	measures *measures
	// simple says that the whole program is one step on one device, as most eager calls are.
	simple bool
}

// step is a stretch of local nodes, a collective, or a loop or branch.
type step struct {
	// run returns results that it has added a reference to.
	run    func(r *run, args []Blocks) ([]Blocks, error)
	origin graph.Origin
	// plain, unless nil, is the one program of a stretch that is on no mesh.
	plain device.Program

	in, out []*graph.Value
	// args, results and dead are slots. The dead ones are not read after this step.
	args, results, dead []int
	// inPlace says that a device would write its result over a running total.
	inPlace bool
}

// Compile prepares a partitioned and placed graph. It fails as [graph.Builder.Fail] does.
func Compile(ctx context.Context, g *graph.Graph, backend *hardware.Backend) *Program {
	return compiler{ctx: ctx, backend: backend}.compile(g, nil)
}

// compiler makes the programs of a graph and of those inside it.
type compiler struct {
	ctx     context.Context
	backend *hardware.Backend
	// measured programs run one kernel in each step, and keep an account.
	measured bool
}

// compile makes a program that takes over its caller's reference to each parameter that is marked consumed.
func (c compiler) compile(g *graph.Graph, consumed []bool) *Program {
	p := &Program{consumed: append(slices.Clone(consumed), make([]bool, len(g.Params)-len(consumed))...)}
	if c.measured {
		p.steps = c.kernels(g)
	} else {
		p.steps = list.Map(cut(g), c.step)
	}
	p.assignSlots(g)
	p.simple = len(p.steps) == 1 && p.steps[0].plain != nil && slices.Equal(p.steps[0].results, p.results)
	return p
}

// region compiles a graph inside another, which consumes some first parameters.
func (c compiler) region(g *graph.Graph, consumed int) *Program {
	p := c.compile(g, slices.Repeat([]bool{true}, consumed))
	if c.measured {
		p.copied = make([]*graph.Value, len(g.Results))
		for i, slot := range p.results {
			if slot >= consumed && slot < len(g.Params) || slices.Contains(p.results[:i], slot) {
				p.copied[i] = g.Results[i]
			}
		}
	}
	return p
}

func (c compiler) step(g *group) *step {
	switch o := g.nodes[0].Op.(type) {
	case collective.Op:
		return compileCollective(c.ctx, g.nodes[0], o, c.backend)
	case pipeline.Op:
		return c.pipeline(g.nodes[0], o)
	case op.Cond, op.While, op.Scan:
		return c.control(g.nodes[0])
	default:
		return compileStretch(c.ctx, g, c.backend)
	}
}

func nodeStep(n *graph.Node, run func(r *run, args []Blocks) ([]Blocks, error)) *step {
	return &step{run: run, origin: n.Origin, in: n.Args, out: n.Results}
}

func (p *Program) assignSlots(g *graph.Graph) {
	slots, lastUse := map[*graph.Value]int{}, []*step(nil)
	define := func(v *graph.Value) int {
		slots[v], lastUse = len(lastUse), append(lastUse, nil)
		return slots[v]
	}
	slotOf := func(v *graph.Value) int { return slots[v] }
	list.Map(g.Params, define)
	for _, s := range p.steps {
		s.args, s.results = list.Map(s.in, slotOf), list.Map(s.out, define)
		for _, slot := range slices.Concat(s.args, s.results) {
			lastUse[slot] = s
		}
	}
	p.slots, p.results = len(lastUse), list.Map(g.Results, slotOf)
	for _, slot := range p.results {
		lastUse[slot] = nil
	}
	for slot, s := range lastUse {
		if s != nil && (slot >= len(g.Params) || p.consumed[slot]) {
			s.dead = append(s.dead, slot)
		}
	}
}

// Outcome is what a run gives.
type Outcome struct {
	Results []Blocks
	// Exclusive, unless nil, marks each result whose memory nothing else refers to, so that it can be donated.
	Exclusive []bool
	// Borrowed, unless nil, marks each argument whose memory a result now shares.
	Borrowed []bool
	// Counts is what each device counted, by its id, if the program is measured.
	Counts map[int]*Count
}

// Run computes the results. It leaves the arguments as they were.
func (p *Program) Run(ctx context.Context, m *Machine, args []Blocks) (Outcome, error) {
	if p.measures != nil {
		return p.measure(&run{ctx: ctx, machine: m, account: newAccount(p.measures.backend)}, args)
	}
	return p.run(&run{ctx: ctx, machine: m}, args)
}

func (p *Program) run(r *run, args []Blocks) (Outcome, error) {
	r.excess.Store(-p.SetAside)
	var results []Blocks
	var err error
	if p.simple {
		results, err = p.steps[0].runPlain(r, args)
	} else {
		results, err = p.call(r, args)
	}
	outcome := Outcome{Results: results, Borrowed: r.borrowed(args, results)}
	if r.references != nil {
		outcome.Exclusive = list.Map(results, r.exclusive)
	}
	return outcome, err
}

// runPlain is call for a simple program, without the slots.
func (s *step) runPlain(r *run, args []Blocks) (results []Blocks, err error) {
	defer s.blame(&err)
	computed, err := s.plain.Run(r.ctx, r, list.Map(s.args, func(slot int) *tensor.Tensor { return args[slot][0] }))
	if err = cmp.Or(err, r.ctx.Err()); err != nil {
		return nil, err
	}
	if len(computed) == 1 { // Several must not share a slice, or each would keep the others alive.
		results = []Blocks{computed}
	} else {
		results = list.Map(computed, func(x *tensor.Tensor) Blocks { return Blocks{x} })
	}
	r.hold(results...)
	return results, nil
}

// call runs the steps on arguments that the caller holds or hands over, and returns results that it must release.
func (p *Program) call(r *run, args []Blocks) ([]Blocks, error) {
	slots := append(make([]Blocks, 0, p.slots), args...)[:p.slots]
	for _, s := range p.steps {
		results, err := r.guard(s, list.Pick(slots, s.args))
		if err == nil {
			err = r.ctx.Err()
		}
		if err != nil {
			return nil, err
		}
		for i, slot := range s.results {
			slots[slot] = results[i]
		}
		for _, slot := range s.dead {
			r.release(slots[slot])
			slots[slot] = nil
		}
	}
	results := list.Pick(slots, p.results)
	for i, v := range p.copied {
		if v != nil {
			results[i] = r.account.copy(results[i], v)
		}
	}
	r.hold(results...)
	for slot, consumed := range p.consumed {
		if consumed {
			r.release(slots[slot])
		}
	}
	r.release(slots[len(args):]...)
	return results, nil
}
