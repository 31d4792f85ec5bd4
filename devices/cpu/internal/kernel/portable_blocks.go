package kernel

func softmaxStepPortable(peak, total, rescale, scores []float32, stride, rows int) {
	for j, before := range peak {
		for i := range rows {
			peak[j] = max(peak[j], scores[i*stride+j])
		}
		shift := pick(peak[j] == negativeInfinity, 0, peak[j])
		var sum float32
		for i := range rows {
			scores[i*stride+j] = exp32(scores[i*stride+j] - shift)
			sum += scores[i*stride+j]
		}
		rescale[j] = exp32(before - shift)
		total[j] = total[j]*rescale[j] + sum
	}
}

func softmaxGradPortable(lse, delta, scores, grads []float32, stride, rows int, scale float32) {
	for i := range rows {
		scores, grads := scores[i*stride:], grads[i*stride:]
		for j := range lse {
			scores[j] = exp32(scores[j] - lse[j])
			grads[j] = scores[j] * (grads[j] - delta[j]) * scale
		}
	}
}

func scaleColumnsPortable(factors, block []float32, stride, rows int) {
	for i := range rows {
		for j, factor := range factors {
			block[i*stride+j] *= factor
		}
	}
}

func transposePortable(dst []float32, dstStride int, src []float32, srcStride, rows, cols int) {
	for i := range rows {
		for j, v := range src[i*srcStride:][:cols] {
			dst[j*dstStride+i] = v
		}
	}
}

func copyRowsPortable(dst []float32, dstStride int, src []float32, srcStride, rows, cols int) {
	for i := range rows {
		copy(dst[i*dstStride:][:cols], src[i*srcStride:])
	}
}

func byRowCount[F any](kernel func(rows int) F) (table [MaxStripRows]F) {
	for i := range table {
		table[i] = kernel(i + 1)
	}
	return table
}

func stripPortable(rows int) stripFunc {
	return func(c, a, b []float32, cStride, aRow, aCol, bStride, panelGap, _, k, n int, accumulate bool) {
		for j, panel := 0, 0; j < n; j, panel = j+portablePanelWidth, panel+portablePanelWidth+panelGap {
			for i := range rows {
				var buffer [portablePanelWidth]float32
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
func addRowMultiples(sums, a []float32, aStride int, b []float32, bStride, k int) {
	row := func(p int) (float32, []float32) { return a[p*aStride], b[p*bStride:][:len(sums)] }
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

func dotsPortable(rows int) dotsFunc {
	return func(c, a, b []float32, cRow, cCol, aStride, bStride, k, n int, accumulate bool) {
		for j := range n {
			for i := range rows {
				x, y := a[i*aStride:][:k], b[j*bStride:][:k]
				update(&c[i*cRow+j*cCol], sumOf(k, func(p int) float32 { return x[p] * y[p] }), accumulate)
			}
		}
	}
}

func update(c *float32, sum float32, accumulate bool) {
	if accumulate {
		sum += *c
	}
	*c = sum
}
