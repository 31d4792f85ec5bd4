package exec

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// team is the devices that compute a node.
type team struct {
	mesh   *mesh.Mesh
	device string
	// replicas lists the mesh axes along which every device would compute the same.
	replicas []int
}

func teamOf(values ...*graph.Value) team {
	t := team{mesh: values[0].Attr.Mesh(), replicas: values[0].Attr.Replicas()}
	if t.mesh == nil {
		return team{device: values[0].Device}
	}
	for _, v := range values[1:] {
		if v.Attr != nil {
			t.replicas = list.Without(t.replicas, list.Without(t.replicas, v.Attr.Replicas()))
		}
	}
	return t
}

func (t team) equal(u team) bool {
	return t.mesh.Equal(u.mesh) && t.device == u.device && slices.Equal(t.replicas, u.replicas)
}

// leaders returns the first position of each set of replicas, and for each position which of those
// it follows.
func (t team) leaders() (positions, followed []int) {
	if t.mesh == nil {
		return []int{0}, []int{0}
	}
	followed = make([]int, t.mesh.Size())
	for position := range followed {
		if leader := t.mesh.Move(position, t.replicas, 0); leader < position {
			followed[position] = followed[leader]
		} else {
			followed[position], positions = len(positions), append(positions, position)
		}
	}
	return positions, followed
}

// group is the nodes of one step, and the values that cross its edge.
type group struct {
	nodes   []*graph.Node
	team    team
	in, out []*graph.Value
	made    map[*graph.Value]bool
}

func isLocal(n *graph.Node) bool {
	switch n.Op.(type) {
	case collective.Op, graph.Nested:
		return false
	}
	return true
}

// cut groups consecutive local nodes that one team computes. Each group makes its own copy of the
// cheap values that it uses, so that a device can fuse them.
func cut(g *graph.Graph) []*group {
	var groups []*group
	var open *group
	makers := map[*graph.Value]*group{}
	var add func(n *graph.Node, to *group)
	export := func(v *graph.Value) {
		if v.IsCheap() && makers[v] == nil {
			makers[v], open = &group{team: teamOf(v), made: map[*graph.Value]bool{}}, nil
			add(v.Node, makers[v])
			groups = append(groups, makers[v])
		}
		if maker := makers[v]; maker != nil && maker.made != nil {
			maker.out = append(maker.out, v)
			makers[v] = &group{}
		}
	}
	add = func(n *graph.Node, to *group) {
		for _, arg := range n.Args {
			if to.made[arg] {
				continue
			}
			if to.made[arg] = true; arg.IsCheap() {
				add(arg.Node, to)
			} else {
				export(arg)
				to.in = append(to.in, arg)
			}
		}
		to.nodes = append(to.nodes, n)
		for _, v := range n.Results {
			if to.made[v] = true; !v.IsCheap() {
				makers[v] = to
			}
		}
	}
	for _, n := range g.Nodes {
		switch {
		case !isLocal(n):
			for _, arg := range n.Args {
				export(arg)
			}
			groups, open = append(groups, &group{nodes: []*graph.Node{n}}), nil
		case !n.Results[0].IsCheap():
			if t := teamOf(slices.Concat(n.Results, n.Args)...); open == nil || !open.team.equal(t) {
				open = &group{team: t, made: map[*graph.Value]bool{}}
				groups = append(groups, open)
			}
			add(n, open)
		}
	}
	for _, v := range g.Results {
		export(v)
	}
	return groups
}

// local returns the graph that the device at a position runs for a group.
func (g *group) local(position int) *graph.Graph {
	b := graph.NewBuilder()
	params := list.Map(g.in, func(v *graph.Value) *graph.Value { return b.Param(v.Block(position), nil, "") })
	whole := &graph.Graph{Params: g.in, Nodes: g.nodes, Results: g.out}
	return b.Build(graph.Walk(whole, params, func(n *graph.Node, args []*graph.Value) []*graph.Value {
		b.Origin = n.Origin
		o, types := n.Local(position)
		results := b.Apply(o, args...)
		blocks := list.Map(n.Results, func(v *graph.Value) tensor.Type { return v.Block(position) })
		if !slices.EqualFunc(graph.Types(results), blocks, tensor.Type.Equal) {
			b.Fail("its sharding rule says that blocks %v give %v, but they give %v", types, blocks, graph.Types(results))
		}
		return results
	})...)
}

func sameGraph(a, b *graph.Graph) bool {
	return slices.EqualFunc(graph.Types(a.Params), graph.Types(b.Params), tensor.Type.Equal) &&
		slices.EqualFunc(a.Nodes, b.Nodes, func(x, y *graph.Node) bool { return reflect.DeepEqual(x.Op, y.Op) })
}

func compileStretch(ctx context.Context, g *group, backend *hardware.Backend) *step {
	last := g.nodes[len(g.nodes)-1]
	positions, followed := g.team.leaders()
	programs := make([]device.Program, len(positions))
	var previous *graph.Graph
	for i, position := range positions {
		if local := g.local(position); i > 0 && sameGraph(local, previous) {
			programs[i] = programs[i-1]
		} else {
			programs[i], previous = compileLocal(ctx, local, last.Results[0], backend), local
		}
	}
	largest := slices.MaxFunc(g.nodes, func(a, b *graph.Node) int { return cmp.Compare(a.Results[0].Bytes(), b.Results[0].Bytes()) })
	var plain device.Program
	if g.team.mesh == nil {
		plain = programs[0]
	}
	return &step{origin: largest.Origin, plain: plain, in: g.in, out: g.out, run: func(r *run, args []Blocks) ([]Blocks, error) {
		computed := make([][]*tensor.Tensor, len(positions))
		err := r.eachDevice(len(positions), func(i int) (err error) {
			computed[i], err = programs[i].Run(r.ctx, r, list.Map(args, func(b Blocks) *tensor.Tensor { return b.at(positions[i]) }))
			return err
		})
		if err != nil {
			return nil, err
		}
		results := make([]Blocks, len(g.out))
		for k := range results {
			results[k] = list.Map(followed, func(leader int) *tensor.Tensor { return computed[leader][k] })
		}
		r.hold(results...)
		return results, nil
	}}
}

// compileLocal compiles one device's graph for the device that holds v.
func compileLocal(ctx context.Context, g *graph.Graph, v *graph.Value, backend *hardware.Backend) device.Program {
	d, _ := v.On(backend)
	if slices.ContainsFunc(g.Nodes, isCustom) { // Its forward function may hold anything, loops included.
		inlined := eval.Expand(ctx, g, func(n *graph.Node) bool { return !isCustom(n) })
		return nested{Compile(ctx, pass.Run(ctx, inlined, pass.Options{}), &hardware.Backend{Device: d, Host: d})}
	}
	program, err := d.Compile(eval.Graph{Graph: g, Context: ctx})
	if err != nil {
		panic(&graph.Error{Err: fmt.Errorf("compiling for %s: %w", backend.Name, err)})
	}
	return program
}

func isCustom(n *graph.Node) bool {
	_, custom := n.Op.(op.Custom)
	return custom
}

// nested is a program of plain values that runs as one device's part of a stretch.
type nested struct{ program *Program }

func (p nested) Run(ctx context.Context, env device.Env, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	outcome, err := p.program.Run(ctx, env.(*run).machine, list.Map(args, func(x *tensor.Tensor) Blocks { return Blocks{x} }))
	return list.Map(outcome.Results, func(b Blocks) *tensor.Tensor { return b[0] }), err
}
