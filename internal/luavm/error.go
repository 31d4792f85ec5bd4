package luavm

import (
	"errors"
	"fmt"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/library"
	"github.com/tlua/tlua/internal/luavm/machine"
)

// Error is a chunk that did not compile, or a Lua error that nothing caught.
type Error struct {
	Value         lua.LValue // as raised
	Message, File string     // File and Line are zero if no Lua code was running
	Line          int
	Traceback     string // empty for a syntax error
	cause         error
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the Go error behind it, if any, such as the context's after a cancellation.
func (e *Error) Unwrap() error { return e.cause }

// Exit is the error of a Call that os.exit ended. The process goes on.
type Exit struct{ Code int }

func (e *Exit) Error() string { return fmt.Sprintf("exit status %d", e.Code) }

func publish(err error) error {
	failure, ok := errors.AsType[*machine.Failure](err)
	if !ok {
		return err
	}
	if code, ok := errors.AsType[library.ExitCode](failure.Cause); ok {
		return &Exit{int(code)}
	}
	return &Error{failure.Value, failure.Message, failure.File, failure.Line, failure.Traceback, failure.Cause}
}
