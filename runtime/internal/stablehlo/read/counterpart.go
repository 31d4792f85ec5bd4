package read

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// counterpartOps are the ops that are one op of ours, which knows their names and attributes.
func counterpartOps() lowerings {
	table := lowerings{}
	for _, c := range op.Counterparts() {
		lower := func(s statement) *value {
			if c.As == nil {
				return s.simplified(c.Read(s), s.args...)
			}
			d := s.args[0].DType
			args := list.Map(s.args, func(x *value) *value { return s.cast(x, c.As(d)) })
			return s.cast(s.simplified(c.Read(s), args...), d)
		}
		if c.Takes == nil {
			table[c.Name] = single(c.Operands, lower)
		} else {
			table[c.Name] = function(c.Operands, c.Takes, lower)
		}
	}
	return table
}

// simplified adds an op in the way that keeps constants in sight, and leaves out one that does nothing.
func (r *reader) simplified(o graph.Op, args ...*value) *value {
	switch o := o.(type) {
	case op.Pointwise, op.Select:
		return r.elementwise(o, args...)
	case op.Convert:
		return r.cast(args[0], o.To)
	case op.Bitcast:
		return r.bitcast(args[0], o.To)
	case op.Reshape:
		return r.reshape(args[0], o.Shape)
	case op.Transpose:
		return r.transpose(args[0], r.permutation("permutation", args[0].Rank(), o.Perm))
	case op.Broadcast:
		return r.broadcastInDim(args[0], o.Shape, o.Axes)
	}
	return r.apply(o, args...)
}

// These methods make a statement an [op.Statement].

func (s statement) Result() tensor.Type                  { return s.result() }
func (s statement) Int(name string, least, most int) int { return s.int(name, least, most) }
func (s statement) Axes(name string) []int               { return s.axes(name, s.result().Rank()) }
