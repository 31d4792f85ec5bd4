// Package gemm64 multiplies matrices of float64s or int64s on several threads, in plain Go. Each
// element's terms are added in order, so results are the same for any number of threads.
package gemm64

import (
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/workers"
)

// A block of C has this many rows and columns, and takes this many terms at a time. Its rows of A
// and B then stay in the L2 cache.
const (
	side  = 64
	depth = 512
)

// Batch sets each of count m×n matrices in c to a·bᵀ, for the m×k matrices in a and the n×k
// matrices in b. All are row-major, and none is empty.
func Batch[T int64 | float64](t workers.Threads, c, a, b []T, count, m, k, n int) {
	down, across := (m+side-1)/side, (n+side-1)/side
	cost := split.Memory * float64(count*m*n) * float64(k)
	split.Ranges(t, count*down*across, split.Tasks(t, cost), func(lo, hi int) {
		for block := lo; block < hi; block++ {
			matrix, i, j := block/(down*across), block/across%down*side, block%across*side
			multiply(c[(matrix*m+i)*n+j:], a[(matrix*m+i)*k:], b[(matrix*n+j)*k:], min(side, m-i), min(side, n-j), k, n)
		}
	})
}

// multiply computes a block, two rows by three columns at a time. At an edge it repeats the last
// row or column.
func multiply[T int64 | float64](c, a, b []T, rows, cols, k, n int) {
	for i := range rows {
		clear(c[i*n:][:cols])
	}
	for l := 0; l < k; l += depth {
		terms := min(depth, k-l)
		for i0 := 0; i0 < rows; i0 += 2 {
			i1 := min(i0+1, rows-1)
			c0, c1 := c[i0*n:], c[i1*n:]
			for j0 := 0; j0 < cols; j0 += 3 {
				j1, j2 := min(j0+1, cols-1), min(j0+2, cols-1)
				sums := [6]T{c0[j0], c0[j1], c0[j2], c1[j0], c1[j1], c1[j2]}
				addProducts(&sums, a[i0*k+l:][:terms], a[i1*k+l:], b[j0*k+l:], b[j1*k+l:], b[j2*k+l:])
				c0[j0], c0[j1], c0[j2], c1[j0], c1[j1], c1[j2] = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
			}
		}
	}
}

func addProducts[T int64 | float64](sums *[6]T, a0, a1, b0, b1, b2 []T) {
	a1, b0, b1, b2 = a1[:len(a0)], b0[:len(a0)], b1[:len(a0)], b2[:len(a0)]
	s0, s1, s2, s3, s4, s5 := sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
	for l, x := range a0 {
		s0, s1, s2 = s0+x*b0[l], s1+x*b1[l], s2+x*b2[l]
		s3, s4, s5 = s3+a1[l]*b0[l], s4+a1[l]*b1[l], s5+a1[l]*b2[l]
	}
	*sums = [6]T{s0, s1, s2, s3, s4, s5}
}
