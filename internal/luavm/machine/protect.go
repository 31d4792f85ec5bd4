package machine

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/peek"
)

// Failure is an error that no pcall caught, or a chunk that did not compile.
type Failure struct {
	Value         lua.LValue
	Message, File string
	Line          int
	Traceback     string
	Cause         error // a *syntax.Error, what halted the call, the error given to Fail, or nil
}

func (f *Failure) Error() string { return f.Message }

// Raise raises a message as it is.
func Raise(L *lua.LState, message string) { L.Error(lua.LString(message), 0) }

// Errorf raises a message that starts with the position of the running Go function's caller.
func Errorf(L *lua.LState, format string, args ...any) {
	Raise(L, callerPosition(L)+fmt.Sprintf(format, args...))
}

func callerPosition(L *lua.LState) string {
	level := 1
	if top := peek.Top(L); top != nil && isHelper(top) {
		level = 0
	}
	return Where(L, level)
}

// Fail raises the text of err. Scripts expect a string, so err itself waits aside, and becomes the
// cause of the call's failure if that holds the same text.
func (m *Machine) Fail(L *lua.LState, err error) {
	const remembered = 8 // A script may catch others before it raises one again.
	m.raised = append(m.raised[max(len(m.raised)-remembered+1, 0):], err)
	Raise(L, err.Error())
}

func (m *Machine) failHere(L *lua.LState, err error) {
	m.Fail(L, fmt.Errorf("%s%w", callerPosition(L), err))
}

func (m *Machine) causeOf(message string) error {
	for _, err := range slices.Backward(m.raised) {
		if strings.Contains(message, err.Error()) {
			return err
		}
	}
	return nil
}

// try returns the error value that run raised, or nil. It leaves the Lua frames
// as they were at the error, for a handler or a traceback to see.
func try(L *lua.LState, run func()) (thrown lua.LValue) {
	defer func() {
		if caught := recover(); caught != nil {
			thrown = errorValue(L, caught)
		}
	}()
	peek.KeepUpvalues(L)
	run()
	return nil
}

const stackOverflow = "stack overflow"

func errorValue(L *lua.LState, caught any) lua.LValue {
	top := peek.Top(L)
	if raised, ok := caught.(*lua.ApiError); ok {
		if message, ok := raised.Object.(lua.LString); ok && top != nil {
			return lua.LString(reword(L, top, string(message)))
		}
		return raised.Object
	}
	// A frame with no instruction yet is a tail call that found no room.
	if caught == "lua callstack overflow" || top != nil && !top.Fn.IsG && top.Pc == 0 {
		return lua.LString(innermostPosition(L) + stackOverflow)
	}
	return lua.LString(fmt.Sprintf("%sinternal error: %v", innermostPosition(L), caught))
}

// PCall calls the value below the top nargs values of L and leaves its results
// in their place. If it fails, PCall removes them and returns the error value,
// as changed by handler unless that is nil.
func (m *Machine) PCall(L *lua.LState, nargs int, handler lua.LValue) lua.LValue {
	frame, keep := peek.Top(L), L.GetTop()-nargs-1
	thrown := try(L, func() { call(L, nargs, lua.MultRet) })
	if thrown == nil {
		return nil
	}
	if m.haltCause() != nil {
		L.Error(thrown, 0) // with the frames intact, for Call's traceback
	}
	if handler != nil {
		thrown = m.handle(L, handler, thrown, func() { peek.Unwind(L, frame, keep) })
	}
	peek.Unwind(L, frame, keep)
	return thrown
}

// handle runs an xpcall handler, and runs it again on each error of its own.
func (m *Machine) handle(L *lua.LState, handler, thrown lua.LValue, unwind func()) lua.LValue {
	const attempts = 20
	for range attempts {
		if message, ok := thrown.(lua.LString); ok && strings.HasSuffix(string(message), stackOverflow) {
			unwind() // the handler needs room
		}
		var handled lua.LValue
		if thrown = try(L, func() { handled = Call1(L, handler, thrown) }); thrown == nil {
			return handled
		}
		m.RaiseIfHalted(L)
	}
	return lua.LString("error in error handling")
}

// call is LState.Call with PUC's error for a value that cannot be called.
func call(L *lua.LState, nargs, results int) {
	if fn := L.Get(-nargs - 1); fn.Type() != lua.LTFunction && L.GetMetaField(fn, "__call").Type() != lua.LTFunction {
		Raise(L, typeError("call", fn.Type().String(), nil, unnamed))
	}
	L.Call(nargs, results)
}

// Call1 calls fn, unprotected, and returns its first result.
func Call1(L *lua.LState, fn lua.LValue, args ...lua.LValue) lua.LValue {
	L.Push(fn)
	for _, arg := range args {
		L.Push(arg)
	}
	call(L, len(args), 1)
	result := L.Get(-1)
	L.Pop(1)
	return result
}

// failure describes an uncaught error and unwinds L to the given frame.
func (m *Machine) failure(L *lua.LState, thrown lua.LValue, frame *peek.Frame, keep int) *Failure {
	f := &Failure{Value: thrown, Traceback: Traceback(L, 0), Cause: m.haltCause()}
	f.File, f.Line = Caller(L, nil)
	if f.Cause != nil {
		f.Value = lua.LString(innermostPosition(L) + f.Cause.Error())
	} else if message, ok := thrown.(lua.LString); ok {
		f.adoptPosition(L, string(message))
		f.Cause = m.causeOf(string(message))
	}
	peek.Unwind(L, frame, keep)

	var ok bool
	if f.Message, ok = AsString(f.Value); !ok {
		f.Message = fmt.Sprintf("(error object is a %s value)", thrown.Type())
		if L.GetMetaField(thrown, "__tostring") != lua.LNil && try(L, func() { f.Message = ToString(L, thrown) }) != nil {
			peek.Unwind(L, frame, keep)
		}
	}
	return f
}

// adoptPosition prefers the line that the message blames, if it is in a running chunk.
func (f *Failure) adoptPosition(L *lua.LState, message string) {
	for frame := peek.Top(L); frame != nil; frame = frame.Parent {
		if frame.Fn.IsG {
			continue
		}
		file := frame.Fn.Proto.SourceName
		if rest, ok := strings.CutPrefix(message, file+":"); ok {
			digits, _, _ := strings.Cut(rest, ":")
			if line, err := strconv.Atoi(digits); err == nil {
				f.File, f.Line = file, line
				return
			}
		}
	}
}
