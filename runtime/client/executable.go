package client

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/internal/pass/place"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Executable is a computation compiled for a backend. It may run on many goroutines at once.
type Executable struct {
	client   *Client
	source   *Computation
	captured []*Array
	// current is the client's backend at the time of compiling, which chose this one if no argument did.
	backend, current *hardware.Backend
	// graph is placed and partitioned. Its parameters are the random stream if it draws, then the
	// arguments, then the captured arrays.
	graph *graph.Graph
	// donated marks the arguments whose memory a run takes.
	donated []bool
	// measured, unless nil, is where its one run leaves what the devices counted.
	measured *Measurement

	// The rest is made for the first real run, which abstract arguments never ask for.
	mutex   sync.Mutex
	ready   atomic.Bool
	program *exec.Program
	peak    predict.HighWater
	// hostPeak is the most that a run holds on all devices together, under a memory limit.
	hostPeak int64
	forms    []*form
}

func (e *Executable) checkMeshes(g *graph.Graph) error {
	var checked *mesh.Mesh
	check := func(values []*graph.Value) error {
		for _, v := range values {
			if m := v.Attr.Mesh(); m != nil && m != checked {
				if err := checkMesh(v.Attr, e.backend); err != nil {
					return err
				}
				checked = m
			}
		}
		return nil
	}
	if err := check(g.Params); err != nil {
		return err
	}
	for _, n := range g.Nodes {
		err := check(n.Results)
		if err != nil {
			return &graph.Error{Origin: n.Origin, Err: err}
		}
		if nested, ok := n.Op.(graph.Nested); ok {
			if err := cmp.Or(list.Map(nested.Regions(), e.checkMeshes)...); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare compiles for the devices. It may trace custom ops, and so call back into a script.
func (e *Executable) prepare(ctx context.Context, by caller) error {
	if e.ready.Load() {
		return nil
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	if err := e.checkMeshes(e.graph); err != nil || e.ready.Load() {
		return err
	}
	e.peak = predict.Peak(ctx, e.graph, e.backend, predict.Options{Donated: e.reusable()})
	if e.client.limited() {
		e.hostPeak = predict.HostPeak(ctx, e.graph)
	}
	e.forms = list.Map(graph.Visible(e.graph, e.graph.Results), func(v *graph.Value) *form { return newForm(v.Type, v.Attr, v.Device, e.backend) })
	bytes, steps := compileCost(e.graph)
	if err := cmp.Or(limit.StepsOf(ctx).Spend(steps), e.client.check(bytes, by)); err != nil {
		return err
	}
	if err := e.admit(by); err != nil { // Before a device plans for it.
		return err
	}
	e.dismiss()
	if e.measured == nil {
		e.program = exec.Compile(ctx, e.graph, e.backend)
	} else {
		e.program = exec.CompileMeasured(ctx, e.graph, e.backend, e.reusable())
	}
	e.program.SetAside = e.hostPeak
	e.client.debug.Print(pass.Exec, e.program.String)
	e.ready.Store(true)
	return nil
}

// reusable marks the parameters of the graph that are donated. It may be short.
func (e *Executable) reusable() []bool {
	if e.graph.Draws {
		return append([]bool{false}, e.donated...)
	}
	return e.donated
}

// admit finds room for one run, which lasts until dismiss.
func (e *Executable) admit(by caller) error {
	c := e.client
	err := c.ledger.admit(e.backend, &e.peak)
	if err == nil && c.limited() {
		err = c.setAside(e.hostPeak, by, &e.peak)
	}
	if err != nil {
		return &graph.Error{Origin: e.peak.Origin, Err: err}
	}
	return nil
}

func (e *Executable) dismiss() {
	if e.client.limited() {
		e.client.budget.release(e.hostPeak)
	}
}

// Run computes the results for arguments of the types, layouts and devices that e was compiled for.
// It never calls a script, and never moves an argument.
func (e *Executable) Run(ctx context.Context, args ...*Array) (results []*Array, err error) {
	defer catchAll(&err)
	e.checkArguments(args)
	return e.runFor(ctx, anyone, args), nil
}

// Call is [Executable.Run] on tensors, for a program with no sharded parameter or result. Each
// argument is taken to be on the device of its parameter. Nothing is copied.
func (e *Executable) Call(ctx context.Context, args ...*tensor.Tensor) (results []*tensor.Tensor, err error) {
	defer catchAll(&err)
	params, arrays := graph.Visible(e.graph, e.graph.Params), make([]*Array, len(args))
	for i, x := range args {
		name := hardware.HostName
		if i < len(params) {
			name = params[i].Device
		}
		arrays[i] = e.client.put(x, name, e.backend)
	}
	e.checkArguments(arrays)
	return list.Map(e.runFor(ctx, anyone, arrays), func(a *Array) *tensor.Tensor {
		if a.attr != nil {
			fail("a result is sharded (%v); unshard it in the program", a)
		}
		return alias(a.shared()[0])
	}), nil
}

func (e *Executable) checkArguments(args []*Array) {
	e.source.checkTypes(args)
	for i, p := range graph.Visible(e.graph, e.graph.Params)[:len(args)] {
		switch a := args[i]; {
		case a.value() != nil:
			fail("argument %d is %v, which has no values", i, a)
		case !a.attr.Equal(p.Attr):
			fail("argument %d is laid out as %v, but the executable takes %v", i, a.attr, p.Attr)
		case a.attr == nil && a.Concrete() && a.device != p.Device:
			must(place.Mismatch(i, a.device, p.Device))
		case a.Concrete() && a.backend != e.backend && (a.attr != nil || a.device != hardware.HostName):
			fail("argument %d is on backend %s but computation will be executed on backend %s", i, a.backend.Name, e.backend.Name)
		}
	}
}

func (e *Executable) run(ctx context.Context, args []*Array) []*Array {
	e.client.noteRead(args...)
	return e.runFor(ctx, owner, args)
}

func (e *Executable) runFor(ctx context.Context, by caller, args []*Array) []*Array {
	var few [4]exec.Blocks
	c, inputs := e.client, slices.Grow(few[:0], len(e.graph.Params))
	if e.graph.Draws {
		inputs = append(inputs, nil)
	}
	for _, arrays := range [][]*Array{args, e.captured} {
		for _, a := range arrays {
			a.checkUsable()
			inputs = append(inputs, a.rowMajor())
		}
	}
	if slices.ContainsFunc(graph.Visible(e.graph, inputs), func(b exec.Blocks) bool { return b == nil }) {
		return list.Map(graph.Visible(e.graph, e.graph.Results), func(v *graph.Value) *Array { return &Array{form: newForm(v.Type, v.Attr, "", nil)} })
	}
	must(e.prepare(ctx, by))
	must(e.admit(by))
	defer e.dismiss()
	if e.graph.Draws { // Runs that draw take turns, so that no two draw the same.
		c.streamMutex.Lock()
		defer c.streamMutex.Unlock()
		inputs[0] = exec.Blocks{c.stream}
	}
	outcome, err := e.program.Run(ctx, c.machine, inputs)
	must(err)
	if e.measured != nil {
		e.measured.fill(outcome.Counts, e.backend)
	}
	if e.graph.Draws {
		c.stream = outcome.Results[0][0]
	}
	if outcome.Borrowed != nil {
		for i, borrowed := range graph.Visible(e.graph, outcome.Borrowed)[:len(args)] {
			if borrowed {
				args[i].exclusive.Store(false)
			}
		}
	}
	results, skipped := make([]*Array, len(e.forms)), len(outcome.Results)-len(e.forms)
	for i, f := range e.forms {
		results[i] = &Array{form: f, blocks: outcome.Results[skipped+i]}
		if outcome.Exclusive != nil && outcome.Exclusive[skipped+i] {
			results[i].exclusive.Store(true)
		}
		c.record(results[i])
	}
	e.consume(args)
	return results
}

// consume takes the memory of the donated arguments. It waits until the run has succeeded, so that
// an error or an interrupt loses nothing.
func (e *Executable) consume(args []*Array) {
	var spent *rare
	for i, a := range args[:min(len(args), len(e.donated))] {
		if e.donated[i] && a.Concrete() {
			if a.exclusive.Swap(false) {
				e.client.machine.Discard(a.blocks)
			}
			if spent == nil {
				origin := e.client.origin("jit")
				spent = &rare{donated: &origin}
			}
			a.blocks, a.rare = nil, spent
		}
	}
}
