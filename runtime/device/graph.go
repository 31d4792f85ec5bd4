package device

import (
	"context"

	"github.com/tlua/tlua/runtime/tensor"
)

// Graph is a straight-line program on one device's blocks, with no sharding or control flow. Only tlua
// implements it, and a later release may add methods.
type Graph interface {
	// List spells the program out. A composite op, such as "softmax" or "attention", becomes the ops of its
	// formula unless it is named here.
	List(composites ...string) (Listing, error)
	// String is the program as text for people, which may change.
	String() string
}

// Listing is a program as plain data. Its values are numbered from 0: the parameters, and then the results
// of each node in turn.
type Listing struct {
	// Params are the types of the arguments of [Program.Run].
	Params []tensor.Type
	// Nodes are in an order in which they can run.
	Nodes []Node
	// Results are the numbers of the values that it returns.
	Results []int
}

// Node is one use of an op.
type Node struct {
	// Op is a name such as "mul" or "dot". A name keeps its meaning and its settings, but a later release
	// may use other ops, so a device must leave those that it does not know to Run.
	Op string
	// Settings holds the op's axes and other constants, such as "perm" for "transpose".
	Settings map[string]any
	// Args are the numbers of the values that it reads, and Results the types of those that it makes.
	Args    []int
	Results []tensor.Type
	// Run is the reference kernel, for the context and the Env of a [Program.Run]. It writes every element of the
	// results, stops when the context ends, and keeps to the memory limit.
	Run func(ctx context.Context, env Env, results, args []*tensor.Tensor) error
	// Eval is Run for where there is no context and no Env, as when Compile folds constants.
	Eval func(results, args []*tensor.Tensor) error
}
