package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/rewrite"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// A loop that reads one row of a table in each iteration has a gradient that adds a scatter to a running total.
// Made as a whole table of mostly zeros, that would take time quadratic in the rows. So it is added in place.

// fuseScatterAdds rewrites table + scatter_add(updates, indices) as scatter_add_into(updates, indices, table).
func fuseScatterAdds(ctx context.Context, g *graph.Graph) *graph.Graph {
	if !slices.ContainsFunc(g.Nodes, isSparseScatterAdd) {
		return g
	}
	return rewrite.Graph(ctx, g, sumWithScatter)
}

// isSparseScatterAdd reports whether a node is an F32 scatter whose result is nearly all zeros.
func isSparseScatterAdd(n *graph.Node) bool {
	const zerosPerUpdate = 16
	o, ok := n.Op.(op.ScatterAdd)
	if !ok || n.Args[0].DType != tensor.F32 || isEmpty(n.Args[0]) {
		return false
	}
	return zerosPerUpdate*n.Args[0].Shape.Size() <= o.Shape.Size()
}

var sumWithScatter = rewrite.Rule{
	Pattern: rewrite.Pattern{
		Op:       rewrite.Named("add"),
		Args:     []rewrite.Pattern{{Name: "table"}, {Name: "scatter", Op: rewrite.Is[op.ScatterAdd], SoleUse: true}},
		Commutes: true,
	},
	Replace: func(m *rewrite.Match) []*graph.Value {
		table, scatter := m.Value("table"), m.Value("scatter")
		n := scatter.Node
		if !isSparseScatterAdd(n) || !table.Equal(scatter.Type) {
			return nil
		}
		return m.Apply(scatterAddInto{n.Op.(op.ScatterAdd).Indexing}, n.Args[0], n.Args[1], table)
	},
}

// scatterAddInto takes updates, indices and a table, as [op.ScatterSet] does.
type scatterAddInto struct{ indexing op.Indexing }

func (scatterAddInto) Name() string                                    { return "scatter_add_into" }
func (scatterAddInto) Infer(args []tensor.Type) ([]tensor.Type, error) { return args[2:], nil }

func lowerScatterAddInto(c *compiler, n *graph.Node, args []*value) []*value {
	s := &scatterAddIntoStep{c.newScatterSet(n.Op.(scatterAddInto).indexing, args)}
	c.emit(s)
	return []*value{s.out}
}

// scatterAddIntoStep touches the places that a scatterSetStep does, and so shares its buffers and its snapshot.
type scatterAddIntoStep struct{ *scatterSetStep }

// run sums the updates of each place from zero, and only then adds the old value. Added to a large one in turn,
// small updates would be rounded away.
func (s *scatterAddIntoStep) run(ctx context.Context, env device.Env, f frame) error {
	s.copyTable(env, f)
	table, updates := f.floats(s.out), f.floats(s.updates)
	memory, totals := scratch.Of[float32](len(updates)) // for each update, the value of its place
	defer memory.Release()
	return limit.Run(ctx, nil, func(guard *limit.Guard) error {
		eachRun := func(visit func(place, total, update []float32)) {
			s.Runs(guard, s.table.Shape, f.tensor(s.indices), func(from, to, n int) {
				visit(table[to:][:n], totals[from:][:n], updates[from:][:n])
			})
		}
		eachRun(func(place, total, _ []float32) { copy(total, place) })
		eachRun(func(place, _, _ []float32) { clear(place) })
		eachRun(func(place, _, update []float32) { kernel.Add(place, place, update) })
		eachRun(func(place, total, _ []float32) { kernel.Add(total, total, place) })
		eachRun(func(place, total, _ []float32) { copy(place, total) })
		return nil
	})
}
