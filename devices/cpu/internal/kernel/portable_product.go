package kernel

const portablePanelWidth = 64

// integerProducts, of 64 bits, serve every level.
var integerProducts = portableProducts[int64, int64]()

// portableProducts returns micro-kernels in plain Go. Their dot products accumulate in the type Sum.
func portableProducts[T, Sum Element]() products[T] {
	p := products[T]{panelWidth: portablePanelWidth}
	for i := range MaxStripRows {
		p.strips[i], p.dots[i] = stripPortable[T](i+1), dotsPortable[T, Sum](i+1)
	}
	return p
}

func stripPortable[T Element](rows int) stripFunc[T, T] {
	return func(c, a, b []T, cStride, aRow, aCol, bStride, panelGap, _, k, n int, accumulate bool) {
		for j, panel := 0, 0; j < n; j, panel = j+portablePanelWidth, panel+portablePanelWidth+panelGap {
			for i := range rows {
				var buffer [portablePanelWidth]T
				sums := buffer[:min(len(buffer), n-j)]
				addRowMultiples(sums, a[i*aRow:], aCol, b[panel:], bStride, k)
				for col, sum := range sums {
					update(&c[i*cStride+j+col], sum, accumulate)
				}
			}
		}
	}
}

// addRowMultiples adds a[p] times row p of b to sums for p < k, four rows at a
// time to save loads and stores of sums.
func addRowMultiples[T Element](sums, a []T, aStride int, b []T, bStride, k int) {
	row := func(p int) (T, []T) { return a[p*aStride], b[p*bStride:][:len(sums)] }
	p := 0
	for ; p+4 <= k; p += 4 {
		a0, b0 := row(p)
		a1, b1 := row(p + 1)
		a2, b2 := row(p + 2)
		a3, b3 := row(p + 3)
		for j := range sums {
			sums[j] += a0*b0[j] + a1*b1[j] + a2*b2[j] + a3*b3[j]
		}
	}
	for ; p < k; p++ {
		a0, b0 := row(p)
		for j := range sums {
			sums[j] += a0 * b0[j]
		}
	}
}

func dotsPortable[T, Sum Element](rows int) dotsFunc[T, T] {
	return func(c, a, b []T, cRow, cCol, aStride, bStride, k, n int, accumulate bool) {
		for j := range n {
			for i := range rows {
				x, y := a[i*aStride:][:k], b[j*bStride:][:k]
				var sum Sum
				for p := range x {
					sum += Sum(x[p] * y[p])
				}
				update(&c[i*cRow+j*cCol], T(sum), accumulate)
			}
		}
	}
}

func update[T Element](c *T, sum T, accumulate bool) {
	if accumulate {
		sum += *c
	}
	*c = sum
}
