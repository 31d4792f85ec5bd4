package read

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// StableHLO has no scan, so JAX writes a while loop that counts, and that reads and writes one row of
// each stack in each iteration. Made a scan again, it has a gradient, is priced for all its iterations, and
// does not copy the stacks.

const (
	maxIterations = 1 << 31
	// maxRows bounds the loops whose indices are worked out for every iteration, and maxIndexDepth their formulas.
	maxRows       = 1 << 20
	maxIndexDepth = 32
)

// counter returns the start and the step of a part of the state, if it is an integer that changes by a constant.
func (l loop) counter(i int) (start, step int, ok bool) {
	g := l.body.Graph
	param, next := graph.Visible(g, g.Params)[i], graph.Visible(g, g.Results)[i]
	start, ok = integerOf(l.state[i])
	name, _ := next.Producer().(op.Pointwise)
	isScalarInteger := param.Rank() == 0 && param.DType.IsInteger()
	steps := name == "add" || name == "sub"
	if !ok || !isScalarInteger || !steps {
		return 0, 0, false
	}
	switch args := next.Node.Args; {
	case args[0] == param:
		step, ok = integerOf(args[1])
	case args[1] == param && name == "add":
		step, ok = integerOf(args[0])
	default:
		return 0, 0, false
	}
	if name == "sub" {
		step = -step
	}
	return start, step, ok
}

// tripCount returns how many iterations the loop takes, if its test compares a counter with a constant.
// From 1 in steps of 3, "i <= 10" and "10 >= i" both give 4.
func (l loop) tripCount() (count int, ok bool) {
	test := l.test.Results[0]
	name, _ := test.Producer().(op.Pointwise)
	direction := map[op.Pointwise]int{"lt": 1, "le": 1, "gt": -1, "ge": -1}[name] // In which the counter must go.
	if direction == 0 {
		return 0, false
	}
	counter, bound := test.Node.Args[0], test.Node.Args[1]
	if scalarOf(counter) != nil {
		counter, bound, direction = bound, counter, -direction
	}
	i := slices.Index(l.test.Params[:len(l.state)], counter)
	end, isConstant := integerOf(bound)
	if i < 0 || !isConstant {
		return 0, false
	}
	start, step, counts := l.counter(i)
	if !counts || step*direction <= 0 {
		return 0, false
	}
	if name == "le" || name == "ge" {
		end += direction
	}
	count = stepsBelow((end-start)*direction, step*direction)
	last := start + count*step
	stored, _ := integerOf(l.literal(last, counter.DType))
	wrapsAround := stored != last
	return count, count <= maxIterations && !wrapsAround
}

// iterationValues works out what some values of the body with one element are in every iteration.
type iterationValues struct {
	loop
	count int
	// params numbers the parameters of the body: first the state, and then what it captures.
	params map[*value]int
	known  map[*value]*tensor.Tensor
}

// of returns an element for each iteration, or one for them all, or nil if v depends on more than counters.
func (t iterationValues) of(v *value, depth int) *tensor.Tensor {
	x, seen := t.known[v]
	if seen || depth > maxIndexDepth || v.Shape.Size() != 1 {
		return x
	}
	ofArg := func(arg *value) *tensor.Tensor { return t.of(arg, depth+1) }
	switch o := v.Producer().(type) {
	case nil:
		x = t.ofCounter(v)
	case op.Constant:
		x = scalarOf(v)
	case op.Broadcast, op.Reshape:
		x = ofArg(v.Node.Args[0])
	case op.Pointwise, op.Select, op.Convert:
		x = evaluate(o, list.Map(v.Node.Args, ofArg))
	}
	t.known[v] = x
	return x
}

func (t iterationValues) ofCounter(param *value) *tensor.Tensor {
	if t.params[param] >= len(t.state) {
		return nil
	}
	start, step, ok := t.counter(t.params[param])
	if !ok {
		return nil
	}
	x := tensor.New(tensor.Type{DType: param.DType, Shape: tensor.Shape{t.count}})
	x.SetInts(list.Map(list.Range(0, t.count), func(i int) int64 { return int64(start + i*step) }))
	return x
}

// direction is the order in which the iterations visit the rows of a stack.
type direction int

const (
	noDirection direction = iota
	forward
	backward
)

// directionOf returns the order in which an index visits all the rows of a stack, which is a parameter of the body.
func (t iterationValues) directionOf(at op.Indexing, index, stack *value) direction {
	rowwise := indexingAlong(stack, 0, 0)
	takesRows := slices.Equal(at.TableAxes, rowwise.TableAxes) && slices.Equal(at.IndexAxes, rowwise.IndexAxes)
	if !takesRows || stack.Node != nil || stack.Shape[0] != t.count || t.count > maxRows {
		return noDirection
	}
	x := t.of(index, 0)
	if x == nil {
		return noDirection
	}
	rows := list.Map(x.Ints(), func(row int64) int { return int(row) })
	for _, d := range []direction{forward, backward} {
		if slices.Equal(rows, list.Range(0, t.count)) {
			return d
		}
		slices.Reverse(rows)
	}
	return noDirection
}

// stacks is the nodes of a body that read or write the row of the iteration, all in one direction.
type stacks struct {
	direction direction
	// xs are the stacks that are read, and reads has for each node that reads one its number among them.
	xs    []*value
	reads map[*graph.Node]int
	// written lists the parts of the state that are stacks being filled, and carried the others.
	written, carried []int
}

// admit reports whether a direction is that of the stacks. The first one sets it.
func (s *stacks) admit(d direction) bool {
	s.direction = cmp.Or(s.direction, d)
	return d != noDirection && d == s.direction
}

// stacks finds the xs and ys of a scan: captured values of which each iteration gathers its own row, and parts of the
// state in which it only sets its own row.
func (l loop) stacks(count int) stacks {
	g := l.body.Graph
	params := graph.Visible(g, g.Params)
	values := iterationValues{loop: l, count: count, params: map[*value]int{}, known: map[*value]*tensor.Tensor{}}
	for i, param := range params {
		values.params[param] = i
	}
	s := stacks{reads: map[*graph.Node]int{}}
	for _, n := range g.Nodes {
		read, ok := n.Op.(op.Gather)
		if !ok {
			continue
		}
		stack, index := n.Args[0], n.Args[1]
		captured := values.params[stack] - len(l.state)
		if captured >= 0 && s.admit(values.directionOf(read.Indexing, index, stack)) {
			s.reads[n] = len(s.xs)
			s.xs = append(s.xs, l.body.Captured[captured])
		}
	}
	usesInBody, usesInTest := g.Uses(l.Context), l.test.Uses(l.Context)
	for i, next := range graph.Visible(g, g.Results) {
		stack := params[i]
		write, isWrite := next.Producer().(op.ScatterSet)
		isNeverRead := usesInBody[stack] == 1 && usesInBody[next] == 1 && usesInTest[l.test.Params[i]] == 0
		isFilled := isWrite && next.Node.Args[2] == stack && isNeverRead
		if isFilled && s.admit(values.directionOf(write.Indexing, next.Node.Args[1], stack)) {
			s.written = append(s.written, i)
		} else {
			s.carried = append(s.carried, i)
		}
	}
	return s
}

// scanBody returns the body with the results of a scan's: the carried values, and then the row of each written stack.
func (l loop) scanBody(s stacks) graph.Region {
	g := *l.body.Graph
	next := graph.Visible(&g, g.Results)
	rows := list.Map(s.written, func(i int) *value { return next[i].Node.Args[0] })
	stream := g.Results[:len(g.Results)-len(next)]
	g.Results = slices.Concat(stream, list.Pick(next, s.carried), rows)
	g.Nodes = g.Needed(l.Context)
	return graph.Region{Graph: &g, Captured: l.body.Captured}
}

func (l loop) scan(count int) []*value {
	if count == 0 {
		return l.state
	}
	s := l.stacks(count)
	body := l.scanBody(s)
	inOrderOfState := list.Invert(slices.Concat(s.carried, s.written))
	iterate := func(carry, rows []*value) []*value {
		replay := func(n *graph.Node, args []*value) []*value {
			l.Origin = n.Origin
			if i, ok := s.reads[n]; ok {
				return []*value{l.reshape(rows[i], n.Results[0].Shape)}
			}
			return l.Apply(n.Op, args...)
		}
		state := list.Pick(slices.Concat(carry, list.Pick(l.state, s.written)), inOrderOfState)
		results := l.Call(body, state, func(operands []*value) []*value {
			return graph.Walk(body.Graph, operands, replay)
		})
		for i := len(carry); i < len(results); i++ {
			results[i] = l.reshape(results[i], results[i].Shape[1:])
		}
		return results
	}
	results := op.AddScan(l.Builder, list.Pick(l.state, s.carried), s.xs, count, s.direction == backward, iterate)
	return list.Pick(results, inOrderOfState)
}
