package eval

import (
	"context"

	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// InPlace is a program that can write a small update straight into an argument, such as a new position into a KV
// cache, where Run has to copy all of it first.
type InPlace interface {
	device.Program
	// Updates lists the arguments that it could write to. Each would become one of its results.
	Updates() []int
	// RunInPlace is Run with a right to each argument. Before it changes one under [OverwriteUndoably], it hands
	// onFailure what puts it back.
	RunInPlace(
		ctx context.Context, env device.Env, args []*tensor.Tensor, rights []Right, onFailure func(undo func()),
	) ([]*tensor.Tensor, error)
}

// Right says what a program may do to an argument.
type Right uint8

// The rights.
const (
	ReadOnly Right = iota
	// Overwrite is for a value that nothing will read again.
	Overwrite
	// OverwriteUndoably is for a donated value, which its owner gets back whole if the call fails.
	OverwriteUndoably
)
