package exec

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/tensor"
)

// measured is what a measured run needs to open its account.
type measured struct {
	backend *hardware.Backend
	params  []*graph.Value
}

// CompileMeasured is [Compile] for runs in which each device counts what it holds and receives. Donated
// marks the parameters that leave the account after their last use. It may be short.
func CompileMeasured(ctx context.Context, g *graph.Graph, backend *hardware.Backend, donated []bool) *Program {
	p := compiler{ctx: ctx, backend: backend, measured: true}.compile(g, donated)
	p.measured = &measured{backend, g.Params}
	return p
}

func (p *Program) measure(r *run, args []Blocks) (Outcome, error) {
	r.account = newAccount(p.measured.backend)
	args = list.Map(args, slices.Clone) // The account knows a value by its slice, and one may be passed twice.
	for i, v := range p.measured.params {
		r.account.open(args[i], v)
	}
	outcome, err := p.run(r, args)
	outcome.Counts = r.account.counts
	return outcome, err
}

// markAccumulators marks the steps that make some last results, which are running totals.
func (p *Program) markAccumulators(count int) {
	totals := p.results[len(p.results)-count:]
	for _, s := range p.steps {
		s.accumulates = slices.ContainsFunc(s.results, func(slot int) bool { return slices.Contains(totals, slot) })
	}
}

// measuredSteps makes a step of each kernel that a prediction assumes, so that the values in slots are exactly those
// that it takes to be stored.
func (c compiler) measuredSteps(g *graph.Graph) (steps []*step) {
	kernels := predict.KernelsOf(c.ctx, g)
	for _, n := range graph.Each(c.ctx, g.Nodes) {
		if kernels.Stores(n.Results[0]) {
			steps = append(steps, accounted(n, c.kernel(n, kernels), kernels.Reusable(n)))
		}
	}
	return steps
}

// fused groups a node with those that make its arguments on the fly.
func fused(n *graph.Node, kernels predict.Kernels) *segment {
	s := newSegment(placement{})
	var values []*graph.Value
	var add func(n *graph.Node)
	add = func(n *graph.Node) {
		values = append(append(values, n.Results...), n.Args...)
		for _, arg := range n.Args {
			switch {
			case s.has[arg]:
			case kernels.Stores(arg):
				s.inputs = append(s.inputs, arg)
			default:
				add(arg.Node)
			}
			s.has[arg] = true
		}
		s.nodes = append(s.nodes, n)
	}
	add(n)
	s.placement, s.outputs = placementOf(values...), n.Results
	return s
}

// kernel compiles a node as a step that reads only stored values. One that cannot fuse is handed its
// views as tensors, which a device would read where they lie, and so are on no account.
func (c compiler) kernel(n *graph.Node, kernels predict.Kernels) *step {
	whole := fused(n, kernels)
	var core *step
	switch {
	case isUserDefined(n):
		core = c.userDefined(n)
	case isLocal(n):
		return c.segment(whole)
	default:
		core = c.step(&segment{nodes: []*graph.Node{n}})
	}
	views := make([]*step, len(n.Args))
	for i, arg := range n.Args {
		if !kernels.Stores(arg) {
			views[i] = c.segment(fused(arg.Node, kernels))
		}
	}
	loop, _ := graph.LoopOf(n.Op)
	s := nodeStep(n, func(r *run, stored []Blocks) ([]Blocks, error) {
		lookup := func(v *graph.Value) Blocks { return stored[slices.Index(whole.inputs, v)] }
		args := make([]Blocks, len(views))
		for i, view := range views {
			if view == nil {
				args[i] = lookup(n.Args[i])
				continue
			}
			made, err := view.run(r, list.Map(view.inputs, lookup))
			if err != nil {
				return nil, err
			}
			args[i] = made[0]
			defer r.release(made[0])
		}
		for i := range loop.Carried { // A loop overwrites its state, so it needs its own.
			args[i] = r.account.copy(args[i], n.Results[i])
		}
		return core.run(r, args)
	})
	s.inputs = whole.inputs
	return s
}

// accounted charges for the results of a step, less the arguments whose memory it takes.
func accounted(n *graph.Node, s *step, reusable []*graph.Value) *step {
	compute := s.run
	s.run = func(r *run, args []Blocks) ([]Blocks, error) {
		for i, slot := range s.args {
			overwritten := slices.Contains(s.dead, slot) && slices.Contains(reusable, s.inputs[i])
			if overwritten && r.account.sole(args[i]) {
				r.account.close(args[i])
			}
		}
		results, err := compute(r, args)
		if err != nil || s.accumulates {
			return results, err
		}
		for i, v := range s.outputs {
			r.account.open(results[i], v)
		}
		if crossesDevices(n) {
			r.account.owners(n.Results[0])[0].Received += int64(results[0][0].Type().Bytes())
		}
		return results, nil
	}
	return s
}

func crossesDevices(n *graph.Node) bool {
	o, ok := n.Op.(graph.DeviceCopy)
	if !ok {
		return false
	}
	from, to := o.Devices()
	return from != to
}

// userDefined runs the forward function of a custom op on each device's blocks, with an account of its own.
func (c compiler) userDefined(n *graph.Node) *step {
	sets := placementOfNode(n).replicaSets()
	d, _ := n.Results[0].On(c.backend)
	inner := compiler{ctx: c.ctx, backend: only(d), measured: true}
	alone := &segment{nodes: []*graph.Node{n}, inputs: n.Args, outputs: n.Results}
	programs := list.Map(sets.leaders, func(position int) *Program {
		c.localGraph(alone, position) // It fails if the op's sharding rule is wrong.
		_, blocks := n.Local(position)
		return inner.region(spmd.Plain(c.ctx, n.Op.(graph.Composite), blocks, n.Origin), 0)
	})
	return nodeStep(n, func(r *run, args []Blocks) ([]Blocks, error) {
		computed, peaks := make([][]Blocks, len(programs)), make([]int64, len(programs))
		for set, position := range sets.leaders {
			own := &run{ctx: r.ctx, machine: r.machine, account: newAccount(nil)}
			blocks := list.Map(args, func(b Blocks) Blocks { return plain(b.at(position)) })
			results, err := programs[set].call(own, blocks)
			if err != nil {
				return nil, err
			}
			computed[set], peaks[set] = results, own.account.device(0).Peak
		}
		for position, owner := range r.account.owners(n.Results[0]) {
			owner.Peak = max(owner.Peak, owner.held+peaks[sets.setOf[position]])
		}
		results := make([]Blocks, len(n.Results))
		for i := range results {
			results[i] = sets.blocks(func(set int) *tensor.Tensor { return computed[set][i][0] })
		}
		r.hold(results...)
		return results, nil
	})
}
