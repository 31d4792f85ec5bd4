package cpu

import (
	"context"

	"github.com/tlua/tlua/devices/cpu/internal/gemm"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/linalg"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

func lowerMatrixOp(c *compiler, n *graph.Node, args []*value) []*value {
	o, a := n.Op.(op.MatrixOp), args[0]
	s := &linalgStep{
		op: o, origin: n.Origin, kernels: gemm.LinalgKernels(),
		args:  list.Map(args, c.dense),
		count: a.Shape[:a.Rank()-2].Size(),
		flops: o.Cost(graph.Types(n.Args), nil).Flops,
	}
	for _, result := range n.Results {
		s.results = append(s.results, c.result(result.DType, result.Shape, nil))
		s.isRead = append(s.isRead, c.uses[result] > 0)
	}
	c.emit(s)
	return s.results
}

// linalgStep runs a matrix routine on the device's kernels.
type linalgStep struct {
	op            op.MatrixOp
	origin        graph.Origin
	kernels       *linalg.Kernels
	args, results []*value
	// isRead lets an SVD whose vectors nothing reads leave them out.
	isRead []bool
	count  int     // matrices in the batch
	flops  float64 // of them all
}

func (s *linalgStep) buffers() bufferUse {
	return bufferUse{reads: slots(s.args...), writes: slots(s.results...)}
}

func (s *linalgStep) run(ctx context.Context, env device.Env, f frame) error {
	args, results := list.Map(s.args, f.tensor), make([]*tensor.Tensor, len(s.results))
	for i, result := range s.results {
		if s.isRead[i] {
			results[i] = f.tensor(result)
		}
	}
	memory, _ := env.(limit.Memory)
	var failure split.FirstError
	evalItems := func(threads workers.Threads, first, end int) {
		failure.Note(first, limit.Run(ctx, memory, func(guard *limit.Guard) error {
			w := linalg.Open(guard, threads, s.kernels)
			defer w.Close()
			s.op.EvalItems(guard, w, results, args, first, end)
			return nil
		}))
	}
	if s.sharesEachMatrix(env.Count()) {
		evalItems(env, 0, s.count)
	} else {
		cost := split.Vector*s.flops + split.Reference*float64(s.args[0].Shape.Size())
		split.Ranges(env, s.count, split.Tasks(env, cost), func(first, end int) { evalItems(nil, first, end) })
	}
	if failure.Err != nil {
		return &graph.Error{Origin: s.origin, Err: failure.Err}
	}
	return nil
}

// sharesEachMatrix reports whether the matrices take turns on all the threads. Otherwise each has one to itself,
// which is quicker if that keeps most threads busy, since a factorisation has serial parts.
func (s *linalgStep) sharesEachMatrix(threads int) bool {
	const minFlops = 1 << 24
	return s.count == 1 || s.count < threads && s.flops/float64(s.count) >= minFlops
}
