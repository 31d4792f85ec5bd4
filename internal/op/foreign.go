package op

import (
	"errors"
	"fmt"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

// The ops of this file stand for the parts of an imported program that can be priced, but not run.

// ForeignKernel is a kernel that was compiled for an accelerator. It runs on whole arguments, or inside a shard_map.
type ForeignKernel struct {
	Label   string
	Results []tensor.Type
	// Work is its cost. If that is on the matrix units, its first argument is one of the factors.
	Work sim.Cost
	// Overhead is the arithmetic that it does beyond the flops of Work, as a share of those.
	Overhead float64
	// Assumes, unless empty, says what its cost was taken to be for want of knowing.
	Assumes string
}

func (ForeignKernel) Name() string                                 { return "foreign_kernel" }
func (o ForeignKernel) Infer([]tensor.Type) ([]tensor.Type, error) { return o.Results, nil }
func (o ForeignKernel) Cost(_, _ []tensor.Type) sim.Cost           { return o.Work }
func (o ForeignKernel) WorkPerFlop() float64                       { return 1 + o.Overhead }
func (o ForeignKernel) Assumption() string                         { return o.Assumes }

func (o ForeignKernel) Eval(*limit.Guard, []*tensor.Tensor, []*tensor.Tensor) error {
	return fmt.Errorf("the kernel %s was compiled for an accelerator, so it can be simulated but not run", o.Label)
}

// StandIn passes on a value that was computed at the right cost, but not by the right formula. To run it is an error.
type StandIn struct {
	Problem string
	// Assumes is as for a [ForeignKernel].
	Assumes string
}

func (StandIn) Name() string                                    { return "stand_in" }
func (StandIn) Infer(args []tensor.Type) ([]tensor.Type, error) { return args, nil }
func (StandIn) Rule(args []tensor.Type) graph.Rule              { return elementwiseRule(0, args) }
func (StandIn) Cost(_, _ []tensor.Type) sim.Cost                { return sim.Cost{Class: sim.Reindexing} }
func (o StandIn) Assumption() string                            { return o.Assumes }
func (o StandIn) Batched(graph.Batch) graph.Op                  { return o }

func (o StandIn) Gradient(_ *graph.Node, dy []*value) []*value { return []*value{apply(o, dy[0])} }

func (o StandIn) Eval(*limit.Guard, []*tensor.Tensor, []*tensor.Tensor) error {
	return errors.New(o.Problem + ", so it can be simulated but not run")
}
