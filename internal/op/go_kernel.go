package op

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// GoKernel calls a host's Go function. It is the forward function of a [Custom] op, for arguments of certain types.
type GoKernel struct {
	name    string
	results []tensor.Type
	run     KernelFunc
	// batch is in front of the axes that the function knows of, which is called for each example.
	batch graph.Batch
}

// KernelFunc fills results, which start as zeros.
type KernelFunc func(ctx context.Context, results, args []*tensor.Tensor) error

// NewGoKernel returns the op for the kernel of a custom op.
func NewGoKernel(name string, results []tensor.Type, run KernelFunc) GoKernel {
	return GoKernel{name: name, results: results, run: run}
}

// Name is not that of the custom op, which a device might take for one of ours.
func (GoKernel) Name() string { return "go_kernel" }

func (o GoKernel) String() string { return o.name }

func (o GoKernel) Infer([]tensor.Type) ([]tensor.Type, error) {
	return list.Map(o.results, func(t tensor.Type) tensor.Type {
		return tensor.Type{DType: t.DType, Shape: o.batch.Shape(t.Shape)}
	}), nil
}

func (o GoKernel) Batched(batch graph.Batch) graph.Op {
	o.batch = slices.Concat(batch, o.batch)
	return o
}

func (o GoKernel) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	for _, result := range results { // Their memory may have held another caller's values.
		clear(tensor.Data[byte](result))
	}
	for i := range tensor.Shape(o.batch).Size() {
		guard.Poll()
		example := func(x *tensor.Tensor) *tensor.Tensor {
			own := tensor.Type{DType: x.DType(), Shape: x.Shape()[len(o.batch):]}
			return x.View(own, i*own.Bytes())
		}
		if err := o.call(guard.Context(), list.Map(results, example), list.Map(args, example)); err != nil {
			return err
		}
	}
	return nil
}

func (o GoKernel) call(ctx context.Context, results, args []*tensor.Tensor) (err error) {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case error:
			err = fmt.Errorf("the kernel of %s panicked: %w", o.name, failure)
		default:
			err = fmt.Errorf("the kernel of %s panicked: %v", o.name, failure)
		}
	}()
	return o.run(ctx, results, args)
}
