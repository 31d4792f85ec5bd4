package read

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/tensor"
)

// Devices take each turn together. Where their predicates may differ, they all run every branch, or
// every turn that one of them needs, and each keeps its own results.
func controlOps() lowerings {
	return lowerings{
		"stablehlo.while": {variadic, 2, while},
		"stablehlo.if": {1, 2, func(s step) []*value {
			s.require(s.args[0].Equal(tensor.Type{DType: tensor.Bool}), "the predicate must be a 0-d i1, got %v", s.args[0].Type)
			return s.choose(s.cast(s.not(s.args[0]), tensor.I32), s.op.Regions, 0)
		}},
		"stablehlo.case": {1, variadic, func(s step) []*value {
			index := s.args[0]
			s.require(index.Equal(tensor.Type{DType: tensor.I32}) && len(s.op.Regions) > 0, "it needs a 0-d i32 and branches, got %v", index.Type)
			return s.choose(s.cast(index, tensor.U32), s.op.Regions, 0) // Any index out of range takes the last.
		}},
	}
}

// choose halves the branches, whose first has a given number, until one is left.
func (s step) choose(index *value, branches []*mlir.Region, first int) []*value {
	if len(s.declared) == 0 {
		return nil
	}
	if len(branches) == 1 {
		return s.block(branches[0], nil)
	}
	half := len(branches) / 2
	lower := func() []*value { return s.choose(index, branches[:half], first) }
	upper := func() []*value { return s.choose(index, branches[half:], first+half) }
	isLower := s.each("lt", index, first+half)
	switch known, ok := integerOf(isLower); {
	case ok && known == 1:
		return lower()
	case ok:
		return upper()
	case isLower.Varying != 0:
		return s.whereEach(isLower, lower(), upper())
	}
	return op.Branch(s.Builder, isLower, lower, upper)
}

// loop is a while op, traced on the part of its state that changes.
type loop struct {
	*reader
	state      []*value
	test, body graph.Region
}

func while(s step) []*value {
	test, body := s.op.Regions[0], s.op.Regions[1]
	s.checked("the body takes", body.Params, s.args)
	s.require(body.Return != nil && len(body.Return.Operands) == len(body.Params), "the body must return a value for each parameter")
	var moving []int
	at := 0
	for i, param := range body.Params {
		if at += len(param.Type.Tensors); body.Return.Operands[i] != param {
			moving = append(moving, list.Range(at-len(param.Type.Tensors), at)...)
		}
	}
	whole := func(state []*value) []*value {
		all := slices.Clone(s.args)
		for i, v := range state {
			all[moving[i]] = v
		}
		return all
	}
	if len(moving) == 0 {
		return s.args
	}
	l := loop{reader: s.reader, state: list.Pick(s.args, moving)}
	for settled := false; !settled; settled = l.settle() {
		l.test = s.Region(l.state, func(state []*value) []*value { return s.block(test, whole(state)) })
		s.require(slices.EqualFunc(graph.Types(l.test.Results), []tensor.Type{{DType: tensor.Bool}}, tensor.Type.Equal), "the condition must return one 0-d i1")
		l.body = s.Region(l.state, func(state []*value) []*value {
			return list.Pick(s.checked("the body must return", body.Params, s.block(body, whole(state))), moving)
		})
	}
	l.test.Nodes, l.body.Nodes = l.test.Needed(s.Context), l.body.Needed(s.Context)
	if turns, ok := l.turns(); ok {
		return whole(l.scan(turns))
	}
	return whole(l.while())
}

// settle makes the state vary between devices as much as a turn does, and reports whether it did already.
func (l *loop) settle() bool {
	settled := true
	for i, next := range graph.Visible(l.body.Graph, l.body.Results) {
		if axes := next.Varying | l.test.Results[0].Varying; axes&^l.state[i].Varying != 0 {
			l.state[i], settled = l.Manual.Vary(l.state[i], axes), false
		}
	}
	return settled
}

func (l loop) again(region graph.Region, state []*value) []*value {
	return l.Call(region, state, func(operands []*value) []*value { return l.Inline(region.Graph, operands) })
}

func (l loop) while() []*value {
	going := func(state []*value) *value { return l.again(l.test, state)[0] }
	turn := func(state []*value) []*value { return l.again(l.body, state) }
	axes := l.test.Results[0].Varying.List()
	if len(axes) == 0 {
		return op.Loop(l.Builder, l.state, going, turn)
	}
	return op.Loop(l.Builder, l.state,
		func(state []*value) *value {
			return l.communicate("all_reduce", going(state), axes, map[string]any{"reduce": "max"})
		},
		func(state []*value) []*value { return l.whereEach(going(state), turn(state), state) })
}
