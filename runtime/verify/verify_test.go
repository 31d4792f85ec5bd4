package verify_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/verify"
)

func checked[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleSharding() {
	ctx := context.Background()
	c := checked(client.New(client.Options{}))
	defer c.Close()

	x := checked(c.Call(ctx, "tensor", []int{1, 2, 3, 4}))[0]
	largest := func(args []any) ([]*client.Array, error) { return c.Call(ctx, "max", args...) }
	apply := func(args []*client.Array) ([]*client.Array, error) { return c.Call(ctx, "largest", args[0]) }
	// The largest of each block must be combined by max, and not by the default, a sum.
	for _, reduce := range []string{"sum", "max"} {
		if err := c.DefineOp("largest", client.Op{Forward: largest, Factors: "n ->", Reduce: reduce}); err != nil {
			log.Panic(err)
		}
		fmt.Printf("%q\n", checked(verify.Sharding(ctx, c, verify.Options{}, apply, x)))
	}
	// Output:
	// "on mesh x=2, given f32[4] as [x]: result 0 has 6 at element 0, where the whole op has 4"
	// ""
}
