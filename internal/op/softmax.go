package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func softmaxes() []Def {
	softmax := func(name, doc string, log bool) Def {
		return Def{
			Name:      name,
			Signature: "x, axis?",
			Doc:       doc + " along an axis, by default the last.",
			Samples:   samples{{floats(5, 7)}, {floats(5, 4), 0}},
			build: func(c *call) *value {
				x := c.float("x")
				return apply(Softmax{c.axis(x, -1), log}, x)
			},
		}
	}
	plain := softmax("softmax", "exp(x) scaled to sum to 1", false)
	logarithmic := softmax("log_softmax", "The logarithm of softmax", true)
	return []Def{plain, logarithmic}
}

// exponentials returns x less its largest element along an axis, the exp of that, and its sum.
func exponentials(x *value, axis int) (shifted, terms, total *value) {
	x, axes := widened(x), []int{axis}
	shifted = sub(x, broadcastBack(stopGradientOf(reduce(mesh.Max, x, axes)), x, axes))
	terms = exp(shifted)
	return shifted, terms, reduce(mesh.Sum, terms, axes)
}

// Softmax is the softmax along an axis or, with Log, its logarithm.
type Softmax struct {
	Axis int
	Log  bool
}

func (Softmax) Name() string                                    { return "softmax" }
func (Softmax) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }
func (Softmax) Cost(args, _ []tensor.Type) hardware.Cost        { return streamingCost(args[0], 5) }

func (o Softmax) Batched(batch graph.Batch) graph.Op {
	o.Axis = batch.Axis(o.Axis)
	return o
}

func (o Softmax) Decompose(_ *graph.Builder, args []*value) []*value {
	x, axes := args[0], []int{o.Axis}
	shifted, terms, total := exponentials(x, o.Axis)
	if o.Log {
		return []*value{cast(sub(shifted, broadcastBack(log(total), x, axes)), x.DType)}
	}
	return []*value{cast(div(terms, broadcastBack(total, x, axes)), x.DType)}
}

func (o Softmax) Gradient(n *graph.Node, dy []*value) []*value {
	d, axes := dy[0].DType, []int{o.Axis}
	y, dz := widened(n.Results[0]), widened(dy[0])
	if o.Log {
		total := broadcastBack(reduce(mesh.Sum, dz, axes), y, axes)
		return []*value{cast(sub(dz, mul(exp(y), total)), d)}
	}
	// The gradient is y·(dz - the mean of dz under the probabilities y).
	var expected *value
	if d.IsNarrowFloat() {
		// Rounded probabilities do not sum to 1: {0.999, 0.001} is {1, 0.001}. A plain sum would then give the first
		// a gradient of about 0.
		expected = apply(expectation{o.Axis}, dz, y)
	} else {
		expected = reduce(mesh.Sum, mul(dz, y), axes)
	}
	return []*value{cast(mul(y, sub(dz, broadcastBack(expected, y, axes))), d)}
}

func (o Softmax) Rule(args []tensor.Type) graph.Rule {
	r, axes := rowRule(args[0], o.Axis)
	r.Args, r.Results = [][]int{axes}, [][]int{axes}
	return r
}
