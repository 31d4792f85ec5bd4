package client

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// VerifyOptions configure [Client.Verify].
type VerifyOptions struct {
	// Trials is how many combinations of layouts are tried on each mesh where there are more than
	// that. Zero is 500.
	Trials int
}

// Verify runs an op on its arguments whole, and then laid out in every way on some small meshes: with
// uneven and empty blocks, several mesh axes on one axis, and pending sums. It compares results and
// gradients, and returns a description of the simplest layout at which they differ, or "".
func (c *Client) Verify(ctx context.Context, o VerifyOptions, name string, args ...any) (counterexample string, err error) {
	defer c.finish(name, &err)
	defer c.suspend()()
	stream, err := c.RandomState()
	must(err)
	backend := *c.backend // Its devices compute as ever, but there are as many as a mesh needs.
	backend.Count = 0
	defer func(own *hardware.Backend) { c.backend, c.stream = own, stream }(c.backend)
	c.backend = &backend

	v := verifier{c, ctx, rand.New(rand.NewPCG(1, 2)), stream, name, args}
	inputs := list.Map(appendArrays(nil, args), v.fetch)
	want, err := v.observe(list.Map(inputs, c.mustPut))
	must(err)
	for _, m := range trialMeshes(inputs) {
		for _, attrs := range v.layouts(m, inputs, cmp.Or(o.Trials, 500)) {
			got, err := v.observe(list.Map(list.Range(0, len(inputs)), func(i int) *Array { return v.lay(inputs[i], attrs[i]) }))
			must(ctx.Err())
			if err == nil {
				err = got.compare(want)
			}
			if err != nil {
				given := list.Map(list.Range(0, len(inputs)), func(i int) string { return fmt.Sprint(inputs[i].Type(), " as ", attrs[i].Spec()) })
				return fmt.Sprintf("%s on mesh %v, given %s: %v", name, m, strings.Join(given, " and "), err), nil
			}
		}
	}
	return "", nil
}

// trialMeshes includes one with more devices than the shortest axis has elements.
func trialMeshes(inputs []*tensor.Tensor) []*mesh.Mesh {
	shortest := 8
	for _, x := range inputs {
		shortest = min(shortest, slices.Min(append([]int{8}, x.Shape()...)))
	}
	texts := slices.Compact([]string{"x=2", "x=3", fmt.Sprint("x=", max(shortest+1, 3)), "x=2,y=2", "x=2,y=3"})
	return list.Map(texts, func(text string) *mesh.Mesh {
		m, err := mesh.Parse(text)
		must(err)
		return m
	})
}

type verifier struct {
	*Client
	ctx    context.Context
	random *rand.Rand
	stream *tensor.Tensor
	name   string
	args   []any
}

func (v verifier) fetch(a *Array) *tensor.Tensor {
	x, err := v.Fetch(v.ctx, a)
	must(err)
	return x
}

func (v verifier) one(name string, args ...any) *Array {
	results, err := v.Call(v.ctx, name, args...)
	must(err)
	return results[0]
}

// allLayouts lists the layouts of a tensor on a mesh.
func allLayouts(m *mesh.Mesh, t tensor.Type) (attrs []*mesh.Attr) {
	// The roles of a mesh axis are to hold replicas, to split each tensor axis, and to hold terms.
	roles := t.Rank() + 1
	if t.DType != tensor.Bool && !t.DType.IsNarrowFloat() {
		roles++
	}
	var extend func(lists [][]int, axis int)
	extend = func(lists [][]int, axis int) {
		if axis == m.Rank() {
			attr, err := m.Attr(lists[1:1+t.Rank()], lists[1+t.Rank()], mesh.Sum)
			must(err)
			attrs = append(attrs, attr)
			return
		}
		for role := range roles {
			extend(list.With(lists, role, append(slices.Clone(lists[role]), axis)), axis+1)
			if role > 0 && role <= t.Rank() && len(lists[role]) > 0 {
				extend(list.With(lists, role, append([]int{axis}, lists[role]...)), axis+1)
			}
		}
	}
	extend(make([][]int, t.Rank()+2), 0)
	return attrs
}

// layouts lists combinations of layouts, those that use fewest mesh axes first.
func (v verifier) layouts(m *mesh.Mesh, inputs []*tensor.Tensor, trials int) [][]*mesh.Attr {
	combinations := [][]*mesh.Attr{nil}
	for _, x := range inputs {
		var longer [][]*mesh.Attr
		for _, attr := range allLayouts(m, x.Type()) {
			for _, attrs := range combinations {
				longer = append(longer, append(slices.Clone(attrs), attr))
			}
		}
		v.random.Shuffle(len(longer), func(i, j int) { longer[i], longer[j] = longer[j], longer[i] })
		combinations = longer[:min(len(longer), trials)]
	}
	complexity := func(attrs []*mesh.Attr) (score int) {
		for _, attr := range attrs {
			score += 2*len(slices.Concat(attr.Splits()...)) + 3*len(attr.Partial())
		}
		return score
	}
	slices.SortStableFunc(combinations, func(a, b []*mesh.Attr) int { return complexity(a) - complexity(b) })
	return combinations
}

// lay shards a tensor. The terms of a pending sum are 2x, -x and zeros, which add up to x exactly.
func (v verifier) lay(x *tensor.Tensor, attr *mesh.Attr) *Array {
	a := v.one("shard", v.mustPut(x), attr.Reduced())
	if len(attr.Partial()) == 0 {
		return a
	}
	shards, err := v.Shards(a)
	must(err)
	for position, shard := range shards {
		switch attr.Mesh().Index(position, attr.Partial()) {
		case 0:
			shards[position] = v.one("add", shard, shard)
		case 1:
			shards[position] = v.one("neg", shard)
		default:
			shards[position] = v.one("zeros_like", shard)
		}
	}
	a, err = v.FromShards(shards, attr)
	must(err)
	return a
}

type observation struct{ results, gradients []*tensor.Tensor }

// observe runs the op, and takes the gradient of a weighted sum of its floating results.
func (v verifier) observe(inputs []*Array) (o observation, err error) {
	defer catch(&err)
	call := func(inputs []*Array) []*Array {
		results, err := v.Call(v.ctx, v.name, substitute(v.args, inputs)...)
		must(err)
		return results
	}
	isFloat := func(a *Array) bool { return a.typ.DType.IsFloat() }
	v.Client.stream = v.stream
	results := call(inputs)
	o.results = list.Map(results, v.fetch)
	if !slices.ContainsFunc(inputs, isFloat) || !slices.ContainsFunc(results, isFloat) {
		return o, nil
	}
	_, gradients, err := v.Grad(v.ctx, func(floats []*Array) ([]*Array, error) {
		loss := v.one("zeros", []int{})
		for _, y := range list.Filter(call(list.Map(inputs, func(a *Array) *Array {
			if isFloat(a) {
				a, floats = floats[0], floats[1:]
			}
			return a
		})), isFloat) {
			loss = v.one("add", loss, v.one("sum", v.one("mul", y, v.one("random.normal", []int(y.typ.Shape)))))
		}
		return []*Array{loss}, nil
	}, list.Filter(inputs, isFloat)...)
	must(err)
	o.gradients = list.Map(gradients, v.fetch)
	return o, nil
}

func (got observation) compare(want observation) error {
	for i, x := range got.results {
		if err := differences(x, want.results[i]); err != nil {
			return fmt.Errorf("result %d %w", i, err)
		}
	}
	for i, x := range got.gradients {
		if err := differences(x, want.gradients[i]); err != nil {
			return fmt.Errorf("the gradient of floating argument %d %w", i, err)
		}
	}
	return nil
}

// tolerance allows for rounding in sums, relative to the largest finite element.
func tolerance(d tensor.DType) float64 {
	if d.IsNarrowFloat() {
		// Twenty roundings, but not over 5%, unless one step of the dtype is more than that.
		rounding := math.Ldexp(1, -d.Precision())
		return max(min(20*rounding, 0.05), 2*rounding)
	}
	return map[tensor.DType]float64{tensor.F32: 1e-4, tensor.F64: 1e-9}[d]
}

func differences(got, want *tensor.Tensor) error {
	if !got.Type().Equal(want.Type()) {
		return fmt.Errorf("is %v, not %v", got.Type(), want.Type())
	}
	values, wanted, scale := got.Floats(), want.Floats(), 1.0
	for _, w := range wanted {
		if math.Abs(w) <= math.MaxFloat64 {
			scale = max(scale, math.Abs(w))
		}
	}
	for i, w := range wanted {
		if g := values[i]; g != w && !(math.Abs(g-w) <= scale*tolerance(want.DType())) && (g == g || w == w) {
			return fmt.Errorf("has %.7g at element %d, where the whole op has %.7g", g, i, w)
		}
	}
	return nil
}
