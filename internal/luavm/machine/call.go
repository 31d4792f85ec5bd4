package machine

import (
	"context"
	"fmt"
	"sync/atomic"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/luavm/peek"
)

// Call runs fn until it returns, fails or ctx ends. An error is a *Failure. A
// Go function may call it again; the inner call shares the outer one's limits.
func (m *Machine) Call(ctx context.Context, fn lua.LValue, args []lua.LValue) ([]lua.LValue, error) {
	L := m.Main.G.CurrentThread
	outerContext, outerFlag, outerWatch := m.ctx, m.mayBeCancelled, L.Context()
	if outerContext == nil {
		ctx = m.begin(ctx)
	} else if ctx != outerContext { // The inner call ends with either context.
		inner, cancel := context.WithCancel(m.meter.budget.In(ctx))
		defer cancel()
		defer context.AfterFunc(outerContext, cancel)()
		ctx = inner
	}
	if ctx != outerContext {
		defer m.follow(ctx)()
	}
	m.nestedCalls++
	m.watch(L)
	defer func() {
		m.nestedCalls--
		m.ctx, m.mayBeCancelled = outerContext, outerFlag
		setContext(L, outerWatch)
	}()

	frame, keep := peek.Top(L), L.GetTop()
	thrown := try(L, func() {
		m.RaiseIfHalted(L)
		if m.nestedCalls > maxCalls {
			Raise(L, fmt.Sprintf("%s: calls from Go are nested more than %d deep", stackOverflow, maxCalls))
		}
		L.Push(fn)
		for _, arg := range args {
			L.Push(arg)
		}
		call(L, len(args), lua.MultRet)
		// The interpreter may not have noticed yet, or a Go function may have ignored the error of an inner Call.
		m.RaiseIfHalted(L)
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
	m.halt, m.raised = nil, nil
	m.meter = meter{machine: m, unpolled: m.meter.unpolled % pollInterval}
	if m.limits.Steps > 0 {
		m.meter.budget = limit.NewSteps(m.limits.Steps, m.meter.unpolled)
	}
	m.meter.schedule()
	return m.meter.budget.In(ctx)
}

// follow makes ctx the context of the running call. Asking a context costs as much as a simple instruction
// does, so the meter asks a flag first.
func (m *Machine) follow(ctx context.Context) (stop func() bool) {
	flag := new(atomic.Bool)
	// gopher-lua's own coroutines take their contexts from the state's, and so need its real channel.
	flag.Store(m.hostsOwn)
	m.ctx, m.mayBeCancelled = ctx, flag
	return context.AfterFunc(ctx, func() { flag.Store(true) })
}

// watch has the interpreter check the running call's context and budget before each instruction of L.
func (m *Machine) watch(L *lua.LState) {
	needsWatching := m.ctx != nil && (m.metered() || m.snapshot != nil || m.ctx.Done() != nil)
	switch {
	case !needsWatching:
		L.RemoveContext()
	case m.hostsOwn && !m.metered():
		L.SetContext(m.ctx)
	default:
		L.SetContext(&m.meter)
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

// haltCause returns why the running call must end, or nil.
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
