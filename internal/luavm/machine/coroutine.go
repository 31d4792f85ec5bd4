package machine

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/peek"
)

// framesPerResume is what a waiting thread counts for besides its calls. Every
// waiting call may hold Go stack, so their total has the limit of one thread.
const framesPerResume = 100

// NewCoroutine returns a suspended thread that will run fn.
func (m *Machine) NewCoroutine(L *lua.LState, fn *lua.LFunction) *lua.LState {
	const approximateBytes = 32 << 10
	m.spendBytes(L, approximateBytes)
	thread := newState(256)
	thread.G, thread.Env = L.G, L.Env
	thread.Push(fn)
	return thread
}

// Status returns what coroutine.status does.
func Status(L, thread *lua.LState) string {
	switch {
	case thread == L:
		return "running"
	case thread.Dead:
		return "dead"
	case thread.Parent != nil || thread == L.G.MainThread:
		return "normal"
	}
	return "suspended"
}

// Resume hands the top nargs values of L to thread and runs it. In their place
// it leaves true and what the thread yielded or returned, or false and an error.
func (m *Machine) Resume(L, thread *lua.LState, nargs int) {
	m.RefuseLasting(L, thread, "coroutine")
	frame, keep := peek.Top(L), L.GetTop()-nargs
	if thrown := m.switchTo(L, thread, nargs); thrown != nil {
		peek.Unwind(L, frame, keep)
		L.Push(lua.LFalse)
		L.Push(thrown)
	}
}

// switchTo makes thread the running one until it yields, returns or fails. It returns the error value, or nil.
func (m *Machine) switchTo(L, thread *lua.LState, nargs int) (thrown lua.LValue) {
	if status := Status(L, thread); status != "suspended" {
		return lua.LString("cannot resume " + status + " coroutine")
	}
	frames := peek.Top(L).Idx + framesPerResume
	if m.waitingFrames+frames > 2*maxFrames {
		return lua.LString(stackOverflow)
	}

	m.watch(thread)
	m.waitingFrames += frames
	thread.Parent, L.G.CurrentThread = L, thread
	thrown = try(thread, func() { run(L, thread, nargs) })
	thread.Parent, L.G.CurrentThread = nil, L
	m.waitingFrames -= frames

	if thrown != nil {
		thread.Dead = true
		peek.CloseUpvalues(thread, 0)
		m.RaiseIfHalted(L)
	}
	return thrown
}

// run starts thread with the top nargs values of L, or has the yield that it waits in return them.
func run(L, thread *lua.LState, nargs int) {
	waiting := peek.Top(thread)
	isNew := waiting == nil && thread.GetTop() > 0
	base := thread.GetTop()
	L.XMoveTo(thread, nargs)
	switch {
	case isNew:
		thread.Call(nargs, lua.MultRet)
	case waiting != nil:
		// The interpreter does not fit the values to what the yielding call wants.
		if want := running(waiting).C() - 1; want >= 0 {
			thread.SetTop(base + want)
		}
		peek.Continue(thread)
	}
	// The interpreter hands back by itself, except when the body is a Go
	// function or has already left by `return coroutine.yield()`.
	if thread.Parent != nil {
		thread.Dead = true
		L.Push(lua.LTrue)
		thread.XMoveTo(L, thread.GetTop())
	}
}

// Yield is coroutine.yield.
func Yield(L *lua.LState) int {
	// Go's stack cannot be suspended, so only plain calls may be waiting.
	suspendable := L.Parent != nil
	for frame := peek.Top(L).Parent; suspendable && frame != nil; frame = frame.Parent {
		suspendable = !frame.Fn.IsG && running(frame).IsCall()
	}
	if !suspendable {
		Raise(L, "attempt to yield across metamethod/C-call boundary")
	}
	return -1
}
