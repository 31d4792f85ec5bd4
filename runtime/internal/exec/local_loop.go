package exec

import (
	"slices"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// A localLoop is a loop whose body and test one device computes alone. The device keeps their memory from one
// iteration to the next, so an iteration counts no references and allocates nothing.
type localLoop struct {
	graph.Loop
	node       *graph.Node
	test, body eval.Body
}

// isOneSegment reports whether one device computes all of a graph alone, on values that are on no mesh.
func isOneSegment(g *graph.Graph) bool {
	if len(g.Nodes) == 0 || slices.ContainsFunc(g.Params, func(v *graph.Value) bool { return v.Attr != nil }) {
		return false
	}
	for _, n := range g.Nodes {
		if !isLocal(n) || isUserDefined(n) {
			return false
		}
		if p := placementOfNode(n); p.mesh != nil || !p.equal(placementOfNode(g.Nodes[0])) {
			return false
		}
	}
	return true
}

// loopRegion compiles the body or the test of a loop. If it is one segment, that takes the graph's own parameters and
// gives its own results. The second result is then the segment as the body of a localLoop, if its device offers that.
func (c compiler) loopRegion(g *graph.Graph, carried int) (*Program, eval.Body) {
	if c.measured || !isOneSegment(g) {
		return c.region(g, carried), nil
	}
	where := placementOfNode(g.Nodes[0])
	s := c.segment(&segment{nodes: g.Nodes, placement: where, inputs: g.Params, outputs: g.Results})
	p := &Program{steps: []*step{s}, consumed: make([]bool, len(g.Params))}
	for i := range carried {
		p.consumed[i] = true
	}
	p.assignSlots(c.ctx, g)
	if repeatable, ok := s.programs[0].(eval.Repeatable); ok {
		return p, repeatable.AsBody(carried)
	}
	return p, nil
}

func onlyBlock(x Blocks) *tensor.Tensor { return x[0] }

func (l *localLoop) while(r *run, args []Blocks) ([]Blocks, error) {
	all, firstOfTest := list.Map(args, onlyBlock), len(l.Body.Params)
	operands, testOperands := all[:firstOfTest], slices.Concat(all[:l.Carried], all[firstOfTest:])
	env := r.env(0)
	test, body := l.test.Start(r.ctx, env), l.body.Start(r.ctx, env)
	for steps := limit.StepsOf(r.ctx); r.ctx.Err() == nil; {
		if err := steps.Spend(stepsPerIteration); err != nil {
			return nil, err
		}
		copy(testOperands, operands[:l.Carried])
		verdict, err := test.Next(testOperands)
		if err != nil {
			return nil, err
		}
		if !isTrue(verdict) {
			test.Close()
			body.Close()
			return l.lastState(r, operands), nil
		}
		if _, err := body.Next(operands); err != nil {
			return nil, err
		}
	}
	return nil, r.ctx.Err()
}

func (l *localLoop) scan(r *run, args []Blocks) ([]Blocks, error) {
	if err := spendOnScan(r, l.Length); err != nil {
		return nil, err
	}
	operands := list.Map(args, onlyBlock)
	xs := slices.Clone(operands[l.Carried:l.Invariant()])
	rowTypes := graph.Types(l.Body.Params[l.Carried:l.Invariant()])
	rows := make([]tensor.Tensor, len(xs))
	for i := range rows {
		operands[l.Carried+i] = &rows[i]
	}
	ys := list.Map(l.node.Results[l.Carried:], r.allocate)

	body := l.body.Start(r.ctx, r.env(0))
	for iteration := 0; iteration < l.Length && r.ctx.Err() == nil; iteration++ {
		index := sliceOf(l.Loop, iteration)
		for i, x := range xs {
			rows[i] = *x.View(rowTypes[i], index*rowTypes[i].Bytes())
		}
		outputs, err := body.Next(operands)
		if err != nil {
			return nil, err
		}
		for i, y := range ys {
			row := tensor.Data[byte](outputs[i])
			r.copyBytes(tensor.Data[byte](y[0])[index*len(row):], row)
		}
	}
	body.Close()
	return slices.Concat(l.lastState(r, operands), ys), r.ctx.Err()
}

// lastState returns the state at the start of the operands as results of the loop.
func (l *localLoop) lastState(r *run, operands []*tensor.Tensor) []Blocks {
	state := make([]Blocks, l.Carried)
	for i := range state {
		state[i] = plain(operands[i].View(l.node.Results[i].Type, 0))
	}
	r.hold(state...)
	return state
}

// copyBytes shares a long copy among the threads, and leaves it unfinished if the run is cancelled.
func (r *run) copyBytes(to, from []byte) {
	const taskBytes = 256 << 10
	if len(from) <= taskBytes {
		copy(to, from)
		return
	}
	r.For((len(from)+taskBytes-1)/taskBytes, func(i int) {
		copy(to[i*taskBytes:], from[i*taskBytes:min((i+1)*taskBytes, len(from))])
	})
}
