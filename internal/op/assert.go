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
func asserted(x, ok *value, problem string) *value { return apply(Assertion{problem}, x, ok) }

// Assert is [asserted] with a message that shows no element.
func Assert(x, ok *graph.Value, message string) *graph.Value {
	const showsNothing = "%.0s"
	return asserted(x, ok, strings.ReplaceAll(message, "%", "%%")+showsNothing)
}

// Assertion returns its first argument, and fails where its second is false.
type Assertion struct{ problem string }

func (Assertion) Name() string                                    { return "assert" }
func (Assertion) Infer(args []tensor.Type) ([]tensor.Type, error) { return oneResult(args[0]) }
func (Assertion) Rule(args []tensor.Type) graph.Rule              { return elementwiseRule(0, args) }
func (Assertion) Cost(_, results []tensor.Type) hardware.Cost     { return elementwiseCost(results) }
func (Assertion) Gradient(_ *graph.Node, dy []*value) []*value    { return dy }

func (o Assertion) Batched(graph.Batch) graph.Op { return o }

func (o Assertion) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	x, ok := args[0], tensor.Data[byte](args[1])
	for start, length := range guard.Chunks(len(ok)) {
		if i := bytes.IndexByte(ok[start:start+length], 0); i >= 0 {
			return o.Failure(x, start+i)
		}
	}
	strided.CopyAll(guard, results[0], x)
	return nil
}

// Failure is the error for the element of x at a place in row-major order.
func (o Assertion) Failure(x *tensor.Tensor, place int) error {
	return fmt.Errorf(o.problem, x.View(tensor.Type{DType: x.DType()}, place*x.DType().Size()))
}

func (Assertion) Expansion([]tensor.Type) graph.Composite {
	return formula(func(x *value) *value { return x })
}

func (o Assertion) Check() (graph.Composite, string) {
	return formulas(func(args []*value) []*value { return args[1:] }), fmt.Sprintf(o.problem, "<value>")
}
