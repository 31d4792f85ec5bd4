// Package bindings adds the tl module to a Lua state. It is for a host that has a gopher-lua state of its
// own; any other is better served by package tlua.
package bindings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/internal/luavm/guard"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/report"
)

// Options configure [Open]. The zero value is ready for use.
type Options struct {
	// Backend names where new tensors go at first, such as "h100_8" or one of Devices. Empty is "cpu".
	Backend string
	// Devices adds backends of the host's own.
	Devices []device.Backend
	// Engine computes the values of the built-in backends, and of "cpu:0" in all. Nil is that of devices/cpu.
	Engine device.Device
	// Threads is how many compute at once. Zero is GOMAXPROCS. Results do not depend on it.
	Threads int
	// MemoryLimit, unless zero, bounds the bytes of tensors, programs and Lua's values together.
	MemoryLimit int64
	// MaxOps, unless zero, bounds the ops of one traced program.
	MaxOps int
	// Stderr receives warnings. Nil discards them.
	Stderr io.Writer
	// Terminal says that the script's standard error is a terminal, so that progress bars redraw.
	Terminal bool
	// Confined lets tl read only from Files, and write nowhere. It also gives MemoryLimit and MaxOps
	// defaults: 1 GiB and 250,000.
	Confined bool
	// Files is what a confined tl may read. Nil is nothing.
	Files fs.FS
	// Plotter draws for tl.plot, which is an error without one. Package bindings/plot has it.
	Plotter *Plotter
	// Debug checks or dumps each program after the passes of the compiler.
	Debug client.Debug
}

// Module is tl in one Lua state. Like the state, it is for one goroutine at a time.
type Module struct {
	options Options
	machine *luavm.Machine
	client  *client.Client
	// recorder learns what a jitted function reads.
	recorder *guard.Recorder
	catalog  *devices.Catalog
	// thread is that of the call in progress.
	thread   *lua.LState
	tl       *lua.LTable
	classes  map[reflect.Type]*lua.LTable
	tensors  *lua.LTable
	integers integerCache
	started  time.Time
	customs  map[string]*customOp
	report   *report.Prediction
	// helpers is the table that the files of stdlib are handed, and loaded holds what they return.
	helpers lua.LValue
	loaded  map[string]lua.LValue
	// blamed names the files of stdlib whose lines count as a script's own for now.
	blamed []string
}

// Open makes tl a global of L, and a module that require finds. Close the result when done with L.
func Open(L *lua.LState, options Options) (*Module, error) {
	if err := luavm.Check(); err != nil {
		return nil, err
	}
	if L == nil || L.IsClosed() {
		return nil, errors.New("the Lua state is nil or closed")
	}
	m := &Module{options: options, machine: luavm.Of(L), thread: L, tl: L.NewTable(), started: time.Now()}
	m.classes, m.customs = map[reflect.Type]*lua.LTable{}, map[string]*customOp{}
	c, err := client.New(m.limit(client.Options{
		Backend: options.Backend,
		Devices: options.Devices,
		Engine:  options.Engine,
		Threads: options.Threads,
		Where:   m.where,
		Warn:    m.warn,
		Debug:   options.Debug,
	}))
	if err != nil {
		return nil, err
	}
	m.client, m.catalog = c, c.Catalog()
	for _, open := range []func(){
		m.openTensors, m.openTrees, m.openTransforms, m.openControl, m.openMeshes, m.openManual, m.openBackends, m.openReports,
		m.openBuilders, m.openCustomOps, m.openRules, m.openDomains, m.openPartition, m.openFiles, m.openJSON, m.openIntegers, m.openLibrary,
		m.openPlots, m.openStableHLO, m.openPlans, m.openHelp,
	} {
		open()
	}
	m.recorder = guard.NewRecorder(m.machine, L, m.tl, signature)
	L.SetGlobal("tl", m.tl)
	return m, nil
}

// Close stops the module's threads.
func (m *Module) Close() error {
	m.client.Close()
	return nil
}

// Client returns the client behind the module, with which a host can define ops and make arrays.
func (m *Module) Client() *client.Client { return m.client }

// LastReport returns the report of the latest tl.simulate, or nil.
func (m *Module) LastReport() *report.Report {
	if m.report == nil {
		return nil
	}
	return report.New(m.report)
}

// Load compiles a chunk correctly, which L.LoadString and L.DoString do not always do.
// A syntax error is an [*Error].
func Load(L *lua.LState, name, source string) (*lua.LFunction, error) {
	f, err := luavm.Load(L, name, source)
	_, err = publish(err)
	return f, err
}

// libraryPrefix starts the chunk name of each file of stdlib.
const libraryPrefix = "[tl]/"

func inLibrary(source string) bool { return strings.HasPrefix(source, libraryPrefix) }

// where skips the frames of stdlib, so that a line of the user's own is blamed.
func (m *Module) where() (file string, line int) {
	return luavm.Caller(m.thread, m.hidden)
}

func (m *Module) warn(message string) {
	if m.options.Stderr != nil {
		_, _ = fmt.Fprintln(m.options.Stderr, "warning:", message) // A warning is not worth failing for.
	}
}

// functions maps names to the Go functions behind them, each of which returns how many results it pushed.
type functions = map[string]func(c call) int

// define puts functions in tl. A name like "random.seed" goes in a table of its own.
func (m *Module) define(fs functions) {
	for _, name := range slices.Sorted(maps.Keys(fs)) {
		f := withDeclaredArity("tl."+name, fs[name])
		if slices.Contains(external, name) {
			f = unguarded(f)
		}
		m.set(name, m.function(name, f))
	}
}

func (m *Module) set(name string, value lua.LValue) {
	table := m.tl
	if group, member, ok := strings.Cut(name, "."); ok {
		if table, ok = m.tl.RawGetString(group).(*lua.LTable); !ok {
			table = m.thread.CreateTable(0, 16)
			m.strict(table, "tl."+group)
			m.tl.RawSetString(group, table)
		}
		name = member
	}
	table.RawSetString(name, value)
}

// strict makes it an error to read a name that a table lacks.
func (m *Module) strict(table *lua.LTable, what string) {
	meta := m.thread.CreateTable(0, 1)
	meta.RawSetString("__index", m.function("", func(c call) int { return c.unknown("name in "+what, c.Get(2), table) }))
	table.Metatable = meta
}

// function makes a Lua function of f. Kept lists the Lua values that f refers to, so that they count
// against a memory limit.
func (m *Module) function(name string, f func(c call) int, kept ...lua.LValue) *lua.LFunction {
	fn := m.thread.NewClosure(func(L *lua.LState) int {
		if caller := m.thread; caller != L {
			defer func() { m.thread = caller }()
			m.thread = L
		}
		m.machine.Spend(L, stepsPerCall)
		return f(call{m, L, name})
	}, kept...)
	fn.Env = m.tl // The recorder trusts it to say what it reads.
	return fn
}

// external lists the functions of tl that read or change something besides their arguments. A jitted function
// that calls one is traced on every call.
var external = []string{
	"define_chip", "json.load", "load", "plot.heatmap", "plot.lines", "save", "stablehlo.load", "use_backend",
}

// unguarded returns f, but telling the recorder that no guard can check what it does.
func unguarded(f func(c call) int) func(c call) int {
	return func(c call) int {
		c.recorder.GiveUp("it calls " + cmp.Or(c.name, "a function that reads files"))
		return f(c)
	}
}

// distrust marks a function as one that may answer differently each time.
func (m *Module) distrust(fn *lua.LFunction) *lua.LFunction {
	fn.Env = m.thread.G.Global
	return fn
}
