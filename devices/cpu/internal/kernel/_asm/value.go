package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/attr"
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

func (m *machine) newValue(vectors int) value {
	v := make(value, vectors)
	for i := range v {
		if m.wide() {
			v[i] = m.ZMM()
		} else {
			v[i] = m.YMM()
		}
	}
	return v
}

// widest is the most vectors that any of the values has.
func widest(values ...value) int {
	return len(slices.MaxFunc(values, func(a, b value) int { return len(a) - len(b) }))
}

// into emits op for each vector of dst. The sources are in Intel's order: into(d, VSUBPS, x, y) is d = x - y.
func (m *machine) into(dst value, op instruction, sources ...value) value {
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
func (m *machine) apply(op instruction, sources ...value) value {
	return m.into(m.newValue(widest(sources...)), op, sources...)
}

func (m *machine) assign(dst, x value) value { return m.into(dst, m.VMOVAPS, x) }

func (m *machine) zeros(vectors int) value {
	v := m.newValue(vectors)
	return m.into(v, m.VXORPS, v, v)
}

func (m *machine) broadcast(from operand.Mem) value {
	v := m.newValue(1)
	m.byPrecision(m.VBROADCASTSS, m.VBROADCASTSD)(from, v[0])
	return v
}

// scalar broadcasts a float32 argument.
func (m *machine) scalar(name string) value { return m.broadcast(m.address(m.Param(name))) }

func (m *machine) number(x float64) value {
	if m.double {
		bits := math.Float64bits(x)
		return m.broadcast(m.table(uint32(bits), uint32(bits>>32)))
	}
	return m.bits(math.Float32bits(float32(x)))
}

func (m *machine) bits(pattern uint32) value { return m.broadcast(m.table(pattern)) }

// table returns the address of some words in the constant pool, and adds them if they are new.
func (m *machine) table(words ...uint32) operand.Mem {
	start := 0
	for start+len(words) <= len(m.constants) && !slices.Equal(m.constants[start:start+len(words)], words) {
		start++
	}
	if start+len(words) > len(m.constants) {
		start = len(m.constants)
		m.constants = append(m.constants, words...)
	}
	return operand.NewDataAddr(operand.NewStaticSymbol("constants"), start*floatBytes)
}

func (m *machine) emitConstants() {
	m.StaticGlobal("constants")
	m.DataAttributes(attr.RODATA | attr.NOPTR)
	for _, word := range m.constants {
		m.AppendDatum(operand.U32(word))
	}
}
