package op

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Pointwise applies the scalar function of its name to each element. Its arguments have one dtype,
// and one shape unless they are 0-d.
type Pointwise string

// scalar is a row of the table of scalar functions. Unary ones ignore y.
type scalar struct {
	name Pointwise
	doc  string // A row without one is reached only through other ops.

	float func(x, y float64) float64
	// integer also serves bools, as 0 and 1. Without it, integers and bools become f32.
	integer func(x, y int64, d tensor.DType) int64
	// grad returns the gradients of x and y, given the result r and its gradient.
	grad func(x, y, r, dr *value) (dx, dy *value)

	// stablehlo is the op of StableHLO or CHLO that is this function, for imports and exports alike.
	// unsignedStablehlo replaces it on unsigned integers, and onBools names the function that this one is on bools.
	stablehlo, unsignedStablehlo string
	onBools                      Pointwise
	// formula is what an export writes for a function that StableHLO lacks, except on the dtypes that native accepts.
	formula func(x, y *value) *value
	native  func(d tensor.DType) bool

	binary    bool
	bools     boolPolicy
	growth    growth
	givesBool bool
	// piecewiseLinear says that grad rounds once at most, and so needs no wider dtype.
	piecewiseLinear bool
	// steepAtZero says that the slope is infinite at 0.
	steepAtZero bool
	// needsDivisor refuses an integer division by 0.
	needsDivisor bool
	// sample replaces the usual inputs of the tests, where the function is not defined on them.
	sample []any
}

// boolPolicy says what a function with an integer form does with bool arguments.
type boolPolicy uint8

const (
	boolsCount   boolPolicy = iota // they become i32
	boolsStay                      // the result is true where it is not 0
	boolsOnly                      // all other arguments become bools
	boolsRefused                   // as in NumPy
)

// scalars is filled in init, because gradients mention the table.
var scalars = map[Pointwise]*scalar{}

func init() {
	binaries := binaryRows()
	for i := range binaries {
		binaries[i].binary = true
	}
	for _, row := range slices.Concat(unaryRows(), specialRows(), activationRows(), binaries) {
		if scalars[row.name] != nil {
			panic("two scalar functions are named " + row.name)
		}
		scalars[row.name] = &row
	}
}

// ScalarFunctions lists, in order, the functions that take arguments of a dtype.
func ScalarFunctions(d tensor.DType) []Pointwise {
	return list.Filter(slices.Sorted(maps.Keys(scalars)), func(name Pointwise) bool {
		switch s := scalars[name]; {
		case d.IsFloat():
			return s.float != nil
		case d == tensor.Bool:
			return s.bools == boolsStay || s.bools == boolsOnly
		default:
			return s.integer != nil && s.bools != boolsOnly
		}
	})
}

func scalarDefs() []Def {
	var defs []Def
	for _, row := range scalars {
		if row.doc != "" {
			defs = append(defs, row.def())
		}
	}
	return append(defs, scalarFormulas()...)
}

// def is the function's row of the op table.
func (s *scalar) def() Def {
	def := Def{
		Name:      string(s.name),
		Signature: "x",
		Doc:       s.doc,
		Samples:   s.samples(),
		build:     s.buildUnary,
		counts:    s.integer != nil && s.float != nil,
	}
	if s.binary {
		def.Signature, def.build = "x, y", s.buildBinary
	}
	return def
}

func (s *scalar) buildUnary(c *call) *value {
	x := c.tensor("x")
	if s.growth == negates && isSmallInteger(x.DType) {
		x = cast(x, tensor.I32) // As in 0 - x.
	}
	return checkedPointwise(s.name, x)
}

func (s *scalar) buildBinary(c *call) *value {
	x, y := c.operands()
	if s.needsDivisor && !commonDType([]any{x, y}).IsFloat() {
		y = c.nonZero(y)
	}
	x, y = withRoom(s.name, x, y)
	return checkedPointwise(s.name, x, y)
}

// samples has one call on floats and one on integers, where the function takes them.
func (s *scalar) samples() samples {
	arity, leastY := 1, 0
	if s.binary {
		arity = 2
	}
	if s.needsDivisor {
		leastY = 1
	}
	onFloats := []any{floats(5, 4), floats(4)}
	if s.sample != nil {
		onFloats = s.sample
	}
	onIntegers := []any{ints(-9, 9, 5, 4), ints(leastY, 6, 5, 1)}

	var all samples
	if s.float != nil {
		all = append(all, onFloats[:arity])
	}
	if s.integer != nil {
		all = append(all, onIntegers[:arity])
	}
	return all
}

// operands returns the arguments x and y, of which at least one is a tensor.
func (c *call) operands() (x, y any) {
	x, y = c.operand("x"), c.operand("y")
	if _, ok := y.(*value); !ok {
		x = c.tensor("x")
	}
	return x, y
}

// pointwise applies a scalar function to tensors and literals, promoting and broadcasting them.
func pointwise(name Pointwise, operands ...any) *value {
	b, s := builderOf(operands), scalars[name]
	return s.applyAs(b, s.dtypeFor(b, commonDType(operands)), operands)
}

// builderOf returns the builder of the first tensor among some operands.
func builderOf(operands []any) *graph.Builder {
	first := slices.IndexFunc(operands, func(operand any) bool {
		_, isTensor := operand.(*value)
		return isTensor
	})
	return operands[first].(*value).Builder()
}

// dtypeFor returns the dtype that the function takes, given the one that its operands promote to.
func (s *scalar) dtypeFor(b *graph.Builder, d tensor.DType) tensor.DType {
	switch {
	case s.bools == boolsOnly:
		return tensor.Bool
	case s.integer == nil:
		return floatDType(d)
	case s.float == nil && d.IsFloat(), d == tensor.Bool && s.bools == boolsRefused:
		b.Fail("not defined for %v", d)
	case s.bools == boolsCount:
		return countingDType(d)
	}
	return d
}

// applyAs gives the result of the function in dtype d, though it may compute in a wider one.
func (s *scalar) applyAs(b *graph.Builder, d tensor.DType, operands []any) *value {
	working := d
	if d.IsFloat() {
		working = workingDType(d, operands, s.givesBool)
	}
	args := list.Map(operands, func(operand any) *value {
		if x, ok := operand.(*value); ok && x.DType == d && d != working {
			return apply(Convert{To: working, brief: true}, x)
		}
		return literal(b, operand, working)
	})
	result := apply(s.name, aligned(args...)...)
	if s.givesBool {
		return result
	}
	return cast(result, d)
}

func add(x, y any) *value { return pointwise("add", x, y) }
func sub(x, y any) *value { return pointwise("sub", x, y) }
func mul(x, y any) *value { return pointwise("mul", x, y) }
func div(x, y any) *value { return pointwise("div", x, y) }
func and(x, y any) *value { return pointwise("logical_and", x, y) }
func or(x, y any) *value  { return pointwise("logical_or", x, y) }
func neg(x *value) *value { return pointwise("neg", x) }
func exp(x *value) *value { return pointwise("exp", x) }
func log(x *value) *value { return pointwise("log", x) }

func (o Pointwise) Name() string { return string(o) }

func (o Pointwise) Infer(args []tensor.Type) ([]tensor.Type, error) {
	s := scalars[o]
	if s == nil || s.binary != (len(args) == 2) || args[0].DType != args[len(args)-1].DType {
		return nil, fmt.Errorf("%s is not defined on %v", o, args)
	}
	if s.givesBool {
		return elementwiseType(tensor.Bool, args)
	}
	return elementwiseType(args[0].DType, args)
}

func (Pointwise) BatchNode(batch graph.Batch, n *graph.Node, args []*value) []*value {
	return batchElementwise(batch, n, args)
}

func (o Pointwise) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	s, out, x, y := scalars[o], results[0], args[0], args[len(args)-1]
	if d := x.DType(); d.IsFloat() {
		zipChunks(guard, out, x, y, s.float)
	} else {
		zipChunks(guard, out, x, y, func(x, y int64) int64 { return s.integer(x, y, d) })
	}
	return nil
}

func (o Pointwise) Expansion(args []tensor.Type) graph.Composite {
	s := scalars[o]
	if s.formula == nil || s.native != nil && s.native(args[0].DType) {
		return nil
	}
	return formulas(func(args []*value) []*value { return []*value{s.formula(args[0], args[len(args)-1])} })
}

func (Pointwise) Rule(args []tensor.Type) graph.Rule { return elementwiseRule(0, args) }

func (Pointwise) Cost(_, results []tensor.Type) hardware.Cost { return elementwiseCost(results) }

// Commutes lets a sum through a product only by a finite constant: any other factor could be
// infinite, and make NaN of terms whose sum it would not.
func (o Pointwise) Commutes(n *graph.Node, pending []bool, c mesh.Combiner) bool {
	scales := func(other int) bool {
		factor, known := constantNumber(n.Args[other])
		return !pending[other] && known && factor != 0 && isFinite(factor)
	}
	switch {
	case !slices.Contains(pending, false):
		subtracts := o == "sub" || o == "neg"
		return o == Combining(c) || c == mesh.Sum && subtracts
	case c != mesh.Sum:
		return false
	case o == "mul":
		return scales(0) || scales(1)
	default:
		return o == "div" && n.Args[0].DType.IsFloat() && scales(1)
	}
}

// Combining returns the op that combines two terms of a reduction.
func Combining(c mesh.Combiner) Pointwise {
	return [...]Pointwise{mesh.Sum: "add", mesh.Max: "maximum", mesh.Min: "minimum", mesh.Prod: "mul"}[c]
}
