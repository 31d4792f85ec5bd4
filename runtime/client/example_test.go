package client_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func checked[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleBuilder() {
	ctx := context.Background()
	c := checked(client.New(client.Options{}))
	defer c.Close()

	b := c.NewBuilder("affine")
	x := checked(b.Parameter(0, tensor.Type{DType: tensor.F32, Shape: tensor.Shape{2}}, "x", nil))
	scaled := checked(b.Call("mul", x, 10))[0]
	y := checked(b.Call("add", scaled, checked(b.Call("tensor", []int{1, 2}))[0]))[0]
	affine := checked(checked(b.Build(y)).Compile(ctx))

	fmt.Println(affine.Call(ctx, checked(tensor.FromSlice([]float32{3, 4}))))
	// Output: [{31, 42}] <nil>
}

func ExampleClient_Trace() {
	ctx := context.Background()
	c := checked(client.New(client.Options{Backend: "h100_8"}))
	defer c.Close()

	rows := checked(checked(mesh.Parse("x=8")).Spec("x"))
	like := checked(client.Abstract(tensor.Type{DType: tensor.I32, Shape: tensor.Shape{100}}, rows))
	sum := func(args []*client.Array) ([]*client.Array, error) { return c.Call(ctx, "sum", args[0]) }
	total := checked(c.Trace(sum, like))

	x := checked(c.Call(ctx, "arange", 100, map[string]any{"attr": rows}))[0]
	fmt.Println(c.Fetch(ctx, checked(total.Call(ctx, x))[0]))
	// Output: 4950 <nil>
}

func ExampleClient_Grad() {
	ctx := context.Background()
	c := checked(client.New(client.Options{}))
	defer c.Close()

	squares := func(args []*client.Array) ([]*client.Array, error) {
		return c.Call(ctx, "sum", checked(c.Call(ctx, "mul", args[0], args[0]))[0])
	}
	results, gradients, err := c.Grad(ctx, squares, checked(c.Put(checked(tensor.FromSlice([]float32{1, 2})))))
	fmt.Println(checked(c.Fetch(ctx, results[0])), checked(c.Fetch(ctx, gradients[0])), err)
	// Output: 5 {2, 4} <nil>
}

func ExampleClient_Cond() {
	ctx := context.Background()
	c := checked(client.New(client.Options{}))
	defer c.Close()

	apply := func(name string) client.Func {
		return func(args []*client.Array) ([]*client.Array, error) { return c.Call(ctx, name, args[0]) }
	}
	x := checked(c.Call(ctx, "tensor", -9))[0]
	isPositive := checked(c.Call(ctx, "gt", x, 0))[0]
	y := checked(c.Cond(ctx, isPositive, apply("sqrt"), apply("neg"), x))[0]
	fmt.Println(c.Fetch(ctx, y))
	// Output: 9 <nil>
}

func ExampleClient_While() {
	ctx := context.Background()
	c := checked(client.New(client.Options{}))
	defer c.Close()

	isSmall := func(state []*client.Array) ([]*client.Array, error) { return c.Call(ctx, "lt", state[0], 100) }
	double := func(state []*client.Array) ([]*client.Array, error) { return c.Call(ctx, "mul", state[0], 2) }
	last := checked(c.While(ctx, isSmall, double, checked(c.Call(ctx, "tensor", 1))[0]))
	fmt.Println(c.Fetch(ctx, last[0]))
	// Output: 128 <nil>
}

func ExampleClient_Scan() {
	ctx := context.Background()
	c := checked(client.New(client.Options{}))
	defer c.Close()

	// The body takes the carry and one element, and returns the next carry and what to stack.
	accumulate := func(args []*client.Array) ([]*client.Array, error) {
		sum := checked(c.Call(ctx, "add", args[0], args[1]))[0]
		return []*client.Array{sum, sum}, nil
	}
	carry, xs := checked(c.Call(ctx, "tensor", 0)), checked(c.Call(ctx, "tensor", []int{1, 2, 3}))
	results := checked(c.Scan(ctx, accumulate, carry, xs, client.ScanOptions{}))
	fmt.Println(checked(c.Fetch(ctx, results[0])), checked(c.Fetch(ctx, results[1])))
	// Output: 6 {1, 3, 6}
}

func ExampleClient_ShardMap() {
	ctx := context.Background()
	c := checked(client.New(client.Options{Backend: "h100_8"}))
	defer c.Close()

	m := checked(mesh.Parse("x=4"))
	split, replicated := checked(m.Spec("x")), checked(m.Spec("-"))
	addBlocks := func(blocks []*client.Array) ([]*client.Array, []*mesh.Attr, error) {
		sums, err := c.Call(ctx, "comm.all_reduce", blocks[0], "x")
		return sums, []*mesh.Attr{replicated}, err
	}
	x := checked(c.Call(ctx, "arange", 8))[0]
	y := checked(c.ShardMap(ctx, m, addBlocks, []*mesh.Attr{split}, x))[0]
	fmt.Println(c.Fetch(ctx, y))
	// Output: {12, 16} <nil>
}
