package machine

import (
	"cmp"
	"context"

	lua "github.com/yuin/gopher-lua"
)

// hooked poses as the context of a thread, whose Done the interpreter calls before every instruction.
// Code that runs with no hook therefore pays nothing for hooks.
type hooked struct {
	context.Context
	machine *Machine
	thread  *lua.LState
}

func (h *hooked) Done() <-chan struct{} {
	if hook := h.machine.hook; hook != nil {
		hook(h.thread)
	}
	return h.Context.Done()
}

// AfterFunc keeps a context that is derived from h from calling Done on another goroutine.
func (h *hooked) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(h.Context, f) }

// SetHook has hook called before each instruction of the functions that L calls from now on, and of the
// coroutines that they resume, until remove is called. A hook may see an instruction more than once.
func (m *Machine) SetHook(L *lua.LState, hook func(thread *lua.LState)) (remove func()) {
	outerHook, outerContext := m.hook, L.Context()
	m.hook = hook
	m.Hook(L)
	return func() {
		m.hook = outerHook
		setContext(L, outerContext)
	}
}

// Hook extends the hook, if one is set, to a thread. Only the coroutines of a host's own state need asking.
func (m *Machine) Hook(thread *lua.LState) {
	if m.hook != nil {
		thread.SetContext(&hooked{cmp.Or(unhooked(thread), context.Background()), m, thread})
	}
}

// unhooked returns the context that L has apart from any hook, or nil.
func unhooked(L *lua.LState) context.Context {
	if h, ok := L.Context().(*hooked); ok {
		return h.Context
	}
	return L.Context()
}

// standsFor marks a helper as the operator that has a metamethod of the given name.
func standsFor(event string, helper *lua.LFunction) *lua.LFunction {
	helper.Upvalues = []*lua.Upvalue{{}}
	helper.Upvalues[0].SetValue(lua.LString(event))
	return helper
}

// Operator reports whether fn is a helper that the compiler calls in place of an instruction. If that is an
// operator, event names its metamethod, such as "__len".
func Operator(fn *lua.LFunction) (event string, isHelper bool) {
	if fn.Env == nil && len(fn.Upvalues) > 0 {
		event = fn.Upvalues[0].Value().String()
	}
	return event, fn.Env == nil
}
