package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// maxNarrowTerms is how many terms add up in a 16-bit dtype itself, which loses less than two units in the last
// place. An activation has that few, and its gradient then takes no more memory than it does.
const maxNarrowTerms = 4

// GradientSum adds up the gradient of a value, which has a term for each of its uses.
//
// A long sum runs in f32: in bf16, 256 + 1 is 256. So does one with a term that its op left in f32, because it
// might not fit in f16.
type GradientSum struct {
	of    tensor.Type
	total *value
	terms int
}

// NewGradientSum starts the gradient of a value of some type.
func NewGradientSum(of tensor.Type) *GradientSum { return &GradientSum{of: of} }

// Accepts reports whether a term has the value's type or, for a narrow float, its shape in f32.
func (s *GradientSum) Accepts(term *graph.Value) bool {
	wide := tensor.Type{DType: tensor.F32, Shape: s.of.Shape}
	return term.Equal(s.of) || s.of.DType.IsNarrowFloat() && term.Equal(wide)
}

// Add adds a term that the sum accepts.
func (s *GradientSum) Add(term *graph.Value) {
	if !hasShortRange(s.of.DType) {
		term = cast(term, s.of.DType)
	}
	s.terms++
	switch {
	case s.total == nil:
		s.total = term
	case s.isLong():
		s.total = apply(wideAdd{}, s.total, term)
	default:
		s.total = add(s.total, term)
	}
}

func (s *GradientSum) isLong() bool { return s.of.DType.IsNarrowFloat() && s.terms > maxNarrowTerms }

// For returns the sum as the gradient rule of the node that made the value takes it. That is in the value's own dtype
// for most ops, and for a parameter, whose node is nil. Active marks the values that need a gradient.
func (s *GradientSum) For(producer *graph.Node, active map[*graph.Value]bool) *graph.Value {
	switch {
	case hasShortRange(s.of.DType) && staysWide(producer, active):
		return s.total
	case s.isLong():
		return apply(Convert{To: s.of.DType, ofTotal: true}, s.total)
	default:
		return cast(s.total, s.of.DType)
	}
}

// staysWide reports whether a node is given the gradient of its f16 result in f32. A bias or a residual connection is
// not: it hands the same numbers on to an op that rounds them, and would only have them stored twice.
func staysWide(n *graph.Node, active map[*graph.Value]bool) bool {
	if n == nil || !graph.Is[wideGradient](n.Op) {
		return false
	}
	rounds := func(arg *value) bool { return active[arg] && arg.Node != nil && !graph.Is[wideGradient](arg.Node.Op) }
	name, _ := n.Op.(Pointwise)
	return name != "add" || !slices.ContainsFunc(n.Args, rounds)
}

// wideGradient is an op whose gradient rule also takes the gradient of an f16 result in f32. Along a chain of such
// ops nothing underflows: the mean of a million elements passes 1e-6 back, of which f16 keeps 4 bits.
type wideGradient interface {
	takesWideGradient()
}

// wideAdd adds two floats of one shape in f32. As one node it lets a sum over devices stay pending, so that devices
// reduce the total once, and not each term.
type wideAdd struct{}

func (wideAdd) Name() string                                { return "wide_add" }
func (wideAdd) Rule(args []tensor.Type) graph.Rule          { return elementwiseRule(0, args) }
func (wideAdd) Cost(_, results []tensor.Type) hardware.Cost { return elementwiseCost(results) }

func (wideAdd) Infer(args []tensor.Type) ([]tensor.Type, error) {
	return elementwiseType(tensor.F32, args)
}

func (wideAdd) Decompose(_ *graph.Builder, args []*value) []*value {
	return []*value{add(widened(args[0]), widened(args[1]))}
}

func (wideAdd) Commutes(_ *graph.Node, pending []bool, c mesh.Combiner) bool {
	return c == mesh.Sum && !slices.Contains(pending, false)
}
