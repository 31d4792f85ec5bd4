package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// pseudoInverse takes singular values below rcond times the largest as zero. It is one node because
// it has a gradient where the singular vectors have none, as at the identity.
type pseudoInverse struct{ rcond float64 }

func (pseudoInverse) Name() string { return "pinv" }

func (pseudoInverse) Infer(args []tensor.Type) ([]tensor.Type, error) {
	rows, columns := rowsAndColumns(args[0])
	return oneResult(withShape(args[0], append(matrixBatch(args[0]), columns, rows)))
}

func (o pseudoInverse) Batched(graph.Batch) graph.Op { return o }

func (o pseudoInverse) Decompose(b *graph.Builder, args []*value) []*value {
	factors := b.Apply(MatrixOp("svd"), args[0])
	u, s, vt := factors[0], factors[1], factors[2]
	cutoff := alongRows(mul(reduce(mesh.Max, s, []int{s.Rank() - 1}), o.rcond), s)
	kept := and(pointwise("gt", s, 0), pointwise("ge", s, cutoff))
	return []*value{transposed(matrixProduct(mul(u, asRow(where(kept, div(1, s), 0))), vt))}
}

func (pseudoInverse) Gradient(n *graph.Node, dy []*value) []*value {
	a, p, dp := n.Args[0], n.Results[0], dy[0]
	if rows, columns := rowsAndColumns(a.Type); rows < columns {
		return []*value{transposed(tallPseudoInverseGradient(transposed(a), transposed(p), transposed(dp)))}
	}
	return []*value{tallPseudoInverseGradient(a, p, dp)}
}

func (pseudoInverse) Rule(args []tensor.Type) graph.Rule { return matrixRule(args, args) }

func (pseudoInverse) Cost(args, results []tensor.Type) hardware.Cost {
	cost := MatrixOp("svd").Cost(args, results)
	cost.Flops += 2 * matrixWork(args)
	return cost
}

// tallPseudoInverseGradient is -pᵀ·dp·pᵀ + (1 - a·p)·dpᵀ·p·pᵀ + pᵀ·p·dpᵀ·(1 - p·a), which holds
// while the rank stays the same. It is grouped so that no square of the long side is made.
func tallPseudoInverseGradient(a, p, dp *value) *value {
	g := matrixProduct(p, transposed(dp))
	outside := matrixProduct(sub(transposed(dp), matrixProduct(a, g)), matrixProduct(p, transposed(p)))
	inside := sub(sub(g, transposed(g)), matrixProduct(g, matrixProduct(p, a)))
	return add(outside, matrixProduct(transposed(p), inside))
}
