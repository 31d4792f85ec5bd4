package graph

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/runtime/tensor"
)

// Check reports the first broken invariant of g or of a graph inside it: each value is defined
// once and before its uses, has the type that its op infers, and has a layout of its own rank.
func (g *Graph) Check() error {
	defined := map[*Value]bool{}
	define := func(values []*Value) error {
		for i, v := range values {
			if defined[v] {
				return fmt.Errorf("value %d is defined twice", i)
			}
			if v.Attr != nil && len(v.Attr.Splits()) != v.Rank() {
				return fmt.Errorf("value %d is %v but laid out as %v", i, v.Type, v.Attr)
			}
			defined[v] = true
		}
		return nil
	}
	undefined := func(v *Value) bool { return !defined[v] }
	if err := define(g.Params); err != nil {
		return fmt.Errorf("parameters: %w", err)
	}
	for i, n := range g.Nodes {
		err := n.check()
		if arg := slices.IndexFunc(n.Args, undefined); arg >= 0 {
			err = fmt.Errorf("argument %d is not defined before it", arg)
		}
		if err == nil {
			err = define(n.Results)
		}
		if err != nil {
			return fmt.Errorf("node %d (%s): %w", i, n.Op.Name(), err)
		}
	}
	if i := slices.IndexFunc(g.Results, undefined); i >= 0 {
		return fmt.Errorf("result %d is not defined", i)
	}
	return nil
}

func (n *Node) check() error {
	types, err := n.Op.Infer(Types(n.Args))
	if err != nil {
		return err
	}
	if !slices.EqualFunc(types, Types(n.Results), tensor.Type.Equal) {
		return fmt.Errorf("the results are %v, but the op gives %v", Types(n.Results), types)
	}
	if nested, ok := n.Op.(Nested); ok {
		for i, region := range nested.Regions() {
			if err := region.Check(); err != nil {
				return fmt.Errorf("region %d: %w", i, err)
			}
		}
	}
	return nil
}
