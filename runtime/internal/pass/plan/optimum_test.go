package plan_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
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

// program is a chain of ops on matrices. If it trains, it returns its arguments but the first after a step of descent.
type program struct {
	client *client.Client
	shapes []tensor.Shape
	links  []link
	trains bool
}

// link is an op on the value so far. It may also take an argument, or the result of an earlier link.
type link struct {
	op           string
	arg, earlier int
	options      []any
}

func randomProgram(r *rand.Rand, c *client.Client, args int) *program {
	sizes := []int{6, 64, 500, 1024, 4096, 10000, 16384, 65536}
	size := func() int { return sizes[r.IntN(len(sizes))] }
	shape := tensor.Shape{size(), size()}
	p := &program{client: c, shapes: []tensor.Shape{shape}, trains: r.IntN(3) == 0}
	var results []tensor.Shape
	for len(p.shapes) < args || r.IntN(2) == 0 && len(p.links) < 5 {
		l, axis := link{arg: -1, earlier: -1}, r.IntN(2)
		switch pick := r.IntN(10); {
		case pick < 4 && len(p.shapes) < args:
			l.op, l.arg, p.shapes = "matmul", len(p.shapes), append(p.shapes, tensor.Shape{shape[1], size()})
			shape = tensor.Shape{shape[0], p.shapes[l.arg][1]}
		case pick == 4 && len(p.shapes) < args:
			l.op, l.arg, p.shapes = "mul", len(p.shapes), append(p.shapes, shape)
		case pick == 5:
			l.op, l.options = []string{"softmax", "cumsum"}[r.IntN(2)], []any{axis}
		case pick == 6:
			l.op, shape = "transpose", tensor.Shape{shape[1], shape[0]}
		case pick == 7:
			l.op, l.options, shape = "sum", []any{axis, map[string]any{"keepdims": true}}, list.With(shape, axis, 1)
		default:
			l.op, l.earlier = "add", slices.IndexFunc(results, func(s tensor.Shape) bool { return slices.Equal(s, shape) })
			if l.earlier < 0 || l.earlier == len(results)-1 {
				l.op, l.earlier = "tanh", -1
			}
		}
		p.links, results = append(p.links, l), append(results, shape)
	}
	return p
}

func (p *program) call(name string, args ...any) *client.Array {
	results, err := p.client.Call(context.Background(), name, args...)
	if err != nil {
		panic(err)
	}
	return results[0]
}

// function constrains the result of each link that is given a layout.
func (p *program) function(constraints []*mesh.Attr) client.Func {
	forward := func(args []*client.Array) *client.Array {
		x, results := args[0], []*client.Array{}
		for i, l := range p.links {
			operands := []any{x}
			if l.arg >= 0 {
				operands = append(operands, args[l.arg])
			} else if l.earlier >= 0 {
				operands = append(operands, results[l.earlier])
			}
			if x = p.call(l.op, append(operands, l.options...)...); i < len(constraints) && constraints[i] != nil {
				x = p.call("shard", x, constraints[i])
			}
			results = append(results, x)
		}
		return x
	}
	return func(args []*client.Array) ([]*client.Array, error) {
		if !p.trains {
			return []*client.Array{forward(args)}, nil
		}
		_, gradients, err := p.client.Grad(context.Background(), func(weights []*client.Array) ([]*client.Array, error) {
			return []*client.Array{p.call("sum", p.call("tanh", forward(slices.Concat(args[:1], weights))))}, nil
		}, args[1:]...)
		for i, gradient := range gradients {
			if gradients[i] = p.call("sub", args[1+i], gradient); args[1+i].Attr() != nil {
				gradients[i] = p.call("shard", gradients[i], args[1+i].Attr())
			}
		}
		return gradients, err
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
	return list.Map(specs, func(spec string) *mesh.Attr { attr, _ := m.Spec(spec); return attr })
}

// enumerate simulates the program as a user could write it: with every layout of its arguments and, for as many
// links as the flag allows, with every constraint or none. It knows nothing of the planner. The notes of each
// report list its layouts.
func (p *program) enumerate(t *testing.T, m *mesh.Mesh) (reports []*report.Prediction) {
	all := everyLayout(m)
	options, count := slices.Repeat([][]*mesh.Attr{all}, len(p.shapes)), int(math.Pow(float64(len(all)), float64(len(p.shapes))))
	for ; len(options) < len(p.shapes)+len(p.links) && count*(len(all)+1) <= *layouts; count *= len(all) + 1 {
		options = append(options, append([]*mesh.Attr{nil}, all...))
	}
	for number := range count {
		attrs := list.Map(options, func(own []*mesh.Attr) *mesh.Attr {
			defer func() { number /= len(own) }()
			return own[number%len(own)]
		})
		r, err := p.client.SimulateWith(context.Background(), client.Simulation{Stack: hardware.Compiled(), NoRemedies: true, NoTimeline: true}, p.function(attrs[len(p.shapes):]), p.args(t, attrs)...)
		if err != nil {
			t.Fatal(err)
		}
		r.Notes, reports = list.Map(attrs, (*mesh.Attr).String), append(reports, r)
	}
	return reports
}

func TestAPlanIsWithinTwoPercentOfTheOptimum(t *testing.T) {
	clusters := []struct {
		backend string
		meshes  []string
		args    int
	}{
		{"2gpus", []string{"x=2"}, 4}, {"h100_4", []string{"x=4", "x=2,y=2"}, 2}, {"tpu_v5e_4", []string{"x=4", "x=2,y=2"}, 3},
		{"a100_3", []string{"x=3"}, 3}, {"h100_16", []string{"x=2,y=8"}, 2}, {"tpu_v4_8", []string{"x=8"}, 3},
	}
	for seed := range *programs {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, cluster := rand.New(rand.NewPCG(uint64(seed), 0)), clusters[seed%len(clusters)]
			c, err := client.New(client.Options{Backend: cluster.backend, Threads: 1})
			if err != nil {
				t.Fatal(err)
			}
			defer c.Close()
			p, o := randomProgram(r, c, cluster.args), client.PlanOptions{}
			var reports []*report.Prediction
			for _, text := range cluster.meshes {
				o.Mesh, _ = mesh.Parse(text)
				reports = append(reports, p.enumerate(t, o.Mesh)...)
			}
			if len(cluster.meshes) > 1 {
				o.Mesh = nil
			}
			// Half of the programs get a limit that the fastest layout may well exceed.
			peaks := slices.Sorted(slices.Values(list.Map(reports, func(r *report.Prediction) int64 { return r.PeakBytes })))
			if o.MemoryLimit = peaks[len(peaks)-1]; r.IntN(2) == 0 {
				o.MemoryLimit = peaks[r.IntN(len(peaks)/20+1)]
			}
			fitting := list.Filter(reports, func(r *report.Prediction) bool { return r.PeakBytes <= o.MemoryLimit })
			optimum := slices.MinFunc(fitting, func(a, b *report.Prediction) int { return cmp.Compare(a.StepSeconds, b.StepSeconds) })
			_, planned, err := c.Plan(t.Context(), o, p.function(nil), p.args(t, make([]*mesh.Attr, len(p.shapes)))...)
			if err != nil {
				t.Fatalf("%s, %+v: %v", cluster.backend, p, err)
			}
			t.Logf("%.4f times the best of %d layouts", planned.StepSeconds/optimum.StepSeconds, len(reports))
			if planned.StepSeconds > 1.02*optimum.StepSeconds {
				t.Errorf("%s, %+v within %d bytes: the plan is\n%v\nbut the optimum\n%v", cluster.backend, p, o.MemoryLimit, planned, optimum)
			}
		})
	}
}

func TestPlanningCanBeCancelled(t *testing.T) {
	c, err := client.New(client.Options{Backend: "h100_64", Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	p := randomProgram(rand.New(rand.NewPCG(0, 0)), c, 4)
	ctx, cancel := context.WithCancel(t.Context())
	_, _, err = c.Plan(ctx, client.PlanOptions{}, func(args []*client.Array) ([]*client.Array, error) {
		defer cancel()
		return p.function(nil)(args)
	}, p.args(t, make([]*mesh.Attr, len(p.shapes)))...)
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}
