package exec

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/tensor"
)

// measures is what a measured run needs to open its account.
type measures struct {
	backend *hardware.Backend
	params  []*graph.Value
}

// CompileMeasured is [Compile] for runs in which each device counts what it holds and receives. Donated
// marks the parameters that leave the account after their last use. It may be short.
func CompileMeasured(ctx context.Context, g *graph.Graph, backend *hardware.Backend, donated []bool) *Program {
	p := compiler{ctx, backend, true}.compile(g, donated)
	p.measures = &measures{backend, g.Params}
	return p
}

func (p *Program) measure(r *run, args []Blocks) (Outcome, error) {
	args = list.Map(args, slices.Clone)
	for i, v := range p.measures.params {
		r.account.open(args[i], v)
	}
	outcome, err := p.run(r, args)
	outcome.Counts = r.account.counts
	return outcome, err
}

// addsInPlace marks the steps that make some last results.
func (p *Program) addsInPlace(count int) {
	for _, s := range p.steps {
		s.inPlace = slices.ContainsFunc(p.results[len(p.results)-count:], func(slot int) bool { return slices.Contains(s.results, slot) })
	}
}

// kernels makes a step of each kernel, so that the stored values are exactly those in slots.
func (c compiler) kernels(g *graph.Graph) (steps []*step) {
	k := predict.KernelsOf(c.ctx, g)
	for _, n := range g.Nodes {
		if k.Stores(n.Results[0]) {
			steps = append(steps, accounted(n, c.kernel(n, k), k.Reusable(n)))
		}
	}
	return steps
}

// fused groups a node with those that make its arguments on the fly.
func fused(n *graph.Node, k predict.Kernels) *group {
	g := &group{out: n.Results, made: map[*graph.Value]bool{}}
	var values []*graph.Value
	var add func(n *graph.Node)
	add = func(n *graph.Node) {
		values = slices.Concat(values, n.Results, n.Args)
		for _, arg := range n.Args {
			if g.made[arg] {
				continue
			}
			if g.made[arg] = true; k.Stores(arg) {
				g.in = append(g.in, arg)
			} else {
				add(arg.Node)
			}
		}
		g.nodes = append(g.nodes, n)
	}
	add(n)
	g.team = teamOf(values...)
	return g
}

// kernel compiles a node as a step that reads only stored values. One that cannot fuse is handed its
// views as tensors, which a device would read where they lie, and so are on no account.
func (c compiler) kernel(n *graph.Node, k predict.Kernels) *step {
	whole := fused(n, k)
	var core *step
	switch {
	case isCustom(n):
		core = c.custom(n)
	case !isLocal(n):
		core = c.step(&group{nodes: []*graph.Node{n}})
	default:
		core = compileStretch(c.ctx, whole, c.backend)
		core.plain = nil
		return core
	}
	views := list.Map(n.Args, func(v *graph.Value) *step {
		if k.Stores(v) {
			return nil
		}
		return compileStretch(c.ctx, fused(v.Node, k), c.backend)
	})
	_, carried := loopOf(n)
	return &step{origin: n.Origin, in: whole.in, out: n.Results, run: func(r *run, stored []Blocks) ([]Blocks, error) {
		lookup := func(v *graph.Value) Blocks { return stored[slices.Index(whole.in, v)] }
		args := make([]Blocks, len(views))
		for i, view := range views {
			if view == nil {
				args[i] = lookup(n.Args[i])
				continue
			}
			made, err := view.run(r, list.Map(view.in, lookup))
			if err != nil {
				return nil, err
			}
			args[i] = made[0]
			defer r.release(made[0])
		}
		for i := range carried { // A loop overwrites its state, so it needs its own.
			args[i] = r.account.copy(args[i], n.Results[i])
		}
		return core.run(r, args)
	}}
}

// accounted charges for the results of a step, less the arguments whose memory it takes.
func accounted(n *graph.Node, s *step, reusable []*graph.Value) *step {
	compute := s.run
	s.run = func(r *run, args []Blocks) ([]Blocks, error) {
		for i, slot := range s.args {
			if slices.Contains(s.dead, slot) && slices.Contains(reusable, s.in[i]) && r.account.sole(args[i]) {
				r.account.close(args[i])
			}
		}
		results, err := compute(r, args)
		if err != nil || s.inPlace {
			return results, err
		}
		for i, v := range s.out {
			r.account.open(results[i], v)
		}
		if o, ok := n.Op.(op.Transfer); ok && o.From != o.To {
			r.account.owners(n.Results[0])[0].Received += int64(results[0][0].Type().Bytes())
		}
		return results, nil
	}
	return s
}

// custom runs the forward function of a custom op on each device's blocks, with an account of its own.
func (c compiler) custom(n *graph.Node) *step {
	positions, followed := teamOf(slices.Concat(n.Results, n.Args)...).leaders()
	d, _ := n.Results[0].On(c.backend)
	programs := list.Map(positions, func(position int) *Program {
		(&group{nodes: []*graph.Node{n}, in: n.Args, out: n.Results}).local(position) // It fails if the rule is wrong.
		_, blocks := n.Local(position)
		return compiler{c.ctx, &hardware.Backend{Device: d, Host: d}, true}.region(spmd.Plain(c.ctx, n.Op.(op.Custom), blocks, n.Origin), 0)
	})
	return nodeStep(n, func(r *run, args []Blocks) ([]Blocks, error) {
		runs, computed := make([]*run, len(positions)), make([][]Blocks, len(positions))
		for i, position := range positions {
			var err error
			runs[i] = &run{ctx: r.ctx, machine: r.machine, account: newAccount(nil)}
			if computed[i], err = programs[i].call(runs[i], list.Map(args, func(b Blocks) Blocks { return Blocks{b.at(position)} })); err != nil {
				return nil, err
			}
		}
		for position, owner := range r.account.owners(n.Results[0]) {
			owner.Peak = max(owner.Peak, owner.held+runs[followed[position]].account.device(0).Peak)
		}
		results := list.Map(list.Range(0, len(n.Results)), func(k int) Blocks {
			return list.Map(followed, func(leader int) *tensor.Tensor { return computed[leader][k][0] })
		})
		r.hold(results...)
		return results, nil
	})
}
