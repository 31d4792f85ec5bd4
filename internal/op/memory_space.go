package op

import (
	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

// InMemory gives its argument with each device's block in the host's memory, or else in the device's own. It changes
// only a prediction.
type InMemory struct {
	Host bool
	// Already says that the argument is there from the start, as one of the program's may be.
	Already bool
}

func (InMemory) Name() string                                    { return "in_memory" }
func (InMemory) Infer(args []tensor.Type) ([]tensor.Type, error) { return args, nil }
func (InMemory) Rule(args []tensor.Type) graph.Rule              { return elementwiseRule(0, args) }
func (InMemory) Gradient(_ *graph.Node, dy []*value) []*value    { return dy }
func (o InMemory) Batched(graph.Batch) graph.Op                  { return o }
func (o InMemory) Space() (host, already bool)                   { return o.Host, o.Already }

func (o InMemory) Cost(_, _ []tensor.Type) sim.Cost {
	if o.Already {
		return sim.Cost{Class: sim.Reindexing}
	}
	return sim.Cost{Class: sim.Streaming}
}

func (InMemory) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return Reshape{}.Eval(guard, results, args)
}

func (InMemory) Expansion([]tensor.Type) graph.Composite {
	return formula(func(x *value) *value { return x })
}
