package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// Steer returns its arguments, and holds what a module says to Shardy's propagation: that several tensors form a
// sharding group, that splits must not cross here, or that they must wait for their priority.
type Steer struct {
	NoForward, NoBackward bool
	// Priorities, unless nil, has one for each axis.
	Priorities []int
}

func (Steer) Name() string                                      { return "steer" }
func (Steer) Infer(args []tensor.Type) ([]tensor.Type, error)   { return args, nil }
func (Steer) Gradient(_ *graph.Node, dy []*value) []*value      { return dy }
func (Steer) Simplify(_ *graph.Builder, args []*value) []*value { return args }

func (Steer) BatchNode(_ graph.Batch, _ *graph.Node, args []*value) []*value { return args }

func (o Steer) LastPriority() int { return slices.Max(append([]int{0}, o.Priorities...)) }

func (o Steer) Passes(axis, priority int) (forward, backward bool) {
	isDue := o.Priorities == nil || o.Priorities[axis] <= priority
	return isDue && !o.NoForward, isDue && !o.NoBackward
}
