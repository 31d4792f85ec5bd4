package cpu

import (
	"context"
	"math"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func isF32(n *graph.Node) bool { return n.Args[0].DType == tensor.F32 }

// A line is the elements that go into one norm.

// lowerEuclideanNorm adds up the squares in one pass, where the op's formula takes two. A second step takes the
// roots, and goes back over the rare line whose squares were too large or too small for float32.
func lowerEuclideanNorm(c *compiler, n *graph.Node, args []*value) []*value {
	x, shape := c.stored(args[0]), n.Results[0].Shape
	s := &euclideanRootStep{x: x, axes: n.Op.(op.EuclideanNorm).Axes}
	s.kept = list.Without(list.Range(0, x.Rank()), s.axes)
	vector := x.viewed(x.Shape, x.View)
	if len(args) > 1 {
		s.origin = c.dense(args[1])
		origins := s.origin.viewed(x.Shape, s.origin.Spread(s.kept, x.Rank()))
		vector = c.elementwise(op.Pointwise("sub"), x.Type, vector, origins)
	}
	vector.uses++ // It is both factors.
	squares := c.elementwise(op.Pointwise("mul"), x.Type, vector, vector)
	s.totals = c.reduce(op.Reduce{Combiner: mesh.Sum, Axes: s.axes}, squares, shape)
	s.norms = c.result(tensor.F32, shape, nil)
	c.emit(s)
	return []*value{s.norms}
}

// euclideanRootStep makes norms of the sums of squares of x less its origin, which may be nil.
type euclideanRootStep struct {
	norms, totals, x, origin *value
	axes, kept               []int
}

func (s *euclideanRootStep) buffers() bufferUse {
	reads := slots(s.totals, s.x)
	if s.origin != nil {
		reads = append(reads, s.origin.Slot)
	}
	return bufferUse{reads: reads, writes: slots(s.norms)}
}

// leastTrustedTotal is large enough that squares which underflowed make no difference to it.
const leastTrustedTotal = 0x1p-80

func (s *euclideanRootStep) run(ctx context.Context, _ device.Env, f frame) error {
	norms, totals := f.floats(s.norms), f.floats(s.totals)
	return limit.Run(ctx, nil, func(guard *limit.Guard) error {
		for start, length := range guard.Chunks(s.norms.Shape.Size()) {
			for line := start; line < start+length; line++ {
				total := float64(totals[line])
				if total < leastTrustedTotal || total > math.MaxFloat32 {
					total = s.exactTotal(guard, f, line)
				}
				norms[line] = float32(math.Sqrt(total))
			}
		}
		return nil
	})
}

// exactTotal adds up the squares of one line in float64, which holds the square of any float32.
func (s *euclideanRootStep) exactTotal(guard *limit.Guard, f frame, line int) (total float64) {
	var origin float64
	if s.origin != nil {
		origin = float64(f.floats(s.origin)[line])
	}
	view := s.x.Permute(s.axes)
	for i := len(s.kept) - 1; i >= 0; i-- {
		size := s.x.Shape[s.kept[i]]
		view.Offset += line % size * s.x.Strides[s.kept[i]]
		line /= size
	}
	x := tensor.Data[float32](f[s.x.Slot])
	strided.Each(list.Pick(s.x.Shape, s.axes), []strided.View{view}, func(at []int) {
		guard.Work(1)
		difference := float64(x[at[0]]) - origin
		total += difference * difference
	})
	return total
}
