package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/gemm"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// hasGroupedKernel reports whether the rows fit float32, and the groups, the last argument, are int32.
func hasGroupedKernel(n *graph.Node) bool { return fitsF32(n) && n.Args[2].DType == tensor.I32 }

// groupedRows returns x, [..., k or 1, width], as one matrix.
func (c *compiler) groupedRows(x *value) matrices {
	x, last := c.dense(c.gemmOperand(x, tensor.F32)), x.Rank()-1
	return c.matrices(x, nil, list.Range(0, last), []int{last})
}

func (f frame) groupedRows(x *matrices, groups *value) gemm.Rows {
	return gemm.Rows{Matrix: matrixAt[float32](f, x, 0), Width: x.cols, Repeat: groups.Shape.Size() / x.rows}
}

func (f frame) sortedRows(groups *value, first, count int) gemm.Groups {
	return gemm.SortRows(elements[int32](f, groups)[:groups.Shape.Size()], first, count)
}

func lowerGroupedMatmul(c *compiler, n *graph.Node, args []*value) []*value {
	o := n.Op.(op.GroupedMatmul)
	s := &groupedMatmulStep{Grouping: o.Grouping, x: c.groupedRows(args[0]), groups: c.dense(args[2])}
	s.w = c.matrices(c.gemmOperand(args[1], tensor.F32), []int{0}, []int{1}, []int{2})
	if o.Transposed {
		s.w = s.w.transposed()
	}
	s.out = c.result(tensor.F32, n.Results[0].Shape, nil)
	c.emit(s)
	return c.narrowed(n, s.out)
}

type groupedMatmulStep struct {
	op.Grouping
	out, groups *value
	x, w        matrices
}

func (s *groupedMatmulStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.x.value, s.w.value, s.groups), writes: slots(s.out)}
}

func (s *groupedMatmulStep) run(_ context.Context, env device.Env, f frame) error {
	held := s.w.Shape[0]
	if held < s.Count { // The rows of the groups on other devices stay zero.
		zero(env, f[s.out.Slot])
	}
	matrixOf := func(group int) gemm.Matrix[float32] { return matrixAt[float32](f, &s.w, group) }
	groups := f.sortedRows(s.groups, s.Start, held)
	gemm.Grouped(env, f.floats(s.out), f.groupedRows(&s.x, s.groups), matrixOf, groups, s.w.cols)
	return nil
}

func lowerGroupedOuter(c *compiler, n *graph.Node, args []*value) []*value {
	s := &groupedOuterStep{op: n.Op.(op.GroupedOuter), groups: c.dense(args[2])}
	s.left, s.right = c.groupedRows(args[0]), c.groupedRows(args[1])
	s.out = c.result(tensor.F32, n.Results[0].Shape, nil)
	c.emit(s)
	return c.narrowed(n, s.out)
}

type groupedOuterStep struct {
	op          op.GroupedOuter
	out, groups *value
	left, right matrices
}

func (s *groupedOuterStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.left.value, s.right.value, s.groups), writes: slots(s.out)}
}

func (s *groupedOuterStep) run(_ context.Context, env device.Env, f frame) error {
	left, right := f.groupedRows(&s.left, s.groups), f.groupedRows(&s.right, s.groups)
	gemm.GroupedOuter(env, f.floats(s.out), left, right, f.sortedRows(s.groups, s.op.Start, s.op.Matrices))
	return nil
}
