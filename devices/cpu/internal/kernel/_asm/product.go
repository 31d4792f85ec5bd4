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

func (g *generator) products() {
	g.productsOf(32)
	g.double = true
	g.productsOf(64)
	g.double = false
	g.integerProducts()
	g.halfProductsOf("BF16", g.loadBF16)
	g.halfProductsOf("F16", g.loadF16)
}

// productsOf emits the matmul micro-kernels for floats of 32 or 64 bits. They compute C = A·B for a strip of C,
// which is a few whole rows. Package kernel's stripFunc and dotsFunc explain their arguments.
func (g *generator) productsOf(bits int) {
	width := g.tileWidth(stripRows) * g.vectorBytes() * 8 / bits
	fmt.Fprintf(&g.fields, "f%d: products[float%[1]d]{\npanelWidth: %d,\n", bits, width)
	element := fmt.Sprint("float", bits)
	g.byRowCount(fmt.Sprint("F", bits), element, element)
	const signature = "(c, a, b []%s, next *byte, nextStep, cStride, aRow, aCol, bStride, panelGap, ahead, k, n int, " +
		"accumulate bool)"
	g.prefetchesNext = true
	name := g.function(fmt.Sprint("prefetchingStripF", bits), fmt.Sprintf(signature, element), func() {
		g.strip(stripRows)
	})
	g.prefetchesNext = false
	fmt.Fprintf(&g.fields, "prefetchingStrip: %s,\n},\n", name)
}

// integerProducts emits the kernels for int32s, which wrap around.
func (g *generator) integerProducts() {
	g.wholeNumbers = true
	fmt.Fprintf(&g.fields, "i32: products[int32]{\npanelWidth: %d,\n", g.tileWidth(stripRows)*g.lanes)
	g.byRowCount("I32", "int32", "int32")
	g.fields.WriteString("},\n")
	g.wholeNumbers = false
}

// halfProductsOf emits the kernels that widen B in registers. They take whole vectors of it only.
func (g *generator) halfProductsOf(format string, load func(from operand.Mem) value) {
	g.loadHalves = load
	fmt.Fprintf(&g.fields, "%s: &halfProducts{\n", strings.ToLower(format))
	g.byRowCount(format, "float32", "uint16")
	g.fields.WriteString("},\n")
	g.loadHalves = nil
}

// byRowCount emits both kinds of micro-kernel for 1 row, for 2 rows and so on, and lists them in the target's table.
func (g *generator) byRowCount(suffix, element, elementOfB string) {
	for _, kind := range []struct {
		name, goType, strides string
		body                  func(rows int)
	}{
		{"strips", "stripFunc", "cStride, aRow, aCol, bStride, panelGap, ahead", g.strip},
		{"dots", "dotsFunc", "cRow, cCol, aStride, bStride", g.dots},
	} {
		const format = "(c, a []%s, b []%s, %s, k, n int, accumulate bool)"
		signature := fmt.Sprintf(format, element, elementOfB, kind.strides)
		var functions []string
		for rows := 1; rows <= maxStripRows; rows++ {
			name := fmt.Sprint(kind.name, rows, suffix)
			functions = append(functions, g.function(name, signature, func() { kind.body(rows) }))
		}
		goType := fmt.Sprintf("%s[%s, %s]", kind.goType, element, elementOfB)
		fmt.Fprintf(&g.fields, "%s: [...]%s{%s},\n", kind.name, goType, strings.Join(functions, ", "))
	}
}

// bytesOfB is the memory that some vectors of B take.
func (g *generator) bytesOfB(vectors int) int {
	if g.loadHalves != nil {
		return vectors * g.lanes * halfBytes
	}
	return vectors * g.vectorBytes()
}

func (g *generator) strideOfB(name string) reg.Register {
	if g.loadHalves == nil {
		return g.stride(name)
	}
	r := g.integer(name)
	g.ADDQ(r, r)
	return r
}

func (g *generator) loadB(from operand.Mem, e extent) (v value) {
	if g.loadHalves == nil {
		return g.load(from, e)
	}
	for i := range e.vectors {
		v = append(v, g.loadHalves(from.Offset(g.bytesOfB(i)))...)
	}
	return v
}

func (g *generator) prefetchB(from operand.Mem, e extent) {
	eachLine(g.PREFETCHT0, from, g.bytesOfB(e.vectors))
}

// addProducts adds x·y to sums.
func (g *generator) addProducts(sums, x, y value) {
	if g.wholeNumbers {
		for i := range sums {
			g.into(sums[i:i+1], g.VPADDD, sums[i:i+1], g.apply(g.VPMULLD, value{x.vector(i)}, value{y.vector(i)}))
		}
		return
	}
	g.into(sums, g.byPrecision(g.VFMADD231PS, g.VFMADD231PD), x, y)
}

// addition is the instruction that adds the sums of a product.
func (g *generator) addition() instruction {
	if g.wholeNumbers {
		return g.VPADDD
	}
	return g.byPrecision(g.VADDPS, g.VADDPD)
}

// tileWidth is the width of a register tile, in vectors. Each column of vectors takes an accumulator for each row
// and a vector of B, and two more registers hold an element of A and a mask. So 6 rows are 4 vectors wide in the 32
// registers of AVX-512, and 2 in the 16 of AVX2. Up to stripRows rows share one width, as they read the same panels.
func (g *generator) tileWidth(rows int) int {
	width := (g.registers - 2) / (max(rows, stripRows) + 1)
	if g.wholeNumbers { // Their products take a register too.
		return max(width/2, 1)
	}
	return width
}

// newSums returns zeroed accumulators.
func (g *generator) newSums(rows, width int) []value {
	sums := make([]value, rows)
	for i := range sums {
		sums[i] = g.zeros(width)
	}
	return sums
}

// strip computes some rows of C, one tile of registers at a time: full tiles
// first, then a masked one of just as many vectors as are left.
func (g *generator) strip(rows int) {
	c, b, n := g.pointer("c"), g.pointer("b"), g.laneCount("n")
	width := g.tileWidth(rows)
	wholeTiles := func(vectors int) {
		g.whileAtLeast(n, vectors*g.lanes, vectors*g.lanes, func() {
			g.tile(c, b, rows, extent{vectors: vectors})
			g.advance(operand.U32(vectors*g.vectorBytes()), c)
			g.advance(operand.U32(g.bytesOfB(vectors)), b)
			g.advance(g.strideOfB("panelGap"), b)
		})
	}
	wholeTiles(width)
	if g.loadHalves != nil { // Such a B has no panels, and no partial vector.
		wholeTiles(1)
		return
	}
	done := g.label("done")
	g.TESTQ(n, n)
	g.JZ(done)
	for vectors := 1; vectors < width; vectors++ {
		wider := g.label("wider")
		g.CMPQ(n, operand.U32(g.lanes))
		g.JG(wider)
		g.tile(c, b, rows, extent{vectors: vectors, last: g.firstLanes(n)})
		g.JMP(done)
		g.placeLabel(wider)
		g.SUBQ(operand.U32(g.lanes), n)
	}
	g.tile(c, b, rows, extent{vectors: width, last: g.firstLanes(n)})
	g.placeLabel(done)
}

// tile computes one register tile of C, as the sum of the outer products of A's columns with B's rows.
func (g *generator) tile(c, b reg.Register, rows int, columns extent) {
	sums := g.newSums(rows, columns.vectors)
	g.eachRowOfC(c, rows, func(_ int, row operand.Mem) { g.prefetch(row, columns) })

	a, aCol := g.rowsAt(g.pointer("a"), g.stride("aRow"), rows), g.stride("aCol")
	b, bStride, ahead := g.clone(b), g.strideOfB("bStride"), g.strideOfB("ahead")
	var next reg.Register
	if g.prefetchesNext {
		next = g.integer("next")
	}
	g.repeat(g.integer("k"), func() {
		if g.prefetchesNext {
			g.PREFETCHT1(at(next))
			g.advance(g.address(g.Param("nextStep")), next)
		}
		rowOfB := g.loadB(at(b), columns)
		g.prefetchB(at(b).Idx(ahead, 1), columns)
		for i := range sums {
			g.addProducts(sums[i], g.broadcast(a.row(i)), rowOfB)
		}
		g.advance(aCol, a.pointers...)
		g.advance(bStride, b)
	})

	g.onlyIf("accumulate", func() {
		add := g.addition()
		g.eachRowOfC(c, rows, func(i int, row operand.Mem) { g.into(sums[i], add, sums[i], g.load(row, columns)) })
	})
	g.eachRowOfC(c, rows, func(i int, row operand.Mem) { g.store(row, columns, sums[i]) })
}

func (g *generator) eachRowOfC(c reg.Register, rows int, body func(i int, row operand.Mem)) {
	r := g.rowsAt(c, g.stride("cStride"), rows)
	for i := range rows {
		body(i, r.row(i))
	}
}
