package tlua_test

import (
	"context"
	"fmt"
	"math"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// An op whose kernel is Go's own Bessel function.
func ExampleWithOps_kernel() {
	bessel := client.Op{
		Kernel: func(_ context.Context, results []*tensor.Tensor, args []any) error {
			values := args[0].(*tensor.Tensor).Floats()
			for i, x := range values {
				values[i] = math.J0(x)
			}
			results[0].SetFloats(values)
			return nil
		},
		Factors: "... -> ...",
	}
	rt, err := tlua.New(tlua.WithOps(func(c *client.Client) error { return c.DefineOp("j0", bessel) }))
	check(err)
	fmt.Println(rt.Run(context.Background(), "j0.lua", `return tl.op("j0")(tl.tensor { 0, 1 }):gt(0.9)`))
	check(rt.Close())
	// Output: [{true, false}] <nil>
}
