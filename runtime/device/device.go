// Package device is what a device implements: running straight-line graphs on blocks of tensors.
// Gradients, sharding, collectives and control flow are done before and around it.
package device

import (
	"context"

	"github.com/tlua/tlua/runtime/tensor"
)

// Device compiles graphs. It serves every device of one kind, and must be safe for concurrent use.
type Device interface {
	// Compile prepares a graph to run, any number of times.
	Compile(g Graph) (Program, error)
}

// Program is a compiled graph. It must be safe for concurrent use.
type Program interface {
	// Run computes the results. It must not change the arguments. Each result is a [Env.New]
	// tensor, or an argument or a constant of the graph, or a view of the whole of one of those.
	// An error from [Node.Run] names its script line, and should be returned as it is.
	Run(ctx context.Context, env Env, args []*tensor.Tensor) ([]*tensor.Tensor, error)
}

// Env lends a running program memory and threads. It is safe for concurrent use. Only tlua implements it,
// and a later release may add methods.
type Env interface {
	// New returns a tensor with arbitrary contents.
	New(t tensor.Type) *tensor.Tensor
	// Free takes back the memory of a tensor from New that nothing will read again.
	Free(x *tensor.Tensor)
	// Count is the number of threads.
	Count() int
	// For runs n tasks, perhaps at once. Once the run is cancelled it skips those that remain.
	For(n int, task func(i int))
}
