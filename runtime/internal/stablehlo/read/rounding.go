package read

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// This file finds the arithmetic in which an accelerator would do a product. It changes only its price: like XLA on a
// CPU, we keep all the bits of the factors.

// rounding is for a product of x and y, once they are cast to a dtype.
func (s statement) rounding(x, y *value, factors tensor.DType) op.Rounding {
	if s.has("algorithm") {
		return s.algorithm()
	}
	precisions, _ := s.dict.Peek("precision_config").([]any)
	asksFor := func(name string) bool {
		return slices.ContainsFunc(precisions, func(precision any) bool { return fmt.Sprint(precision) == name })
	}
	var r op.Rounding
	switch {
	case asksFor("HIGHEST"):
		return r
	case factors == tensor.F32 && asksFor("HIGH"):
		r.Precision = sim.TF32
	case factors == tensor.F32:
		r.Precision = sim.FastF32
	}
	if factors.Size() > 1 && isScaledFloat8(x) && isScaledFloat8(y) {
		r.Algorithm = sim.FP8
	}
	return r
}

// algorithm reads that attribute, which overrides the precision.
func (s statement) algorithm() op.Rounding {
	a := s.within("algorithm")
	s.ignore("algorithm") // The rest of it says how sums are kept.
	formatOf := func(side string) sim.Format {
		name := a.text(side + "_precision_type")
		if d, ok := tensor.StableHLO.Lookup(name); ok {
			return sim.FormatOf(d)
		}
		switch {
		case name == "tf32":
			return sim.TF32
		case strings.HasPrefix(name, "f8"):
			return sim.FP8
		}
		return sim.F32
	}
	const mostPasses = 1 << 10
	return op.Rounding{
		Algorithm: min(formatOf("lhs"), formatOf("rhs")),
		Passes:    a.intOr(1, "num_primitive_operations", 1, mostPasses),
	}
}

// isScaledFloat8 reports whether x is 8-bit floats that are at most widened, rearranged and multiplied by one number.
// That is how Flax writes a product in fp8, and XLA folds all of it into the matmul.
func isScaledFloat8(x *value) bool {
	for x.DType.IsFloat() && x.DType.Size() > 1 && x.Node != nil {
		o, args := x.Producer(), x.Node.Args
		scales := isPointwise(x, "mul") || isPointwise(x, "div")
		switch {
		case scales && args[1].Rank() == 0:
			x = args[0]
		case isPointwise(x, "mul") && args[0].Rank() == 0:
			x = args[1]
		case graph.Is[op.Convert](o), graph.Is[op.Reshape](o), graph.Is[op.Transpose](o):
			x = args[0]
		default:
			return false
		}
	}
	return x.DType.IsFloat() && x.DType.Size() == 1
}
