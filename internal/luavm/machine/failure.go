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

	f.Message = errorText(L, f.Value)
	peek.Unwind(L, frame, keep) // A __tostring may have failed in its turn.
	return f
}

// errorText returns the message for an error value of any type.
func errorText(L *lua.LState, value lua.LValue) string {
	if text, ok := AsString(value); ok {
		return text
	}
	text := fmt.Sprintf("(error object is a %s value)", value.Type())
	if L.GetMetaField(value, "__tostring") != lua.LNil {
		try(L, func() { text = ToString(L, value) })
	}
	return text
}

// adoptPosition prefers the line that the message blames, if it is in a running chunk.
func (f *Failure) adoptPosition(L *lua.LState, message string) {
	for frame := peek.Top(L); frame != nil; frame = frame.Parent {
		if frame.Fn.IsG {
			continue
		}
		file := frame.Fn.Proto.SourceName
		if rest, ok := strings.CutPrefix(message, file+":"); ok { // "model.lua:3: ..."
			digits, _, _ := strings.Cut(rest, ":")
			if line, err := strconv.Atoi(digits); err == nil {
				f.File, f.Line = file, line
				return
			}
		}
	}
}
