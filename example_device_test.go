package tlua_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync/atomic"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// multiplier is a device with one kernel of its own, for f32 mul, whose launches it counts.
// It leaves every other op to the reference kernels.
type multiplier struct{ launches atomic.Int64 }

func (d *multiplier) Compile(g device.Graph) (device.Program, error) {
	listing, err := g.List() // A device with a kernel for a composite, such as "softmax", would name it here.
	return program{d, listing}, err
}

type program struct {
	chip *multiplier
	device.Listing
}

func (p program) Run(ctx context.Context, env device.Env, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	values := slices.Clone(args)
	pick := func(numbers []int) (picked []*tensor.Tensor) {
		for _, number := range numbers {
			picked = append(picked, values[number])
		}
		return picked
	}
	for _, n := range p.Nodes {
		for _, t := range n.Results {
			values = append(values, env.New(t))
		}
		args, results := pick(n.Args), values[len(values)-len(n.Results):]
		if n.Op == "mul" && args[0].DType() == tensor.F32 && args[0].Type().Equal(args[1].Type()) {
			p.chip.multiply(results[0], args[0], args[1])
		} else if err := n.Run(ctx, env, results, args); err != nil {
			return nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return pick(p.Results), nil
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
	board := device.Backend{Name: "board", Kind: "npu", Count: 4, Device: chip}
	rt, err := tlua.New(tlua.WithDevice(board), tlua.WithBackend("board"))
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
