package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/rewrite"
	"github.com/tlua/tlua/runtime/tensor"
)

// An epilogue is work that a matmul does as it writes its result, which saves a pass over memory and a buffer.
// Each is an op of this device alone, and a rule that puts it in place of the ops that it stands for.

// fuseEpilogues rewrites a·b + c·d + e·f, the gradient of any value that feeds three matmuls, as
// matmul_add(e, f, matmul_add(c, d, a·b)).
func fuseEpilogues(ctx context.Context, g *graph.Graph) *graph.Graph {
	order := map[*graph.Value]int{}
	matmuls := 0
	for i, n := range graph.Each(ctx, g.Nodes) {
		if rewrite.Is[op.Dot](n.Op) {
			matmuls++
		}
		if matmuls > 0 && len(n.Results) > 0 {
			order[n.Results[0]] = i
		}
	}
	if matmuls < 2 {
		return g
	}
	return rewrite.Graph(ctx, g, sumOfMatmuls(order))
}

// sumOfMatmuls has the later of two matmuls add to the earlier, if their sum is the only reader of both.
// Order gives the place of each value in the old graph.
func sumOfMatmuls(order map[*graph.Value]int) rewrite.Rule {
	term := rewrite.Pattern{
		Op:      func(o graph.Op) bool { return rewrite.Is[op.Dot](o) || rewrite.Is[matmulAdd](o) },
		SoleUse: true,
	}
	return rewrite.Rule{
		Pattern: rewrite.Pattern{Op: rewrite.Named("add"), Args: []rewrite.Pattern{term, term}},
		Replace: func(m *rewrite.Match) []*graph.Value {
			earlier, later := m.Args[0], m.Args[1]
			if order[m.Node.Args[0]] > order[m.Node.Args[1]] {
				earlier, later = later, earlier
			}
			dot, isDot := later.Node.Op.(op.Dot)
			if !isDot || !earlier.Equal(later.Type) || !isOneGemm(earlier.Node) || !isOneGemm(later.Node) {
				return nil
			}
			return m.Apply(matmulAdd{dot}, later.Node.Args[0], later.Node.Args[1], earlier)
		},
	}
}

// isOneGemm reports whether a single call of the matrix kernel writes the node's result, in its final dtype.
func isOneGemm(n *graph.Node) bool {
	dot, isDot := n.Op.(op.Dot)
	if !isDot {
		return true // A matmulAdd was made of two such nodes.
	}
	hasElements := !slices.ContainsFunc(n.Args, isEmpty)
	batch := list.Pick(n.Args[0].Shape, dot.Batch[0]).Size()
	isSum := len(dot.Contract[0]) > 0 && n.Results[0].Shape.Size() > 1 // Others are loops.
	return hasElements && batch == 1 && isSum && dot.DType == productDType(n.Args[0].DType, dot.DType)
}

// matmulAdd is a·b + sum. It works in place on sum, which is a matmul's result that has no other reader.
type matmulAdd struct{ dot op.Dot }

func (matmulAdd) Name() string                                    { return "matmul_add" }
func (matmulAdd) Infer(args []tensor.Type) ([]tensor.Type, error) { return args[2:], nil }

func lowerMatmulAdd(c *compiler, n *graph.Node, args []*value) []*value {
	sum := args[2]
	return []*value{c.matmul(n.Op.(matmulAdd).dot, args[0], args[1], matmulResult{addTo: sum})}
}
