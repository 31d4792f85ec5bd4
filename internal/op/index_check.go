package op

import (
	"fmt"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

// checkIndex fails on an index that is out of range, and makes the others count from 0.
type checkIndex struct {
	Size    int
	FromEnd bool
}

func (checkIndex) Name() string                                { return "check_index" }
func (checkIndex) Rule(args []tensor.Type) graph.Rule          { return elementwiseRule(0, args) }
func (checkIndex) Cost(_, results []tensor.Type) hardware.Cost { return elementwiseCost(results) }

func (o checkIndex) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return elementwiseType(indexDType(o.Size), args)
}

func (o checkIndex) Batched(graph.Batch) graph.Op { return o }

// Simplify checks indices before they are broadcast, and so checks each once.
func (o checkIndex) Simplify(_ *graph.Builder, args []*value) []*value {
	repeat, isBroadcast := args[0].Producer().(Broadcast)
	if !isBroadcast || repeat.Shape.Size() == 0 {
		return nil
	}
	return []*value{apply(repeat, apply(o, args[0].Node.Args[0]))}
}

func (o checkIndex) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	if o.needsNoChange(guard, args[0]) {
		strided.CopyAll(guard, results[0], args[0])
		return nil
	}
	return mapChunks(guard, results[0], args[0], func(indices []int64) (err error) {
		for i, index := range indices {
			indices[i], err = o.resolve(index, args[0].DType())
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// needsNoChange reports the usual case, of I32 indices that are in range and count from 0.
func (o checkIndex) needsNoChange(guard *limit.Guard, x *tensor.Tensor) bool {
	if x.DType() != tensor.I32 || indexDType(o.Size) != tensor.I32 {
		return false
	}
	indices, size := tensor.Data[uint32](x), uint32(o.Size) // A negative index reads as a huge one.
	for start, length := range guard.Chunks(len(indices)) {
		for _, index := range indices[start : start+length] {
			if index >= size {
				return false
			}
		}
	}
	return true
}

func (o checkIndex) resolve(index int64, d tensor.DType) (int64, error) {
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

func (o checkIndex) Expansion([]tensor.Type) graph.Composite { return formula(o.unchecked) }

func (o checkIndex) Check() (graph.Composite, string) {
	inRange := func(indices *value) *value {
		indices = o.unchecked(indices)
		return pointwise("logical_and", pointwise("ge", indices, 0), pointwise("lt", indices, o.Size))
	}
	return formula(inRange), fmt.Sprintf("an index is out of range for an axis of size %d", o.Size)
}

// unchecked leaves an index that is out of range to the op that uses it. An export reports it apart.
func (o checkIndex) unchecked(indices *value) *value {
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
