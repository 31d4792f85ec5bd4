package op

import (
	"fmt"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

// CheckIndex fails on an index that is out of range, and makes the others count from 0.
type CheckIndex struct {
	Size    int
	FromEnd bool
}

func (CheckIndex) Name() string                                { return "check_index" }
func (CheckIndex) Rule(args []tensor.Type) graph.Rule          { return elementwiseRule(0, args) }
func (CheckIndex) Cost(_, results []tensor.Type) hardware.Cost { return elementwiseCost(results) }

func (o CheckIndex) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return elementwiseType(indexDType(o.Size), args)
}

func (o CheckIndex) Batched(graph.Batch) graph.Op { return o }

// Simplify checks indices before they are broadcast, and so checks each once.
func (o CheckIndex) Simplify(_ *graph.Builder, args []*value) []*value {
	repeat, isBroadcast := args[0].Producer().(Broadcast)
	if !isBroadcast || repeat.Shape.Size() == 0 {
		return nil
	}
	return []*value{apply(repeat, apply(o, args[0].Node.Args[0]))}
}

func (o CheckIndex) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	return mapChunks(guard, results[0], args[0], func(indices []int64) (err error) {
		for i, index := range indices {
			if uint64(index) < uint64(o.Size) {
				continue
			}
			indices[i], err = o.resolve(index, args[0].DType())
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (o CheckIndex) resolve(index int64, d tensor.DType) (int64, error) {
	size := int64(o.Size)
	switch {
	case index >= 0 && index < size:
		return index, nil
	case d.IsUnsigned():
		return 0, fmt.Errorf("index %d is out of range for an axis of size %d", uint64(index), size)
	case index < 0 && index >= -size && o.FromEnd:
		return index + size, nil
	default:
		return 0, fmt.Errorf("index %d is out of range for an axis of size %d", index, size)
	}
}

func (o CheckIndex) Expansion([]tensor.Type) graph.Composite { return formula(o.unchecked) }

func (o CheckIndex) Check() (graph.Composite, string) {
	inRange := func(indices *value) *value {
		indices = o.unchecked(indices)
		return pointwise("logical_and", pointwise("ge", indices, 0), pointwise("lt", indices, o.Size))
	}
	return formula(inRange), fmt.Sprintf("an index is out of range for an axis of size %d", o.Size)
}

// unchecked leaves an index that is out of range to the op that uses it. An export reports it apart.
func (o CheckIndex) unchecked(indices *value) *value {
	d := indexDType(o.Size)
	if indices.DType.Size() < d.Size() {
		indices = cast(indices, d)
	}
	if o.FromEnd && !indices.DType.IsUnsigned() {
		indices = where(pointwise("lt", indices, 0), add(indices, o.Size), indices)
	}
	if indices.DType != d { // So that a narrower dtype does not wrap it into range.
		indices = pointwise("minimum", indices, o.Size)
		if !indices.DType.IsUnsigned() {
			indices = pointwise("maximum", indices, -1)
		}
	}
	return cast(indices, d)
}
