package write

import (
	"errors"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// StableHLO has no errors. Where tlua would stop, as on an index out of range, a module goes on with a wrong value.
// So it computes each check too, as a failure code: 0 if all is well, or else the number of the problem. The largest
// code passes out through loops, branches and manual computations, to a result that the launcher looks at.

var failureType = tensor.Type{DType: tensor.I32}

// check writes whether an op accepts its arguments.
func (b *block) check(n *graph.Node, o graph.Checking, args []value) {
	formula, problem := o.Check()
	passes := b.formula(n, formula, args)[0]
	b.origin = n.Origin
	message := (&graph.Error{Origin: n.Origin, Err: errors.New(problem)}).Error()
	if b.problemCodes[message] == 0 {
		b.problems = append(b.problems, message)
		b.problemCodes[message] = len(b.problems)
	}
	each := withShape(failureType, passes.Shape)
	code := b.where(passes, b.full(each, 0), b.full(each, float64(b.problemCodes[message])))
	if code.Rank() > 0 {
		code = b.reduce(op.Reduce{Combiner: mesh.Max, Axes: list.Range(0, code.Rank())}, failureType, code)
	}
	b.addFailure(code)
}

func (b *block) addFailure(code value) { b.failures = append(b.failures, &operand{outside: code}) }

// takeFailures makes the codes in the body of a manual computation, which may differ along some axes, the block's.
func (b *block) takeFailures(c *manual, varying mesh.AxisSet) {
	if !c.body.canFail() {
		return
	}
	pendingMax := mustAttr(c.mesh, nil, varying.List(), mesh.Max)
	b.failures = append(b.failures, &operand{inside: c.body.failure(), owner: c, layout: pendingMax})
	c.body.failures = nil
}

func (b *block) canFail() bool { return len(b.failures) > 0 }

// failure returns the largest of the codes in the block so far.
func (b *block) failure() value {
	largest := b.full(failureType, 0)
	for _, code := range b.wholes(b.failures) {
		largest = b.pointwise("maximum", largest, code)
	}
	return largest
}

func (m *module) failurePort() Port {
	return Port{Name: "failure", mark: "tlua.problems = [" + joined(m.problems, quote) + "]"}
}
