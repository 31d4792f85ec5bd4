package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A value is a group of vectors that go through the same instructions, so that
// a formula is written once and comes out unrolled and interleaved. A value of
// one vector, such as a constant, combines with a group of any size.
type value []reg.VecVirtual

func (v value) vector(i int) reg.VecVirtual { return v[i%len(v)] }

// An instruction takes its operands in Go's order: the last source first, the
// destination last.
type instruction = func(...operand.Op)

func withImmediate(op instruction, immediate int) instruction {
	return func(ops ...operand.Op) { op(append([]operand.Op{operand.U8(immediate)}, ops...)...) }
}

func (g *generator) newValue(vectors int) value {
	v := make(value, vectors)
	for i := range v {
		switch {
		case g.isAVX512():
			v[i] = g.ZMM()
		case g.isAVX2():
			v[i] = g.YMM()
		default:
			v[i] = g.XMM()
		}
	}
	return v
}

// widest is the most vectors that any of the values has.
func widest(values ...value) int {
	return len(slices.MaxFunc(values, func(a, b value) int { return len(a) - len(b) }))
}

// into emits op for each vector of dst. The sources are in Intel's order: into(d, VSUBPS, x, y) is d = x - y.
func (g *generator) into(dst value, op instruction, sources ...value) value {
	for i := range dst {
		var ops []operand.Op
		for _, s := range slices.Backward(sources) {
			ops = append(ops, s.vector(i))
		}
		op(append(ops, dst[i])...)
	}
	return dst
}

// apply is into with a new destination.
func (g *generator) apply(op instruction, sources ...value) value {
	return g.into(g.newValue(widest(sources...)), op, sources...)
}

func (g *generator) assign(dst, x value) value { return g.into(dst, g.VMOVAPS, x) }

func (g *generator) zeros(vectors int) value {
	v := g.newValue(vectors)
	return g.into(v, g.VXORPS, v, v)
}

func (g *generator) broadcast(from operand.Mem) value {
	v := g.newValue(1)
	g.byPrecision(g.VBROADCASTSS, g.broadcastDouble)(from, v[0])
	return v
}

func (g *generator) broadcastDouble(ops ...operand.Op) {
	if g.isNEON() { // At 128 bits, x86 has another name for it.
		g.VMOVDDUP(ops...)
	} else {
		g.VBROADCASTSD(ops...)
	}
}

// scalar broadcasts a float32 argument.
func (g *generator) scalar(name string) value { return g.broadcast(g.address(g.Param(name))) }

func (g *generator) number(x float64) value {
	if g.double {
		bits := math.Float64bits(x)
		return g.broadcast(g.pooled(uint32(bits), uint32(bits>>32)))
	}
	return g.bits(math.Float32bits(float32(x)))
}

func (g *generator) bits(pattern uint32) value { return g.broadcast(g.pooled(pattern)) }

// pooled returns the address of some words in the constant pool, and adds them if they are new.
func (g *generator) pooled(words ...uint32) operand.Mem {
	start := 0
	for start+len(words) <= len(g.constants) && !slices.Equal(g.constants[start:start+len(words)], words) {
		start++
	}
	if start+len(words) > len(g.constants) {
		start = len(g.constants)
		g.constants = append(g.constants, words...)
	}
	return operand.NewDataAddr(operand.NewStaticSymbol("constants"), start*floatBytes)
}

func (g *generator) constantPool() *ir.Global {
	pool := ir.NewStaticGlobal("constants")
	pool.Attributes = attr.RODATA | attr.NOPTR
	for _, word := range g.constants {
		pool.Append(operand.U32(word))
	}
	return pool
}
