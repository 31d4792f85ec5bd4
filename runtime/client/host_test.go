package client_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tlua/tlua/devices/cpu"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func TestACustomOpSeesOnlyPublicTypes(t *testing.T) {
	c, ctx := newClient(t, client.Options{}), t.Context()
	rows := checked(checked(mesh.Parse("x=2")).Spec("x"))
	err := c.DefineOp("join", client.Op{Forward: func(args []any) ([]*client.Array, error) {
		parts, attr := args[0].([]any), args[1].(map[string]any)["like"].(*mesh.Attr)
		if !attr.Equal(rows) {
			t.Errorf("got the dist-attr %v", attr)
		}
		return c.Call(ctx, "concat", []*client.Array{parts[1].(*client.Array), parts[0].(*client.Array)}, 0)
	}})
	if err != nil {
		t.Fatal(err)
	}
	a, b := checked(c.Call(ctx, "arange", 2))[0], checked(c.Call(ctx, "arange", 5, 6))[0]
	joined := checked(c.Call(ctx, "join", []any{a, b}, map[string]any{"like": rows}))[0]
	if got := checked(c.Fetch(ctx, joined)).String(); got != "{5, 0, 1}" {
		t.Errorf("got %s", got)
	}
}

func TestAnExportedProgramIsPredictedLikeItsSource(t *testing.T) {
	c, ctx := newClient(t, client.Options{Backend: "h100_8"}), t.Context()
	rows := checked(checked(mesh.Parse("x=8")).Spec("x,-"))
	x := checked(client.Abstract(tensor.Type{DType: tensor.F32, Shape: tensor.Shape{64, 16}}, rows))
	sumRows := func(args arrays) (arrays, error) { return c.Call(ctx, "sum", args[0], 0) }
	source := checked(c.Trace(sumRows, x))
	read := checked(c.ReadStableHLO(ctx, "sum.mlir", strings.NewReader(checked(source.StableHLO(ctx)))))
	for _, comp := range []*client.Computation{source, read} {
		call := func(args []*client.Array) ([]*client.Array, error) { return comp.Call(ctx, args...) }
		// An all-reduce of 64 bytes receives 2 * 7/8 of them.
		if r := checked(c.Simulate(ctx, call, comp.Parameters()...)); r.CommBytes() != 112 || !r.Fits() {
			t.Errorf("got %v", r)
		}
	}
}

func TestAHostsDeviceHasItsOwnMemory(t *testing.T) {
	board := device.Backend{Name: "board", Kind: "npu", Count: 1, Memory: 1 << 10, Device: cpu.Device{}}
	c := newClient(t, client.Options{Backend: "board", Devices: []device.Backend{board}})
	checked(c.Call(t.Context(), "ones", []int{16}))
	if _, err := c.Call(t.Context(), "ones", []int{1 << 10}); !errors.Is(err, client.ErrOutOfMemory) {
		t.Errorf("got %v", err)
	}
}

func TestMisuseIsAnError(t *testing.T) {
	c := newClient(t, client.Options{})
	second := func(_ any, err error) error { return err }
	forward := func([]any) ([]*client.Array, error) { return nil, nil }
	for want, err := range map[string]error{
		`"h100_8"`:           second(client.New(client.Options{Backend: "h10_8"})),
		"cannot be negative": second(client.New(client.Options{Threads: -1})),
		"must come from":     second(c.Put(nil)),
		"array 0 is nil":     second(c.Fetch(t.Context(), nil)),
		"needs a Forward":    c.DefineOp("mine", client.Op{}),
		"a built-in op's":    c.DefineOp("tl.add", client.Op{Forward: forward}),
		"unknown reduction":  c.DefineOp("mine", client.Op{Forward: forward, Factors: "a -> a", Reduce: "mean"}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
