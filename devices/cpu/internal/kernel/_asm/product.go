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
	m.halfProductsOf("BF16", m.loadBF16)
	m.halfProductsOf("F16", m.loadF16)
}

// productsOf emits the kernels for floats of a number of bits.
func (m *machine) productsOf(bits int) {
	width := m.tileWidth(stripRows) * m.vectorBytes() * 8 / bits
	fmt.Fprintf(&m.fields, "f%d: products[float%[1]d]{\npanelWidth: %d,\n", bits, width)
	element := fmt.Sprint("float", bits)
	m.byRowCount(fmt.Sprint("F", bits), element, element)
	const signature = "(c, a, b []%s, next *byte, nextStep, cStride, aRow, aCol, bStride, panelGap, ahead, k, n int, " +
		"accumulate bool)"
	m.prefetchesNext = true
	name := m.function(fmt.Sprint("prefetchingStripF", bits), fmt.Sprintf(signature, element), func() {
		m.strip(stripRows)
	})
	m.prefetchesNext = false
	fmt.Fprintf(&m.fields, "prefetchingStrip: %s,\n},\n", name)
}

// halfProductsOf emits the kernels that widen B in registers. They take whole vectors of it only.
func (m *machine) halfProductsOf(format string, load func(from operand.Mem) value) {
	m.loadHalves = load
	fmt.Fprintf(&m.fields, "%s: &halfProducts{\n", strings.ToLower(format))
	m.byRowCount(format, "float32", "uint16")
	m.fields.WriteString("},\n")
	m.loadHalves = nil
}

// byRowCount emits a strip and a dots function for each number of rows, as arrays in the table.
func (m *machine) byRowCount(suffix, element, elementOfB string) {
	for _, kind := range []struct {
		name, goType, strides string
		body                  func(rows int)
	}{
		{"strips", "stripFunc", "cStride, aRow, aCol, bStride, panelGap, ahead", m.strip},
		{"dots", "dotsFunc", "cRow, cCol, aStride, bStride", m.dots},
	} {
		signature := fmt.Sprintf("(c, a []%s, b []%s, %s, k, n int, accumulate bool)", element, elementOfB, kind.strides)
		var functions []string
		for rows := 1; rows <= maxStripRows; rows++ {
			name := fmt.Sprint(kind.name, rows, suffix)
			functions = append(functions, m.function(name, signature, func() { kind.body(rows) }))
		}
		goType := fmt.Sprintf("%s[%s, %s]", kind.goType, element, elementOfB)
		fmt.Fprintf(&m.fields, "%s: [...]%s{%s},\n", kind.name, goType, strings.Join(functions, ", "))
	}
}

// bytesOfB is the memory that some vectors of B take.
func (m *machine) bytesOfB(vectors int) int {
	if m.loadHalves != nil {
		return vectors * m.lanes * halfBytes
	}
	return vectors * m.vectorBytes()
}

func (m *machine) strideOfB(name string) reg.Register {
	if m.loadHalves == nil {
		return m.stride(name)
	}
	r := m.integer(name)
	m.ADDQ(r, r)
	return r
}

func (m *machine) loadB(from operand.Mem, e extent) (v value) {
	if m.loadHalves == nil {
		return m.load(from, e)
	}
	for i := range e.vectors {
		v = append(v, m.loadHalves(from.Offset(m.bytesOfB(i)))...)
	}
	return v
}

func (m *machine) prefetchB(from operand.Mem, e extent) {
	eachLine(m.PREFETCHT0, from, m.bytesOfB(e.vectors))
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
	wholeTiles := func(vectors int) {
		m.whileAtLeast(n, vectors*m.lanes, vectors*m.lanes, func() {
			m.tile(c, b, rows, extent{vectors: vectors})
			m.advance(operand.U32(vectors*m.vectorBytes()), c)
			m.advance(operand.U32(m.bytesOfB(vectors)), b)
			m.advance(m.strideOfB("panelGap"), b)
		})
	}
	wholeTiles(width)
	if m.loadHalves != nil { // Such a B has no panels, and no partial vector.
		wholeTiles(1)
		return
	}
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
	b, bStride, ahead := m.clone(b), m.strideOfB("bStride"), m.strideOfB("ahead")
	var next reg.Register
	if m.prefetchesNext {
		next = m.integer("next")
	}
	m.repeat(m.integer("k"), func() {
		if m.prefetchesNext {
			m.PREFETCHT1(at(next))
			m.advance(m.address(m.Param("nextStep")), next)
		}
		rowOfB := m.loadB(at(b), columns)
		m.prefetchB(at(b).Idx(ahead, 1), columns)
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
	c, b, bStride, n := m.pointer("c"), m.pointer("b"), m.strideOfB("bStride"), m.integer("n")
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
	width := m.tileWidth(rows)
	if rows == 1 {
		width = 4 // With fewer sums, each would wait for its last addition.
	}
	if width > 1 {
		group(width)
	}
	group(1)
}

// dotSums returns, for each row of A and column of B, a vector whose lanes add
// up to their dot product. It prefetches as many columns again.
func (m *machine) dotSums(b rows, rows, columns int) []value {
	sums := m.newSums(rows, columns)
	a, k := m.rowsAt(m.pointer("a"), m.stride("aStride"), rows), m.laneCount("k")
	iteration := func(vectors int, each extent) {
		for j := range columns {
			m.PREFETCHT0(b.row(columns + j))
		}
		for v := range vectors {
			var ofB value
			for j := range columns {
				ofB = append(ofB, m.loadB(b.row(j).Offset(m.bytesOfB(v)), each)...)
			}
			for i := range sums {
				m.addProducts(sums[i], m.load(a.row(i).Offset(v*m.vectorBytes()), each), ofB)
			}
		}
		m.advance(operand.U32(vectors*m.vectorBytes()), a.pointers...)
		m.advance(operand.U32(m.bytesOfB(vectors)), b.pointers...)
	}
	// A line needs only one prefetch. More rows have too much arithmetic for that to matter.
	if perLine := lineBytes / m.bytesOfB(1); perLine > 1 && rows <= 2 {
		m.whileAtLeast(k, perLine*m.lanes, perLine*m.lanes, func() { iteration(perLine, extent{vectors: 1}) })
	}
	m.whileAtLeast(k, m.lanes, m.lanes, func() { iteration(1, extent{vectors: 1}) })
	if m.loadHalves == nil {
		m.whileAtLeast(k, 1, m.lanes, func() { iteration(1, extent{vectors: 1, last: m.firstLanes(k)}) })
	}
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
