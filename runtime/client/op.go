package client

import (
	"cmp"
	"fmt"

	"github.com/tlua/tlua/runtime/mesh"
)

// Op is a custom op, which is made of other ops. Its functions get the arguments of [Client.Call].
type Op struct {
	// Forward computes the results. With Factors it sees one device's blocks, and is traced once for each
	// shape of block.
	Forward func(args []any) ([]*Array, error)
	// Gradient maps the gradients of the results to one for each array among the arguments, in order, with
	// nil for zero. It sees whole arrays. Without it, Forward is differentiated.
	Gradient func(dy, results []*Array, args []any) ([]*Array, error)
	// Factors is the sharding rule, like "m k, k n -> m n". It names the axes of each array argument and each
	// result, with "..." for any leading ones, and axes of one name are split alike. Without it, the op runs on
	// replicated arguments.
	Factors string
	// Whole lists the factors that must not be split.
	Whole []string
	// Reduce is what is pending on a result that lacks a factor which is split: "sum", "max", "min" or
	// "prod". Empty is "sum".
	Reduce string
}

// DefineOp adds an op, or replaces the custom one of that name. [Client.Call] then takes the name, and
// a script finds it with tl.op(name).
func (c *Client) DefineOp(name string, op Op) error {
	if op.Forward == nil {
		return fmt.Errorf("op %q needs a Forward function", name)
	}
	rule, err := op.rule()
	if err != nil {
		return fmt.Errorf("op %q: %w", name, err)
	}
	custom, err := c.DeclareOp(name)
	if err != nil {
		return err
	}
	custom.SetRule(rule)
	custom.SetForward(op.Forward)
	custom.SetGradient(op.Gradient)
	return nil
}

func (op Op) rule() (*Rule, error) {
	if op.Factors == "" && op.Whole == nil && op.Reduce == "" {
		return nil, nil
	}
	combiner, err := mesh.ParseCombiner(cmp.Or(op.Reduce, "sum"))
	if err != nil {
		return nil, err
	}
	return FactorRule(op.Factors, op.Whole, combiner)
}
