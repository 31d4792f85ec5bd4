package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/tensor"
)

// CrossEntropy maps logits, and labels that are in range, to losses of at least F32.
type CrossEntropy struct{}

func (CrossEntropy) Name() string                             { return "cross_entropy" }
func (CrossEntropy) Cost(args, _ []tensor.Type) hardware.Cost { return streamingCost(args[0], 4) }

func (CrossEntropy) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return oneResult(tensor.Type{DType: args[0].DType.Accumulator(), Shape: args[1].Shape})
}

func (o CrossEntropy) Batched(graph.Batch) graph.Op { return o }

func (CrossEntropy) Decompose(_ *graph.Builder, args []*value) []*value {
	labels := args[1]
	last := labels.Rank()
	shifted, _, total := exponentials(args[0], last)
	at := Indexing{Axis: last, TableAxes: append(allAxes(labels), -1), IndexAxes: allAxes(labels)}
	return []*value{sub(log(total), apply(Gather{at}, shifted, labels))}
}

func (CrossEntropy) Gradient(n *graph.Node, dy []*value) []*value {
	return []*value{apply(CrossEntropyGrad{}, n.Args[0], n.Args[1], dy[0])}
}

func (CrossEntropy) Rule(args []tensor.Type) graph.Rule {
	last := args[1].Rank()
	r, axes := rowRule(args[0], last)
	r.Args, r.Results = [][]int{axes, axes[:last]}, [][]int{axes[:last]}
	return r
}

// CrossEntropyGrad maps logits, labels and the gradient of the losses to that of the logits.
type CrossEntropyGrad struct{}

func (CrossEntropyGrad) Name() string                                    { return "cross_entropy_grad" }
func (CrossEntropyGrad) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }
func (CrossEntropyGrad) Cost(args, _ []tensor.Type) hardware.Cost        { return streamingCost(args[0], 6) }

func (o CrossEntropyGrad) Batched(graph.Batch) graph.Op { return o }

func (CrossEntropyGrad) Decompose(_ *graph.Builder, args []*value) []*value {
	logits, labels, dy := args[0], args[1], args[2]
	axes := []int{labels.Rank()}
	_, terms, total := exponentials(logits, axes[0])
	excess := sub(div(terms, broadcastBack(total, logits, axes)), oneHot(labels, logits.Shape[axes[0]]))
	return []*value{cast(mul(excess, broadcastBack(dy, logits, axes)), logits.DType)}
}

func (CrossEntropyGrad) Rule(args []tensor.Type) graph.Rule {
	r := CrossEntropy{}.Rule(args)
	logits, labels, losses := r.Args[0], r.Args[1], r.Results[0]
	r.Args, r.Results = [][]int{logits, labels, losses}, [][]int{logits}
	return r
}
