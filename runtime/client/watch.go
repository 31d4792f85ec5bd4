package client

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/internal/nancheck"
	"github.com/tlua/tlua/runtime/internal/profile"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Watcher is shown values from inside a running program. It is called on the client's goroutine, and may use the client
// and keep the arrays. What it draws does not advance the random stream. Its error ends the run.
type Watcher func(values []*Array) error

// Watch shows some arrays to a watcher: at once or, under tracing, whenever the program comes to this point. Under
// [Client.Vmap] it sees each example in turn, and inside [Client.ShardMap] each device's own blocks.
// [Executable.Run] and [Executable.Call], which any goroutine may call, show it nothing.
func (c *Client) Watch(ctx context.Context, w Watcher, args ...*Array) (err error) {
	defer c.finish("watch", &err)
	if c.traceFor(args) == nil {
		defer c.SaveRandomState()()
		return w(args)
	}
	c.stage(ctx, "watch", args, func(t *trace) []*graph.Value { return t.Apply(op.NewWatch(w), t.values(args)...) })
	return nil
}

// WatchGradient returns some floats as they are. A gradient that comes back through the results is shown to a watcher,
// as by [Client.Watch].
func (c *Client) WatchGradient(ctx context.Context, w Watcher, args ...*Array) (results []*Array, err error) {
	defer c.finish("watch", &err)
	if len(args) == 0 || slices.ContainsFunc(args, func(a *Array) bool { return a == nil || !a.typ.DType.IsFloat() }) {
		fail("only tensors of floats have a gradient, and it needs at least one")
	}
	if c.traceFor(args) == nil {
		return args, nil
	}
	return c.stage(ctx, "watch", args, func(t *trace) []*graph.Value {
		return op.WatchGradient(t.Builder, w, t.values(args))
	}), nil
}

// NaNStop says at which values a program stops with an error that names the call which made them, and its inputs.
type NaNStop int

const (
	// NoStop is the default, and costs nothing.
	NoStop NaNStop = iota
	// StopOnNaN stops at a NaN that is computed, and not just stated, chosen or moved.
	StopOnNaN
	// StopOnNaNOrInfinity also stops at an infinity that is computed from finite values.
	StopOnNaNOrInfinity
)

// SetNaNStop applies from the next call on. Functions are compiled anew for it, but no [Executable] is.
func (c *Client) SetNaNStop(stop NaNStop) {
	if stop != c.nanStop {
		c.nanStop = stop
		clear(c.eager)
	}
}

// watch carries out an effect of a run of e.
func (e *Executable) watch(ctx context.Context, n *graph.Node, args []exec.Blocks) error {
	c := e.client
	if e.graph.Draws { // The run holds the stream, which a watcher may ask for.
		c.random.Unlock()
		defer c.random.Lock()
	}
	defer c.SaveRandomState()()

	switch watcher := n.Op.(op.Watch).Watcher().(type) {
	case *nancheck.Check:
		return e.checkForNaN(ctx, watcher, n.Args, args)
	case Watcher:
		defer c.during(profile.Script)()
		copies := list.Map(args, c.copyOf) // The run will reuse their memory.
		for _, view := range e.views(n.Args, copies) {
			for _, a := range view.arrays {
				c.track(a)
			}
			if err := watcher(view.arrays); err != nil {
				return &graph.Error{Origin: n.Origin, Err: err}
			}
		}
	}
	return nil
}

func (e *Executable) checkForNaN(
	ctx context.Context, check *nancheck.Check, values []*graph.Value, args []exec.Blocks,
) error {
	c := e.client
	results := slices.Compact(slices.Concat(args[:check.Results()]...)) // Replicas share a tensor.
	if c.nanStop == NoStop || !slices.ContainsFunc(results, nancheck.HasNaNOrInfinity) {
		return nil
	}
	for _, view := range e.views(values, args) {
		whole := list.Map(view.arrays, func(a *Array) *tensor.Tensor {
			x, err := c.Fetch(ctx, a)
			must(err)
			return x
		})
		if err := check.Judge(whole, view.device, c.nanStop == StopOnNaN); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) copyOf(blocks exec.Blocks) exec.Blocks {
	copies := map[*tensor.Tensor]*tensor.Tensor{} // Replicas share a tensor.
	return list.Map(blocks, func(x *tensor.Tensor) *tensor.Tensor {
		if copies[x] == nil {
			must(c.Reserve(int64(x.Type().Bytes())))
			must(c.machine.Admit(x.Type()))
			copies[x] = tensor.New(x.Type())
			copy(tensor.Data[byte](copies[x]), tensor.Data[byte](x))
		}
		return copies[x]
	})
}

// view is some values of a running program as a script knows them.
type view struct {
	arrays []*Array
	// device is set if they are its own, inside shard_map.
	device string
}

// views returns one view or, if devices have values of their own, one for each device that is no replica of another.
func (e *Executable) views(values []*graph.Value, args []exec.Blocks) (views []view) {
	isOwn := func(v *graph.Value) bool { return v.Attr.Combiner() == mesh.Apart }
	var m *mesh.Mesh
	var varying mesh.AxisSet
	for _, v := range list.Filter(values, isOwn) {
		m, varying = v.Attr.Mesh(), varying|v.Attr.Varying()
	}
	positions := []int{0}
	if varying != 0 {
		positions = m.Along(0, varying.List())
	}
	for _, position := range positions {
		var own view
		if m != nil {
			own.device = e.backend.DeviceName(m.ID(position))
		}
		for i, v := range values {
			a := &Array{signature: newSignature(v.Type, v.Attr, v.Device, e.backend), blocks: args[i]}
			if isOwn(v) {
				a = &Array{signature: newSignature(v.Type, nil, own.device, e.backend), blocks: args[i][position:][:1]}
			}
			own.arrays = append(own.arrays, a)
		}
		views = append(views, own)
	}
	return views
}
