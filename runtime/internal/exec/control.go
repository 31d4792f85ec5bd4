package exec

import (
	"slices"
	"unsafe"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

// stepsPerIteration is what an iteration of a loop counts for against a script's limit on steps.
const stepsPerIteration = 100

func (c compiler) conditional(n *graph.Node, o graph.Conditional) *step {
	then, otherwise := o.Branches()
	branches := []*Program{c.region(then, 0), c.region(otherwise, 0)}
	operands := [][]int{o.Operands(0), o.Operands(1)}
	s := nodeStep(n, func(r *run, args []Blocks) ([]Blocks, error) {
		taken := 1
		if isTrue(args[0]) {
			taken = 0
		}
		return branches[taken].call(r, list.Pick(args, operands[taken]))
	})
	s.regions = branches
	return s
}

func isTrue(predicate Blocks) bool { return tensor.Data[bool](predicate[0])[0] }

// loop is a compiled scan or while loop. Each iteration consumes what the one before has carried over.
type loop struct {
	graph.Loop
	node       *graph.Node
	test, body *Program
}

func (c compiler) loop(n *graph.Node, source graph.Loop) *step {
	l, local := &loop{Loop: source, node: n}, &localLoop{Loop: source, node: n}
	l.body, local.body = c.loopRegion(source.Body, source.Carried)
	if source.Counted() {
		s := nodeStep(n, l.scan)
		if local.body != nil {
			s.run = local.scan
		}
		s.regions = []*Program{l.body}
		return s
	}
	l.test, local.test = c.loopRegion(source.Test, 0)
	s := nodeStep(n, l.while)
	if local.body != nil && local.test != nil {
		s.run = local.while
	}
	s.regions = []*Program{l.test, l.body}
	return s
}

func (l *loop) while(r *run, args []Blocks) ([]Blocks, error) {
	firstOfTest := len(l.Body.Params)
	state, bodyOperands, testOperands := args[:l.Carried], args[l.Carried:firstOfTest], args[firstOfTest:]
	r.hold(state...)
	for steps := limit.StepsOf(r.ctx); r.ctx.Err() == nil; {
		if err := steps.Spend(stepsPerIteration); err != nil {
			return nil, err
		}
		verdict, err := l.test.call(r, slices.Concat(state, testOperands))
		if err != nil {
			return nil, err
		}
		again := isTrue(verdict[0])
		r.release(verdict...)
		if !again {
			return state, nil
		}
		state, err = l.body.call(r, slices.Concat(state, bodyOperands))
		if err != nil {
			return nil, err
		}
	}
	return nil, r.ctx.Err()
}

// spendOnScan counts all the iterations of a scan against a script's limit on steps.
func spendOnScan(r *run, length int) error {
	const countless = 1 << 50 // More iterations could overflow the count of steps.
	return limit.StepsOf(r.ctx).Spend(min(int64(length), countless) * stepsPerIteration)
}

// sliceOf returns the index of the slices that an iteration takes.
func sliceOf(l graph.Loop, iteration int) int {
	if l.Reverse {
		return l.Length - 1 - iteration
	}
	return iteration
}

func (l *loop) scan(r *run, args []Blocks) ([]Blocks, error) {
	if err := spendOnScan(r, l.Length); err != nil {
		return nil, err
	}
	carry, xs, invariant := args[:l.Carried], args[l.Carried:l.Invariant()], args[l.Invariant():]
	ys := list.Map(l.node.Results[l.Carried:], r.allocate)
	r.hold(carry...)
	for iteration := 0; iteration < l.Length && r.ctx.Err() == nil; iteration++ {
		index := sliceOf(l.Loop, iteration)
		rows := make([]Blocks, len(xs))
		for i, x := range xs {
			rows[i] = rowOf(x, l.Body.Params[l.Carried+i], index)
		}
		results, err := l.body.call(r, slices.Concat(carry, rows, invariant))
		if err != nil {
			return nil, err
		}
		carry = results[:l.Carried]
		for i, y := range ys {
			if err := r.copyBlocks(rowOf(y, l.Body.Results[l.Carried+i], index), results[l.Carried+i]); err != nil {
				return nil, err
			}
		}
		if err := l.copyCarriedRows(r, carry, rows); err != nil {
			return nil, err
		}
		r.release(results[l.Carried:]...)
	}
	return slices.Concat(carry, ys), r.ctx.Err()
}

// copyCarriedRows replaces each carried value that is just one of the rows, since it may outlive the row's stack.
func (l *loop) copyCarriedRows(r *run, carry, rows []Blocks) error {
	rowStarts := map[*byte]bool{}
	for _, row := range rows {
		for _, block := range row {
			rowStarts[firstByte(block)] = true
		}
	}
	for i, x := range carry {
		if !slices.ContainsFunc(x, func(block *tensor.Tensor) bool { return rowStarts[firstByte(block)] }) {
			continue
		}
		r.account.close(x)
		carry[i] = r.allocate(l.Body.Results[i])
		if err := r.copyBlocks(carry[i], x); err != nil {
			return err
		}
		r.release(x)
	}
	return nil
}

func firstByte(x *tensor.Tensor) *byte { return unsafe.SliceData(tensor.Data[byte](x)) }

// rowOf returns one index of a stack's first axis, on the stack's own memory.
func rowOf(stack Blocks, row *graph.Value, index int) Blocks {
	sets := placementOf(row).replicaSets()
	return sets.blocks(func(set int) *tensor.Tensor {
		position := sets.leaders[set]
		t := row.Block(position)
		return stack[position].View(t, index*t.Bytes())
	})
}
