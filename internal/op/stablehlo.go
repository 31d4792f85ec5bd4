package op

import (
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// Counterpart is an op of StableHLO that is one [graph.Native] op of ours. It is declared beside that op, and is the
// one place that has its name: an import finds it here, and an export asks the op.
type Counterpart struct {
	Name     string
	Operands int
	// Takes, unless nil, says that the operands have one type, and whether it may have a dtype.
	Takes func(d tensor.DType) bool
	// As, unless nil, gives the dtype in which our op does to the operands what this one does.
	As func(d tensor.DType) tensor.DType
	// Read returns our op for one use of this one.
	Read func(s Statement) graph.Op
}

// Statement is a use of an op in a module. Its methods refuse an attribute that is missing or does not fit.
type Statement interface {
	// Result is the type that the module gives the result.
	Result() tensor.Type
	// Int returns a whole number in a range, both ends included.
	Int(name string, least, most int) int
	// Axes returns distinct axes of the result.
	Axes(name string) []int
}

// Counterparts returns those of all ops.
func Counterparts() []Counterpart {
	all := []Counterpart{
		bitcastInStableHLO, broadcastInStableHLO, convertInStableHLO, iotaInStableHLO,
		reducePrecisionInStableHLO, reshapeInStableHLO, selectInStableHLO, transposeInStableHLO,
	}
	for _, row := range scalars {
		all = append(all, row.counterparts()...)
	}
	return all
}

func (s *scalar) counterparts() []Counterpart {
	if s.stablehlo == "" {
		return nil
	}
	c := Counterpart{Name: s.stablehlo, Operands: 1, Takes: s.takes, Read: func(Statement) graph.Op { return s.name }}
	if s.binary {
		c.Operands = 2
	}
	if s.unsignedStablehlo == "" {
		return []Counterpart{c}
	}
	// Each of the two takes any integers, and reads their bits in its own way.
	signed, unsigned := c, c
	signed.As = tensor.DType.Signed
	unsigned.Name, unsigned.As = s.unsignedStablehlo, tensor.DType.Unsigned
	return []Counterpart{signed, unsigned}
}

// takes reports whether the function is defined on a dtype as it is, with no promotion.
func (s *scalar) takes(d tensor.DType) bool {
	switch {
	case d.IsFloat():
		return s.float != nil
	case d == tensor.Bool:
		return s.bools == boolsStay
	}
	return s.integer != nil
}

// IsComparison reports whether the function is eq, ne, lt, le, gt or ge, which are all one op in StableHLO.
func (o Pointwise) IsComparison() bool { return scalars[o].givesBool && scalars[o].binary }

// StableHLO is for a function that has no expansion, and is no comparison.
func (o Pointwise) StableHLO(args []tensor.Type) (string, []graph.Attribute) {
	switch s, d := scalars[o], args[0].DType; {
	case d == tensor.Bool && s.onBools != "":
		return s.onBools.StableHLO(args)
	case d.IsUnsigned() && s.unsignedStablehlo != "":
		return s.unsignedStablehlo, nil
	default:
		return s.stablehlo, nil
	}
}
