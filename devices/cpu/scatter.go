package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// longRun is the length from which adding a run costs more than finding it.
const longRun = 64

func lowerScatterAdd(c *compiler, n *graph.Node, args []*value) []*value {
	s := &scatterAddStep{op: n.Op.(op.ScatterAdd), updates: c.denseF32(args[0])}
	s.op.Indexing, s.indices = c.withoutRepeats(s.op.Indexing, args[1])
	s.table = c.result(tensor.F32, s.op.Shape, nil)
	c.emit(s)
	return c.narrowed(n, s.table)
}

// scatterAddStep gives each task a part of the table. Every task walks all the updates and adds
// the runs that start in its part, so each sum is taken in the order of the updates.
type scatterAddStep struct {
	op                      op.ScatterAdd
	table, updates, indices *value
}

func (s *scatterAddStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.updates, s.indices), writes: slots(s.table)}
}

func (s *scatterAddStep) run(ctx context.Context, env device.Env, f frame) error {
	tasks := 1 // With short runs, several tasks would only repeat the walk.
	if count := s.updates.Shape.Size(); count >= longRun*s.indices.Shape.Size() {
		tasks = min(split.Tasks(env, 2*split.Memory*float64(count)), env.Count())
	}
	zero(env, f[s.table.Slot])
	split.Ranges(env, s.table.Shape.Size(), tasks, func(lo, hi int) {
		_ = limit.Run(ctx, nil, func(guard *limit.Guard) error {
			s.addPart(guard, f, lo, hi)
			return nil
		})
	})
	return ctx.Err() // Only that stops a part.
}

func (s *scatterAddStep) addPart(guard *limit.Guard, f frame, lo, hi int) {
	table, updates := f.floats(s.table), f.floats(s.updates)
	s.op.Runs(guard, s.op.Shape, f.tensor(s.indices), func(from, to, n int) {
		if to < lo || to >= hi {
			return
		}
		if n == 1 {
			table[to] += updates[from]
			return
		}
		sums := table[to:][:n]
		kernel.Add(sums, sums, updates[from:])
	})
}
