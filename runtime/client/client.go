// Package client builds, differentiates, runs and simulates tensor programs with no Lua.
//
// A [Client] with its arrays, builders and computations is for one goroutine at a time. An [Executable]
// may run on many. Values of those types must come from this package or from a runtime. Bad arguments
// are an error, but a panic in a function of the caller's own reaches the caller.
package client

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/tensor"
)

// ErrOutOfMemory is the kind of error that comes from a full device, a full machine or [Options.MemoryLimit].
var ErrOutOfMemory = limit.ErrMemory

// Options configure a [Client]. The zero value is ready for use.
type Options struct {
	// Backend names where arrays go, such as "h100_8" or one of Devices. Empty is "cpu".
	Backend string
	// Devices adds backends of the host's own.
	Devices []device.Backend
	// Engine computes the values of the built-in backends, and of "cpu:0" in all. Nil is that of devices/cpu.
	Engine device.Device
	// Threads is how many compute at once. Zero is GOMAXPROCS. Results do not depend on it.
	Threads int
	// MemoryLimit, unless zero, bounds the bytes of the client's tensors, on all devices together,
	// and of its programs.
	MemoryLimit int64
	// Besides returns the bytes that count against MemoryLimit besides those, such as a script's strings.
	// Any goroutine may ask for a quick upper bound; only the client's own asks for a recount.
	Besides func(recount bool) int64
	// MaxOps, unless zero, bounds the ops of one program.
	MaxOps int
	// Where returns the script position to which a call is attributed.
	Where func() (file string, line int)
	// Warn receives advice, such as that a jitted function is traced again and again.
	Warn func(message string)
	// Debug is for looking into the compiler.
	Debug Debug
}

// Debug says what to do with a program after each compiler pass: "trace", "simplify", "place", "spmd" and "exec".
type Debug struct {
	// Check makes a broken invariant an error that names the pass. It is always on under go test.
	Check bool
	// Dump names the passes after which the program is written to Output. "all" is each of them.
	Dump   []string
	Output io.Writer
}

// Client owns all the state of one runtime: its threads, caches, random stream and custom ops.
type Client struct {
	options Options
	debug   pass.Debug
	catalog *devices.Catalog
	backend *hardware.Backend
	pool    *workers.Pool
	machine *exec.Machine
	ledger  ledger
	budget  budget
	calls   atomic.Uint32

	// active is the trace that calls are staged in, or nil when they run at once.
	active  *trace
	depth   int          // how many traced functions are running
	onRead  func(*Array) // of the function being jitted
	eager   map[string]*Executable
	scratch []byte
	customs map[string]*CustomOp

	streamMutex sync.Mutex
	stream      *tensor.Tensor
	seeded      bool
}

// eagerPrograms is how many compiled single ops a client keeps.
const eagerPrograms = 4096

// New returns a client whose random stream starts from seed 0. Close it when done.
func New(options Options) (*Client, error) {
	if options.Threads < 0 || options.MemoryLimit < 0 {
		return nil, fmt.Errorf("the threads and the memory limit cannot be negative, got %d and %d",
			options.Threads, options.MemoryLimit)
	}
	debug := pass.Debug(options.Debug)
	debug.Check = debug.Check || testing.Testing()
	if err := debug.Validate(); err != nil {
		return nil, err
	}
	catalog := devices.NewCatalog(options.Engine)
	if err := catalog.Register(options.Devices...); err != nil {
		return nil, err
	}
	backend, err := catalog.Open(cmp.Or(options.Backend, "cpu"))
	if err != nil {
		return nil, err
	}
	c := &Client{
		options: options,
		debug:   debug,
		catalog: catalog,
		backend: backend,
		eager:   map[string]*Executable{},
		customs: map[string]*CustomOp{},
		stream:  op.Seed(0),
	}
	c.pool = workers.New(cmp.Or(options.Threads, runtime.GOMAXPROCS(0)))
	c.machine = &exec.Machine{Heap: exec.Heap{Capacity: limit.MachineMemory()}, Threads: c.pool}
	if c.limited() {
		c.machine.Reserve = func(bytes int64) error { return c.check(bytes, anyone) }
	}
	return c, nil
}

// Catalog returns the backends and chips that the client knows by name.
func (c *Client) Catalog() *devices.Catalog { return c.catalog }

// Close stops the client's threads. Its tensors stay valid, and its executables then run on one thread.
// The client of a runtime or a module is closed by that.
func (c *Client) Close() { c.pool.Close() }

// Backend returns the backend on which new arrays go.
func (c *Client) Backend() *hardware.Backend { return c.backend }

// UseBackend changes where new arrays go. Existing ones stay where they are. Nil changes nothing.
func (c *Client) UseBackend(backend *hardware.Backend) { c.backend = cmp.Or(backend, c.backend) }

// Tracing reports whether a call on some arrays would be added to a trace, and not run.
func (c *Client) Tracing(args ...*Array) bool {
	return c.active != nil || slices.ContainsFunc(args, (*Array).Traced)
}

// InScope reports whether the function being traced can use or return a traced array.
func (c *Client) InScope(a *Array) bool {
	return c.active != nil && a.Traced() && c.active.CanUse(a.value())
}

// Seed restarts the random stream.
func (c *Client) Seed(seed int64) error { return c.SetRandomState(op.Seed(seed)) }

var errStreamTraced = errors.New("the random stream cannot be read or set under tracing; do it before the call")

// RandomState returns the state of the random stream, a 0-d U64.
func (c *Client) RandomState() (*tensor.Tensor, error) {
	if c.Tracing() {
		return nil, errStreamTraced
	}
	c.streamMutex.Lock()
	defer c.streamMutex.Unlock()
	return c.stream, nil
}

// SetRandomState goes back to a state from [Client.RandomState].
func (c *Client) SetRandomState(state *tensor.Tensor) error {
	if c.Tracing() {
		return errStreamTraced
	}
	if state == nil {
		return errors.New("the state of the random stream is nil")
	}
	if !state.Type().Equal(tensor.Type{DType: tensor.U64}) {
		return fmt.Errorf("a state of the random stream is u64[], got %v", state.Type())
	}
	c.streamMutex.Lock()
	defer c.streamMutex.Unlock()
	c.stream, c.seeded = state, true
	return nil
}

// Seeded reports whether the random stream has ever been seeded, or had its state set.
func (c *Client) Seeded() bool {
	c.streamMutex.Lock()
	defer c.streamMutex.Unlock()
	return c.seeded
}

func (c *Client) origin(name string) graph.Origin {
	origin := graph.Origin{Op: name, Call: c.calls.Add(1)}
	if c.options.Where != nil {
		origin.File, origin.Line = c.options.Where()
	}
	return origin
}

// recovered turns a failure of graph building into an error. A panic that is not ours, such as an
// error in a traced Lua function, goes on.
func recovered(failure any, err *error) {
	switch failure := failure.(type) {
	case nil:
	case *graph.Error:
		*err = failure
	case runtime.Error:
		*err = fmt.Errorf("internal error: %w", failure)
	default:
		panic(failure)
	}
}

// catch is deferred by an entry point that has no op to blame.
func catch(err *error) { recovered(recover(), err) }

// catchAll is deferred by an entry point that calls no script, so that any panic is a device's.
func catchAll(err *error) {
	switch failure := recover().(type) {
	case nil, *graph.Error, runtime.Error:
		recovered(failure, err)
	default:
		*err = fmt.Errorf("the device panicked: %v", failure)
	}
}

// finish is deferred by an entry point, and blames the current call for an error that names no
// script line.
func (c *Client) finish(name string, err *error) {
	if recovered(recover(), err); *err == nil {
		return
	}
	located, ok := (*err).(*graph.Error)
	switch {
	case !ok:
		*err = &graph.Error{Origin: c.origin(name), Err: *err}
	case located.Origin.File == "":
		*err = &graph.Error{Origin: c.origin(cmp.Or(located.Origin.Op, name)), Err: located.Err}
	}
}

// must fails the graph being built with the error of a callback or a pass.
func must(err error) {
	if err == nil {
		return
	}
	if located, ok := err.(*graph.Error); ok {
		panic(located)
	}
	panic(&graph.Error{Err: err})
}

func fail(format string, args ...any) { must(fmt.Errorf(format, args...)) }
