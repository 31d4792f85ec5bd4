package strided

import (
	"slices"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/runtime/tensor"
)

// Copy copies a box of the given shape between tensors of one element size. A collective may make millions of tiny
// copies, so it allocates nothing.
func Copy(guard *limit.Guard, dst *tensor.Tensor, to View, src *tensor.Tensor, from View, shape []int) {
	if slices.Contains(shape, 0) {
		return
	}
	// This is [Coalesce], on the stack.
	var onStack [8]loop
	loops := append(onStack[:0], loop{count: 1})
	for axis, size := range shape {
		inner, outer := loop{size, to.Strides[axis], from.Strides[axis]}, &loops[len(loops)-1]
		continues := outer.dstStep == size*inner.dstStep && outer.srcStep == size*inner.srcStep
		switch {
		case size == 1:
		case continues || outer.count == 1:
			*outer = loop{outer.count * size, inner.dstStep, inner.srcStep}
		default:
			loops = append(loops, inner)
		}
	}
	switch dst.DType().Size() {
	case 1:
		copyLoops(guard, tensor.Data[uint8](dst), to.Offset, tensor.Data[uint8](src), from.Offset, loops)
	case 2:
		copyLoops(guard, tensor.Data[uint16](dst), to.Offset, tensor.Data[uint16](src), from.Offset, loops)
	case 4:
		copyLoops(guard, tensor.Data[uint32](dst), to.Offset, tensor.Data[uint32](src), from.Offset, loops)
	default:
		copyLoops(guard, tensor.Data[uint64](dst), to.Offset, tensor.Data[uint64](src), from.Offset, loops)
	}
}

// loop is one axis of a copy, or several that continue each other on both sides.
type loop struct{ count, dstStep, srcStep int }

func copyLoops[T any](guard *limit.Guard, dst []T, to int, src []T, from int, loops []loop) {
	switch l := loops[0]; {
	case len(loops) > 1:
		for i := range l.count {
			copyLoops(guard, dst, to+i*l.dstStep, src, from+i*l.srcStep, loops[1:])
		}
	case l.dstStep == 1 && l.srcStep == 1:
		copyRun(guard, dst[to:to+l.count], src[from:from+l.count])
	default:
		for start, length := range guard.Chunks(l.count) {
			for i := start; i < start+length; i++ {
				dst[to+i*l.dstStep] = src[from+i*l.srcStep]
			}
		}
	}
}

// CopyAll copies a whole tensor into one of as many bytes.
func CopyAll(guard *limit.Guard, dst, src *tensor.Tensor) {
	copyRun(guard, tensor.Data[byte](dst), tensor.Data[byte](src))
}

// Fill sets every element of dst to the one element of scalar.
func Fill(guard *limit.Guard, dst, scalar *tensor.Tensor) {
	data := tensor.Data[byte](dst)
	for done := copy(data, tensor.Data[byte](scalar)); done < len(data); done *= 2 {
		copyRun(guard, data[done:], data[:done])
	}
}

// Clear sets every element of dst to zero.
func Clear(guard *limit.Guard, dst *tensor.Tensor) {
	for chunk := range slices.Chunk(tensor.Data[byte](dst), longRun) {
		guard.Work(len(chunk))
		clear(chunk)
	}
}

// longRun is as many elements as are copied between two reports to a guard.
const longRun = 1 << 20

func copyRun[T any](guard *limit.Guard, dst, src []T) {
	length := min(len(dst), len(src))
	for start := 0; start < length; start += longRun {
		end := min(start+longRun, length)
		guard.Work(copy(dst[start:end], src[start:end]))
	}
}
