package graph

import "github.com/tlua/tlua/runtime/mesh"

// Manual is the mode of a builder in which each value is one device's own, as in shard_map.
//
// The builder then tracks along which axes each value varies, and makes the floating arguments of a
// node vary alike. That explicit step is what gives a replicated value the sum of its devices'
// gradients, once and not once for each device.
type Manual struct {
	Mesh *mesh.Mesh
	// Vary returns v as a value that varies along more axes.
	Vary func(v *Value, axes mesh.AxisSet) *Value
}

// Varier is an op whose results do not simply vary as all its arguments do.
type Varier interface {
	// Varying returns the axes along which one result varies.
	Varying(args []*Value, result int) mesh.AxisSet
}

// align prepares the arguments of a node, and returns how each of its results varies.
func (m *Manual) align(op Op, args []*Value) func(result int) mesh.AxisSet {
	if varier, ok := op.(Varier); ok {
		return func(result int) mesh.AxisSet { return varier.Varying(args, result) }
	}
	var all mesh.AxisSet
	for _, arg := range args {
		all |= arg.Varying
	}
	for i, arg := range args {
		if arg.DType.IsFloat() {
			args[i] = m.Vary(arg, all)
		}
	}
	return func(int) mesh.AxisSet { return all }
}
