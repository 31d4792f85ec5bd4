package client_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

var (
	programCount = flag.Int("programs", 400, "how many random programs to run")
	firstProgram = flag.Int("first-program", 0, "the seed of the first")
)

// generator writes the same random program each time it is started from a seed. If constrained, it also
// applies the constraints that it draws, which change no value.
type generator struct {
	*session
	r           *rand.Rand
	meshes      []*mesh.Mesh
	constrained bool
	depth       int
}

func (a *generator) pick(items arrays) *client.Array { return items[a.r.IntN(len(items))] }

func (a *generator) layout(m *mesh.Mesh, rank int, mayBePending bool) *mesh.Attr {
	roles := make([][]int, rank+2)
	for _, axis := range a.r.Perm(m.Rank()) {
		role := a.r.IntN(rank + 2)
		roles[role] = append(roles[role], axis)
	}
	if !mayBePending || a.r.IntN(3) > 0 {
		roles[rank] = nil
	}
	attr, err := m.Attr(roles[:rank], roles[rank], mesh.Combiner(a.r.IntN(4)))
	a.must(err)
	return attr
}

func (a *generator) constrain(x *client.Array, m *mesh.Mesh) *client.Array {
	if attr := a.layout(m, x.Type().Rank(), true); a.constrained {
		return a.one("shard", x, attr)
	}
	return x
}

// fit repeats and cuts x to a shape.
func (a *generator) fit(x *client.Array, shape ...int) *client.Array {
	for x.Type().Rank() > len(shape) {
		x = a.one("mean", x, a.r.IntN(x.Type().Rank()))
	}
	for x.Type().Rank() < len(shape) {
		x = a.one("unsqueeze", x, a.r.IntN(x.Type().Rank()+1))
	}
	for axis, size := range shape {
		for x.Type().Shape[axis] < size {
			x = a.one("concat", []any{x, a.one("cos", x)}, axis)
		}
		start := a.r.IntN(x.Type().Shape[axis] - size + 1)
		x = a.one("slice", x, axis, start, start+size)
	}
	return x
}

// step adds one op to those that made the values. It is smooth, or has no ties, wherever rounding
// could otherwise flip a choice.
func (a *generator) step(values arrays) *client.Array {
	x, other := a.pick(values), a.pick(values)
	if x.Type().Rank() == 0 || x.Type().Shape.Size() > 400 {
		x = a.fit(x, 1+a.r.IntN(6), 1+a.r.IntN(6))
	}
	shape := x.Type().Shape
	axis := a.r.IntN(len(shape))
	size, last := shape[axis], shape[len(shape)-1]
	options := func(key string, value any) map[string]any { return map[string]any{key: value} }
	oneOf := func(names ...string) string { return names[a.r.IntN(len(names))] }
	untied := func() *client.Array {
		return a.one("add", x, a.one("random.normal", []int(shape), options("dtype", "f64")))
	}
	indices := func(size int, shape ...int) *client.Array {
		return a.constrainWhole(a.one("random.randint", shape, 0, size))
	}
	steps := []func() *client.Array{
		func() *client.Array { return a.one(oneOf("tanh", "sin", "neg", "sigmoid"), x) },
		func() *client.Array { return a.one(oneOf("add", "sub", "mul"), x, a.fit(other, shape[axis:]...)) },
		func() *client.Array { return a.one(oneOf("add", "mul", "true_div"), x, 1.5) },
		func() *client.Array { return a.one("matmul", x, a.fit(other, last, 1+a.r.IntN(7))) },
		func() *client.Array {
			return a.one("matmul", a.one("transpose", a.fit(other, last, 3)), a.fit(x, last, 5))
		},
		func() *client.Array {
			return a.one(oneOf("sum", "mean", "var", "logsumexp"), x, axis, options("keepdims", a.r.IntN(2) == 0))
		},
		func() *client.Array { return a.one(oneOf("max", "min", "sort"), untied(), axis) },
		func() *client.Array { return a.one(oneOf("prod", "cumprod"), a.one("tanh", x), axis) },
		func() *client.Array { return a.one(oneOf("softmax", "log_softmax", "cumsum", "flip"), x, axis) },
		func() *client.Array { return a.one("roll", x, a.r.IntN(9)-4, axis) },
		func() *client.Array { return a.one("slice", x, axis, a.r.IntN(size), nil, 1+a.r.IntN(2)) },
		func() *client.Array {
			widths := list.Map(shape, func(int) any { return []int{a.r.IntN(3), a.r.IntN(2)} })
			return a.one("pad", x, widths, a.r.IntN(2))
		},
		func() *client.Array { return a.one("transpose", x, a.r.Perm(len(shape))) },
		func() *client.Array {
			sizes := list.Filter(list.Range(1, shape.Size()+1), func(n int) bool { return shape.Size()%n == 0 })
			return a.one("reshape", x, []int{sizes[a.r.IntN(len(sizes))], -1})
		},
		func() *client.Array {
			return a.one("concat", []any{x, a.fit(other, list.With(shape, axis, 2)...)}, axis)
		},
		func() *client.Array { return a.one("take", x, indices(size, 1+a.r.IntN(6)), axis) },
		func() *client.Array {
			return a.one("index_add", x, indices(size, 4), a.fit(other, list.With(shape, axis, 4)...), axis)
		},
		func() *client.Array {
			at := list.With(shape, axis, 2)
			return a.one("put_along", x, indices(size, at...), a.fit(other, at...), axis)
		},
		func() *client.Array { return a.one("topk", untied(), 1+a.r.IntN(last)) },
		func() *client.Array { return a.one("add", a.one("sum", x, axis), a.one("argmax", untied(), axis)) },
		func() *client.Array {
			return a.one(oneOf("layer_norm", "rms_norm"), x, a.fit(other, last), options("eps", 0.1))
		},
		func() *client.Array { return a.one("cross_entropy", x, indices(last, shape[:len(shape)-1]...)) },
		func() *client.Array { return a.one("dropout", x, 0.3) },
		func() *client.Array {
			heads, keys := 1+a.r.IntN(2), 1+a.r.IntN(5)
			k := a.fit(other, 2, heads, keys, 2)
			q := a.fit(x, 2, heads*(1+a.r.IntN(2)), 1+a.r.IntN(5), 2)
			return a.one("attention", q, k, a.one("sin", k), options("causal", a.r.IntN(2) == 0))
		},
		func() *client.Array {
			settings := map[string]any{"padding": a.r.IntN(3), "stride": 1 + a.r.IntN(2), "dilation": 1 + a.r.IntN(2)}
			return a.one("conv2d", a.fit(x, 2, 2, 5+a.r.IntN(3), 5), a.fit(other, 2, 2, 1+a.r.IntN(3), 2), settings)
		},
		func() *client.Array {
			return a.one("avg_pool2d", a.fit(x, 2, 5, 6), 2, options("stride", 1+a.r.IntN(2)))
		},
		func() *client.Array { return a.constrain(x, a.meshes[0]) },
		func() *client.Array { return a.constrain(x, a.meshes[0]) },
		func() *client.Array { return a.constrain(a.constrain(x, a.meshes[1]), a.meshes[0]) },
		func() *client.Array { return a.control(x, other) },
		func() *client.Array { return a.control(x, other) },
	}
	return steps[a.r.IntN(len(steps))]()
}

func (a *generator) constrainWhole(x *client.Array) *client.Array {
	if attr := a.layout(a.meshes[0], x.Type().Rank(), false); a.constrained {
		return a.one("shard", x, attr)
	}
	return x
}

// inner returns a random function whose result is shaped as its first argument.
func (a *generator) inner(captured *client.Array) func(arrays) arrays {
	seed := a.r.Uint64()
	return func(args arrays) arrays {
		child := &generator{a.session, rand.New(rand.NewPCG(seed, 1)), a.meshes, a.constrained, a.depth + 1}
		y := child.run(append(slices.Clone(args), captured), 2)
		return arrays{a.one("tanh", child.fit(y, args[0].Type().Shape...)), y}
	}
}

func (a *generator) control(x, other *client.Array) *client.Array {
	if a.depth == 2 {
		return x
	}
	ctx, f, g := a.t.Context(), a.inner(other), a.inner(other)
	first := func(f func(arrays) arrays) client.Func {
		return infallible(func(args arrays) arrays { return f(args)[:1] })
	}
	var results arrays
	var err error
	switch a.r.IntN(3) {
	case 0:
		results, err = a.Checkpoint(ctx, infallible(f), func(name string) bool { return name == "matmul" }, x)
	case 1:
		results, err = a.Cond(ctx, a.one("gt", a.one("sum", other), 0.123), first(f), first(g), x)
	default:
		xs := a.fit(other, 1+a.r.IntN(3), 4)
		options := client.ScanOptions{Reverse: a.r.IntN(2) == 0}
		results, err = a.Scan(ctx, infallible(f), arrays{x}, arrays{xs}, options)
	}
	a.must(err)
	return a.pick(results)
}

func (a *generator) run(values arrays, steps int) *client.Array {
	for range steps {
		y := a.step(values[max(len(values)-4, 0):])
		if y.Type().Rank() > 4 {
			y = a.fit(y, 3, 4)
		}
		values = append(values, y)
	}
	return values[len(values)-1]
}

// randomMeshes returns a mesh, and another on some of the same devices.
func randomMeshes(s *session, r *rand.Rand) []*mesh.Mesh {
	shape := list.Map(list.Range(0, 1+r.IntN(3)), func(int) int { return 1 + r.IntN(3) })
	shape[0] += r.IntN(3)
	first, err := mesh.New(shape, nil, nil)
	s.must(err)
	second, err := mesh.New([]int{2, 2}, nil, r.Perm(max(first.Size(), 5))[:4])
	s.must(err)
	return []*mesh.Mesh{first, second}
}

// randomShape returns 1 to 3 sizes from 1 to 7.
func randomShape(r *rand.Rand) []int {
	return list.Map(list.Range(0, 1+r.IntN(3)), func(int) int { return 1 + r.IntN(7) })
}

// randomProgram returns a function that does the same for the same seed, with or without its constraints.
func (s *session) randomProgram(
	seed uint64, steps int, meshes []*mesh.Mesh, constrained bool,
) func(arrays) *client.Array {
	return func(inputs arrays) *client.Array {
		a := &generator{session: s, r: rand.New(rand.NewPCG(seed, 1)), meshes: meshes, constrained: constrained}
		return a.run(slices.Clone(inputs), steps)
	}
}

// gradientOf returns the gradient of a fixed weighting of the result of f.
func (s *session) gradientOf(f func(arrays) *client.Array, at arrays) arrays {
	return s.grad(func(inputs arrays) *client.Array { return s.weighted(arrays{f(inputs)}) }, at)
}

func checkProgram(s *session, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 0))
	meshes, steps := randomMeshes(s, r), 2+r.IntN(6)
	whole := list.Map(list.Range(0, 3), func(int) *client.Array {
		return s.normal(r, tensor.Type{DType: tensor.F64, Shape: randomShape(r)})
	})
	placer := &generator{session: s, r: r, meshes: meshes, constrained: true}
	sharded := list.Map(whole, func(x *client.Array) *client.Array {
		return placer.pick(arrays{x, placer.constrain(x, meshes[0]), placer.constrain(x, meshes[0])})
	})
	program := func(constrained bool) func(arrays) arrays {
		forward := s.randomProgram(seed, steps, meshes, constrained)
		return func(inputs arrays) arrays { return append(s.gradientOf(forward, inputs), forward(inputs)) }
	}
	if seed%5 == 0 {
		plain, constrained := s.randomProgram(seed, steps, meshes, false), s.randomProgram(seed, steps, meshes, true)
		checkTransforms(s, plain, constrained, whole)
	}
	s.must(s.Seed(1))
	want := s.jit(program(false), whole...)
	s.must(s.Seed(1))
	switch seed % 4 {
	case 0:
		s.wantClose(program(true)(sharded), want, 1e-8)
	case 1:
		s.wantClose(s.jit(program(true), sharded...), want, 1e-8)
	default:
		s.wantClose(s.measured(program(true), sharded), want, 1e-8)
	}
}

// checkTransforms batches a program and its constrained twin. Along any tangents, forward mode through the one must
// give the slope that reverse mode gives through the other.
func checkTransforms(s *session, plain, constrained func(arrays) *client.Array, inputs arrays) {
	ctx := s.t.Context()
	each := func(name string, xs arrays) arrays {
		return list.Map(xs, func(x *client.Array) *client.Array { return s.one(name, x) })
	}
	stacks := s.stacked([]arrays{inputs, each("sin", inputs)})
	tangents := each("cos", stacks)
	batched := func(f func(arrays) *client.Array) func(arrays) *client.Array {
		onExample := func(example arrays) (arrays, []int, error) { return arrays{f(example)}, []int{0}, nil }
		return func(stacks arrays) *client.Array {
			return s.weighted(checked(s.Vmap(ctx, onExample, make([]int, len(stacks)), stacks...)))
		}
	}

	s.must(s.Seed(1))
	want := s.one("zeros", []int{}, "f64")
	for i, gradient := range s.grad(batched(plain), stacks) {
		want = s.one("add", want, s.one("sum", s.one("mul", gradient, tangents[i])))
	}
	s.must(s.Seed(1))
	_, slope, err := s.JVP(ctx, func(at arrays) (arrays, error) { return arrays{batched(constrained)(at)}, nil },
		stacks, tangents)
	s.must(err)
	s.wantClose(slope, arrays{want}, 1e-8)
}

// measured runs f, and compares the prediction with what the devices counted. They are equal, except that
// the prediction takes the costlier branch of a cond, and the shares of an all-reduce to be equal even where
// the elements do not divide.
func (s *session) measured(f func(arrays) arrays, args arrays) arrays {
	brief := client.Simulation{NoRemedies: true, NoTimeline: true}
	r, err := s.SimulateWith(s.t.Context(), brief, infallible(f), args...)
	s.must(err)
	comp, err := s.Trace(infallible(f), args...)
	s.must(err)
	m, results, err := s.Measure(s.t.Context(), infallible(f), args...)
	s.must(err)
	slack, branches := 0.0, strings.Contains(comp.String(), "= cond")
	for _, c := range r.Collectives {
		if c.Kind == "all_reduce" {
			slack += float64(c.Count * 8 * 2 * r.Devices)
		}
	}
	if !branches && math.Abs(r.CommBytes-float64(m.CommBytes)) > slack {
		s.t.Errorf("%v bytes were predicted, and %d moved", r.CommBytes, m.CommBytes)
	}
	if m.PeakBytes > r.PeakBytes || !branches && m.PeakBytes != r.PeakBytes {
		s.t.Errorf("a peak of %d bytes was predicted, and the devices held %v", r.PeakBytes, m.Devices)
	}
	return results
}

func TestRandomProgramsShardedAgainstWhole(t *testing.T) {
	const batch = 100
	for start := *firstProgram; start < *firstProgram+*programCount; start += batch {
		t.Run(fmt.Sprint(start), func(t *testing.T) {
			t.Parallel()
			s := open(t, "cpu")
			for seed := start; seed < min(start+batch, *firstProgram+*programCount); seed++ {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					checkProgram(&session{s.Client, t}, uint64(seed))
				})
			}
		})
	}
}
