package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/indexed"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// hasIndexCheckKernel leaves out U64, which no signed dtype holds.
func hasIndexCheckKernel(n *graph.Node) bool {
	return n.Results[0].DType == tensor.I32 && n.Args[0].DType != tensor.U64
}

func lowerIndexCheck(c *compiler, n *graph.Node, args []*value) []*value {
	d := tensor.I32
	if given := args[0].DType; given == tensor.U32 || given == tensor.I64 {
		d = tensor.I64
	}
	s := &indexCheckStep{check: n, indices: c.dense(c.cast(args[0], d))}
	s.resolved = c.result(tensor.I32, s.indices.Shape, nil)
	c.emit(s)
	return []*value{s.resolved}
}

type indexCheckStep struct {
	check             *graph.Node
	resolved, indices *value
}

func (s *indexCheckStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.indices), writes: slots(s.resolved)}
}

func (s *indexCheckStep) run(ctx context.Context, env device.Env, f frame) error {
	return checkIndices(ctx, env, s.check, f.tensor(s.resolved), f.tensor(s.indices))
}

// checkIndices runs an [op.CheckIndex] from I32 or I64 to I32. The reference kernel words its error.
func checkIndices(ctx context.Context, env device.Env, check *graph.Node, resolved, indices *tensor.Tensor) error {
	o, into := check.Op.(op.CheckIndex), tensor.Data[int32](resolved)
	var inRange bool
	if indices.DType() == tensor.I32 {
		inRange = indexed.Resolve(env, into, tensor.Data[int32](indices), o.Size, o.FromEnd)
	} else {
		inRange = indexed.Resolve(env, into, tensor.Data[int64](indices), o.Size, o.FromEnd)
	}
	if inRange {
		return ctx.Err() // Cancelled threads leave some unresolved.
	}
	return eval.Node(ctx, env, check, []*tensor.Tensor{resolved}, []*tensor.Tensor{indices})
}
