package devicetest

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

const (
	programCount = 400
	maxElements  = 200_000
)

// A generator grows a random program. Every device computes the same bits for its exact values, so
// any op can follow them, however sensitive. An op that may round differently ends its chain.
type generator struct {
	*example
	exact, inexact []*value
}

func testPrograms(t *testing.T, d device.Device) {
	for seed := range programCount {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			g := &generator{example: newExample(seed)}
			g.exact = []*value{g.fresh(g.dtype(), g.shape())}
			for range 4 + g.IntN(16) {
				g.grow()
			}
			some := list.Filter(g.exact, func(*value) bool { return g.oneIn(4) })
			exact := append(some, g.exact[len(g.exact)-1])
			program, args := g.build(slices.Concat(exact, g.inexact)...)
			check(t, d, program, args, func(i int) float64 {
				if i < len(exact) {
					return 0
				}
				return toleranceOf(g.inexact[i-len(exact)].DType)
			})
		})
	}
}

// grow adds one op. It tries others while an op refuses what it is given.
func (g *generator) grow() {
	for g.tryToGrow() != nil {
	}
}

func (g *generator) tryToGrow() (err error) {
	defer graph.Catch(&err)
	// Later values are the likelier, so that chains get long.
	anywhere := g.IntN(len(g.exact))
	oftenLast := len(g.exact) - 1 - g.IntN(2)*g.IntN(len(g.exact))
	x := g.exact[max(anywhere, oftenLast)]
	if g.oneIn(6) {
		g.inexact = append(g.inexact, choose(g, inexactOps...)(g, x)...)
		return nil
	}
	y := choose(g, exactOps...)(g, x)
	if y.Shape.Size() <= maxElements {
		g.exact = append(g.exact, y)
	}
	return nil
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// between returns a number from low to high, both included.
func (g *generator) between(low, high int) int { return low + g.IntN(high-low+1) }

func choose[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) dtype() tensor.DType {
	return choose(g, tensor.F32, tensor.F32, choose(g, floatDTypes...), choose(g, tensor.DTypes()...))
}

// shape is mostly small, and now and then large enough for many tiles and tasks.
func (g *generator) shape() tensor.Shape {
	// Room is how many elements the axes that have no size yet may have between them. The last takes nearly all.
	room := choose(g, 30, 100, 500, 500, 3000, 3000, 3000, 10_000, 20_000, choose(g, 1, 300, maxElements))
	shape := make(tensor.Shape, choose(g, 1, 2, 2, 2, 3, 3, 4, 4, g.IntN(6)))
	for i, axis := range g.Perm(len(shape)) {
		shape[axis] = max(room-g.IntN(1+room/4), 1)
		if i < len(shape)-1 {
			shape[axis] = int(math.Pow(float64(room), 0.7*g.Float64()))
		}
		room /= shape[axis]
		if g.oneIn(80) {
			shape[axis] = 0
		}
	}
	return shape
}

// fresh adds a parameter, and half the time hands it over transposed. Some hold NaN and infinities.
func (g *generator) fresh(d tensor.DType, shape tensor.Shape) *value {
	perm := list.Range(0, len(shape))
	if g.oneIn(2) {
		perm = g.Perm(len(shape))
	}
	hasNonFinite := g.oneIn(5)
	x := g.drawn(d, list.Pick(shape, list.Invert(perm)), func() float64 {
		if hasNonFinite && g.IntN(shape.Size()) < 2 {
			return choose(g, math.NaN(), math.Inf(1), math.Inf(-1))
		}
		if d == tensor.Bool {
			return float64(g.IntN(2))
		}
		return 6*g.Float64() - 3
	})
	return g.call("transpose", x, perm)
}

// partner returns a second operand for x: a Lua number, a tensor that broadcasts, or one of the same shape.
func (g *generator) partner(x *value) any {
	switch g.IntN(6) {
	case 0:
		return g.IntN(4)
	case 1:
		shape := list.Map(x.Shape[g.IntN(x.Rank()+1):], func(size int) int { return choose(g, 1, size) })
		return g.fresh(x.DType, shape)
	case 2:
		return g.fresh(x.DType, x.Shape)
	default:
		alike := list.Filter(g.exact, func(y *value) bool { return slices.Equal(x.Shape, y.Shape) })
		return choose(g, append(alike, x)...)
	}
}

func (g *generator) axis(x *value) int {
	if x.Rank() == 0 {
		g.Fail("no axis")
	}
	return g.IntN(x.Rank())
}

// axes returns at least one axis of x, in any order.
func (g *generator) axes(x *value) []int { return g.Perm(x.Rank())[:g.axis(x)+1] }

// wholeNumbers returns x as whole numbers up to limit, or NaN, whose sums are exact in any order.
func (g *generator) wholeNumbers(x *value, limit int) *value {
	if !x.DType.IsFloat() {
		return x
	}
	return g.call("round", g.call("clip", x, -limit, limit))
}

// indices adds a parameter of indices into an axis of the given size.
func (g *generator) indices(size int, shape ...int) *value {
	if size == 0 {
		g.Fail("no index")
	}
	return g.drawn(choose(g, tensor.I32, tensor.I64), shape, func() float64 { return float64(g.IntN(size)) })
}

// call adds an op without the check that refuses small integers that wrap around, since a device must wrap them.
func (g *generator) call(name string, args ...any) *value {
	y := g.example.call(name, args...)
	if graph.Is[graph.Checking](y.Producer()) {
		return y.Node.Args[0]
	}
	return y
}
