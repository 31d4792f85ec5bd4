package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/indexed"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// gather is this device's [op.Gather].
type gather struct{ indexing }

func (gather) Name() string { return "gather" }

func (o gather) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return op.Gather{Indexing: o.Indexing}.Infer(args)
}

func lowerGather(c *compiler, n *graph.Node, args []*value) []*value {
	table, t := c.dense(args[0]), n.Results[0].Type
	s := &gatherStep{table: table, lookup: c.lookup(n.Op.(gather).indexing, table.Shape, t.Shape, args[1])}
	s.layout.Streamed = c.streams(n.Results[0])
	s.picked = c.result(t.DType, t.Shape, s.order)
	c.emit(s)
	return []*value{s.picked}
}

type gatherStep struct {
	lookup
	picked, table *value
}

func (s *gatherStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.table, s.indices), writes: slots(s.picked)}
}

func (s *gatherStep) run(ctx context.Context, env device.Env, f frame) error {
	indices, err := s.resolve(ctx, env, f)
	if err != nil {
		return err
	}
	return gathers[s.table.DType.Size()](ctx, env, &s.layout, f, s.picked, s.table, indices)
}

// An indexedKernel is a kernel of package indexed, from one row-major value to another.
type indexedKernel func(
	ctx context.Context, t workers.Threads, l *indexed.Layout, f frame, to, from *value, indices []int32,
) error

// gathers is indexed by the size of an element, in bytes.
var gathers = [...]indexedKernel{
	1: onValues(indexed.Gather[uint8]), 2: onValues(indexed.Gather[uint16]),
	4: onValues(indexed.Gather[uint32]), 8: onValues(indexed.Gather[uint64]),
}

func onValues[T tensor.Element](
	move func(ctx context.Context, t workers.Threads, l *indexed.Layout, to, from []T, indices []int32) error,
) indexedKernel {
	return func(
		ctx context.Context, t workers.Threads, l *indexed.Layout, f frame, to, from *value, indices []int32,
	) error {
		return move(ctx, t, l, elements[T](f, to), elements[T](f, from), indices)
	}
}
