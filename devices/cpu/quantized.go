package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/gemm"
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// quantized is a row-major matrix of package op's quantised form, or a stack of them.
type quantized struct{ codes, scales *value }

// matrix returns a whole stack as one matrix, with the panels of each after those of the one before.
func (q quantized) matrix(f frame) kernel.Quantized {
	last := q.codes.Rank() - 1
	return kernel.Quantized{
		Format: kernel.Format(q.codes.Shape[last-1]),
		Codes:  elements[uint32](f, q.codes),
		Scales: elements[uint16](f, q.scales),
		Panels: q.codes.Shape[:last-2].Size(),
		Blocks: q.codes.Shape[last-2],
	}
}

// blockedRows returns x, [..., blocks, 32], as one matrix.
func (c *compiler) blockedRows(x *value) matrices {
	x, firstCol := c.dense(c.gemmOperand(x, tensor.F32)), x.Rank()-2
	return c.matrices(x, nil, list.Range(0, firstCol), list.Range(firstCol, x.Rank()))
}

func lowerQuantize(c *compiler, n *graph.Node, args []*value) []*value {
	s := &quantizeStep{weights: c.blockedRows(args[0]).transposed()}
	s.codes = c.result(tensor.U32, n.Results[0].Shape, nil)
	s.scales = c.result(tensor.BF16, n.Results[1].Shape, nil)
	c.emit(s)
	return []*value{s.codes, s.scales}
}

type quantizeStep struct {
	quantized
	weights matrices
}

func (s *quantizeStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.weights.value), writes: slots(s.codes, s.scales)}
}

func (s *quantizeStep) run(_ context.Context, env device.Env, f frame) error {
	gemm.Quantize(env, s.matrix(f), matrixAt[float32](f, &s.weights, 0))
	return nil
}

// hasQuantizedKernel reports whether the rows fit float32, the scales are bfloat16, and any groups are int32.
func hasQuantizedKernel(n *graph.Node) bool {
	groupsFit := len(n.Args) < 4 || n.Args[3].DType == tensor.I32
	return fitsF32(n) && n.Args[2].DType == tensor.BF16 && groupsFit
}

func lowerQuantizedMatmul(c *compiler, n *graph.Node, args []*value) []*value {
	s := &quantizedMatmulStep{Grouping: n.Op.(op.QuantizedMatmul).Grouping, x: c.blockedRows(args[0])}
	s.codes, s.scales = c.dense(args[1]), c.dense(args[2])
	if len(args) > 3 {
		s.groups = c.dense(args[3])
	}
	s.out = c.result(tensor.F32, n.Results[0].Shape, nil)
	c.emit(s)
	return c.narrowed(n, s.out)
}

type quantizedMatmulStep struct {
	op.Grouping
	quantized
	x matrices
	// groups is nil for a single matrix.
	out, groups *value
}

func (s *quantizedMatmulStep) buffers() bufferUse {
	reads := slots(s.x.value, s.codes, s.scales)
	if s.groups != nil {
		reads = append(reads, s.groups.Slot)
	}
	return bufferUse{reads: reads, writes: slots(s.out)}
}

func (s *quantizedMatmulStep) run(_ context.Context, env device.Env, f frame) error {
	w := s.matrix(f)
	if s.groups == nil {
		gemm.MultiplyQuantized(env, f.floats(s.out), matrixAt[float32](f, &s.x, 0), w, s.x.rows)
		return nil
	}
	held, panels := s.codes.Shape[0], s.codes.Shape[1]
	if held < s.Count { // The rows of the groups on other devices stay zero.
		zero(env, f[s.out.Slot])
	}
	matrixOf := func(group int) kernel.Quantized { return w.Slice(group*panels, panels) }
	groups := f.sortedRows(s.groups, s.Start, held)
	gemm.GroupedQuantized(env, f.floats(s.out), f.groupedRows(&s.x, s.groups), matrixOf, groups)
	return nil
}
