package eval

import (
	"context"

	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// Repeatable is a program that can be the body of a loop for much less than a call of Run costs in each iteration.
type Repeatable interface {
	// AsBody takes the first few parameters and results as the state, which passes from one iteration to the next.
	AsBody(carried int) Body
}

// Body is safe for concurrent use.
type Body interface {
	// Start begins one run of the loop.
	Start(ctx context.Context, env device.Env) Iterator
}

// Iterator runs the iterations of a loop. Of the tensors that it takes and gives only the size in bytes is sure: their
// dtype and shape may be another's. After an error it must not be used again.
type Iterator interface {
	// Next runs one iteration, replaces the state at the start of args, and returns the other results. Those are valid
	// until the next call. The first state is left as it was. Any later one came from Env.New, unless the body only
	// hands it on, and the call after it may write over it.
	Next(args []*tensor.Tensor) (outputs []*tensor.Tensor, err error)
	// Close frees all but the state.
	Close()
}
