// Package machine runs Lua on gopher-lua's interpreter: it loads chunks, catches
// errors, switches coroutines and enforces limits. It has no Lua library.
package machine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/luavm/codegen"
	"github.com/tlua/tlua/internal/luavm/peek"
	"github.com/tlua/tlua/internal/luavm/syntax"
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

	hostsOwn bool // The host made the state, which keeps gopher-lua's library and layout of tables.
	limits   Limits
	helpers  *codegen.Helpers
	ctx      context.Context // of the running call, or nil
	meter    meter
	hook     func(thread *lua.LState)
	halt     error // ends the running call, whatever pcall does
	account  *account
	weak     weakTables
	raised   []error // the latest Go errors that became Lua errors
	calls    int
	frames   int // in the threads that wait for the running one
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

// LoadFile is Load for the text of a file, which may start with a line such as #!/usr/bin/env tlua.
func (m *Machine) LoadFile(L *lua.LState, name, source string) (*lua.LFunction, error) {
	if text, ok := strings.CutPrefix(strings.TrimPrefix(source, byteOrderMark), "#"); ok {
		source = "-- " + text
	}
	return m.Load(L, name, source)
}

const byteOrderMark = "\uFEFF"

// Load compiles a chunk. An error is a *Failure.
func (m *Machine) Load(L *lua.LState, name, source string) (*lua.LFunction, error) {
	proto, err := m.compile(name, source)
	if fault, ok := errors.AsType[*syntax.Error](err); ok {
		message := fmt.Sprintf("%s:%v", name, fault)
		return nil, &Failure{Value: lua.LString(message), Message: message, File: name, Line: fault.Line, Cause: fault}
	}
	return L.NewFunctionFromProto(proto), nil
}

func (m *Machine) compile(name, source string) (*lua.FunctionProto, error) {
	if int64(len(source)) > m.limits.SourceBytes {
		return nil, &syntax.Error{Line: 1, Message: fmt.Sprintf("chunk is longer than the limit of %d bytes", m.limits.SourceBytes), Cause: limit.ErrExceeded}
	}
	tree, err := syntax.Parse(strings.TrimPrefix(source, byteOrderMark))
	if err != nil {
		return nil, err
	}
	return codegen.Compile(tree, name, m.helpers)
}

// Call runs fn until it returns, fails or ctx ends. An error is a *Failure. A
// Go function may call it again; the inner call shares the outer one's limits.
func (m *Machine) Call(ctx context.Context, fn lua.LValue, args []lua.LValue) ([]lua.LValue, error) {
	L := m.Main.G.CurrentThread
	outerContext, outerWatch := m.ctx, L.Context()
	if outerContext == nil {
		ctx = m.begin(ctx)
	} else if ctx != outerContext {
		inner, cancel := context.WithCancel(m.meter.budget.In(ctx))
		defer cancel()
		defer context.AfterFunc(outerContext, cancel)()
		ctx = inner
	}
	m.ctx = ctx
	m.calls++
	m.watch(L)
	defer func() {
		m.calls--
		m.ctx = outerContext
		setContext(L, outerWatch)
	}()

	frame, keep := peek.Top(L), L.GetTop()
	thrown := try(L, func() {
		if m.RaiseIfHalted(L); m.calls > maxCalls {
			Raise(L, fmt.Sprintf("%s: calls from Go are nested more than %d deep", stackOverflow, maxCalls))
		}
		L.Push(fn)
		for _, arg := range args {
			L.Push(arg)
		}
		call(L, len(args), lua.MultRet)
		if m.halt != nil { // a Go function ignored the error of an inner Call
			m.RaiseIfHalted(L)
		}
	})
	if thrown != nil {
		return nil, m.failure(L, thrown, frame, keep)
	}
	results := make([]lua.LValue, L.GetTop()-keep)
	for i := range results {
		results[i] = L.Get(keep + 1 + i)
	}
	L.SetTop(keep)
	return results, nil
}

// begin starts an outermost call. Steps that the last one left unpolled carry
// over, so that many short calls cannot fill the memory unseen.
func (m *Machine) begin(ctx context.Context) context.Context {
	m.halt, m.raised, m.meter = nil, nil, meter{machine: m, unpolled: m.meter.unpolled % pollInterval}
	if m.limits.Steps > 0 {
		m.meter.budget = limit.NewSteps(m.limits.Steps, m.meter.unpolled)
	}
	m.meter.schedule()
	return m.meter.budget.In(ctx)
}

// watch has the interpreter check the running call's context and budget before each instruction of L.
func (m *Machine) watch(L *lua.LState) {
	switch {
	case m.ctx != nil && m.metered():
		L.SetContext(&m.meter)
	case m.ctx != nil && m.ctx.Done() != nil:
		L.SetContext(m.ctx)
	default:
		L.RemoveContext()
	}
	m.Hook(L)
}

func setContext(L *lua.LState, ctx context.Context) {
	if ctx == nil {
		L.RemoveContext()
	} else {
		L.SetContext(ctx)
	}
}

// Halt ends the running call with cause. No pcall can catch it.
func (m *Machine) Halt(L *lua.LState, cause error) {
	m.halt = cause
	m.RaiseIfHalted(L)
}

func (m *Machine) haltCause() error {
	if m.halt == nil && m.ctx != nil {
		return m.ctx.Err()
	}
	return m.halt
}

// RaiseIfHalted raises an error if the running call was cancelled or halted.
func (m *Machine) RaiseIfHalted(L *lua.LState) {
	if cause := m.haltCause(); cause != nil {
		Raise(L, cause.Error())
	}
}
