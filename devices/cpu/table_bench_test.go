package cpu_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// A line is an axis of a matrix, along which an op works.
type line struct {
	shape tensor.Shape
	axis  int
}

func (l line) length() int { return l.shape[l.axis] }

func (l line) String() string { return fmt.Sprintf("%dx%d_axis%d", l.shape[0], l.shape[1], l.axis) }

// lines has a middling, a tiny and a long axis, each innermost and outermost. An op with no axis takes the first.
var lines = []line{
	{tensor.Shape{512, 1000}, 1}, {tensor.Shape{512, 1000}, 0},
	{tensor.Shape{102_400, 5}, 1}, {tensor.Shape{5, 102_400}, 0},
	{tensor.Shape{5, 102_400}, 1}, {tensor.Shape{102_400, 5}, 0},
}

// A random stands for a tensor among the arguments of an op. It has indices below a bound, or if that is 0, numbers of
// the dtype that is timed.
type random struct {
	shape tensor.Shape
	below int
}

type options = map[string]any

// argumentsOf returns the arguments of an op on a matrix, and whether they depend on the axis. They are nil for the ops
// that have benchmarks of their own, and for those that do no work on a device.
func argumentsOf(def *op.Def, l line, d tensor.DType) (args []any, hasAxis bool) {
	x, isLast := random{shape: l.shape}, l.axis == 1
	each, some := random{l.shape, l.length()}, random{tensor.Shape{l.length()}, l.length()}
	start, half := random{tensor.Shape{}, l.length() / 2}, list.With(l.shape, l.axis, l.length()/2)
	starts := list.With([]any{0, 0}, l.axis, any(start))
	alongAnyAxis := map[string][]any{
		"concat":        {[]any{x, x}, l.axis},
		"stack":         {[]any{x, x}, l.axis + 1},
		"split":         {x, []int{2, l.length() - 2}, l.axis},
		"slice":         {x, l.axis, 1, l.length(), 2},
		"roll":          {x, 2, l.axis},
		"pad":           {x, list.With([]any{[]int{0, 0}, []int{0, 0}}, l.axis, any([]int{1, 2}))},
		"tile":          {x, list.With([]int{1, 1}, l.axis, 2)},
		"take":          {x, some, l.axis},
		"take_along":    {x, each, l.axis},
		"put_along":     {x, each, x, l.axis},
		"index_add":     {x, some, x, l.axis},
		"dynamic_slice": {x, starts, []int(half)},
		"update_slice":  {x, random{shape: half}, starts},
	}
	row := random{shape: l.shape[1:]}
	alongRows := map[string][]any{
		"transpose":          {x},
		"tril":               {x},
		"triu":               {x},
		"topk":               {x, min(l.length()/2, 40)},
		"layer_norm":         {x, row, row},
		"rms_norm":           {x, row},
		"cross_entropy":      {x, random{l.shape[:1], l.length()}},
		"one_hot":            {random{l.shape[:1], l.length()}, l.length(), d.String()},
		"random.categorical": {x},
		"max_pool2d":         {x, 3, options{"stride": 2}},
		"avg_pool2d":         {x, 2},
	}
	whole := map[string][]any{
		"gelu":               {x},
		"clip":               {x, 2, 5},
		"dropout":            {x, 0.1},
		"where":              {random{l.shape, 2}, x, x},
		"eye":                {l.shape[0], l.shape[1], d.String()},
		"full":               {[]int(l.shape), 1, d.String()},
		"random.uniform":     {[]int(l.shape), options{"dtype": d.String()}},
		"random.normal":      {[]int(l.shape), options{"dtype": d.String()}},
		"random.randint":     {[]int(l.shape), 0, 100, options{"dtype": d.String()}},
		"random.bernoulli":   {[]int(l.shape)},
		"random.permutation": {l.shape.Size()},
	}
	switch name := def.Name; {
	case alongAnyAxis[name] != nil:
		return alongAnyAxis[name], true
	case alongRows[name] != nil && !isLast:
		return nil, true
	case alongRows[name] != nil:
		return alongRows[name], true
	case whole[name] != nil:
		return whole[name], false
	case strings.HasPrefix(def.Signature, "x, axis?"):
		return []any{x, l.axis}, true
	case def.Signature == "x, y":
		return []any{x, x}, false
	case def.Signature == "x" && !strings.HasPrefix(name, "linalg."):
		return []any{x}, false
	}
	return nil, false
}

// BenchmarkTable times the ops of the table but products and linear algebra, and their gradients, in bytes of
// arguments and results. A slow path stands out from its neighbours. There are thousands, so choose some:
//
//	go test -run '^$' -bench 'Table/./^f32$' -benchtime 3x ./devices/cpu
func BenchmarkTable(b *testing.B) {
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		b.Run(name, func(b *testing.B) {
			for _, d := range tensor.DTypes() {
				b.Run(d.String(), func(b *testing.B) { timeEachLine(b, def, d) })
			}
		})
	}
}

func timeEachLine(b *testing.B, def *op.Def, d tensor.DType) {
	c, err := client.New(client.Options{})
	if err != nil {
		b.Fatal(err)
	}
	defer c.Close()
	for _, l := range lines {
		args, hasAxis := argumentsOf(def, l, d)
		if args != nil {
			u := &use{Client: c, ctx: b.Context(), name: def.Name, args: args, dtype: d}
			b.Run(l.String()+"/forward", func(b *testing.B) { u.time(b, u.forward, u.inputs(b)) })
			b.Run(l.String()+"/gradient", u.timeGradient)
		}
		if !hasAxis {
			return
		}
	}
}

// A use is an op with its arguments.
type use struct {
	*client.Client
	ctx   context.Context
	name  string
	args  []any
	dtype tensor.DType
}

// replaceRandoms returns the arguments with what next gives in place of each random.
func replaceRandoms(args []any, next func(random) any) []any {
	return list.Map(args, func(arg any) any {
		switch arg := arg.(type) {
		case random:
			return next(arg)
		case []any:
			return replaceRandoms(arg, next)
		}
		return arg
	})
}

func (u *use) inputs(b *testing.B) (inputs []*client.Array) {
	replaceRandoms(u.args, func(r random) any {
		inputs = append(inputs, u.draw(b, r))
		return nil
	})
	return inputs
}

func (u *use) draw(b *testing.B, r random) *client.Array {
	d, low, width := u.dtype, 0.9, 0.2 // Products of these neither vanish nor overflow soon.
	switch {
	case r.below == 2 && u.name == "where", r.below == 0 && d == tensor.Bool:
		d, low, width = tensor.Bool, 0, 2
	case r.below > 0:
		d, low, width = tensor.I32, 0, float64(r.below)
	case d.IsInteger():
		low, width = 1, 100
	}
	x, values := tensor.New(tensor.Type{DType: d, Shape: r.shape}), make([]float64, r.shape.Size())
	for i := range values {
		values[i] = low + width*rand.Float64()
		if !d.IsFloat() {
			values[i] = float64(int(values[i]))
		}
	}
	x.SetFloats(values)
	array, err := u.Put(x)
	if err != nil {
		b.Fatal(err)
	}
	return array
}

func (u *use) forward(inputs []*client.Array) ([]*client.Array, error) {
	next := -1
	return u.Call(u.ctx, u.name, replaceRandoms(u.args, func(random) any {
		next++
		return inputs[next]
	})...)
}

// timeGradient times the gradient of sum(y·weights), for the first result y, in the first input.
func (u *use) timeGradient(b *testing.B) {
	inputs := u.inputs(b)
	results, err := u.forward(inputs)
	if err != nil || len(inputs) == 0 || !inputs[0].Type().DType.IsFloat() || !results[0].Type().DType.IsFloat() {
		b.Skip("it has no gradient")
	}
	u.time(b, func(all []*client.Array) ([]*client.Array, error) {
		weights, inputs := all[0], all[1:]
		loss := func(first []*client.Array) ([]*client.Array, error) {
			y, err := u.forward(slices.Concat(first, inputs[1:]))
			if err == nil {
				y, err = u.Call(u.ctx, "mul", y[0], weights)
			}
			if err != nil {
				return nil, err
			}
			return u.Call(u.ctx, "sum", y[0])
		}
		_, gradients, err := u.Grad(u.ctx, loss, inputs[0])
		return gradients, err
	}, slices.Insert(inputs, 0, u.draw(b, random{shape: results[0].Type().Shape})))
}

func (u *use) time(b *testing.B, f client.Func, inputs []*client.Array) {
	program, err := u.Trace(f, inputs...)
	if err != nil {
		b.Skip(err) // The op does not take this dtype.
	}
	results, err := program.Call(u.ctx, inputs...)
	if err != nil {
		b.Fatal(err)
	}
	bytes := 0
	for _, x := range slices.Concat(inputs, results) {
		bytes += x.Type().Bytes()
	}
	kerneltest.Measure(b, bytes, "GB/s", func(workers.Threads) {
		if _, err := program.Call(u.ctx, inputs...); err != nil {
			b.Fatal(err)
		}
	})
}
