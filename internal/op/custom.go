package op

import (
	"errors"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Custom is one call of an op that a user has defined. Its functions fail as
// [graph.Builder.Fail] does.
type Custom struct{ call *CustomCall }

// CustomCall is what a [Custom] node knows of its definition.
type CustomCall struct {
	Name string
	// Trace returns the forward function for arguments of the given types: whole tensors, or one
	// device's blocks.
	Trace func(args []tensor.Type) *graph.Graph
	// Gradient may be nil, and then the forward function is differentiated.
	Gradient func(n *graph.Node, dy []*graph.Value) []*graph.Value
	// Cost may be nil, and then the forward function is priced.
	Cost func(args []tensor.Type) graph.StatedCost
	// At most one of Rule and Layouts is set. With neither, the op runs on whole arguments.
	Rule    *graph.Rule
	Layouts func(args []*mesh.Attr) (needed, results []*mesh.Attr)
}

// NewCustom returns the op for a call.
func NewCustom(call CustomCall) Custom { return Custom{&call} }

func (o Custom) Name() string { return o.call.Name }

func (o Custom) Infer(args []tensor.Type) ([]tensor.Type, error) {
	results := o.call.Trace(args).Results
	if len(results) == 0 {
		return nil, errors.New("forward returns no tensor")
	}
	return graph.Types(results), nil
}

func (o Custom) Decompose(b *graph.Builder, args []*value) []*value {
	return b.Inline(o.call.Trace(graph.Types(args)), args)
}

func (o Custom) Linearize(
	b *graph.Builder, pull graph.Pullback, args []*value, wanted []bool,
) ([]*value, graph.Backward) {
	forward := o.call.Trace(graph.Types(args))
	if o.call.Gradient == nil && o.call.Cost == nil {
		return pull(b, forward, args, wanted)
	}
	results := b.Apply(o, args...)
	return results, func(dy []*value) []*value {
		if o.call.Gradient == nil { // One kernel keeps nothing from inside, so the gradient computes it again.
			b.Origin.Repeated = true
			_, backward := pull(b, forward, args, wanted)
			return backward(dy)
		}
		// The user's function gets zeros where a gradient is nil.
		all := slices.Repeat([]bool{true}, len(dy))
		return o.call.Gradient(results[0].Node, packGradients(b, dy, results, all))
	}
}

// HasGradient reports whether the op has a gradient other than that of its forward function.
func (o Custom) HasGradient() bool { return o.call.Gradient != nil }

// HasCost reports whether the op says what it costs.
func (o Custom) HasCost() bool { return o.call.Cost != nil }

// StatedCost is what an op that has a cost says of it.
func (o Custom) StatedCost(args []tensor.Type) graph.StatedCost { return o.call.Cost(args) }

// HasRule reports whether the op can run on split arguments.
func (o Custom) HasRule() bool { return o.call.Rule != nil || o.call.Layouts != nil }

// Rule is the rule of factors, or one that splits nothing.
func (o Custom) Rule(args []tensor.Type) graph.Rule {
	if o.call.Rule != nil {
		return *o.call.Rule
	}
	return graph.WholeRule(args, graph.Types(o.call.Trace(args).Results))
}

// Layouts asks a rule that is a function. It reports false if there is none.
func (o Custom) Layouts(args []*mesh.Attr) (needed, results []*mesh.Attr, ok bool) {
	if o.call.Layouts == nil {
		return nil, nil, false
	}
	needed, results = o.call.Layouts(args)
	return needed, results, true
}
