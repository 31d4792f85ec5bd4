package client

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// kernelForward returns the Forward of an op that has a Kernel, which adds the one node that calls it.
func (c *Client) kernelForward(name string, o Op) func(args []any) ([]*Array, error) {
	return func(args []any) (results []*Array, err error) {
		defer c.finish(name, &err)
		arrays := appendArrays(nil, args)
		args = substitute(args, abstracts(list.Map(arrays, (*Array).Type), nil)) // The node must keep no array alive.
		types, err := o.resultTypes(args)
		if err != nil {
			return nil, err
		}
		run := func(ctx context.Context, results, tensors []*tensor.Tensor) error {
			return o.Kernel(ctx, results, substitute(args, tensors))
		}
		return c.stage(context.Background(), name, arrays, func(t *trace) []*graph.Value {
			return t.Apply(op.NewGoKernel(name, types, run), t.values(arrays)...)
		}), nil
	}
}

func (o Op) resultTypes(args []any) ([]tensor.Type, error) {
	if o.Results == nil {
		arrays := appendArrays(nil, args)
		if len(arrays) == 0 {
			return nil, errors.New("the op needs a tensor among its arguments, since its result is like the first")
		}
		return []tensor.Type{arrays[0].typ}, nil
	}
	types, err := o.Results(args)
	if err != nil {
		return nil, err
	}
	if len(types) == 0 {
		return nil, errors.New("its Results gives no type")
	}
	for i, t := range types {
		if err := t.Shape.Check(); err != nil {
			return nil, fmt.Errorf("result %d: %w", i, err)
		}
	}
	own := func(t tensor.Type) tensor.Type { return tensor.Type{DType: t.DType, Shape: slices.Clone(t.Shape)} }
	return list.Map(types, own), nil
}
