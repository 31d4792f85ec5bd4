package tlua_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/eval"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// multiplier is a device with one kernel of its own, for f32 products, whose launches it counts.
// It leaves every other op to the reference kernels.
type multiplier struct{ launches atomic.Int64 }

func (d *multiplier) Compile(g *graph.Graph) (p device.Program, err error) {
	defer graph.Catch(&err)
	// A device with a kernel for a composite, such as op.Softmax, would keep it here.
	return program{d, eval.Expand(g, func(*graph.Node) bool { return false })}, nil
}

type program struct {
	device *multiplier
	graph  *graph.Graph
}

func (p program) Run(ctx context.Context, env device.Env, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	var err error
	results := graph.Walk(p.graph, args, func(n *graph.Node, args []*tensor.Tensor) (results []*tensor.Tensor) {
		if err != nil {
			return nil
		}
		for _, v := range n.Results {
			results = append(results, env.New(v.Type))
		}
		if n.Op == op.Pointwise("mul") && args[0].DType() == tensor.F32 && args[0].Type().Equal(args[1].Type()) {
			p.device.multiply(results[0], args[0], args[1])
		} else {
			err = eval.Node(n, results, args)
		}
		if err == nil {
			err = ctx.Err()
		}
		return results
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

func (d *multiplier) multiply(product, a, b *tensor.Tensor) {
	d.launches.Add(1)
	z, x, y := tensor.Data[float32](product), tensor.Data[float32](a), tensor.Data[float32](b)
	for i := range z {
		z[i] = x[i] * y[i]
	}
}

// A host's device runs straight-line graphs on its own blocks. Gradients, sharding and collectives
// are done around it. devicetest.Run(t, &multiplier{}) tests it.
func ExampleWithDevice() {
	chip := &multiplier{}
	rt, err := tlua.New(tlua.WithDevice(device.Backend{Name: "board", Kind: "npu", Count: 4, Device: chip}), tlua.WithBackend("board"))
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close() //nolint:errcheck // It fails only from inside a call.

	results, err := rt.Run(context.Background(), "squares.lua", `
		local x = tl.arange(8):cast("f32"):shard(tl.mesh("x=4"):spec("x"))
		return x:shards()[4]:device(), (x * x):sum():item()`)
	fmt.Println(results, err)
	fmt.Println(chip.launches.Load(), "launches")
	// Output:
	// [npu:3 140] <nil>
	// 4 launches
}
