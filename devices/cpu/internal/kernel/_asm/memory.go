package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A mask picks lanes. It is a mask register in AVX-512 and a vector in AVX2.
type mask = reg.Register

func (m *machine) newMask() mask {
	if m.wide() {
		return m.K()
	}
	return m.YMM()
}

// firstLanes returns a mask of the first n lanes, or of all if there are fewer.
// N is positive and less than an unrolled step.
func (m *machine) firstLanes(n reg.Register) mask {
	result, scratch := m.newMask(), m.GP64()
	if m.wide() {
		m.MOVQ(operand.I32(-1), scratch)
		m.BZHIQ(n, scratch, scratch)
		m.KMOVW(scratch.As32(), result)
		return result
	}
	// Slide a window over a run of ones that is followed by zeros.
	ones := m.unroll * m.lanes
	window := m.GP64()
	onesThenZeros := append(slices.Repeat([]uint32{math.MaxUint32}, ones), make([]uint32, m.lanes)...)
	m.LEAQ(m.table(onesThenZeros...), window)
	m.MOVQ(n, scratch)
	m.NEGQ(scratch)
	m.VMOVUPS(at(window).Idx(scratch, floatBytes).Offset(ones*floatBytes), result)
	return result
}

func (m *machine) blend(where mask, yes, no reg.VecVirtual) value {
	result := m.newValue(1)
	if m.wide() {
		m.VMOVAPS(no, result[0])
		m.VMOVAPS(yes, where, result[0])
	} else {
		m.VBLENDVPS(where, yes, no, result[0])
	}
	return result
}

// An extent is a number of consecutive vectors. If it has a mask, only those
// lanes of the last vector exist: the others read as zero and are not written.
type extent struct {
	vectors int
	last    mask
	// streamed says that the vectors are aligned, and take non-temporal stores.
	streamed bool
}

func (e extent) masked(i int) bool { return e.last != nil && i == e.vectors-1 }

func (m *machine) load(from operand.Mem, e extent) value {
	v := m.newValue(e.vectors)
	for i := range v {
		switch address := from.Offset(i * m.vectorBytes()); {
		case !e.masked(i):
			m.VMOVUPS(address, v[i])
		case m.wide():
			m.VMOVUPS_Z(address, e.last, v[i])
		default:
			m.VMASKMOVPS(address, e.last, v[i])
		}
	}
	return v
}

func (m *machine) store(to operand.Mem, e extent, v value) {
	for i := range e.vectors {
		switch address := to.Offset(i * m.vectorBytes()); {
		case e.streamed:
			m.VMOVNTPS(v.vector(i), address)
		case !e.masked(i):
			m.VMOVUPS(v.vector(i), address)
		case m.wide():
			m.VMOVUPS(v.vector(i), e.last, address)
		default:
			m.VMASKMOVPS(v.vector(i), e.last, address)
		}
	}
}

func (m *machine) prefetch(from operand.Mem, e extent) {
	eachLine(m.PREFETCHT0, from, e.vectors*m.vectorBytes())
}

func eachLine(prefetch func(operand.Op), from operand.Mem, bytes int) {
	for offset := 0; offset < bytes; offset += lineBytes {
		prefetch(from.Offset(offset))
	}
}

// A step is the elements that one iteration of a sweep covers, at the same index in each slice.
type step struct {
	extent
	index reg.Register
}

// of returns the address of the step in the slice that starts at pointer.
func (s step) of(pointer reg.Register) operand.Mem { return at(pointer).Idx(s.index, floatBytes) }

// sweep is a vectorised loop over n elements: unrolled steps, and then masked single vectors, so that
// the tail gets the same arithmetic as the rest. It overwrites n.
func (m *machine) sweep(n reg.Register, body func(s step)) {
	index := m.GP64()
	m.XORQ(index, index)
	m.sweepFrom(index, n, extent{vectors: m.unroll}, body)
}

// sweepStreamed is a sweep whose steps are streamed wherever they fill a cache line of dst.
func (m *machine) sweepStreamed(dst, n reg.Register, body func(s step)) {
	index, head := m.GP64(), m.clone(dst)
	m.XORQ(index, index)
	// The head is the elements before the first whole cache line: min(n, (-dst mod 64) / 4).
	m.NEGQ(head)
	m.ANDQ(operand.U32(lineBytes-1), head)
	m.SHRQ(operand.U8(2), head)
	m.CMPQ(head, n)
	m.CMOVQGT(n, head)
	m.SUBQ(head, n)
	m.sweepMasked(index, m.clone(head), body)
	m.sweepFrom(head, n, extent{vectors: lineBytes / m.vectorBytes(), streamed: true}, body)
}

func (m *machine) sweepFrom(index, n reg.Register, whole extent, body func(s step)) {
	elements := whole.vectors * m.lanes
	m.whileAtLeast(n, elements, elements, func() {
		body(step{whole, index})
		m.ADDQ(operand.U32(elements), index)
	})
	m.sweepMasked(index, n, body)
}

func (m *machine) sweepMasked(index, n reg.Register, body func(s step)) {
	m.whileAtLeast(n, 1, m.lanes, func() {
		body(step{extent{vectors: 1, last: m.firstLanes(n)}, index})
		m.ADDQ(operand.U32(m.lanes), index)
	})
}
