package op

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func reshapings() []Def {
	return []Def{{
		Name:      "reshape",
		Signature: "x, shape",
		Doc:       "The same elements in another shape. One size may be -1.",
		Samples: samples{
			{floats(3, 4, 5), -1},
			{floats(6, 6), []int{3, 2, 2, 3}},
			{floats(12, 4), []int{6, 1, 8}},
			{floats(0, 3), []int{3, 0}},
		},
		build: func(c *call) *value {
			x, asked := c.tensor("x"), tensor.Shape(c.ints("shape"))
			shape, fits := resolveShape(asked, x.Shape.Size())
			if !fits {
				c.Fail("cannot reshape %v to %v", x.Type, asked)
			}
			return reshape(x, shape)
		},
	}, {
		Name:      "transpose",
		Signature: "x, perm?",
		Doc:       "x with axis i taken from axis perm[i]. By default the axes are reversed.",
		Samples:   samples{{floats(5, 4)}, {floats(3, 4, 5), []int{2, 0, 1}}},
		build: func(c *call) *value {
			x := c.tensor("x")
			perm := allAxes(x)
			slices.Reverse(perm)
			if c.has("perm") {
				perm = c.axes("perm", x.Rank(), x)
			}
			if len(perm) != x.Rank() {
				c.Fail("perm %v must list each axis of %v", tensor.Shape(perm), x.Type)
			}
			return transpose(x, perm)
		},
	}, {
		Name:      "broadcast_to",
		Signature: "x, shape",
		Doc:       "x repeated along new leading axes, and along its axes of size 1.",
		Samples:   samples{{floats(5, 1), []int{2, 5, 4}}},
		build:     func(c *call) *value { return broadcastTo(c.tensor("x"), c.shape("shape")) },
	}, {
		Name:      "squeeze",
		Signature: "x, axis?",
		Doc:       "x without some axes of size 1, or without all of them.",
		Samples:   samples{{floats(5, 1, 4), 1}, {floats(1, 5, 1)}},
		build: func(c *call) *value {
			x := c.tensor("x")
			axes := c.axesOrAll(x)
			ones := list.Filter(axes, func(axis int) bool { return x.Shape[axis] == 1 })
			if c.has("axis") && len(ones) < len(axes) {
				c.Fail("axis %d of %v does not have size 1", list.Without(axes, ones)[0], x.Type)
			}
			return squeeze(x, ones)
		},
	}, {
		Name:      "unsqueeze",
		Signature: "x, axis",
		Doc:       "x with axes of size 1 at the given places in the result.",
		Samples:   samples{{floats(5, 4), -1}, {floats(5, 4), []int{0, 2}}},
		build: func(c *call) *value {
			x := c.tensor("x")
			return unsqueeze(x, c.axes("axis", x.Rank()+len(c.ints("axis")), x))
		},
	}, {
		Name:      "tile",
		Signature: "x, reps",
		Doc:       "x repeated reps[i] times along axis i. The shorter of the two is padded with leading ones.",
		Samples:   samples{{floats(5, 4), []int{2, 3}}, {floats(3), []int{2, 2}}},
		build:     tile,
	}}
}

// resolveShape fills in a size of -1, and reports whether the shape then has so many elements.
func resolveShape(asked tensor.Shape, elements int) (shape tensor.Shape, fits bool) {
	open := slices.Index(asked, -1)
	if open < 0 {
		return asked, asked.Check() == nil && asked.Size() == elements
	}
	shape = list.With(asked, open, 1)
	if shape.Check() != nil || shape.Size() == 0 {
		return nil, false
	}
	shape[open] = elements / shape.Size()
	return shape, shape.Size() == elements
}

func reshape(x *value, shape tensor.Shape) *value {
	if slices.Equal(x.Shape, shape) {
		return x
	}
	return apply(Reshape{shape}, x)
}

func squeeze(x *value, axes []int) *value {
	return reshape(x, list.Pick(x.Shape, list.Without(allAxes(x), axes)))
}

func unsqueeze(x *value, axes []int) *value {
	shape := slices.Clone(x.Shape)
	for _, axis := range slices.Sorted(slices.Values(axes)) {
		shape = slices.Insert(shape, axis, 1)
	}
	return reshape(x, shape)
}

// withRank gives x leading axes of size 1.
func withRank(x *value, rank int) *value { return unsqueeze(x, list.Range(0, rank-x.Rank())) }

// tile broadcasts along a new axis before each of its own, and merges the pairs: [3] twice goes through [2, 3] to [6].
func tile(c *call) *value {
	reps := c.shape("reps")
	x := withRank(c.tensor("x"), len(reps))
	reps = append(slices.Repeat([]int{1}, x.Rank()-len(reps)), reps...)
	var pairs, shape tensor.Shape
	var axes []int
	for axis, size := range x.Shape {
		pairs = append(pairs, reps[axis], size)
		shape = append(shape, reps[axis]*size)
		axes = append(axes, 2*axis+1)
	}
	return reshape(broadcast(x, pairs, axes), shape)
}

// Reshape gives its argument another shape with as many elements.
type Reshape struct{ Shape tensor.Shape }

func (Reshape) Name() string                                     { return "reshape" }
func (Reshape) Commutes(*graph.Node, []bool, mesh.Combiner) bool { return true }
func (Reshape) Cost(_, _ []tensor.Type) hardware.Cost {
	return hardware.Cost{Class: hardware.Reindexing}
}
func (Reshape) Local(_, results []mesh.Box) graph.Op { return Reshape{results[0].Shape} }

func (o Reshape) Infer(args []tensor.Type) ([]tensor.Type, error) {
	if o.Shape.Size() != args[0].Shape.Size() {
		return nil, fmt.Errorf("cannot reshape %v to %v", args[0], o.Shape)
	}
	return oneResult(withShape(args[0], o.Shape))
}

var reshapeInStableHLO = Counterpart{
	Name: "stablehlo.reshape", Operands: 1,
	Read: func(s Statement) graph.Op { return Reshape{s.Result().Shape} },
}

func (Reshape) StableHLO([]tensor.Type) (string, []graph.Attribute) {
	return reshapeInStableHLO.Name, nil
}

func (o Reshape) Batched(batch graph.Batch) graph.Op { return Reshape{batch.Shape(o.Shape)} }

func (Reshape) Eval(guard *limit.Guard, results, args []*tensor.Tensor) error {
	strided.CopyAll(guard, results[0], args[0])
	return nil
}

func (Reshape) takesWideGradient() {}

func (Reshape) Gradient(n *graph.Node, dy []*value) []*value {
	return []*value{reshape(dy[0], n.Args[0].Shape)}
}

func (o Reshape) Simplify(_ *graph.Builder, args []*value) []*value {
	if _, ok := args[0].Producer().(Reshape); ok {
		return []*value{reshape(args[0].Node.Args[0], o.Shape)}
	}
	return nil
}

// Rule cuts both shapes into the shortest runs of equal size. A run can be split from its
// outermost axis inward, where the blocks of both sides hold the same elements.
//
// [12, 5] to [4, 3, 5] has the runs 12 = 4·3 and 5 = 5. The 12 and the 4 share a factor, which 2 or 4 devices can
// split, and the 3 continues it.
func (o Reshape) Rule(args []tensor.Type) graph.Rule {
	from, to := args[0].Shape, o.Shape
	in, out := wholeAxes(len(from)), wholeAxes(len(to))
	r := graph.Rule{Args: [][]int{in}, Results: [][]int{out}}
	continueRun := func(factors []int, shape tensor.Shape, start, end int) int {
		for axis := start + 1; axis < end; axis++ {
			inner := graph.Factor{Kind: graph.Inner, Divides: shape[axis], Outer: shape[axis-1]}
			factors[axis] = r.Add(1, inner)[0]
		}
		return end
	}
	for i, j := 0, 0; i < len(from) && j < len(to) && from.Size() > 0; {
		switch {
		case from[i] == 1 && to[j] != 1:
			i++
		case to[j] == 1 && from[i] != 1:
			j++
		default:
			factor := graph.Factor{Kind: graph.Free}
			if from[i] != to[j] {
				factor.Divides = gcd(from[i], to[j])
			}
			in[i] = r.Add(1, factor)[0]
			out[j] = in[i]
			fromEnd, toEnd := endOfRun(from, to, i, j)
			i, j = continueRun(in, from, i, fromEnd), continueRun(out, to, j, toEnd)
		}
	}
	return r
}

// endOfRun returns where the shortest runs of equal size end that start at from[i] and to[j].
func endOfRun(from, to tensor.Shape, i, j int) (fromEnd, toEnd int) {
	for left, right := from[i], to[j]; left != right; {
		if left < right {
			i++
			left *= from[i]
		} else {
			j++
			right *= to[j]
		}
	}
	return i + 1, j + 1
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
