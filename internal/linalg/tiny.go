package linalg

// A batch of tiny matrices, such as rotations or Jacobians, would spend its time on calls and on branches that cannot
// be predicted. These are the same steps as in lu.go, as flat loops on contiguous matrices.

// tinySide is the longest side of such a matrix.
const tinySide = 6

func (a Matrix) isTiny() bool { return a.Rows <= tinySide && a.Cols <= tinySide && a.Stride == a.Cols }

func factorTiny(a []float64, pivots []int) bool {
	n := len(pivots)
	for k := range n {
		pivot, most := k, magnitudeBits(a[k*n+k])
		for i := k + 1; i < n; i++ {
			if size := magnitudeBits(a[i*n+k]); size > most {
				pivot, most = i, size
			}
		}
		if most == 0 {
			return false
		}
		pivots[k] = pivot
		top := a[k*n:][:n]
		exchange(top, a[pivot*n:])
		for i := k + 1; i < n; i++ {
			row := a[i*n:][:n]
			multiplier := row[k] / top[k]
			row[k] = multiplier
			for j := k + 1; j < len(row); j++ {
				row[j] -= multiplier * top[j]
			}
		}
	}
	return true
}

// solveTiny overwrites b, which has some columns, with the solution.
func solveTiny(factors []float64, pivots []int, b []float64, columns int) {
	n := len(pivots)
	for k, pivot := range pivots {
		exchange(b[k*columns:][:columns], b[pivot*columns:])
	}
	for i := 1; i < n; i++ {
		for j := range columns {
			rest := b[i*columns+j]
			for k, multiplier := range factors[i*n:][:i] {
				rest -= multiplier * b[k*columns+j]
			}
			b[i*columns+j] = rest
		}
	}
	for i := n - 1; i >= 0; i-- {
		row := factors[i*n:][:n]
		for j := range columns {
			rest := b[i*columns+j]
			for k := i + 1; k < len(row); k++ {
				rest -= row[k] * b[k*columns+j]
			}
			b[i*columns+j] = rest / row[i]
		}
	}
}
