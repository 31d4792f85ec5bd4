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
	"github.com/tlua/tlua/runtime/internal/memory"
	"github.com/tlua/tlua/runtime/internal/nancheck"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/internal/pass/place"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/internal/profile"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Executable is a computation compiled for a backend. It may run on many goroutines at once.
type Executable struct {
	client   *Client
	source   *Computation
	captured []*Array
	backend  *Backend
	// defaultBackend was the client's at the time of compiling, and chose the backend if no argument did.
	defaultBackend *Backend
	// options are those of its passes, and nanStop was the client's then.
	options pass.Options
	nanStop NaNStop
	// graph is placed and partitioned. Its parameters are the random stream if it draws, then the
	// arguments, then the captured arrays.
	graph *graph.Graph
	// donated marks the arguments whose memory a run takes. It may be short.
	donated []bool
	// measurement, unless nil, is where its one run leaves what the devices counted.
	measurement *Measurement

	// The rest is made for the first real run, which abstract arguments never ask for.
	preparing sync.Mutex
	prepared  atomic.Bool
	program   *exec.Program
	// hasEffects says that it calls a watcher, or checks for NaNs.
	hasEffects bool
	// peak is the fullest moment of one device.
	peak predict.HighWater
	// totalPeak is the most that a run holds on all devices together. It is known only under a memory limit.
	totalPeak        int64
	resultSignatures []*signature
}

// Call is [Executable.Run] on tensors, for a program with no sharded parameter or result. Each
// argument is taken to be on the device of its parameter. Nothing is copied.
func (e *Executable) Call(ctx context.Context, args ...*tensor.Tensor) (results []*tensor.Tensor, err error) {
	defer catchAll(&err)
	params, arrays := e.params(), make([]*Array, len(args))
	for i, x := range args {
		device := hardware.HostName
		if i < len(params) {
			device = params[i].Device
		}
		arrays[i] = e.client.put(x, device, e.backend)
	}
	e.checkArguments(arrays)
	return list.Map(e.runAs(ctx, memory.Anyone, arrays), func(a *Array) *tensor.Tensor {
		if a.attr != nil {
			fail("a result is sharded (%v); unshard it in the program", a)
		}
		return alias(a.share()[0])
	}), nil
}

// Run computes the results for arguments of the types, layouts and devices that e was compiled for.
// It never calls a script, and never moves an argument.
func (e *Executable) Run(ctx context.Context, args ...*Array) (results []*Array, err error) {
	defer catchAll(&err)
	e.checkArguments(args)
	return e.runAs(ctx, memory.Anyone, args), nil
}

// Execute is [Executable.Run] on the client's own goroutine, where it also calls watchers and is profiled.
func (c *Client) Execute(ctx context.Context, e *Executable, args ...*Array) (results []*Array, err error) {
	defer c.finish("executable", &err)
	e.checkArguments(args)
	return e.run(ctx, args), nil
}

func (e *Executable) params() []*graph.Value  { return graph.Visible(e.graph, e.graph.Params) }
func (e *Executable) results() []*graph.Value { return graph.Visible(e.graph, e.graph.Results) }

func (e *Executable) checkArguments(args []*Array) {
	e.source.checkTypes(args)
	for i, a := range args {
		switch p := e.params()[i]; {
		case a.Traced():
			fail("argument %d is %v, which has no values", i, a)
		case !a.attr.Equal(p.Attr):
			fail("argument %d is laid out as %v, but the executable takes %v", i, a.attr, p.Attr)
		case !a.Concrete():
		case a.attr == nil && a.device != p.Device:
			must(place.Mismatch(i, a.device, p.Device))
		case a.backend != e.backend && !a.onHost():
			fail("argument %d is on backend %s but computation will be executed on backend %s",
				i, a.backend.Name, e.backend.Name)
		}
	}
}

// run is runAs on the client's own goroutine.
func (e *Executable) run(ctx context.Context, args []*Array) []*Array {
	e.client.noteRead(args...)
	return e.runAs(ctx, memory.Owner, args)
}

// runAs computes the results. If any input is abstract, so are they.
func (e *Executable) runAs(ctx context.Context, caller memory.Caller, args []*Array) []*Array {
	var few [4]exec.Blocks
	inputs := slices.Grow(few[:0], len(e.graph.Params))
	if e.graph.Draws {
		inputs = append(inputs, nil)
	}
	allConcrete := true
	for _, arrays := range [][]*Array{args, e.captured} {
		for _, a := range arrays {
			a.checkNotDonated()
			inputs = append(inputs, a.rowMajor())
			allConcrete = allConcrete && a.Concrete()
		}
	}
	if !allConcrete {
		return list.Map(e.results(), abstractLike)
	}

	c := e.client
	must(e.prepare(ctx, caller))
	must(e.admit(caller))
	defer c.memoryLimit.Release(e.totalPeak)
	if e.graph.Draws { // Such runs go one at a time, so that no two draw the same.
		c.random.Lock()
		defer c.random.Unlock()
		inputs[0] = exec.Blocks{c.random.state}
	}
	var observers exec.Observers
	if caller == memory.Owner && c.profiler != nil {
		observers.Profile = e.profileRun(inputs)
		defer observers.Profile.End()
	}
	if caller == memory.Owner && e.hasEffects {
		observers.OnEffect = func(n *graph.Node, args []exec.Blocks) error { return e.watch(ctx, n, args) }
		for _, a := range slices.Concat(args, e.captured) { // A watcher may read or donate them meanwhile.
			a.exclusive.Store(false)
		}
	}
	isExpendable := func(input int) bool { return e.isExpendable(args, input) }
	outcome, err := e.program.Run(ctx, c.machine, inputs, isExpendable, observers)
	must(err)
	if e.graph.Draws {
		c.random.state = outcome.Results[0][0]
	}
	if e.measurement != nil {
		e.measurement.fill(outcome.Counts, e.backend)
	}

	results := make([]*Array, len(e.resultSignatures))
	for i, blocks := range graph.Visible(e.graph, outcome.Results) {
		results[i] = &Array{signature: e.resultSignatures[i], blocks: blocks}
		if outcome.Exclusive != nil && graph.Visible(e.graph, outcome.Exclusive)[i] {
			results[i].exclusive.Store(true)
		}
		c.track(results[i])
	}
	for i, a := range args {
		if outcome.Borrowed != nil && graph.Visible(e.graph, outcome.Borrowed)[i] { // A result is a view of it.
			a.exclusive.Store(false)
		}
	}
	e.takeDonations(args)
	return results
}

// isExpendable reports whether a parameter of the graph is a donated argument whose memory nothing else refers to.
func (e *Executable) isExpendable(args []*Array, param int) bool {
	if e.graph.Draws {
		param--
	}
	isDonated := param >= 0 && param < min(len(args), len(e.donated)) && e.donated[param]
	return isDonated && args[param].exclusive.Load()
}

// takeDonations frees the donated arguments. It waits until the run has succeeded, so that an error or an interrupt
// loses nothing.
func (e *Executable) takeDonations(args []*Array) {
	var donated *extra
	for i, a := range args[:min(len(args), len(e.donated))] {
		if !e.donated[i] || !a.Concrete() || a.protected {
			continue
		}
		if a.exclusive.Swap(false) {
			e.client.machine.Discard(a.blocks)
		}
		if donated == nil {
			origin := e.client.origin("jit")
			donated = &extra{donatedTo: &origin}
		}
		a.blocks, a.extra = nil, donated
	}
}

// prepare compiles for the devices, once. It may trace custom ops, and so call back into a script.
func (e *Executable) prepare(ctx context.Context, caller memory.Caller) error {
	if e.prepared.Load() {
		return nil
	}
	e.preparing.Lock()
	defer e.preparing.Unlock()
	if e.prepared.Load() {
		return nil
	}
	if err := checkMeshes(e.graph, e.backend); err != nil {
		return err
	}
	c, donated := e.client, e.donated
	if caller == memory.Owner {
		defer c.during(profile.Compiling)()
	}
	if e.nanStop != NoStop && e.measurement == nil { // Only now, so that no prediction or listing has the checks.
		e.graph = c.runPasses(ctx, nancheck.Instrument(ctx, e.source.graph), e.options)
	}
	e.hasEffects = e.graph.HasEffects()
	if e.graph.Draws {
		donated = append([]bool{false}, donated...)
	}
	e.peak = predict.Peak(ctx, e.graph, e.backend, predict.Options{Donated: donated})
	if c.memoryLimit.Enabled() {
		e.totalPeak = predict.HostPeak(ctx, e.graph)
	}
	bytes, steps := memory.CompileCost(e.graph)
	if err := cmp.Or(limit.StepsOf(ctx).Spend(steps), c.memoryLimit.Check(bytes, caller)); err != nil {
		return err
	}
	if err := e.admit(caller); err != nil { // A device must not plan for a run that cannot fit.
		return err
	}
	c.memoryLimit.Release(e.totalPeak)

	if e.measurement == nil {
		e.program = exec.Compile(ctx, e.graph, e.backend)
	} else {
		e.program = exec.CompileMeasured(ctx, e.graph, e.backend, donated)
	}
	e.program.SetAside = e.totalPeak
	e.resultSignatures = list.Map(e.results(), func(v *graph.Value) *signature {
		return newSignature(v.Type, v.Attr, v.Device, e.backend)
	})
	c.debug.Print(pass.Exec, e.program.String)
	e.prepared.Store(true)
	return nil
}

// admit finds room for one run, and sets totalPeak aside for it.
func (e *Executable) admit(caller memory.Caller) error {
	err := e.client.deviceMemory.Admit(e.backend, &e.peak)
	if err == nil {
		err = e.client.memoryLimit.SetAside(e.totalPeak, caller, &e.peak)
	}
	if err != nil {
		return &graph.Error{Origin: e.peak.Origin, Err: err}
	}
	return nil
}

// checkMeshes returns an error unless a backend has the devices of every mesh in a graph.
func checkMeshes(g *graph.Graph, backend *Backend) error {
	var checked *mesh.Mesh
	check := func(values []*graph.Value) error {
		for _, v := range values {
			m := v.Attr.Mesh()
			if m == nil || m == checked {
				continue
			}
			if err := checkMesh(m, backend); err != nil {
				return err
			}
			checked = m
		}
		return nil
	}
	if err := check(g.Params); err != nil {
		return err
	}
	for _, n := range g.Nodes {
		if err := check(n.Results); err != nil {
			return &graph.Error{Origin: n.Origin, Err: err}
		}
		for _, region := range n.Regions() {
			if err := checkMeshes(region, backend); err != nil {
				return err
			}
		}
	}
	return nil
}
