// Package machine runs Lua on gopher-lua's interpreter: it loads chunks, catches
// errors, switches coroutines and enforces limits. It has no Lua library.
package machine

import (
	"context"
	"sync/atomic"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/codegen"
)

const (
	maxFrames = 20_000
	maxCalls  = 200 // from Go, one inside another
	// MaxValues bounds the stack of one thread, and so the results of one call.
	MaxValues   = 1 << 20
	registryKey = "tlua.machine"
)

// Machine is one Lua state with its threads.
type Machine struct {
	Main *lua.LState
	// Lend, unless nil, is called before a host's function, which may use the machine until takeBack.
	Lend func(ctx context.Context) (lent context.Context, takeBack func())
	// Keeper, unless nil, takes part in a [Snapshot].
	Keeper Keeper

	hostsOwn bool // The host made the state, which keeps gopher-lua's library and layout of tables.
	limits   Limits
	helpers  *codegen.Helpers
	account  *account  // nil with no limit on memory
	snapshot *Snapshot // nil unless calls are rolled back
	weak     weakTables
	hook     func(thread *lua.LState)

	// The rest is about the running call.
	ctx            context.Context // nil between calls
	mayBeCancelled *atomic.Bool    // Until it is set, ctx is not worth asking.
	meter          meter
	halt           error   // ends the call, whatever pcall does
	raised         []error // the latest Go errors that became Lua errors
	nestedCalls    int
	waitingFrames  int // in the threads that wait for the running one
}

// New returns a machine with empty globals.
func New(limits Limits) *Machine {
	L := newState(1024)
	m := &Machine{limits: limits}
	m.adopt(L)
	handle := L.NewUserData()
	handle.Value = m
	L.G.Registry.RawSetString(registryKey, handle)
	return m
}

func (m *Machine) adopt(L *lua.LState) {
	if L.G.MainThread == nil {
		L.G.MainThread, L.G.CurrentThread = L, L
	}
	m.Main = L
	m.helpers = m.newHelpers()
}

func newState(values int) *lua.LState {
	L := lua.NewState(lua.Options{
		SkipOpenLibs:        true,
		CallStackSize:       maxFrames,
		MinimizeStackMemory: true,
		RegistrySize:        values,
		RegistryMaxSize:     MaxValues,
		RegistryGrowStep:    8192,
	})
	// The stock hook builds a traceback, which is unbounded after many tail calls.
	L.Panic = func(L *lua.LState) { panic(&lua.ApiError{Type: lua.ApiErrorRun, Object: L.Get(-1)}) }
	return L
}

func lookUp(L *lua.LState) *Machine {
	if handle, ok := L.G.Registry.RawGetString(registryKey).(*lua.LUserData); ok {
		return handle.Value.(*Machine)
	}
	return nil
}

// Of returns the machine of L. For a host's own state it makes one that enforces no steps.
func Of(L *lua.LState) *Machine {
	if m := lookUp(L); m != nil {
		return m
	}
	m := &Machine{hostsOwn: true, limits: Trusted()}
	m.adopt(L)
	return m
}

// Context returns the context of the call that L is running. On a host's own
// state it is that state's context, or else context.Background.
func (m *Machine) Context(L *lua.LState) context.Context {
	if m.ctx != nil {
		return m.ctx
	}
	if ctx := unhooked(L); ctx != nil {
		return ctx
	}
	return context.Background()
}
