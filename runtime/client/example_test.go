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
	total := checked(c.Trace(func(args []*client.Array) ([]*client.Array, error) { return c.Call(ctx, "sum", args[0]) }, like))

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
