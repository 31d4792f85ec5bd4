package tlua_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"sync"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	rt, err := tlua.New(tlua.WithBackend("h100_8"), tlua.WithSandbox(), tlua.WithMemoryLimit(1<<30))
	check(err)
	defer func() { check(rt.Close()) }()

	w, err := tensor.FromSlice([]float32{1, 2, 3, 4}, 2, 2)
	check(err)
	check(rt.Set("w", w))
	_, err = rt.Run(ctx, "model.lua", "predict = tl.jit(function(x) return x:matmul(w):relu() end)")
	check(err)

	x, err := tensor.FromSlice([]float32{1, 1}, 1, 2)
	check(err)
	results, err := rt.Call(ctx, "predict", x)
	check(err)
	fmt.Println(tensor.ToSlice[float32](results[0].(*tensor.Tensor)))
	// Output: [4 6] <nil>
}

func ExampleRuntime_Set() {
	rt, err := tlua.New()
	check(err)
	defer func() { check(rt.Close()) }()

	check(rt.Set("batch", func(ctx context.Context, index int) ([]float64, error) {
		if index > 1 {
			return nil, fmt.Errorf("number %d: %w", index, fs.ErrNotExist)
		}
		return []float64{1, 2, 3}, ctx.Err()
	}))
	_, err = rt.Run(context.Background(), "train.lua", "for i = 1, 2 do\n print(tl.tensor(batch(i)):sum():item())\nend")
	if failure, ok := errors.AsType[*tlua.Error](err); ok {
		fmt.Println(failure.Line, errors.Is(err, fs.ErrNotExist), err)
	}
	// Output:
	// 6
	// 2 true train.lua:2: batch: number 2: file does not exist
}

func ExampleRuntime_Compile() {
	ctx := context.Background()
	rt, err := tlua.New()
	check(err)
	_, err = rt.Run(ctx, "model.lua", "function norm(x) return (x * x):sum():sqrt() end")
	check(err)
	norm, err := rt.Compile(ctx, "norm", tensor.New(tensor.Type{DType: tensor.F32, Shape: tensor.Shape{2}}))
	check(err)
	check(rt.Close())

	lengths := make([]*tensor.Tensor, 2)
	var callers sync.WaitGroup
	for i, values := range [][]float32{{3, 4}, {5, 12}} {
		callers.Go(func() {
			x, err := tensor.FromSlice(values)
			check(err)
			results, err := norm.Call(ctx, x)
			check(err)
			lengths[i] = results[0]
		})
	}
	callers.Wait()
	fmt.Println(lengths)
	// Output: [5 13]
}

func ExampleNewPool() {
	ctx := context.Background()
	pool, err := tlua.NewPool(4, func(rt *tlua.Runtime) error {
		_, err := rt.Run(ctx, "model.lua", "function mean(values) return tl.tensor(values):mean():item() end")
		return err
	}, tlua.WithSandbox())
	check(err)
	defer func() { check(pool.Close()) }()

	fmt.Println(pool.Call(ctx, "mean", []int{1, 2, 6}))
	// Output: [3] <nil>
}

func ExampleWithOps() {
	rt, err := tlua.New(tlua.WithOps(func(c *client.Client) error {
		return c.DefineOp("snap", client.Op{
			Forward: func(args []any) ([]*client.Array, error) {
				return c.Call(context.Background(), "round", args...)
			},
			// The gradient passes straight through.
			Gradient: func(dy, _ []*client.Array, _ []any) ([]*client.Array, error) { return dy, nil },
			Factors:  "... -> ...",
		})
	}))
	check(err)
	defer func() { check(rt.Close()) }()

	fmt.Println(rt.Run(context.Background(), "snap.lua", `
		return tl.value_and_grad(function(x) return (tl.op("snap")(x) * 3):sum() end)(tl.tensor { 0.4, 1.7 })`))
	// Output: [6 {3, 3}] <nil>
}
