// Package bindings adds the tl module to a Lua state. It is for a host that has a gopher-lua state of its
// own; any other is better served by package tlua.
package bindings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"weak"

	lua "github.com/yuin/gopher-lua"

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
	// recorder learns what a traced function reads and writes.
	recorder *guard.Recorder
	// thread is that of the call in progress.
	thread *lua.LState
	tl     *lua.LTable
	// classes holds the metatable of each Go type that crosses into Lua as userdata. Tensors is one of them.
	classes  map[reflect.Type]*lua.LTable
	tensors  *lua.LTable
	integers integerCache
	null     lua.LValue // tl.json.null
	customs  map[string]*customOp
	// lastReport is that of the latest simulation, and lastProfile the latest profile.
	lastReport  *report.Prediction
	lastProfile *report.Profile
	// pricesInLua says that the script has given some chip a function for its prices.
	pricesInLua bool
	// watchers has those of all live programs, if there is a memory limit.
	watchers []weak.Pointer[watcher]
	// isolation has no work until the machine has a snapshot.
	isolation *isolation

	// helpers is the table that the files of stdlib are handed, and loaded holds what they return.
	helpers lua.LValue
	loaded  map[string]lua.LValue
	// blamed starts the names of the files of stdlib whose lines count as a script's own for now.
	blamed []string
	// inOwnCode says that all the Lua being traced is stdlib's, which need not be recorded.
	inOwnCode bool
}

// Open makes tl a global of L, and a module that require finds. Close the result when done with L.
func Open(L *lua.LState, options Options) (*Module, error) {
	if err := luavm.Check(); err != nil {
		return nil, err
	}
	if L == nil || L.IsClosed() {
		return nil, errors.New("the Lua state is nil or closed")
	}
	m := &Module{
		options: options.withLimits(),
		machine: luavm.Of(L),
		thread:  L,
		tl:      L.NewTable(),
		classes: map[reflect.Type]*lua.LTable{},
		customs: map[string]*customOp{},
		loaded:  map[string]lua.LValue{},
	}
	m.isolation = &isolation{Module: m}
	m.machine.Keeper = m.isolation
	if err := m.openClient(); err != nil {
		return nil, err
	}
	for _, open := range []func(){
		m.openTensors, m.openTrees, m.openTransforms, m.openControl,
		m.openMeshes, m.openShardMap, m.openBackends, m.openReports, m.openServing,
		m.openBuilders, m.openComputations, m.openCustomOps, m.openRules, m.openDomains, m.openPartition,
		m.openFiles, m.openJSON, m.openIntegers, m.openTokenizers, m.openLibrary,
		m.openPlots, m.openStableHLO, m.openPlans, m.openProfiles, m.openDebugging, m.openHelp,
	} {
		open()
	}
	m.recorder = guard.NewRecorder(m.machine, L, m.tl, signature)
	L.SetGlobal("tl", m.tl)
	return m, nil
}

func (m *Module) openClient() (err error) {
	o := m.options
	frontend := client.Frontend{
		Where: m.where, Warn: m.warn, Bytes: m.machine.Size, Free: m.isolation.dropCallsPrograms,
	}
	m.client, err = client.New(client.Options{
		Backend:     o.Backend,
		Devices:     o.Devices,
		Engine:      o.Engine,
		Threads:     o.Threads,
		MemoryLimit: o.MemoryLimit,
		MaxOps:      o.MaxOps,
		Frontend:    frontend,
		Debug:       o.Debug,
	})
	if err == nil && o.MemoryLimit > 0 { // Lua's values and the tensors share one limit.
		account := luavm.Account{Limit: o.MemoryLimit, Weigh: weigh, Held: m.watched, Reserve: m.client.Reserve}
		m.machine.LimitMemory(account)
	}
	return err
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
	if m.lastReport == nil {
		return nil
	}
	return report.New(m.lastReport)
}

// Load compiles a chunk correctly, which L.LoadString and L.DoString do not always do.
// A syntax error is an [*Error].
func Load(L *lua.LState, name, source string) (*lua.LFunction, error) {
	f, err := luavm.Load(L, name, source)
	return f, forHost(err)
}

// where skips the frames of stdlib, so that a line of the user's own is blamed.
func (m *Module) where() (file string, line int) { return luavm.Caller(m.thread, m.passesBlame) }

func (m *Module) warn(message string) {
	if m.options.Stderr != nil {
		_, _ = fmt.Fprintln(m.options.Stderr, "warning:", message) // A warning is not worth failing for.
	}
}
