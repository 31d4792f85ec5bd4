// Package eval is the reference evaluator: it runs each node's plain kernel in turn. Faster devices
// are tested against it, and may fall back on it.
package eval

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// Device is the reference evaluator as a [device.Device].
type Device struct{}

// Compile replaces each composite by its formula.
func (Device) Compile(g device.Graph) (p device.Program, err error) {
	defer graph.Catch(&err)
	return program{Expand(g.(Graph).Graph, func(*graph.Node) bool { return false })}, nil
}

// Expand returns g with its composites decomposed, except those that keep accepts. It fails as
// [graph.Builder.Fail] does.
func Expand(g *graph.Graph, keep func(*graph.Node) bool) *graph.Graph {
	return graph.Rebuild(g, func(b *graph.Builder, n *graph.Node, args []*graph.Value) []*graph.Value {
		if composite, ok := n.Op.(graph.Composite); ok && !keep(n) {
			return b.Inline(Expand(graph.Decomposition(composite, graph.Types(args), n.Origin), keep), args)
		}
		if s, ok := n.Op.(graph.Simplifier); ok {
			if simpler := s.Simplify(b, args); simpler != nil {
				return simpler
			}
		}
		return b.Apply(n.Op, args...)
	})
}

// Node runs the reference kernel of one primitive node, into the given results. The kernel stops when the context
// ends. Its working memory counts against the limit of env, which may be nil.
func Node(ctx context.Context, env device.Env, n *graph.Node, results, args []*tensor.Tensor) error {
	primitive, ok := n.Op.(graph.Primitive)
	if !ok {
		return &graph.Error{Origin: n.Origin, Err: fmt.Errorf("%s has no kernel", n.Op.Name())}
	}
	filled := func(x *tensor.Tensor) bool { return x.Shape().Size() > 0 }
	if !slices.ContainsFunc(results, filled) && !slices.ContainsFunc(args, filled) {
		return nil // A kernel might visit each of countless empty lines.
	}
	memory, _ := env.(limit.Memory)
	err := limit.Run(ctx, memory, func(guard *limit.Guard) error { return primitive.Eval(guard, results, args) })
	if err != nil {
		return &graph.Error{Origin: n.Origin, Err: err}
	}
	return nil
}

type program struct{ graph *graph.Graph }

func (p program) Run(ctx context.Context, env device.Env, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	var err error
	uses := p.graph.Uses()
	results := graph.Walk(p.graph, args, func(n *graph.Node, args []*tensor.Tensor) []*tensor.Tensor {
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil
		}
		results := list.Map(graph.Types(n.Results), env.New)
		if err = Node(ctx, env, n, results, args); err != nil {
			return nil
		}
		for i, arg := range n.Args {
			if uses[arg]--; uses[arg] == 0 && arg.Node != nil {
				env.Free(args[i])
			}
		}
		return results
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}
