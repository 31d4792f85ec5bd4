package graph

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/runtime/tensor"
)

// Check reports the first broken invariant of g or of a graph inside it: each value is defined once and before its
// uses, has the type that its op infers, and has a layout of its own rank. Also, unless nil, tests each node further.
func (g *Graph) Check(ctx context.Context, also func(*Node) error) error {
	c := checker{ctx: ctx, also: also, defined: make(map[*Value]bool, len(g.Nodes))}
	if err := c.define(g.Params); err != nil {
		return fmt.Errorf("parameters: %w", err)
	}
	for i, n := range Each(ctx, g.Nodes) {
		if err := c.node(n); err != nil {
			return fmt.Errorf("node %d (%s): %w", i, n.Op.Name(), err)
		}
	}
	if i := c.firstUndefined(g.Results); i >= 0 {
		return fmt.Errorf("result %d is not defined", i)
	}
	return nil
}

type checker struct {
	ctx     context.Context
	also    func(*Node) error
	defined map[*Value]bool
}

func (c checker) firstUndefined(values []*Value) int {
	return slices.IndexFunc(values, func(v *Value) bool { return !c.defined[v] })
}

func (c checker) define(values []*Value) error {
	for i, v := range values {
		if c.defined[v] {
			return fmt.Errorf("value %d is defined twice", i)
		}
		if v.Attr != nil && len(v.Attr.Dims()) != v.Rank() {
			return fmt.Errorf("value %d is %v but laid out as %v", i, v.Type, v.Attr)
		}
		c.defined[v] = true
	}
	return nil
}

func (c checker) node(n *Node) error {
	if i := c.firstUndefined(n.Args); i >= 0 {
		return fmt.Errorf("argument %d is not defined before it", i)
	}
	types, err := n.Op.Infer(Types(n.Args))
	if err != nil {
		return err
	}
	if !slices.EqualFunc(types, Types(n.Results), tensor.Type.Equal) {
		return fmt.Errorf("the results are %v, but the op gives %v", Types(n.Results), types)
	}
	for i, region := range n.Regions() {
		if err := region.Check(c.ctx, c.also); err != nil {
			return fmt.Errorf("region %d: %w", i, err)
		}
	}
	if c.also != nil {
		if err := c.also(n); err != nil {
			return err
		}
	}
	return c.define(n.Results)
}
