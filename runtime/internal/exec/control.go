package exec

import (
	"slices"
	"unsafe"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// stepsPerTurn is what a turn of a loop counts for against a script's limit on steps.
const stepsPerTurn = 100

// control compiles a branch or a loop. Each turn of a loop consumes its state.
func (c compiler) control(n *graph.Node) *step {
	body, carried := loopOf(n)
	regions := list.Map(n.Op.(graph.Nested).Regions(), func(g *graph.Graph) *Program {
		if g == body {
			return c.region(g, carried)
		}
		return c.region(g, 0)
	})
	return nodeStep(n, func(r *run, args []Blocks) ([]Blocks, error) {
		switch o := n.Op.(type) {
		case op.Cond:
			split := 1 + len(o.Then.Params)
			if isTrue(args[0]) {
				return regions[0].call(r, args[1:split])
			}
			return regions[1].call(r, args[split:])
		case op.While:
			return r.while(o, regions[0], regions[1], args)
		default:
			return r.scan(n, regions[0], args)
		}
	})
}

// loopOf returns the body of a loop, and how many values pass from turn to turn. Other nodes have neither.
func loopOf(n *graph.Node) (body *graph.Graph, carried int) {
	switch o := n.Op.(type) {
	case op.While:
		return o.Body, o.Carried
	case op.Scan:
		return o.Body, o.Carried
	}
	return nil, 0
}

func isTrue(predicate Blocks) bool { return tensor.Data[bool](predicate[0])[0] }

func (r *run) while(o op.While, test, body *Program, args []Blocks) ([]Blocks, error) {
	own := len(o.Body.Params)
	state := args[:o.Carried]
	r.hold(state...)
	for steps := limit.StepsOf(r.ctx); r.ctx.Err() == nil; {
		if err := steps.Spend(stepsPerTurn); err != nil {
			return nil, err
		}
		going, err := test.call(r, slices.Concat(state, args[own:]))
		if err != nil {
			return nil, err
		}
		again := isTrue(going[0])
		if r.release(going...); !again {
			return state, nil
		}
		if state, err = body.call(r, slices.Concat(state, args[o.Carried:own])); err != nil {
			return nil, err
		}
	}
	return nil, r.ctx.Err()
}

func (r *run) scan(n *graph.Node, body *Program, args []Blocks) ([]Blocks, error) {
	o := n.Op.(op.Scan)
	carry, xs, fixed := args[:o.Carried], args[o.Carried:o.Carried+o.Sliced], args[o.Carried+o.Sliced:]
	if err := limit.StepsOf(r.ctx).Spend(min(int64(o.Length), 1<<50) * stepsPerTurn); err != nil {
		return nil, err
	}
	ys := list.Map(n.Results[o.Carried:], r.allocate)
	r.hold(carry...)
	for turn := 0; turn < o.Length && r.ctx.Err() == nil; turn++ {
		index := turn
		if o.Reverse {
			index = o.Length - 1 - turn
		}
		slice := make([]Blocks, len(xs))
		for i, x := range xs {
			slice[i] = rowOf(x, o.Body.Params[o.Carried+i], index)
		}
		results, err := body.call(r, slices.Concat(carry, slice, fixed))
		if err != nil {
			return nil, err
		}
		for i, y := range ys {
			copyBlocks(rowOf(y, o.Body.Results[o.Carried+i], index), results[o.Carried+i])
		}
		// A slice that the body hands on is copied, because it may outlive its stack.
		lent := starts(slice)
		for i, x := range results[:o.Carried] {
			if slices.ContainsFunc(x, func(block *tensor.Tensor) bool { return lent[start(block)] }) {
				r.account.close(x)
				results[i] = r.allocate(o.Body.Results[i])
				copyBlocks(results[i], x)
				r.release(x)
			}
		}
		r.release(results[o.Carried:]...)
		carry = results[:o.Carried]
	}
	return slices.Concat(carry, ys), r.ctx.Err()
}

// allocate returns blocks for a value, with arbitrary contents and one reference.
func (r *run) allocate(v *graph.Value) Blocks {
	positions, followed := teamOf(v).leaders()
	blocks := list.Pick(list.Map(positions, func(position int) *tensor.Tensor { return r.New(v.Block(position)) }), followed)
	r.hold(blocks)
	r.account.open(blocks, v)
	return blocks
}

// rowOf returns one index of a stack's first axis, on the stack's own memory.
func rowOf(stack Blocks, row *graph.Value, index int) Blocks {
	positions, followed := teamOf(row).leaders()
	return list.Pick(list.Map(positions, func(position int) *tensor.Tensor {
		t := row.Block(position)
		return stack[position].View(t, index*t.Bytes())
	}), followed)
}

func copyBlocks(to, from Blocks) {
	for position, block := range to {
		if position == 0 || block != to[position-1] {
			copy(tensor.Data[byte](block), tensor.Data[byte](from[position]))
		}
	}
}

// starts lists where the blocks of some values begin in memory.
func starts(values []Blocks) map[*byte]bool {
	set := map[*byte]bool{}
	for _, blocks := range values {
		for _, x := range blocks {
			set[start(x)] = true
		}
	}
	return set
}

func start(x *tensor.Tensor) *byte { return unsafe.SliceData(tensor.Data[byte](x)) }
