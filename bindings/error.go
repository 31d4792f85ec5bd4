package bindings

import (
	"errors"
	"fmt"

	"github.com/tlua/tlua/internal/luavm"
)

// Error is a chunk that did not compile, or a Lua error that the script did not catch.
type Error struct {
	// Message starts with the position, unless the script raised it without one.
	Message string
	// File and Line are zero if no Lua code was running.
	File string
	Line int
	// Traceback is empty for a syntax error.
	Traceback string
	// Value is what the script raised, converted like a result, or nil if it cannot be.
	Value any

	cause error
}

// Error returns the Message.
func (e *Error) Error() string { return e.Message }

// Unwrap returns the Go error behind the failure, if there is one: that of a host's function, of the
// context, or of a limit.
func (e *Error) Unwrap() error { return e.cause }

// ExitError is the error of a script that called os.exit. The process goes on.
type ExitError struct {
	// Code is the status that the script gave.
	Code int
}

// Error states the status.
func (e *ExitError) Error() string { return fmt.Sprintf("the script exited with status %d", e.Code) }

// forHost turns an error of package luavm into one that a host can name.
func forHost(err error) error {
	switch err := err.(type) {
	case *luavm.Exit:
		return &ExitError{err.Code}
	case *luavm.Error:
		return &Error{
			Message: err.Message, File: err.File, Line: err.Line, Traceback: err.Traceback,
			Value: err.Message, cause: errors.Unwrap(err),
		}
	}
	return err
}
