package cpu

import (
	"cmp"
	"context"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/indexed"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/rewrite"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// scatterSet is this device's op.ScatterSet.
type scatterSet struct{ indexing }

func (scatterSet) Name() string                                    { return "scatter_set" }
func (scatterSet) Infer(args []tensor.Type) ([]tensor.Type, error) { return args[2:], nil }

// scatterAdd is this device's op.ScatterAdd. It adds to a table, if it has one as a third argument, and else to zeros.
type scatterAdd struct {
	indexing
	shape tensor.Shape
}

func (scatterAdd) Name() string { return "scatter_add" }

func (o scatterAdd) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return []tensor.Type{{DType: args[0].DType, Shape: o.shape}}, nil
}

// sumWithScatter rewrites table + scatter_add(updates, indices) as scatter_add(updates, indices, table).
//
// A loop that reads one row of a table in each iteration has a gradient that adds a scatter to a running total.
// Made as a whole table of mostly zeros, that would take time quadratic in the rows.
var sumWithScatter = rewrite.Rule{
	Pattern: rewrite.Pattern{
		Op: rewrite.Named("add"),
		Args: []rewrite.Pattern{
			{Name: "table"},
			{Name: "scatter", Op: rewrite.Is[scatterAdd], Args: []rewrite.Pattern{{}, {}}, SoleUse: true},
		},
		Commutes: true,
	},
	Replace: func(m *rewrite.Match) []*graph.Value {
		table, scatter := m.Value("table"), m.Value("scatter")
		if table.DType != table.DType.Accumulator() || !table.Equal(scatter.Type) {
			return nil
		}
		n := scatter.Node
		return m.Apply(n.Op, n.Args[0], n.Args[1], table)
	},
}

// setters is indexed by the size of an element, in bytes.
var setters = [...]indexedKernel{
	1: onValues(indexed.Set[uint8]), 2: onValues(indexed.Set[uint16]),
	4: onValues(indexed.Set[uint32]), 8: onValues(indexed.Set[uint64]),
}

// adders has the dtypes that are their own accumulator. Unsigned integers add as signed ones do.
var adders = map[tensor.DType]indexedKernel{
	tensor.F32: onValues(indexed.Float32s.Add), tensor.F64: onValues(indexed.Float64s.Add),
	tensor.I32: onValues(indexed.Int32s.Add), tensor.U32: onValues(indexed.Int32s.Add),
	tensor.I64: onValues(indexed.Int64s.Add), tensor.U64: onValues(indexed.Int64s.Add),
}

func lowerScatterSet(c *compiler, n *graph.Node, args []*value) []*value {
	store := setters[args[0].DType.Size()]
	return []*value{c.scatter(store, n.Op.(scatterSet).indexing, args[2].Shape, args[0], args[1], args[2])}
}

func lowerScatterAdd(c *compiler, n *graph.Node, args []*value) []*value {
	o, d := n.Op.(scatterAdd), args[0].DType.Accumulator()
	var table *value
	if len(args) > 2 {
		table = args[2]
	}
	return c.narrowed(n, c.scatter(adders[d], o.indexing, o.shape, c.cast(args[0], d), args[1], table))
}

// scatter starts from zeros if the table is nil.
func (c *compiler) scatter(store indexedKernel, x indexing, shape tensor.Shape, updates, indices, table *value) *value {
	s := &scatterStep{store: store, lookup: c.lookup(x, shape, updates.Shape, indices)}
	s.updates = c.dense(c.stored(updates).permuted(s.order))
	if table != nil {
		s.table = c.whole(table)
	}
	s.out = c.result(updates.DType, shape, nil)
	if isSmallUpdate := table != nil && 4*updates.Shape.Size() <= shape.Size(); isSmallUpdate {
		c.emit(smallScatterStep{s})
	} else {
		c.emit(s)
	}
	return s.out
}

// scatterStep stores or adds updates: in zeros if there is no table, in the table itself if out has taken over its
// memory, and else in a copy of it.
type scatterStep struct {
	lookup
	store               indexedKernel
	out, table, updates *value
}

func (s *scatterStep) buffers() bufferUse {
	if s.table == nil {
		return bufferUse{reads: slots(s.updates, s.indices), writes: slots(s.out)}
	}
	return bufferUse{
		reads:      slots(s.table, s.updates, s.indices),
		writes:     slots(s.out),
		overwrites: [][]int{slots(s.table)},
	}
}

func (s *scatterStep) run(ctx context.Context, env device.Env, f frame) error {
	indices, err := s.resolve(ctx, env, f)
	if err != nil {
		return err
	}
	if out := f[s.out.Slot]; s.table == nil {
		zero(env, out)
	} else if table := f[s.table.Slot]; table != out {
		copyAll(env, out, table)
	}
	return s.store(ctx, env, &s.layout, f, s.out, s.updates, indices)
}

func copyAll(env device.Env, dst, src *tensor.Tensor) {
	to, from := tensor.Data[byte](dst), tensor.Data[byte](src)
	split.Ranges(env, len(to), split.Tasks(env, 2*float64(len(to))), func(lo, hi int) { copy(to[lo:hi], from[lo:]) })
}

// smallScatterStep is an [update]: most of its time would go on copying its table.
type smallScatterStep struct{ *scatterStep }

func (s smallScatterStep) snapshot(ctx context.Context, env device.Env, f frame) (restore func(), err error) {
	indices, err := s.resolve(ctx, env, f)
	if err != nil {
		return nil, err
	}
	indices = slices.Clone(indices) // Their own buffer may have been recycled by the time that they are needed.
	saved := frame{f[s.table.Slot], tensor.New(s.updates.Type)}
	table, old := &value{}, &value{}
	old.Slot = 1
	size := s.table.DType.Size()
	// Only a cancellation is an error, and nothing may cancel the putting back.
	restore = func() { _ = setters[size](context.Background(), workers.Serial, &s.layout, saved, table, old, indices) }
	err = gathers[size](ctx, env, &s.layout, saved, old, table, indices)
	return restore, cmp.Or(err, ctx.Err()) // Cancelled threads skip their tasks without an error.
}
