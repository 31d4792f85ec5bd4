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

// lowerScatterAdd gives each task a part of the table. Every task walks all the updates and adds
// the runs that start in its part, so each sum is taken in the order of the updates.
func lowerScatterAdd(c *compiler, n *graph.Node, args []*value) []*value {
	o, updates, indices := n.Op.(op.ScatterAdd), c.denseF32(args[0]), c.dense(args[1])
	out, count := c.result(tensor.F32, o.Shape, nil), updates.Shape.Size()
	cost := 2 * split.Memory * float64(count)
	if count < longRun*indices.Shape.Size() {
		cost = 0 // Several tasks would only repeat the walk.
	}
	addPart := func(guard *limit.Guard, f frame, lo, hi int) error {
		table, terms := floats(f, out.Operand), floats(f, updates.Operand)
		o.Runs(guard, o.Shape, asTensor(f, indices), func(from, to, n int) {
			switch sums := table[to:][:n]; {
			case to < lo || to >= hi:
			case n == 1:
				sums[0] += terms[from]
			default:
				kernel.Add(sums, sums, terms[from:])
			}
		})
		return nil
	}
	run := func(ctx context.Context, env device.Env, f frame) error {
		zero(env, f[out.Slot])
		split.Ranges(env, o.Shape.Size(), min(split.Tasks(env, cost), env.Count()), func(lo, hi int) {
			_ = limit.Run(ctx, nil, func(guard *limit.Guard) error { return addPart(guard, f, lo, hi) })
		})
		return ctx.Err() // Only that stops a part.
	}
	c.emit(step{reads: slots(updates, indices), writes: slots(out), runUntil: run})
	return []*value{c.cast(out, n.Results[0].DType)}
}
