package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	floatBytes = 4
	lineBytes  = 64
)

// A target is an instruction set.
type target struct {
	name      string
	lanes     int // float32s in a vector
	registers int
	unroll    int // vectors that an elementwise loop works on at once
}

func (t target) isAVX512() bool { return t.name == "avx512" }
func (t target) isAVX2() bool   { return t.name == "avx2" }
func (t target) isNEON() bool   { return t.name == "neon" }

func (t target) vectorBytes() int { return t.lanes * floatBytes }

// A generator emits the functions of one target.
type generator struct {
	*build.Context
	target
	constants []uint32
	labels    int
	double    bool // the elements are float64s, each of which takes two lanes
	// wholeNumbers says that the elements of a product are int32s.
	wholeNumbers bool
	// loadHalves, unless nil, says that the B of a product has 16-bit floats, and loads a whole vector of them.
	loadHalves func(from operand.Mem) value
	// prefetchesNext says that a strip prefetches from its argument next, for the call that follows.
	prefetchesNext bool

	functions []ir.Section
	fields    strings.Builder // the Go source of the target's table of kernels
	err       error
}

// address returns where an argument or result lies.
func (g *generator) address(c gotypes.Component) operand.Mem {
	resolved, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
}

// pointer, length, integer and stride load an argument; stride converts it to bytes.

func (g *generator) pointer(slice string) reg.Register {
	return g.Load(g.Param(slice).Base(), g.GP64())
}

func (g *generator) length(slice string) reg.Register { return g.Load(g.Param(slice).Len(), g.GP64()) }

func (g *generator) integer(name string) reg.Register { return g.Load(g.Param(name), g.GP64()) }

func (g *generator) stride(name string) reg.Register {
	r := g.laneCount(name)
	g.SHLQ(operand.U8(2), r)
	return r
}

// laneCount loads a number of elements as a number of lanes.
func (g *generator) laneCount(name string) reg.Register {
	r := g.integer(name)
	if g.double {
		g.ADDQ(r, r)
	}
	return r
}

// byPrecision returns the form of an instruction that suits the elements.
func (g *generator) byPrecision(single, double instruction) instruction {
	if g.double {
		return double
	}
	return single
}

func (g *generator) clone(r reg.Register) reg.Register {
	c := g.GP64()
	g.MOVQ(r, c)
	return c
}

func (g *generator) label(purpose string) operand.LabelRef {
	g.labels++
	return operand.LabelRef(fmt.Sprint(purpose, g.labels))
}

func (g *generator) placeLabel(l operand.LabelRef) { g.Label(string(l)) }

// repeat runs body count times, which is at least once. It overwrites count.
func (g *generator) repeat(count reg.Register, body func()) {
	top := g.label("repeat")
	g.placeLabel(top)
	body()
	g.DECQ(count)
	g.JNZ(top)
}

// whileAtLeast emits "for ; left >= least; left -= step { body }".
func (g *generator) whileAtLeast(left reg.Register, least, step int, body func()) {
	top, done := g.label("loop"), g.label("done")
	g.CMPQ(left, operand.U32(least))
	g.JL(done)
	g.placeLabel(top)
	body()
	g.SUBQ(operand.U32(step), left)
	g.CMPQ(left, operand.U32(least))
	g.JGE(top)
	g.placeLabel(done)
}

// onlyIf runs body if the named bool argument is true.
func (g *generator) onlyIf(flag string, body func()) {
	skip := g.label("skip")
	g.CMPB(g.address(g.Param(flag)), operand.U8(0))
	g.JE(skip)
	body()
	g.placeLabel(skip)
}

// rows addresses the rows of a matrix. An x86 address can be base + stride or base + 2·stride, but not
// base + 3·stride, so there is a pointer for every third row.
type rows struct {
	pointers []reg.Register
	stride   reg.Register
}

func (g *generator) rowsAt(first, stride reg.Register, count int) rows {
	r := rows{[]reg.Register{g.clone(first)}, stride}
	for i := 3; i < count; i += 3 {
		next := g.GP64()
		g.LEAQ(r.row(i-1), next)
		g.ADDQ(stride, next)
		r.pointers = append(r.pointers, next)
	}
	return r
}

func (r rows) row(i int) operand.Mem {
	if i%3 == 0 {
		return at(r.pointers[i/3])
	}
	return at(r.pointers[i/3]).Idx(r.stride, uint8(i%3))
}

// advance moves pointers on by a number of bytes.
func (g *generator) advance(bytes operand.Op, pointers ...reg.Register) {
	for _, p := range pointers {
		g.ADDQ(bytes, p)
	}
}

func at(pointer reg.Register) operand.Mem { return operand.Mem{Base: pointer} }
