package tlua

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/device"
)

// Option configures [New] or [NewPool]. One may be used for many runtimes.
type Option func(*config)

type config struct {
	module  bindings.Options
	stdout  io.Writer
	sandbox *luavm.Sandbox
	ops     []func(*client.Client) error
	errs    []error

	keepsState bool
}

func configure(options []Option) (*config, error) {
	c := &config{stdout: os.Stdout, module: bindings.Options{Stderr: os.Stderr}}
	for _, option := range options {
		if option != nil {
			option(c)
		}
	}
	return c, errors.Join(c.errs...)
}

func (c *config) refuseNegative(what string, n int64) {
	if n < 0 {
		c.errs = append(c.errs, fmt.Errorf("%s cannot be negative, got %d", what, n))
	}
}

func (c *config) confine() *luavm.Sandbox {
	if c.sandbox == nil {
		c.sandbox = &luavm.Sandbox{}
		c.module.Confined = true
	}
	return c.sandbox
}

// WithBackend names where new tensors go, such as "h100_8". The default is "cpu".
func WithBackend(name string) Option { return func(c *config) { c.module.Backend = name } }

// WithPlotter makes tl.plot work. Package bindings/plot has the plotter, which adds megabytes to a program.
func WithPlotter(p *bindings.Plotter) Option { return func(c *config) { c.module.Plotter = p } }

// WithThreads sets how many threads compute at once. Results do not depend on it. The default is
// GOMAXPROCS, which a pool divides among its runtimes.
func WithThreads(n int) Option {
	return func(c *config) {
		c.refuseNegative("the number of threads", int64(n))
		c.module.Threads = n
	}
}

// WithStdout receives what scripts print, in place of os.Stdout. Nil discards it. The runtimes that
// share one such option write one at a time.
func WithStdout(w io.Writer) Option {
	w = serialise(w)
	return func(c *config) { c.stdout = w }
}

// WithStderr is [WithStdout] for io.stderr and for warnings.
func WithStderr(w io.Writer) Option {
	w = serialise(w)
	return func(c *config) { c.module.Stderr = w }
}

func serialise(w io.Writer) io.Writer {
	if w == nil {
		return io.Discard
	}
	return &serialWriter{w: w}
}

type serialWriter struct {
	mutex sync.Mutex
	w     io.Writer
}

func (s *serialWriter) Write(p []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.w.Write(p)
}

// WithMemoryLimit bounds the bytes that the runtime holds, on all its devices together: those of
// tensors, programs and long strings before they are made, and those of tables and short strings by a
// count from time to time. Zero is the default: no limit, or 1 GiB in a sandbox.
func WithMemoryLimit(bytes int64) Option {
	return func(c *config) {
		c.refuseNegative("the memory limit", bytes)
		c.module.MemoryLimit = bytes
	}
}

// WithSandbox keeps scripts from files, processes and the environment, and applies the default
// [Limits] and memory limit. It cannot bound time: give each call a context with a deadline.
func WithSandbox() Option { return func(c *config) { c.confine() } }

// WithFiles lets scripts read files, and nothing else. It implies [WithSandbox].
func WithFiles(files fs.FS) Option {
	return func(c *config) {
		c.confine().Files = files
		c.module.Files = files
	}
}

// Limits are those of a sandbox. A zero takes the default beside it.
type Limits struct {
	Steps       int64 // Lua instructions, or as much work, in one call: 500 million
	SourceBytes int64 // the length of a script: 8 MiB
	StringBytes int64 // the length of a string: 128 MiB
	Ops         int   // the ops of one traced program: 250,000
}

// WithLimits changes the limits of the sandbox. It implies [WithSandbox].
func WithLimits(l Limits) Option {
	return func(c *config) {
		c.refuseNegative("a limit", min(l.Steps, l.SourceBytes, l.StringBytes, int64(l.Ops)))
		sandbox := c.confine()
		sandbox.Steps = l.Steps
		sandbox.SourceBytes = l.SourceBytes
		sandbox.StringBytes = l.StringBytes
		c.module.MaxOps = l.Ops
	}
}

// WithKeptState has each runtime of a pool keep what a call has changed, as a lone runtime does, for whichever call it
// takes next. It is for callers who trust each other, and share a cache.
func WithKeptState() Option { return func(c *config) { c.keepsState = true } }

// WithDevice adds a backend of the host's own devices, which [WithBackend] and tl.use_backend can
// then name. It needs a Name, a Kind, and a Device, a Model or both.
func WithDevice(backend device.Backend) Option {
	return func(c *config) { c.module.Devices = append(c.module.Devices, backend) }
}

// WithOps calls define with the client of each new runtime, for [client.Client.DefineOp]. Scripts find
// such an op with tl.op(name). After define returns, the client may be used only by what the runtime
// calls: the ops' functions, and those given to [Runtime.Set].
func WithOps(define func(c *client.Client) error) Option {
	return func(c *config) { c.ops = append(c.ops, define) }
}
