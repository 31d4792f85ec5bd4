// Package verify tests that sharding does not change what a function computes, which is how to test the sharding rule
// of a custom op. It is tl.spmd.verify for Go.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/internal/crosscheck"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Options configure [Sharding]. The zero value is ready for use.
type Options struct {
	// Trials is how many combinations of layouts are tried on a mesh that has more than that. Zero is 500.
	Trials int
}

// Sharding runs f on its arguments whole, and then laid out in every way on some small meshes: with
// uneven and empty blocks, several mesh axes on one axis, and pending sums. It compares results and
// gradients, and describes the simplest layout at which they differ, or returns "". A description reads
//
//	on mesh x=2, given f32[2,4] as [-,x]: result 0 has 6 at element 0, where the whole op has 4
func Sharding(ctx context.Context, c *client.Client, o Options, f client.Func, args ...*client.Array) (string, error) {
	if c.Tracing(args...) {
		return "", errors.New("it runs its function at once, so it cannot be called under tracing")
	}
	v := verifier{Client: c, ctx: ctx, f: f, rewind: c.SaveRandomState()}
	defer v.rewind()
	defer c.UseBackend(c.Backend())
	unbounded := *c.Backend() // Its devices compute as ever, but there are as many as a mesh needs.
	unbounded.Count = 0
	c.UseBackend(&unbounded)

	inputs, err := each(args, v.fetch)
	if err != nil {
		return "", err
	}
	whole, err := v.observe(inputs, make([]*mesh.Attr, len(inputs)))
	if err != nil {
		return "", err
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, m := range trialMeshes(inputs) {
		for _, attrs := range trialLayouts(m, inputs, cmp.Or(o.Trials, 500), random) {
			sharded, fault := v.observe(inputs, attrs)
			if err := ctx.Err(); err != nil {
				return "", err
			}
			if fault == nil {
				fault = sharded.compare(whole)
			}
			if fault != nil {
				return fmt.Sprintf("on mesh %v, given %s: %v", m, describe(inputs, attrs), fault), nil
			}
		}
	}
	return "", nil
}

func describe(inputs []*tensor.Tensor, attrs []*mesh.Attr) string {
	var given []string
	for i, x := range inputs {
		given = append(given, fmt.Sprint(x.Type(), " as ", attrs[i].Spec()))
	}
	return strings.Join(given, " and ")
}

type verifier struct {
	*client.Client
	ctx context.Context
	f   client.Func
	// rewind puts the random stream back, so that every run draws the same.
	rewind func()
}

// observation is what one run gives.
type observation struct{ results, gradients []*tensor.Tensor }

// observe runs the function on inputs that are laid out in some way. A nil layout leaves an input whole.
func (v verifier) observe(inputs []*tensor.Tensor, attrs []*mesh.Attr) (o observation, err error) {
	args := make([]*client.Array, len(inputs))
	for i, x := range inputs {
		args[i], err = v.layOut(x, attrs[i])
		if err != nil {
			return o, err
		}
	}
	v.rewind()
	results, err := v.f(args)
	if err != nil {
		return o, err
	}
	o.results, err = each(results, v.fetch)
	if err != nil || !slices.ContainsFunc(args, isFloat) || !slices.ContainsFunc(results, isFloat) {
		return o, err
	}
	_, gradients, err := v.Grad(v.ctx, v.lossAt(args), list.Filter(args, isFloat)...)
	if err != nil {
		return o, err
	}
	o.gradients, err = each(gradients, v.fetch)
	return o, err
}

// lossAt returns a function of the floating arguments: a sum of the floating results, with random weights.
func (v verifier) lossAt(args []*client.Array) client.Func {
	return func(floats []*client.Array) ([]*client.Array, error) {
		args := slices.Clone(args)
		for i, a := range args {
			if isFloat(a) {
				args[i], floats = floats[0], floats[1:]
			}
		}
		results, err := v.f(args)
		call := v.chain(&err)
		loss := call("zeros", []int{})
		for _, y := range list.Filter(results, isFloat) {
			weights := call("random.normal", []int(y.Type().Shape))
			loss = call("add", loss, call("sum", call("mul", y, weights)))
		}
		return []*client.Array{loss}, err
	}
}

// layOut shards a tensor. The terms of a pending sum are 2x, -x and zeros, which add up to x exactly.
func (v verifier) layOut(x *tensor.Tensor, attr *mesh.Attr) (*client.Array, error) {
	a, err := v.Put(x)
	if attr == nil {
		return a, err
	}
	call := v.chain(&err)
	a = call("shard", a, attr.Reduced())
	if err != nil || len(attr.Partial()) == 0 {
		return a, err
	}
	shards, err := v.Shards(a)
	for position, shard := range shards {
		switch term := attr.Mesh().Index(position, attr.Partial()); term {
		case 0:
			shards[position] = call("add", shard, shard)
		case 1:
			shards[position] = call("neg", shard)
		default:
			shards[position] = call("zeros_like", shard)
		}
	}
	if err != nil {
		return nil, err
	}
	return v.FromShards(shards, attr)
}

// chain returns a function that calls an op, unless there has been an error, so that calls can nest.
func (v verifier) chain(err *error) func(name string, args ...any) *client.Array {
	return func(name string, args ...any) *client.Array {
		var results []*client.Array
		if *err == nil {
			results, *err = v.Call(v.ctx, name, args...)
		}
		if *err != nil {
			return nil
		}
		return results[0]
	}
}

func (v verifier) fetch(a *client.Array) (*tensor.Tensor, error) { return v.Fetch(v.ctx, a) }

func (o observation) compare(whole observation) error {
	for i, x := range o.results {
		if err := crosscheck.Compare(x, whole.results[i]); err != nil {
			return fmt.Errorf("result %d %w", i, err)
		}
	}
	for i, x := range o.gradients {
		if err := crosscheck.Compare(x, whole.gradients[i]); err != nil {
			return fmt.Errorf("the gradient of floating argument %d %w", i, err)
		}
	}
	return nil
}

func isFloat(a *client.Array) bool { return a.Type().DType.IsFloat() }

// each maps a list by a function that may fail.
func each[From, To any](items []From, f func(From) (To, error)) (mapped []To, err error) {
	mapped = make([]To, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		mapped[i], err = f(items[i])
	}
	return mapped, err
}
