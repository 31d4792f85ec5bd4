package tlua_test

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io/fs"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// withKernels defines power_sum(x, n), the sum of x^n over the last axis, and ops that go wrong.
func withKernels(c *client.Client) error {
	powerSum := client.Op{
		Results: func(args []any) ([]tensor.Type, error) {
			x := args[0].(*client.Array).Type()
			if x.Rank() == 0 {
				return nil, errors.New("x needs an axis")
			}
			return []tensor.Type{{DType: tensor.F32, Shape: x.Shape[:x.Rank()-1]}}, nil
		},
		Kernel: func(_ context.Context, results []*tensor.Tensor, args []any) error {
			x, sums := args[0].(*tensor.Tensor), tensor.Data[float32](results[0])
			for i, element := range x.Floats() {
				sums[i/x.Shape()[x.Type().Rank()-1]] += float32(math.Pow(element, args[1].(float64)))
			}
			return nil
		},
		Factors: "... k -> ...",
	}
	failing := func(fail func(ctx context.Context) error) client.Op {
		return client.Op{Kernel: func(ctx context.Context, _ []*tensor.Tensor, _ []any) error { return fail(ctx) }}
	}
	return errors.Join(
		c.DefineOp("power_sum", powerSum),
		c.DefineOp("fails", failing(func(context.Context) error { return fs.ErrNotExist })),
		c.DefineOp("panics", failing(func(context.Context) error { panic("oops") })),
		c.DefineOp("cancels", failing(func(ctx context.Context) error {
			ctx.Value(cancelKey{}).(context.CancelFunc)()
			<-ctx.Done()
			return ctx.Err()
		})),
	)
}

type cancelKey struct{}

func TestAGoKernelWorksWhereAnyOpDoes(t *testing.T) {
	rt := open(t, tlua.WithOps(withKernels), tlua.WithBackend("h100_8"))
	run(t, rt, `
		local op, x = tl.op("power_sum"), tl.random.normal { 2, 3, 5 }
		local function f(y) return op(y, 2) + op(y, 3) end
		local function formula(y) return (y * y + y * y * y):sum(-1) end
		local function same(got, want) assert(tl.allclose(got, want, { atol = 1e-4 })) end
		for _, g in ipairs { f, tl.jit(f), tl.vmap(f), tl.vmap(tl.vmap(f)) } do
			for _ = 1, 2 do same(g(x), formula(x)) end
		end
		same(f(x:shard(tl.mesh("a=2,b=4"):spec("-,a,b"))), formula(x))
		same(select(2, tl.scan(function(carry, row) return carry, f(row) end, tl.zeros {}, x)), formula(x))
		assert(tl.simulate(f, tl.abstract { 1e5, 1e4 }).step_seconds > 0)

		local gradient = tl.grad(function(y) return f(y):sum() end)
		assert(select(2, pcall(gradient, x)):find("power_sum.*no gradient"))
		op:set_grad(function(dy, _, y, n) return dy:unsqueeze(-1) * n * y ^ (n - 1) end)
		same(gradient(x), 2 * x + 3 * x * x)
		function squares(y) return op(y, 2) end`)

	e, err := rt.Compile(t.Context(), "squares", vector(0, 0))
	must(t, err)
	if results, err := e.Call(t.Context(), vector(3, 4)); err != nil || floats(results[0])[0] != 25 {
		t.Errorf("the executable gives %v, %v", results, err)
	}
}

func TestAGoKernelsErrors(t *testing.T) {
	rt := open(t, tlua.WithOps(withKernels))
	for script, want := range map[string]string{
		`tl.op("power_sum")(tl.ones {}, 2)`:                   "test.lua:1: power_sum: x needs an axis",
		`tl.op("panics")(tl.ones {})`:                         "the kernel of panics panicked: oops",
		`tl.op("fails")(1)`:                                   "needs a tensor",
		`tl.trace(tl.op("fails"), tl.ones { 2 }):stablehlo()`: "cannot be written as StableHLO",
	} {
		wantError(t, failure(t, rt, script), want)
	}
	if err := failure(t, rt, `tl.op("fails")(tl.ones {})`); !errors.Is(err, fs.ErrNotExist) || err.Line != 1 {
		t.Errorf("the kernel's error became %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	_, err := rt.Run(context.WithValue(ctx, cancelKey{}, cancel), "test.lua", `tl.op("cancels")(tl.ones {})`)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled kernel gives %v", err)
	}
}

func TestGoValuesGoIntoAScriptAsTheyAre(t *testing.T) {
	rt := open(t)
	const describe = `local x = tl.zeros(...) return x:dtype() .. table.concat(x:shape(), "x")`
	if got := run(t, rt, describe, tensor.Shape{2, 3}, tensor.BF16)[0]; got != "bf162x3" {
		t.Errorf("a shape and a dtype give %v", got)
	}
	for want, value := range map[string]any{
		"u8[2,3,1]": image.NewGray(image.Rect(0, 0, 3, 2)),
		"f64[3,2]":  mat.NewDense(2, 3, nil).T(),
		"f32[2]":    *vector(1, 2),
	} {
		if got := run(t, rt, "return (...):abs()", value)[0].(*tensor.Tensor).Type(); got.String() != want {
			t.Errorf("a %T arrives as %v, want %s", value, got, want)
		}
	}
	must(t, rt.Set("bytes", func(d tensor.DType, shape tensor.Shape) int { return d.Size() * shape.Size() }))
	wantRun(t, rt, `return bytes("bf16", { 2, 3 })`, 12.0)
	wantError(t, failure(t, rt, `bytes(10, {})`), `must be a dtype, such as "f32"`)
}

func TestGoValuesGoIntoAnOpAsTheyAre(t *testing.T) {
	c, err := client.New(client.Options{})
	must(t, err)
	defer c.Close()
	for want, call := range map[string][]any{
		"bf16[1,2] {{0, 0}}":            {"zeros", tensor.Shape{1, 2}, tensor.BF16},
		"f32[2] {2.5, 5}":               {"mul", vector(1, 2), float32(2.5)},
		"f32[3] {1, 2, 3}":              {"concat", []*tensor.Tensor{vector(1), vector(2, 3)}, int64(0)},
		"f32[1] {3}":                    {"sum", vector(1, 2), []int32{0}, map[string]bool{"keepdims": true}},
		"u64[1] {18446744073709551615}": {"tensor", []uint64{math.MaxUint64}, tensor.U64},
		"f64[1,2] {{1.5, 2.5}}":         {"tensor", [][2]float32{{1.5, 2.5}}, tensor.F64},
	} {
		results, err := c.Call(t.Context(), call[0].(string), call[1:]...)
		must(t, err)
		x, err := c.Fetch(t.Context(), results[0])
		if err != nil || fmt.Sprint(x.Type(), x) != want {
			t.Errorf("%s gives %v %v, %v; want %s", call[0], x.Type(), x, err, want)
		}
	}
	_, err = c.Call(t.Context(), "neg", (*tensor.Tensor)(nil))
	wantError(t, err, "a tensor must come from")
}
