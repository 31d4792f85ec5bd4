package main

import (
	"math"
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A mask picks lanes. It is a mask register in AVX-512, and elsewhere a vector.
type mask = reg.Register

func (g *generator) newMask() mask {
	if g.isAVX512() {
		return g.K()
	}
	return g.newValue(1)[0]
}

// firstLanes returns a mask of the first n lanes, or of all if there are fewer.
// N is positive and less than an unrolled step.
func (g *generator) firstLanes(n reg.Register) mask {
	result, scratch := g.newMask(), g.GP64()
	if g.isAVX512() {
		g.MOVQ(operand.I32(-1), scratch)
		g.BZHIQ(n, scratch, scratch)
		g.KMOVW(scratch.As32(), result)
		return result
	}
	// Slide a window over a run of ones that is followed by zeros.
	ones := g.unroll * g.lanes
	window := g.GP64()
	onesThenZeros := append(slices.Repeat([]uint32{math.MaxUint32}, ones), make([]uint32, g.lanes)...)
	g.LEAQ(g.pooled(onesThenZeros...), window)
	g.MOVQ(n, scratch)
	g.NEGQ(scratch)
	g.VMOVUPS(at(window).Idx(scratch, floatBytes).Offset(ones*floatBytes), result)
	return result
}

func (g *generator) blend(where mask, yes, no reg.VecVirtual) value {
	result := g.newValue(1)
	if g.isAVX512() {
		g.VMOVAPS(no, result[0])
		g.VMOVAPS(yes, where, result[0])
	} else {
		g.VBLENDVPS(where, yes, no, result[0])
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

func (g *generator) load(from operand.Mem, e extent) value {
	v := g.newValue(e.vectors)
	for i := range v {
		switch address := from.Offset(i * g.vectorBytes()); {
		case !e.masked(i):
			g.VMOVUPS(address, v[i])
		case g.isAVX512():
			g.VMOVUPS_Z(address, e.last, v[i])
		default:
			g.VMASKMOVPS(address, e.last, v[i])
		}
	}
	return v
}

func (g *generator) store(to operand.Mem, e extent, v value) {
	for i := range e.vectors {
		switch address := to.Offset(i * g.vectorBytes()); {
		case e.streamed:
			g.VMOVNTPS(v.vector(i), address)
		case !e.masked(i):
			g.VMOVUPS(v.vector(i), address)
		case g.isAVX512():
			g.VMOVUPS(v.vector(i), e.last, address)
		case g.double && g.isAVX2(): // On AMD's processors a masked store takes time for each of its elements.
			g.VMASKMOVPD(v.vector(i), e.last, address)
		default:
			g.VMASKMOVPS(v.vector(i), e.last, address)
		}
	}
}

func (g *generator) prefetch(from operand.Mem, e extent) {
	eachLine(g.PREFETCHT0, from, e.vectors*g.vectorBytes())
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
func (g *generator) sweep(n reg.Register, body func(s step)) { g.sweepBy(g.unroll, n, body) }

// sweepBy is a sweep that starts with steps of a number of vectors, if that is more than usual.
func (g *generator) sweepBy(vectors int, n reg.Register, body func(s step)) {
	index := g.GP64()
	g.XORQ(index, index)
	if vectors > g.unroll {
		g.sweepWhole(index, n, extent{vectors: vectors}, body)
	}
	g.sweepFrom(index, n, extent{vectors: g.unroll}, body)
}

// sweepStreamed is a sweep whose steps are streamed wherever they fill a cache line of dst.
func (g *generator) sweepStreamed(dst, n reg.Register, body func(s step)) {
	index, head := g.GP64(), g.clone(dst)
	g.XORQ(index, index)
	// The head is the elements before the first whole cache line: min(n, (-dst mod 64) / 4).
	g.NEGQ(head)
	g.ANDQ(operand.U32(lineBytes-1), head)
	g.SHRQ(operand.U8(2), head)
	g.CMPQ(head, n)
	g.CMOVQGT(n, head)
	g.SUBQ(head, n)
	g.sweepMasked(index, g.clone(head), body)
	g.sweepFrom(head, n, extent{vectors: lineBytes / g.vectorBytes(), streamed: true}, body)
}

func (g *generator) sweepFrom(index, n reg.Register, whole extent, body func(s step)) {
	g.sweepWhole(index, n, whole, body)
	g.sweepMasked(index, n, body)
}

func (g *generator) sweepWhole(index, n reg.Register, whole extent, body func(s step)) {
	elements := whole.vectors * g.lanes
	g.whileAtLeast(n, elements, elements, func() {
		body(step{whole, index})
		g.ADDQ(operand.U32(elements), index)
	})
}

func (g *generator) sweepMasked(index, n reg.Register, body func(s step)) {
	g.whileAtLeast(n, 1, g.lanes, func() {
		body(step{extent{vectors: 1, last: g.firstLanes(n)}, index})
		g.ADDQ(operand.U32(g.lanes), index)
	})
}
