package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/internal/rule"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Rule is the sharding rule of a custom op.
type Rule struct {
	text string
	// One of these is set.
	factors  *rule.Factors
	function RuleFunc
}

// RuleFunc is a rule in the manner of [Client.Infer]. It is given the op's arguments with abstract
// arrays, and returns the layout that each array must be brought to and that of each result.
type RuleFunc func(args []any) (needed, results []*mesh.Attr, err error)

// String says what kind of rule it is.
func (r *Rule) String() string { return r.text }

// FuncRule makes a rule of a function.
func FuncRule(f RuleFunc) *Rule { return &Rule{text: "a function", function: f} }

// FactorRule makes a rule of what [Op] takes as Factors, Whole and Reduce.
func FactorRule(text string, whole []string, combiner mesh.Combiner) (*Rule, error) {
	factors, err := rule.Parse(text, whole, combiner)
	if err != nil {
		return nil, err
	}
	return &Rule{text: fmt.Sprintf("factors %q", text), factors: factors}, nil
}

// BuiltinRule returns the rule of a built-in op, for a custom op with the same arguments. A forward
// function sees only a block, so an axis is kept whole where the built-in would need more: an exchange,
// the whole size, as mean does, or the block's position, as tril does.
func (c *Client) BuiltinRule(name string) (*Rule, error) {
	if _, err := op.Lookup(name); err != nil {
		return nil, err
	}
	ctx := context.Background() // A program of one op is soon compiled.
	layouts := func(args []any) (needed, results []*mesh.Attr, err error) {
		defer catch(&err)
		arrays := appendArrays(nil, args)
		builtin := rule.Builtin{Types: list.Map(arrays, (*Array).Type)}
		builtin.Trace = func(types []tensor.Type, attrs []*mesh.Attr) *graph.Graph {
			comp := c.newTrace(graph.Origin{Op: name}).recordCall(c.builtinName(name), args, abstracts(types, attrs))
			return simplify.Graph(ctx, comp.graph)
		}
		builtin.Infer = func(attrs []*mesh.Attr, o spmd.Options) (needed, results []*mesh.Attr) {
			return c.infer(ctx, c.builtinName(name), substitute(args, abstracts(builtin.Types, attrs)), o)
		}
		needed, results = builtin.Layouts(ctx, list.Map(arrays, (*Array).Attr))
		return needed, results, nil
	}
	return &Rule{text: "the rule of " + name, function: layouts}, nil
}

// checkRule returns an error unless the answer of a [RuleFunc] fits the op's arguments and results.
func checkRule(args []*Array, resultTypes []tensor.Type, needed, results []*mesh.Attr) error {
	if len(needed) != len(args) || len(results) != len(resultTypes) {
		return fmt.Errorf("its rule gives %d and %d dist-attrs for %d tensor arguments and %d results",
			len(needed), len(results), len(args), len(resultTypes))
	}
	types := slices.Concat(list.Map(args, (*Array).Type), resultTypes)
	for i, attr := range slices.Concat(needed, results) {
		if m := args[0].attr.Mesh(); !attr.Mesh().Equal(m) {
			return fmt.Errorf("its rule gives %v, which is not on the arguments' mesh %v", attr, m)
		}
		if err := checkLayout(types[i], attr); err != nil {
			return fmt.Errorf("in its rule, %w", err)
		}
	}
	return nil
}
