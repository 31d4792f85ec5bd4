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
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/tensor"
)

// segment compiles local nodes for each set of replicas. Neighbours with the same graph share a program.
func (c compiler) segment(s *segment) *step {
	sets := s.placement.replicaSets()
	programs := make([]device.Program, len(sets.leaders))
	lastResult := s.nodes[len(s.nodes)-1].Results[0]
	var previous *graph.Graph
	for set, position := range sets.leaders {
		local := c.localGraph(s, position)
		if set > 0 && sameGraph(local, previous) {
			programs[set] = programs[set-1]
		} else {
			programs[set], previous = c.onDevice(local, lastResult), local
		}
	}
	outputs := len(s.outputs)
	run := func(r *run, args []Blocks) ([]Blocks, error) {
		computed := make([][]*tensor.Tensor, len(programs))
		err := r.eachDevice(len(programs), func(set int) (err error) {
			own := list.Map(args, func(b Blocks) *tensor.Tensor { return b.at(sets.leaders[set]) })
			computed[set], err = programs[set].Run(r.ctx, r.env(set), own)
			return err
		})
		if err != nil {
			return nil, err
		}
		results := make([]Blocks, outputs)
		for i := range results {
			results[i] = sets.blocks(func(set int) *tensor.Tensor { return computed[set][i] })
		}
		r.hold(results...)
		return results, nil
	}
	// Running out of memory is blamed on the line with the largest result.
	byBytes := func(a, b *graph.Node) int { return cmp.Compare(a.Results[0].Bytes(), b.Results[0].Bytes()) }
	largest := slices.MaxFunc(s.nodes, byBytes)
	compiled := &step{
		run: run, nodes: s.nodes, origin: largest.Origin, programs: programs, inputs: s.inputs, outputs: s.outputs,
	}
	if inPlace := inPlaceProgram(programs); inPlace != nil && !c.measured {
		compiled.inPlace, compiled.run = inPlace, compiled.runInPlace
	}
	return compiled
}

// localGraph returns the graph that the device at a position runs for a segment.
func (c compiler) localGraph(s *segment, position int) *graph.Graph {
	b := graph.NewBuilder()
	defer b.Within(c.ctx)()
	params := list.Map(s.inputs, func(v *graph.Value) *graph.Value { return b.Param(v.Block(position), nil, "") })
	whole := &graph.Graph{Params: s.inputs, Nodes: s.nodes, Results: s.outputs}
	return b.Build(graph.Walk(whole, params, func(n *graph.Node, args []*graph.Value) []*graph.Value {
		b.Origin = n.Origin
		o, argBlocks := n.Local(position)
		results := b.Apply(o, args...)
		promised := list.Map(n.Results, func(v *graph.Value) tensor.Type { return v.Block(position) })
		if given := graph.Types(results); !slices.EqualFunc(given, promised, tensor.Type.Equal) {
			b.Fail("its sharding rule says that blocks %v give %v, but they give %v", argBlocks, promised, given)
		}
		return results
	})...)
}

// sameGraph compares two local graphs of one segment, whose nodes are connected alike.
func sameGraph(a, b *graph.Graph) bool {
	return slices.EqualFunc(graph.Types(a.Params), graph.Types(b.Params), tensor.Type.Equal) &&
		slices.EqualFunc(a.Nodes, b.Nodes, func(x, y *graph.Node) bool { return reflect.DeepEqual(x.Op, y.Op) })
}

// onDevice compiles one device's graph for the device that holds v.
func (c compiler) onDevice(g *graph.Graph, v *graph.Value) device.Program {
	d, _ := v.On(c.backend)
	if slices.ContainsFunc(g.Nodes, isUserDefined) { // Its forward function may hold anything, loops included.
		inlined := eval.Expand(c.ctx, g, func(n *graph.Node) bool { return !isUserDefined(n) })
		return nested{Compile(c.ctx, pass.Run(c.ctx, inlined, pass.Options{}), only(d))}
	}
	program, err := d.Compile(eval.Graph{Graph: g, Context: c.ctx})
	graph.CheckContext(c.ctx)
	if err != nil {
		panic(&graph.Error{Err: fmt.Errorf("compiling for %s: %w", c.backend.Name, err)})
	}
	return program
}

func isUserDefined(n *graph.Node) bool { return graph.Is[graph.UserDefined](n.Op) }

// only is a backend on which one device computes everything.
func only(d device.Device) *hardware.Backend { return &hardware.Backend{Device: d, Host: d} }

// nested is a program of plain values that runs as one device's part of a segment.
type nested struct{ program *Program }

func (p nested) Run(_ context.Context, env device.Env, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	outcome, err := p.program.run(inside(env), list.Map(args, plain))
	return list.Map(outcome.Results, func(b Blocks) *tensor.Tensor { return b[0] }), err
}
