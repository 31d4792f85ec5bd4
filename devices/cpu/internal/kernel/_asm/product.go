package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// These are the kernel package's StripRows and MaxStripRows.
const (
	stripRows    = 6
	maxStripRows = 8
)

func (m *machine) products() {
	m.productsOf(32)
	m.double = true
	m.productsOf(64)
	m.double = false
}

// productsOf emits the kernels for floats of a number of bits.
func (m *machine) productsOf(bits int) {
	width := m.tileWidth(stripRows) * m.vectorBytes() * 8 / bits
	fmt.Fprintf(&m.fields, "f%d: products[float%[1]d]{\npanelWidth: %d,\n", bits, width)
	m.byRowCount("strips", "stripFunc", bits, m.strip, "cStride, aRow, aCol, bStride, panelGap, ahead")
	m.byRowCount("dots", "dotsFunc", bits, m.dots, "cRow, cCol, aStride, bStride")
	m.fields.WriteString("},\n")
}

// byRowCount emits a function for each number of rows, as an array in the table.
func (m *machine) byRowCount(name, goType string, bits int, body func(rows int), strides string) {
	signature := fmt.Sprintf("(c, a, b []float%d, %s, k, n int, accumulate bool)", bits, strides)
	var functions []string
	for rows := 1; rows <= maxStripRows; rows++ {
		functions = append(functions, m.function(fmt.Sprint(name, rows, "F", bits), signature, func() { body(rows) }))
	}
	fmt.Fprintf(&m.fields, "%s: [...]%s[float%d]{%s},\n", name, goType, bits, strings.Join(functions, ", "))
}

// addProducts adds x·y to sums.
func (m *machine) addProducts(sums, x, y value) {
	m.into(sums, m.byPrecision(m.VFMADD231PS, m.VFMADD231PD), x, y)
}

// tileWidth is how many vectors of sums each row can keep in registers, beside
// a vector of B for each, one of A and a mask. Up to stripRows rows share one
// width, since they read the same packed panels.
func (t target) tileWidth(rows int) int { return (t.registers - 2) / (max(rows, stripRows) + 1) }

// newSums returns zeroed accumulators.
func (m *machine) newSums(rows, width int) []value {
	sums := make([]value, rows)
	for i := range sums {
		sums[i] = m.zeros(width)
	}
	return sums
}

// strip computes some rows of C, one tile of registers at a time: full tiles
// first, then a masked one of just as many vectors as are left.
func (m *machine) strip(rows int) {
	c, b, n := m.pointer("c"), m.pointer("b"), m.laneCount("n")
	width := m.tileWidth(rows)
	m.whileAtLeast(n, width*m.lanes, width*m.lanes, func() {
		m.tile(c, b, rows, extent{vectors: width})
		m.advance(operand.U32(width*m.vectorBytes()), c, b)
		m.advance(m.stride("panelGap"), b)
	})
	done := m.label("done")
	m.TESTQ(n, n)
	m.JZ(done)
	for vectors := 1; vectors < width; vectors++ {
		wider := m.label("wider")
		m.CMPQ(n, operand.U32(m.lanes))
		m.JG(wider)
		m.tile(c, b, rows, extent{vectors: vectors, last: m.firstLanes(n)})
		m.JMP(done)
		m.place(wider)
		m.SUBQ(operand.U32(m.lanes), n)
	}
	m.tile(c, b, rows, extent{vectors: width, last: m.firstLanes(n)})
	m.place(done)
}

// tile adds up the outer products of A's columns with B's rows.
func (m *machine) tile(c, b reg.Register, rows int, columns extent) {
	sums := m.newSums(rows, columns.vectors)
	m.eachRowOfC(c, rows, func(_ int, row operand.Mem) { m.prefetch(row, columns) })

	a, aCol := m.rowsAt(m.pointer("a"), m.stride("aRow"), rows), m.stride("aCol")
	b, bStride, ahead := m.clone(b), m.stride("bStride"), m.stride("ahead")
	m.repeat(m.integer("k"), func() {
		rowOfB := m.load(at(b), columns)
		m.prefetch(at(b).Idx(ahead, 1), columns)
		for i := range sums {
			m.addProducts(sums[i], m.broadcast(a.row(i)), rowOfB)
		}
		m.advance(aCol, a.pointers...)
		m.advance(bStride, b)
	})

	m.onlyIf("accumulate", func() {
		add := m.byPrecision(m.VADDPS, m.VADDPD)
		m.eachRowOfC(c, rows, func(i int, row operand.Mem) { m.into(sums[i], add, sums[i], m.load(row, columns)) })
	})
	m.eachRowOfC(c, rows, func(i int, row operand.Mem) { m.store(row, columns, sums[i]) })
}

func (m *machine) eachRowOfC(c reg.Register, rows int, body func(i int, row operand.Mem)) {
	r := m.rowsAt(c, m.stride("cStride"), rows)
	for i := range rows {
		body(i, r.row(i))
	}
}

// dots computes some rows of C as dot products, a few columns at a time.
func (m *machine) dots(rows int) {
	c, b, bStride, n := m.pointer("c"), m.pointer("b"), m.stride("bStride"), m.integer("n")
	group := func(columns int) {
		m.whileAtLeast(n, columns, columns, func() {
			sums := m.dotSums(m.rowsAt(b, bStride, 2*columns), rows, columns)
			for j := range columns {
				m.storeDots(c, sums, j)
				m.advance(m.stride("cCol"), c)
				m.advance(bStride, b)
			}
		})
	}
	if width := m.tileWidth(rows); width > 1 {
		group(width)
	}
	group(1)
}

// dotSums returns, for each row of A and column of B, a vector whose lanes add
// up to their dot product. It prefetches as many columns again.
func (m *machine) dotSums(b rows, rows, columns int) []value {
	sums := m.newSums(rows, columns)
	a, k := m.rowsAt(m.pointer("a"), m.stride("aStride"), rows), m.laneCount("k")
	turn := func(e extent) {
		var ofB value
		for j := range columns {
			ofB = append(ofB, m.load(b.row(j), e)...)
			m.prefetch(b.row(columns+j), e)
		}
		for i := range sums {
			m.addProducts(sums[i], m.load(a.row(i), e), ofB)
		}
		m.advance(operand.U32(m.vectorBytes()), append(a.pointers, b.pointers...)...)
	}
	m.whileAtLeast(k, m.lanes, m.lanes, func() { turn(extent{vectors: 1}) })
	m.whileAtLeast(k, 1, m.lanes, func() { turn(extent{vectors: 1, last: m.firstLanes(k)}) })
	return sums
}

// storeDots finishes column j of sums into the column of C that starts at c.
func (m *machine) storeDots(c reg.Register, sums []value, j int) {
	c, stride := m.clone(c), m.stride("cRow")
	for _, row := range sums {
		dot := m.sumOfLanes(row[j : j+1])[0].AsX()
		m.onlyIf("accumulate", func() { m.byPrecision(m.VADDSS, m.VADDSD)(at(c), dot, dot) })
		m.byPrecision(m.VMOVSS, m.VMOVSD)(dot, at(c))
		m.advance(stride, c)
	}
}

// sumOfLanes leaves the sum of the elements of a vector in the first.
func (m *machine) sumOfLanes(x value) value {
	if !m.double {
		return m.fold(x, m.add)
	}
	for lanes := m.lanes; lanes > 4; lanes /= 2 {
		even, odd := m.unzipQuads(x, x)
		x = m.apply(m.VADDPD, even, odd)
	}
	return m.apply(m.VADDPD, x, m.apply(m.VUNPCKHPD, x, x))
}
