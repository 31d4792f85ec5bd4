package read

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
)

// This file is what a module says to Shardy's propagation alone. None of it changes a value.

// steers reports whether propagation reaches the op in hand, which it does not among blocks or single elements.
func (r *reader) steers() bool { return r.manual == nil && !r.inScalarRegion }

func propagationBarrier(s statement) *value {
	directions := []string{"NONE", "FORWARD", "BACKWARD"}
	var allowed string
	if _, isNumbered := s.dict.Get("allowed_direction").(int); isNumbered { // The generic form has it so.
		allowed = directions[s.int("allowed_direction", 0, len(directions)-1)]
	} else {
		allowed = s.keyword("allowed_direction", directions...)
	}
	if !s.steers() {
		return s.args[0]
	}
	return s.apply(op.Steer{NoForward: allowed != "FORWARD", NoBackward: allowed != "BACKWARD"}, s.args[0])
}

// shardingGroup ties a value to the last one of its group.
func shardingGroup(s statement) []*value {
	group, member := s.int("group_id", 0, maxGroupID), s.op.Operands[0]
	last := s.lastOfGroup[group]
	s.lastOfGroup[group] = member
	if last == nil || !s.steers() {
		return nil
	}
	pair := []*mlir.Value{last, member}
	tensors := s.lookup(pair)
	if len(tensors) == 2 && s.CanUse(tensors[0]) && slices.Equal(tensors[0].Shape, tensors[1].Shape) {
		s.bind(pair, s.Apply(op.Steer{}, tensors...))
	}
	return nil
}

const (
	maxGroupID = 1<<31 - 1
	// Each priority costs a run of propagation, so all from this one on go together.
	lastPriority = 31
)

// afterPriorities holds back the splits of a sharding, on one side of it, until their priorities are due.
func (r *reader) afterPriorities(x *value, s *mlir.Sharding) *value {
	isLate := func(d mlir.Dim) bool { return d.Priority > 0 }
	if s == nil || !r.steers() || len(s.Dims) != x.Rank() || !slices.ContainsFunc(s.Dims, isLate) {
		return x
	}
	priorities := list.Map(s.Dims, func(d mlir.Dim) int { return min(d.Priority, lastPriority) })
	return r.apply(op.Steer{Priorities: priorities}, x)
}
