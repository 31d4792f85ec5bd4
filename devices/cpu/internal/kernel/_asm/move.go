package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
)

func (m *machine) moves() {
	const signature = "(dst []float32, dstStride int, src []float32, srcStride, rows, cols int)"
	m.kernel("copyRows", signature, m.copyRows)
	m.kernel("copyEvens", signature, m.copyEvens)
	m.kernel("transpose", signature, m.transpose)
	m.streamedMapping("stream", "x", "", func(v []value) value { return v[0] })
	m.kernel("fence", "()", func() { m.SFENCE() })
	m.kernel("prefetch", "(x []byte)", func() {
		x := m.pointer("x")
		m.whileAtLeast(m.length("x"), 1, lineBytes, func() {
			m.PREFETCHT1(at(x))
			m.advance(operand.U32(lineBytes), x)
		})
	})
}

func (m *machine) copyRows() {
	dst, dstStride, src, srcStride := m.pointer("dst"), m.stride("dstStride"), m.pointer("src"), m.stride("srcStride")
	m.repeat(m.integer("rows"), func() {
		m.sweep(m.integer("cols"), func(s step) { m.store(s.of(dst), s.extent, m.load(s.of(src), s.extent)) })
		m.advance(dstStride, dst)
		m.advance(srcStride, src)
	})
}

// copyEvens turns each vector of src into half a vector of dst.
func (m *machine) copyEvens() {
	var evens []uint32
	for i := range m.lanes {
		evens = append(evens, uint32(2*i%m.lanes))
	}
	one := extent{vectors: 1}
	order := m.load(m.table(evens...), one)
	dst, src := m.pointer("dst"), m.pointer("src")
	m.repeat(m.integer("rows"), func() {
		to, from, left := m.clone(dst), m.clone(src), m.integer("cols")
		m.whileAtLeast(left, m.lanes/2+1, m.lanes/2, func() {
			picked := m.apply(m.VPERMPS, order, m.load(at(from), one))
			m.VMOVUPS(m.lowHalf(picked), at(to))
			m.advance(operand.U32(m.vectorBytes()), from)
			m.advance(operand.U32(m.vectorBytes()/2), to)
		})
		// Read only 2·left - 1 elements, since src may end at the last even one.
		span := m.GP64()
		m.LEAQ(at(left).Idx(left, 1).Offset(-1), span)
		last := m.apply(m.VPERMPS, order, m.load(at(from), extent{vectors: 1, last: m.firstLanes(span)}))
		m.store(at(to), extent{vectors: 1, last: m.firstLanes(left)}, last)
		m.advance(m.stride("dstStride"), dst)
		m.advance(m.stride("srcStride"), src)
	})
}

// transpose moves one square of whole vectors at a time.
func (m *machine) transpose() {
	dst, dstStride, src, srcStride := m.pointer("dst"), m.stride("dstStride"), m.pointer("src"), m.stride("srcStride")
	one, vectorBytes := extent{vectors: 1}, operand.U32(m.vectorBytes())
	m.whileAtLeast(m.integer("rows"), m.lanes, m.lanes, func() {
		to, corner := m.clone(dst), m.clone(src)
		m.whileAtLeast(m.integer("cols"), m.lanes, m.lanes, func() {
			from, square := m.clone(corner), make([]value, m.lanes)
			for i := range square {
				square[i] = m.load(at(from), one)
				m.advance(srcStride, from)
			}
			for _, row := range m.transposed(square) {
				m.store(at(to), one, row)
				m.advance(dstStride, to)
			}
			m.advance(vectorBytes, corner)
		})
		m.advance(vectorBytes, dst)
		for range m.lanes / 8 { // Move src down a square, by the largest scale that an address has.
			m.LEAQ(at(src).Idx(srcStride, 8), src)
		}
	})
}

// transposed transposes a square of vectors: first each of its 4×4 squares,
// then the arrangement of those.
func (m *machine) transposed(square []value) []value {
	for group := range slices.Chunk(square, 4) {
		copy(group, unzipAll(group, m.unzipLanes))
	}
	for offset := range 4 {
		var group []value
		for i := offset; i < len(square); i += 4 {
			group = append(group, square[i])
		}
		for i, row := range unzipAll(group, m.unzipQuads) {
			square[offset+4*i] = row
		}
	}
	return square
}

// unzipAll transposes n rows of n parts: dealing all the parts out into evens
// and odds log₂(n) times exchanges their row and column numbers.
func unzipAll(rows []value, unzip func(x, y value) (even, odd value)) []value {
	for n := len(rows); n > 1; n /= 2 {
		var evens, odds []value
		for pair := range slices.Chunk(rows, 2) {
			even, odd := unzip(pair[0], pair[1])
			evens, odds = append(evens, even), append(odds, odd)
		}
		rows = append(evens, odds...)
	}
	return rows
}
