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
	"github.com/tlua/tlua/internal/rewrite"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// Device is the reference evaluator as a [device.Device].
type Device struct{}

// Compile replaces each composite by its formula.
func (Device) Compile(g device.Graph) (p device.Program, err error) {
	defer graph.Catch(&err)
	source := g.(Graph)
	return program{Expand(source.Context, source.Graph, nil)}, nil
}

// Expand returns g with its composites decomposed, except those that keep, unless nil, accepts. It fails as
// [graph.Builder.Fail] does.
func Expand(ctx context.Context, g *graph.Graph, keep func(*graph.Node) bool) *graph.Graph {
	decompose := rewrite.Rule{
		Pattern: rewrite.Pattern{Op: rewrite.Is[graph.Composite]},
		Replace: func(m *rewrite.Match) []*graph.Value {
			if keep != nil && keep(m.Node) {
				return nil
			}
			formula := graph.Decomposition(m.Node.Op.(graph.Composite), graph.Types(m.Args), m.Node.Origin)
			return m.Inline(Expand(ctx, formula, keep), m.Args)
		},
	}
	return rewrite.Graph(ctx, g, decompose, rewrite.Simplifiers())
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

func (p program) Run(ctx context.Context, env device.Env, args []*tensor.Tensor) (_ []*tensor.Tensor, err error) {
	defer graph.Catch(&err)
	uses := p.graph.Uses(ctx)
	return graph.Walk(p.graph, args, func(n *graph.Node, args []*tensor.Tensor) []*tensor.Tensor {
		graph.CheckContext(ctx)
		results := list.Map(graph.Types(n.Results), env.New)
		if err := Node(ctx, env, n, results, args); err != nil {
			panic(err) // It is a *graph.Error.
		}
		for i, arg := range n.Args {
			uses[arg]--
			if uses[arg] == 0 && arg.Node != nil {
				env.Free(args[i])
			}
		}
		return results
	}), nil
}
