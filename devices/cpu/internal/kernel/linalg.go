package kernel

import (
	"unsafe"

	"github.com/tlua/tlua/internal/linalg"
)

// Linalg returns the vector kernels of the level in use, and the portable ones where it has none.
func Linalg() *linalg.Kernels {
	kernels := linalg.Portable()
	kernels.Transpose = Transpose[float64]
	if widen := FindTyped("to_f64", "f32"); widen != nil {
		kernels.Widen = conversion[float64, float32](widen)
	}
	if narrow := FindTyped("to_f32", "f64"); narrow != nil {
		kernels.Narrow = conversion[float32, float64](narrow)
	}
	if active.dotsF64 != nil {
		kernels.Dots = active.dotsF64
	}
	if active.addRowsF64 != nil {
		kernels.AddRows = active.addRowsF64
	}
	if active.divideF64 != nil {
		kernels.Divide = active.divideF64
	}
	if active.eliminateF64 != nil {
		kernels.Eliminate = active.eliminateF64
	}
	if active.rotateF64 != nil {
		kernels.Rotate = active.rotateF64
	}
	return kernels
}

func conversion[To, From Element](k *Typed) func(dst []To, src []From) {
	return func(dst []To, src []From) {
		k.Run(len(dst), unsafe.Pointer(&dst[0]), unsafe.Pointer(&sameLen(dst, src)[0]), nil, nil)
	}
}

// Negate changes the sign of each element of x, which is not empty.
func Negate[T Element](x []T) {
	if _, isF64 := any(x[0]).(float64); isF64 {
		if neg := FindTyped("neg", "f64"); neg != nil {
			neg.Run(len(x), unsafe.Pointer(&x[0]), unsafe.Pointer(&x[0]), nil, nil)
			return
		}
	}
	for i := range x {
		x[i] = -x[i]
	}
}
