package kernel

// A Block is three rows of A and four of B, which are as long as the first of A,
// and the dot product of each pair.
type Block[T int64 | float64] struct {
	A    [3][]T
	B    [4][]T
	dots [12]T
}

// Dot returns the product of A[i] and B[j].
func (p *Block[T]) Dot(i, j int) T { return p.dots[j*len(p.A)+i] }

// DotsFloat64 computes the dot products of p.
func DotsFloat64(p *Block[float64]) { p.compute(active.dots64) }

// DotsInt64 computes the dot products of p, in Go at every level.
func DotsInt64(p *Block[int64]) { p.compute(dots64Portable[int64]) }

func (p *Block[T]) compute(dots func(dots, a0, a1, a2, b0, b1, b2, b3 []T)) {
	a := p.A[0]
	dots(p.dots[:], a, like(a, p.A[1]), like(a, p.A[2]), like(a, p.B[0]), like(a, p.B[1]), like(a, p.B[2]), like(a, p.B[3]))
}

func dots64Portable[T int64 | float64](dots, a0, a1, a2, b0, b1, b2, b3 []T) {
	a1, a2 = a1[:len(a0)], a2[:len(a0)]
	for j, b := range [...][]T{b0, b1, b2, b3} {
		var s0, s1, s2 T
		for l, y := range b[:len(a0)] {
			s0, s1, s2 = s0+a0[l]*y, s1+a1[l]*y, s2+a2[l]*y
		}
		dots[3*j], dots[3*j+1], dots[3*j+2] = s0, s1, s2
	}
}
