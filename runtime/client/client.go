package client

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/exec"
	"github.com/tlua/tlua/runtime/internal/memory"
	"github.com/tlua/tlua/runtime/internal/pass"
	"github.com/tlua/tlua/runtime/internal/profile"
)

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
	// MaxOps, unless zero, bounds the ops of one program.
	MaxOps int
	// Frontend is for a language that is built on the client.
	Frontend Frontend
	// Debug is for looking into the compiler.
	Debug Debug
}

// Frontend ties a client to the script that calls it. Any field may be nil.
type Frontend struct {
	// Where returns the position in the script to which a call is attributed.
	Where func() (file string, line int)
	// Warn receives advice, such as that a plan does not fit its function.
	Warn func(message string)
	// Bytes returns the size of the script's own values, which count against [Options.MemoryLimit].
	// Any goroutine may ask for a quick upper bound; only the client's own asks for a recount.
	Bytes func(recount bool) int64
	// Free is the last resort at that limit. It lets go of what is slow to make again, and reports if there was any.
	Free func() bool
}

// Debug says what to do with a program after each compiler pass: "trace", "simplify", "place", "spmd" and "exec".
type Debug struct {
	// Check makes a broken invariant an error that names the pass. It is always on under go test.
	Check bool
	// Dump names the passes after which the program is written to Output. "all" is each of them.
	Dump   []string
	Output io.Writer
}

// Backend is a set of devices, such as a cluster of simulated GPUs. [Client.Catalog] opens one by name.
type Backend = hardware.Backend

// Client owns all the state of one runtime: its threads, caches, random stream and custom ops.
type Client struct {
	frontend Frontend
	maxOps   int
	debug    pass.Debug
	catalog  *devices.Catalog
	backend  *Backend
	threads  *workers.Pool
	machine  *exec.Machine
	random   randomStream
	customs  map[string]*customOp
	// opVersions counts the definitions of custom ops, and latestOp is the version of the last that is in force.
	opVersions, latestOp int

	memoryLimit  memory.Limit
	deviceMemory memory.Devices

	// calls numbers the calls, so that the ops that one of them adds can be told from another's.
	calls atomic.Uint32
	// traces counts those of jitted functions.
	traces atomic.Int64
	// active is the trace that calls are added to, or nil when they run at once.
	active *trace
	// scope is the name that [Client.Scope] has given to the calls being made.
	scope string
	// depth counts the traced functions that are running.
	depth int
	// onRead is the [JitOptions.OnRead] of the function being jitted.
	onRead  func(*Array)
	nanStop NaNStop
	// profiler is nil unless a profile is in progress.
	profiler *profile.Recorder
	// eager holds the programs of single ops, and key is the buffer in which to look one up.
	eager map[string]*Executable
	key   []byte
}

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
		frontend: options.Frontend,
		maxOps:   options.MaxOps,
		debug:    debug,
		catalog:  catalog,
		backend:  backend,
		threads:  workers.New(cmp.Or(options.Threads, runtime.GOMAXPROCS(0))),
		random:   randomStream{state: op.Seed(0)},
		customs:  map[string]*customOp{},
		eager:    map[string]*Executable{},
	}
	c.machine = &exec.Machine{Heap: exec.Heap{Capacity: limit.MachineMemory()}, Threads: c.threads}
	c.memoryLimit = memory.Limit{
		Bytes:      options.MemoryLimit,
		Besides:    options.Frontend.Bytes,
		DropCaches: func() { clear(c.eager) },
		LastResort: options.Frontend.Free,
	}
	if c.memoryLimit.Enabled() {
		c.machine.Reserve = func(bytes int64) error { return c.memoryLimit.Check(bytes, memory.Anyone) }
	}
	return c, nil
}

// Close stops the client's threads. Its tensors stay valid, and its executables then run on one thread.
// The client of a runtime or a module is closed by that.
func (c *Client) Close() { c.threads.Close() }

// Catalog returns the backends and chips that the client knows by name.
func (c *Client) Catalog() *devices.Catalog { return c.catalog }

// Backend returns the backend on which new arrays go.
func (c *Client) Backend() *Backend { return c.backend }

// UseBackend changes where new arrays go, and where those on the host are sharded to. Nil changes nothing.
func (c *Client) UseBackend(backend *Backend) { c.backend = cmp.Or(backend, c.backend) }

// Reserve returns an error unless the memory limit leaves room for something else of a size, such as a string.
func (c *Client) Reserve(bytes int64) error { return c.memoryLimit.Check(max(bytes, 0), memory.Owner) }

// track counts a new concrete array against the memory limit and against its devices.
func (c *Client) track(a *Array) {
	c.memoryLimit.Track(a.blocks...)
	c.deviceMemory.Track(memory.Array{Type: a.typ, Attr: a.attr, Backend: a.backend, Device: a.device}, a.blocks[0])
}
