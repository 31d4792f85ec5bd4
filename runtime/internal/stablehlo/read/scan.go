package read

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// StableHLO has no scan, so JAX writes a while loop that counts, and that reads and writes one row of
// each stack on each turn. Made a scan again, it has a gradient, is priced for all its turns, and
// does not copy the stacks.

const (
	maxTurns = 1 << 31
	// maxRows bounds the loops whose indices are worked out for every turn, and maxIndexDepth their formulas.
	maxRows       = 1 << 20
	maxIndexDepth = 32
)

// counter returns the start and the step of a part of the state that counts.
func (l loop) counter(i int) (start, step int, ok bool) {
	g := l.body.Graph
	param, next := graph.Visible(g, g.Params)[i], graph.Visible(g, g.Results)[i]
	sign := map[graph.Op]int{op.Pointwise("add"): 1, op.Pointwise("sub"): -1}
	name, _ := next.Producer().(op.Pointwise)
	if start, ok = integerOf(l.state[i]); !ok || param.Rank() > 0 || !param.DType.IsInteger() || sign[name] == 0 {
		return 0, 0, false
	}
	side := slices.Index(next.Node.Args, param)
	if side < 0 || side == 1 && name == "sub" {
		return 0, 0, false
	}
	step, ok = integerOf(next.Node.Args[1-side])
	return start, step * sign[name], ok
}

// turns returns how many the loop takes, if its test compares a counter with a constant.
func (l loop) turns() (int, bool) {
	going := l.test.Results[0]
	name, _ := going.Producer().(op.Pointwise)
	direction := map[op.Pointwise]int{"lt": 1, "le": 1, "gt": -1, "ge": -1}[name]
	for side := 0; side < 2 && direction != 0; side, direction = side+1, -direction {
		i := slices.Index(l.test.Params[:len(l.state)], going.Node.Args[side])
		end, fixed := integerOf(going.Node.Args[1-side])
		if i < 0 || !fixed {
			continue
		}
		start, step, counts := l.counter(i)
		if !counts || step*direction <= 0 {
			break
		}
		if name == "le" || name == "ge" {
			end += direction
		}
		turns := max((end-start+step-direction)/step, 0)
		last, _ := integerOf(l.literal(start+turns*step, l.state[i].DType))
		return turns, turns <= maxTurns && last == start+turns*step // Or the counter would wrap around.
	}
	return 0, false
}

// timetable holds, for some values of the body with one element, what that is on each turn.
type timetable struct {
	loop
	turns  int
	params map[*value]int
	known  map[*value]*tensor.Tensor
}

func (t timetable) of(v *value, depth int) *tensor.Tensor {
	x, ok := t.known[v]
	if ok || depth > maxIndexDepth || v.Shape.Size() != 1 {
		return x
	}
	inner := func(arg *value) *tensor.Tensor { return t.of(arg, depth+1) }
	switch o := v.Producer().(type) {
	case nil:
		if i := t.params[v]; i < len(t.state) {
			if start, step, ok := t.counter(i); ok {
				x = tensor.New(tensor.Type{DType: v.DType, Shape: tensor.Shape{t.turns}})
				x.SetInts(list.Map(list.Range(0, t.turns), func(turn int) int64 { return int64(start + turn*step) }))
			}
		}
	case op.Constant:
		x = scalarOf(v)
	case op.Broadcast, op.Reshape:
		x = inner(v.Node.Args[0])
	case op.Pointwise, op.Select, op.Convert:
		x = evaluate(o, list.Map(v.Node.Args, inner))
	}
	t.known[v] = x
	return x
}

// sweeps returns 1 if an index visits the rows of a stack from first to last, -1 if from last to first, and else 0.
func (t timetable) sweeps(at op.Indexing, index, stack *value) int {
	rows := slices.Equal(at.TableAxes, list.With(axesOf(stack), 0, -1)) && slices.Equal(at.IndexAxes, []int{0})
	if !rows || stack.Node != nil || stack.Shape[0] != t.turns || t.turns > maxRows {
		return 0
	}
	x := t.of(index, 0)
	if x == nil {
		return 0
	}
	order := list.Map(x.Ints(), func(row int64) int { return int(row) })
	for _, direction := range []int{1, -1} {
		if slices.Equal(order, list.Range(0, t.turns)) {
			return direction
		}
		slices.Reverse(order)
	}
	return 0
}

// stacks is the nodes of a body that read or write the row of the turn, all in one direction.
type stacks struct {
	direction int
	// reads numbers the nodes as xs does.
	reads map[*graph.Node]int
	xs    []*value
	// written and carried list the parts of the state that are such stacks, and the others.
	written, carried []int
}

func (l loop) stacks(turns int) stacks {
	g := l.body.Graph
	t := timetable{l, turns, map[*value]int{}, map[*value]*tensor.Tensor{}}
	for i, param := range graph.Visible(g, g.Params) {
		t.params[param] = i
	}
	s := stacks{reads: map[*graph.Node]int{}}
	agrees := func(direction int) bool {
		if s.direction == 0 {
			s.direction = direction
		}
		return direction != 0 && direction == s.direction
	}
	for _, n := range g.Nodes {
		if o, ok := n.Op.(op.Gather); ok && t.params[n.Args[0]] >= len(l.state) && agrees(t.sweeps(o.Indexing, n.Args[1], n.Args[0])) {
			s.reads[n], s.xs = len(s.xs), append(s.xs, l.body.Captured[t.params[n.Args[0]]-len(l.state)])
		}
	}
	uses, tested := g.Uses(l.Context), l.test.Uses(l.Context)
	for i, next := range graph.Visible(g, g.Results) {
		o, ok := next.Producer().(op.ScatterSet)
		stack := graph.Visible(g, g.Params)[i]
		if ok && next.Node.Args[2] == stack && uses[stack]+uses[next]+tested[l.test.Params[i]] == 2 && agrees(t.sweeps(o.Indexing, next.Node.Args[1], stack)) {
			s.written = append(s.written, i)
		} else {
			s.carried = append(s.carried, i)
		}
	}
	return s
}

func (l loop) scan(turns int) []*value {
	if turns == 0 {
		return l.state
	}
	s, g := l.stacks(turns), *l.body.Graph
	carried, order := s.carried, slices.Concat(s.carried, s.written)
	next := list.Pick(graph.Visible(&g, g.Results), order)
	for i := len(carried); i < len(next); i++ {
		next[i] = next[i].Node.Args[0]
	}
	g.Results = slices.Concat(g.Results[:len(g.Results)-len(next)], next)
	g.Nodes = g.Needed(l.Context)
	results := op.Sweep(l.Builder, list.Pick(l.state, carried), s.xs, turns, s.direction < 0, func(carry, rows []*value) []*value {
		state := list.Pick(slices.Concat(carry, list.Pick(l.state, s.written)), list.Invert(order))
		results := l.Call(graph.Region{Graph: &g, Captured: l.body.Captured}, state, func(operands []*value) []*value {
			return graph.Walk(&g, operands, func(n *graph.Node, args []*value) []*value {
				l.Origin = n.Origin
				if i, ok := s.reads[n]; ok {
					return []*value{l.reshape(rows[i], n.Results[0].Shape)}
				}
				return l.Apply(n.Op, args...)
			})
		})
		for i := len(carried); i < len(results); i++ {
			results[i] = l.reshape(results[i], results[i].Shape[1:])
		}
		return results
	})
	return list.Pick(results, list.Invert(order))
}
