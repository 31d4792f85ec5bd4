package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// isSmallUpdate reports whether a scatter's time would mostly go on copying its table.
func isSmallUpdate(n *graph.Node) bool { return 4*n.Args[0].Shape.Size() <= n.Args[2].Shape.Size() }

func lowerScatterSet(c *compiler, n *graph.Node, args []*value) []*value {
	s := c.newScatterSet(n.Op.(op.ScatterSet).Indexing, args)
	c.emit(s)
	return []*value{s.out}
}

func (c *compiler) newScatterSet(indexing op.Indexing, args []*value) *scatterSetStep {
	s := &scatterSetStep{updates: c.dense(args[0]), table: c.whole(args[2])}
	s.Indexing, s.indices = c.withoutRepeats(indexing, args[1])
	s.out = c.result(s.table.DType, s.table.Shape, nil)
	return s
}

// scatterSetStep stores updates in a copy of a table, or in the table itself if out has taken over its memory.
type scatterSetStep struct {
	op.Indexing
	out, table, updates, indices *value
}

func (s *scatterSetStep) buffers() bufferUse {
	return bufferUse{
		reads:      slots(s.table, s.updates, s.indices),
		writes:     slots(s.out),
		overwrites: [][]int{slots(s.table)},
	}
}

func (s *scatterSetStep) run(ctx context.Context, env device.Env, f frame) error {
	out, updates := tensor.Data[byte](f[s.out.Slot]), tensor.Data[byte](f.tensor(s.updates))
	s.copyTable(env, f)
	return s.eachRun(ctx, f.tensor(s.indices), func(from, to, length int) { copy(out[to:][:length], updates[from:]) })
}

// copyTable starts the result as the table, unless it has taken over that memory.
func (s *scatterSetStep) copyTable(env device.Env, f frame) {
	if f[s.out.Slot] == f[s.table.Slot] {
		return
	}
	out, table := tensor.Data[byte](f[s.out.Slot]), tensor.Data[byte](f[s.table.Slot])
	tasks := split.Tasks(env, 2*float64(len(table)))
	split.Ranges(env, len(table), tasks, func(lo, hi int) { copy(out[lo:hi], table[lo:]) })
}

// eachRun visits the runs of bytes that go from the updates to the table.
func (s *scatterSetStep) eachRun(ctx context.Context, indices *tensor.Tensor, visit func(from, to, length int)) error {
	size := s.table.DType.Size()
	return limit.Run(ctx, nil, func(guard *limit.Guard) error {
		s.Runs(guard, s.table.Shape, indices, func(from, to, n int) { visit(from*size, to*size, n*size) })
		return nil
	})
}

func (s *scatterSetStep) snapshot(ctx context.Context, f frame) (restore func(), err error) {
	table, old := tensor.Data[byte](f[s.table.Slot]), make([]byte, s.updates.Bytes())
	indices := tensor.New(s.indices.Type) // Their own buffer may have been recycled by the time that they are needed.
	copy(tensor.Data[byte](indices), tensor.Data[byte](f.tensor(s.indices)))
	err = s.eachRun(ctx, indices, func(from, to, length int) { copy(old[from:][:length], table[to:]) })
	putBack := func(from, to, length int) { copy(table[to:][:length], old[from:]) }
	// Only a cancellation is an error, and nothing may cancel the putting back.
	return func() { _ = s.eachRun(context.Background(), indices, putBack) }, err
}
