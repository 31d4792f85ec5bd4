package plan_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

var (
	programs = flag.Int("programs", 12, "how many random programs to enumerate")
	layouts  = flag.Int("layouts", 400, "the most layouts of one program on one mesh")
)

// program is a chain of ops on matrices. If it trains, all its arguments but the first are weights, and it returns
// them after a step of gradient descent.
type program struct {
	client *client.Client
	shapes []tensor.Shape
	calls  []call
	trains bool
}

// call is an op on the value so far.
type call struct {
	op string
	// It may also take an argument of the program, or the result of an earlier call. Each is otherwise -1.
	arg, earlier int
	options      []any
}

func randomProgram(r *rand.Rand, c *client.Client, args int) *program {
	sizes := []int{6, 64, 500, 1024, 4096, 10000, 16384, 65536}
	size := func() int { return sizes[r.IntN(len(sizes))] }
	shape := tensor.Shape{size(), size()}
	p := &program{client: c, shapes: []tensor.Shape{shape}, trains: r.IntN(3) == 0}
	addArgument := func(shape tensor.Shape) int {
		p.shapes = append(p.shapes, shape)
		return len(p.shapes) - 1
	}
	var results []tensor.Shape
	for len(p.shapes) < args || r.IntN(2) == 0 && len(p.calls) < 5 {
		next, axis := call{arg: -1, earlier: -1}, r.IntN(2)
		needsArguments := len(p.shapes) < args
		switch pick := r.IntN(10); {
		case pick < 4 && needsArguments:
			columns := size()
			next.op, next.arg = "matmul", addArgument(tensor.Shape{shape[1], columns})
			shape = tensor.Shape{shape[0], columns}
		case pick == 4 && needsArguments:
			next.op, next.arg = "mul", addArgument(shape)
		case pick == 5:
			next.op, next.options = []string{"softmax", "cumsum"}[r.IntN(2)], []any{axis}
		case pick == 6:
			next.op = "transpose"
			shape = tensor.Shape{shape[1], shape[0]}
		case pick == 7:
			next.op, next.options = "sum", []any{axis, map[string]any{"keepdims": true}}
			shape = list.With(shape, axis, 1)
		default:
			next.op = "tanh"
			residual := slices.IndexFunc(results, func(s tensor.Shape) bool { return slices.Equal(s, shape) })
			if residual >= 0 && residual < len(results)-1 {
				next.op, next.earlier = "add", residual
			}
		}
		p.calls = append(p.calls, next)
		results = append(results, shape)
	}
	return p
}

func (p *program) apply(name string, args ...any) *client.Array {
	results, err := p.client.Call(context.Background(), name, args...)
	if err != nil {
		panic(err)
	}
	return results[0]
}

// forward constrains the result of each call that is given a layout.
func (p *program) forward(args []*client.Array, constraints []*mesh.Attr) *client.Array {
	x := args[0]
	var results []*client.Array
	for i, c := range p.calls {
		operands := []any{x}
		if c.arg >= 0 {
			operands = append(operands, args[c.arg])
		} else if c.earlier >= 0 {
			operands = append(operands, results[c.earlier])
		}
		x = p.apply(c.op, append(operands, c.options...)...)
		if i < len(constraints) && constraints[i] != nil {
			x = p.apply("shard", x, constraints[i])
		}
		results = append(results, x)
	}
	return x
}

func (p *program) function(constraints []*mesh.Attr) client.Func {
	return func(args []*client.Array) ([]*client.Array, error) {
		if !p.trains {
			return []*client.Array{p.forward(args, constraints)}, nil
		}
		input, weights := args[:1], args[1:]
		loss := func(weights []*client.Array) ([]*client.Array, error) {
			y := p.forward(slices.Concat(input, weights), constraints)
			return []*client.Array{p.apply("sum", p.apply("tanh", y))}, nil
		}
		_, gradients, err := p.client.Grad(context.Background(), loss, weights...)
		updated := make([]*client.Array, len(gradients))
		for i, gradient := range gradients {
			updated[i] = p.apply("sub", weights[i], gradient)
			if attr := weights[i].Attr(); attr != nil {
				updated[i] = p.apply("shard", updated[i], attr)
			}
		}
		return updated, err
	}
}

func (p *program) args(t *testing.T, attrs []*mesh.Attr) (args []*client.Array) {
	for i, shape := range p.shapes {
		a, err := client.Abstract(tensor.Type{DType: tensor.BF16, Shape: shape}, attrs[i])
		if err != nil {
			t.Fatal(err)
		}
		args = append(args, a)
	}
	return args
}

// everyLayout lists the dist-attrs of a matrix.
func everyLayout(m *mesh.Mesh) []*mesh.Attr {
	specs := []string{"-,-", "x,-", "-,x"}
	if m.Rank() == 2 {
		specs = append(specs, "y,-", "-,y", "x,y", "y,x", "x*y,-", "y*x,-", "-,x*y", "-,y*x")
	}
	return list.Map(specs, func(spec string) *mesh.Attr {
		attr, _ := m.Spec(spec)
		return attr
	})
}

// enumerate simulates the program as a user could write it: with every layout of its arguments and, for as many
// calls as the flag allows, with every constraint or none. It knows nothing of the planner. The notes of each
// prediction list its layouts.
func (p *program) enumerate(t *testing.T, m *mesh.Mesh) (predictions []*report.Prediction) {
	ofArgument := everyLayout(m)
	ofCall := append([]*mesh.Attr{nil}, ofArgument...)
	var options [][]*mesh.Attr
	combinations := 1
	for range p.shapes {
		options = append(options, ofArgument)
		combinations *= len(ofArgument)
	}
	for range p.calls {
		if combinations*len(ofCall) <= *layouts {
			options = append(options, ofCall)
			combinations *= len(ofCall)
		}
	}
	simulation := client.Simulation{Stack: hardware.Compiled(), NoRemedies: true, NoTimeline: true}
	for number := range combinations {
		var attrs []*mesh.Attr
		for _, own := range options { // Each takes a digit of the number.
			attrs = append(attrs, own[number%len(own)])
			number /= len(own)
		}
		f := p.function(attrs[len(p.shapes):])
		r, err := p.client.SimulateWith(t.Context(), simulation, f, p.args(t, attrs)...)
		if err != nil {
			t.Fatal(err)
		}
		r.Notes = list.Map(attrs, (*mesh.Attr).String)
		predictions = append(predictions, r)
	}
	return predictions
}

func newClient(t *testing.T, backend string) *client.Client {
	c, err := client.New(client.Options{Backend: backend, Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

type cluster struct {
	backend string
	// meshes lists all that the backend can have or, if there is only one, that which the planner is given.
	meshes []string
	args   int
}

func TestAPlanIsWithinTwoPercentOfTheOptimum(t *testing.T) {
	clusters := []cluster{
		{"2gpus", []string{"x=2"}, 4},
		{"h100_4", []string{"x=4", "x=2,y=2"}, 2},
		{"tpu_v5e_4", []string{"x=4", "x=2,y=2"}, 3},
		{"a100_3", []string{"x=3"}, 3},
		{"h100_16", []string{"x=2,y=8"}, 2},
		{"tpu_v4_8", []string{"x=8"}, 3},
	}
	for seed := range *programs {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			compareWithOptimum(t, rand.New(rand.NewPCG(uint64(seed), 0)), clusters[seed%len(clusters)])
		})
	}
}

func compareWithOptimum(t *testing.T, r *rand.Rand, on cluster) {
	p := randomProgram(r, newClient(t, on.backend), on.args)
	var o client.PlanOptions
	var all []*report.Prediction
	for _, text := range on.meshes {
		m, _ := mesh.Parse(text)
		all = append(all, p.enumerate(t, m)...)
		if len(on.meshes) == 1 {
			o.Mesh = m
		}
	}
	peaks := list.Map(all, func(r *report.Prediction) int64 { return r.PeakBytes })
	slices.Sort(peaks)
	o.MemoryLimit = peaks[len(peaks)-1]
	if r.IntN(2) == 0 { // Half of the programs get a limit that only the leanest twentieth of the layouts meet.
		o.MemoryLimit = peaks[r.IntN(len(peaks)/20+1)]
	}
	fitting := list.Filter(all, func(r *report.Prediction) bool { return r.PeakBytes <= o.MemoryLimit })
	bySeconds := func(a, b *report.Prediction) int { return cmp.Compare(a.StepSeconds, b.StepSeconds) }
	optimum := slices.MinFunc(fitting, bySeconds)

	plainArgs := p.args(t, make([]*mesh.Attr, len(p.shapes)))
	_, planned, err := p.client.Plan(t.Context(), o, p.function(nil), plainArgs...)
	if err != nil {
		t.Fatalf("%s, %+v: %v", on.backend, p, err)
	}
	t.Logf("%.4f times the best of %d layouts", planned.StepSeconds/optimum.StepSeconds, len(all))
	if planned.StepSeconds > 1.02*optimum.StepSeconds {
		t.Errorf("%s, %+v within %d bytes: the plan is\n%v\nbut the optimum\n%v",
			on.backend, p, o.MemoryLimit, planned, optimum)
	}
}

func TestPlanningCanBeCancelled(t *testing.T) {
	p := randomProgram(rand.New(rand.NewPCG(0, 0)), newClient(t, "h100_64"), 4)
	ctx, cancel := context.WithCancel(t.Context())
	cancelsOnceTraced := func(args []*client.Array) ([]*client.Array, error) {
		defer cancel()
		return p.function(nil)(args)
	}
	plainArgs := p.args(t, make([]*mesh.Attr, len(p.shapes)))
	_, _, err := p.client.Plan(ctx, client.PlanOptions{}, cancelsOnceTraced, plainArgs...)
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}
