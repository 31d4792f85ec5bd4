package gemm

import "github.com/tlua/tlua/devices/cpu/internal/kernel"

// A product is c = a·b, or with accumulate c += a·b, for an m×k a and a k×n b.
type product[T kernel.Element] struct {
	c, a, b    Matrix[T]
	m, k, n    int
	accumulate bool
}

// plain returns p as the kernels take it. Of a narrow operand it has only the strides.
func (p *product[T]) plain() kernel.ProductOf[T] {
	return kernel.ProductOf[T]{
		C: p.c.plain(), A: p.a.plain(), B: p.b.plain(),
		M: p.m, K: p.k, N: p.n,
		Accumulate: p.accumulate,
	}
}

// transposed returns the same product as cᵀ = bᵀ·aᵀ.
func (p *product[T]) transposed() product[T] {
	return product[T]{p.c.transposed(), p.b.transposed(), p.a.transposed(), p.n, p.k, p.m, p.accumulate}
}

// tile returns the part of p that gives up to rows×cols elements from c(i, j) on.
func (p *product[T]) tile(i, j, rows, cols int) product[T] {
	rows, cols = min(rows, p.m-i), min(cols, p.n-j)
	return product[T]{p.c.from(i, j), p.a.from(i, 0), p.b.from(0, j), rows, p.k, cols, p.accumulate}
}

// terms returns the part of p that adds up to depth terms from term l on.
func (p *product[T]) terms(l, depth int) product[T] {
	return product[T]{p.c, p.a.from(0, l), p.b.from(l, 0), p.m, min(depth, p.k-l), p.n, p.accumulate || l > 0}
}
