package read

import (
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Devices run control flow in lockstep. Where their predicates may differ, they all run every branch, or
// every iteration that one of them needs, and each keeps its own results.
func controlOps() lowerings {
	return lowerings{
		"stablehlo.while": {variadic, 2, while},
		"stablehlo.if": {1, 2, func(s statement) []*value {
			predicate := s.args[0]
			s.require(isScalar(predicate, tensor.Bool), "the predicate must be a 0-d i1, got %v", predicate.Type)
			return s.branch(s.cast(s.not(predicate), tensor.I32), 0, 2, nil)
		}},
		"stablehlo.case": {1, variadic, func(s statement) []*value {
			index, count := s.args[0], len(s.op.Regions)
			s.require(isScalar(index, tensor.I32) && count > 0, "it needs a 0-d i32 and branches, got %v", index.Type)
			return s.branch(s.cast(index, tensor.U32), 0, count, nil) // Any index out of range takes the last.
		}},
	}
}

func isScalar(x *value, d tensor.DType) bool { return x.Rank() == 0 && x.DType == d }

// branch runs the region of an index, by binary search from start up to end.
// Taken is nil, or else true on just the devices whose index is in that range.
func (s statement) branch(index *value, start, end int, taken *value) []*value {
	if end-start == 1 {
		return s.predicated(s.op.Regions[start], taken)
	}
	middle := (start + end) / 2
	isBelow := s.lt(index, middle)
	below := func() []*value { return s.branch(index, start, middle, taken) }
	above := func() []*value { return s.branch(index, middle, end, taken) }
	switch constant, isConstant := integerOf(isBelow); {
	case isConstant && constant == 1:
		return below()
	case isConstant:
		return above()
	case len(s.declared) == 0: // There is nothing to choose, but what the branches hold may have to be refused.
		return append(below(), above()...)
	case isBelow.Varying == 0:
		return op.Branch(s.Builder, isBelow, below, above)
	}
	return s.whereEach(isBelow,
		s.branch(index, start, middle, s.both(taken, isBelow)),
		s.branch(index, middle, end, s.both(taken, s.not(isBelow))))
}

// both is a and b, where a nil a is true.
func (r *reader) both(a, b *value) *value {
	if a == nil {
		return b
	}
	return r.and(a, b)
}

// predicated runs a branch on every device. Where taken is false its results go unused, so there it must neither keep
// a loop running nor give a gradient, which would be 0·NaN if the branch guards a square root or a division.
func (r *reader) predicated(branch *mlir.Region, taken *value) []*value {
	if taken == nil {
		return r.block(branch, nil)
	}
	captured := branch.Captured()
	outside, active := r.lookup(captured), r.manual.active
	r.bind(captured, list.Map(outside, func(x *value) *value { return r.gradientOnlyWhere(taken, x) }))
	r.manual.active = r.both(active, taken)
	results := r.block(branch, nil)
	r.manual.active = active
	r.bind(captured, outside)
	return results
}

// loop is a while op, traced on the part of its state that changes.
type loop struct {
	*reader
	state      []*value
	test, body graph.Region
}

func while(s statement) []*value {
	test, body := s.op.Regions[0], s.op.Regions[1]
	s.requireDeclared("the body takes", body.Params, s.args)
	s.require(body.Return != nil && len(body.Return.Operands) == len(body.Params),
		"the body must return a value for each parameter")
	changing := changingTensors(body)
	if len(changing) == 0 {
		return s.args
	}
	withInvariants := func(state []*value) []*value {
		all := slices.Clone(s.args)
		for i, v := range state {
			all[changing[i]] = v
		}
		return all
	}
	l := loop{reader: s.reader, state: list.Pick(s.args, changing)}
	for again := true; again; again = l.varyState() {
		l.test = s.Region(l.state, func(state []*value) []*value { return s.block(test, withInvariants(state)) })
		s.require(len(l.test.Results) == 1 && isScalar(l.test.Results[0], tensor.Bool),
			"the condition must return one 0-d i1")
		l.body = s.Region(l.state, func(state []*value) []*value {
			next := s.block(body, withInvariants(state))
			s.requireDeclared("the body must return", body.Params, next)
			return list.Pick(next, changing)
		})
	}
	l.test.Nodes, l.body.Nodes = l.test.Needed(s.Context), l.body.Needed(s.Context)
	switch count, isCounted := l.tripCount(); {
	case !isCounted:
		return withInvariants(l.while())
	case l.isRolledHash(count):
		return withInvariants(l.unrolled(count))
	default:
		return withInvariants(l.scan(count))
	}
}

// isRolledHash reports whether the loop is a few rounds of elementwise arithmetic on integers. JAX writes threefry so
// for a CPU, to compile faster. For an accelerator it writes the rounds out, and they fuse into one kernel.
func (l loop) isRolledHash(count int) bool {
	const maxRounds, maxUnrolledOps = 8, 1000
	isOtherWork := func(n *graph.Node) bool {
		class := n.Cost().Class
		fuses := class == sim.Elementwise || class == sim.Reindexing || n.Results[0].IsCheap()
		return !fuses || n.Results[0].DType.IsFloat()
	}
	isShort := count <= maxRounds && count*len(l.body.Nodes) <= maxUnrolledOps
	return isShort && !slices.ContainsFunc(l.body.Nodes, isOtherWork)
}

func (l loop) unrolled(count int) []*value {
	state := l.state
	for range count {
		state = l.replay(l.body, state)
	}
	return state
}

// changingTensors returns the numbers of the tensors of a loop's state that its body does not simply pass on.
func changingTensors(body *mlir.Region) (changing []int) {
	start := 0
	for i, param := range body.Params {
		end := start + len(param.Type.Tensors)
		if body.Return.Operands[i] != param {
			changing = append(changing, list.Range(start, end)...)
		}
		start = end
	}
	return changing
}

// varyState makes the state vary between devices as much as it does after an iteration, and reports whether that
// changed it. If so, the loop must be traced again.
func (l *loop) varyState() (changed bool) {
	for i, next := range graph.Visible(l.body.Graph, l.body.Results) {
		axes := next.Varying | l.test.Results[0].Varying
		if axes&^l.state[i].Varying != 0 {
			l.state[i] = l.Manual.Vary(l.state[i], axes)
			changed = true
		}
	}
	return changed
}

// replay adds the nodes of the test or of the body.
func (l loop) replay(region graph.Region, state []*value) []*value {
	return l.Call(region, state, func(operands []*value) []*value { return l.Inline(region.Graph, operands) })
}

func (l loop) while() []*value {
	goesOn := func(state []*value) *value { return l.replay(l.test, state)[0] }
	anyGoesOn := func(state []*value) *value {
		wanted := goesOn(state)
		if l.manual != nil {
			wanted = l.both(l.manual.active, wanted)
		}
		if wanted.Varying == 0 {
			return wanted
		}
		return l.collective("all_reduce", wanted, wanted.Varying.List(), reducing(mesh.Max))
	}
	iterate := func(state []*value) []*value {
		if l.test.Results[0].Varying == 0 {
			return l.replay(l.body, state)
		}
		return l.whereEach(goesOn(state), l.replay(l.body, state), state)
	}
	return op.AddWhile(l.Builder, l.state, anyGoesOn, iterate)
}
