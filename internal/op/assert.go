package op

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

func assertions() []Def {
	return []Def{{
		Name:      "check",
		Signature: "x, condition, text",
		Doc: "x, but an error with the text unless all of the condition holds. The condition broadcasts to the shape " +
			"of x. Unlike assert it works under jit, where it runs if its result is used.",
		Samples: samples{{floats(5, 4), true, "never"}},
		build: func(c *call) *value {
			x := c.tensor("x")
			holds := broadcastTo(cast(c.tensor("condition"), tensor.Bool), x.Shape)
			return Assert(x, holds, c.text("text"))
		},
	}}
}

// asserted returns x. When the program runs it fails unless all of ok, which has the shape of x, is true.
// Problem is a format with one verb, for the first element at fault.
func asserted(x, ok *value, problem string) *value { return apply(assertion{problem}, x, ok) }

// Assert is [asserted] with a message that shows no element.
func Assert(x, ok *graph.Value, message string) *graph.Value {
	const showsNothing = "%.0s"
	return asserted(x, ok, strings.ReplaceAll(message, "%", "%%")+showsNothing)
}

// assertion returns its first argument, and fails where its second is false.
type assertion struct{ problem string }

func (assertion) Name() string                                    { return "assert" }
func (assertion) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }
func (assertion) Rule(args []tensor.Type) graph.Rule              { return elementwiseRule(0, args) }
func (assertion) Cost(_, results []tensor.Type) hardware.Cost     { return elementwiseCost(results) }
func (assertion) Gradient(_ *graph.Node, dy []*value) []*value    { return dy }

func (o assertion) Batched(graph.Batch) graph.Op { return o }

func (o assertion) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	x, ok := args[0], tensor.Data[byte](args[1])
	for start, length := range guard.Chunks(len(ok)) {
		if i := bytes.IndexByte(ok[start:start+length], 0); i >= 0 {
			element := x.View(tensor.Type{DType: x.DType()}, (start+i)*x.DType().Size())
			return fmt.Errorf(o.problem, element)
		}
	}
	strided.CopyAll(guard, results[0], x)
	return nil
}

func (assertion) Expansion([]tensor.Type) graph.Composite {
	return formula(func(x *value) *value { return x })
}

func (o assertion) Check() (graph.Composite, string) {
	return formulas(func(args []*value) []*value { return args[1:] }), fmt.Sprintf(o.problem, "<value>")
}
