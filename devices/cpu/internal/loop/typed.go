package loop

import (
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// typedCost is about that of a typed kernel, whose lanes are often twice as wide as a float32.
const typedCost = 4 * split.Vector

// bestRoutine returns the fastest routine for a scalar function, and its cost for one element.
func bestRoutine(name op.Pointwise, from, to tensor.DType) (routine, float64) {
	run := routines[from][name]
	switch {
	case run == nil:
		return vectorised(string(name), from, to, reference(name, from, to), split.Reference)
	case from == tensor.F32:
		return run, split.Vector
	default:
		return vectorised(string(name), from, to, run, split.Scalar)
	}
}

// vectorised returns the typed kernel of an op and its cost, or else the portable twin that it is given.
func vectorised(name string, from, to tensor.DType, twin routine, twinCost float64) (routine, float64) {
	k := kernel.FindTyped(name, from.String())
	switch {
	case k == nil:
		return twin, twinCost
	case !k.Partial:
		return total(k), typedCost
	case to == tensor.F32:
		return completed[float32](k, twin, replaceNaNs), split.Scalar
	case to == tensor.F64:
		return completed[float64](k, twin, replaceNaNs), split.Scalar
	default:
		return completed[uint64](k, twin, func(results, exact []uint64) { copy(results, exact) }), split.Scalar
	}
}

// total is the routine of a kernel that declines nothing.
func total(k *kernel.Typed) routine {
	return func(n int, dst, x, y, z tile) { k.Run(n, dst, x, y, z) }
}

// completed is the routine of a partial kernel. If that declines an element, the twin computes the tile too, and
// repair takes what is needed from there. Dst may be an argument, so it is written last.
func completed[T float32 | float64 | uint64](k *kernel.Typed, twin routine, repair func(results, exact []T)) routine {
	return func(n int, dst, x, y, z tile) {
		memory, results := scratch.Of[T](n)
		defer memory.Release()
		if k.Run(n, tile(&results[0]), x, y, z) {
			twin(n, dst, x, y, z)
			repair(results, unsafe.Slice((*T)(dst), n))
		}
		copy(unsafe.Slice((*T)(dst), n), results)
	}
}

// replaceNaNs leaves the other results alone, so that they do not depend on their neighbours.
func replaceNaNs[T float32 | float64](results, exact []T) {
	for i, v := range results {
		if v != v {
			results[i] = exact[i]
		}
	}
}

// reference runs the op's own kernel on each tile.
func reference(o graph.Primitive, from, to tensor.DType) routine {
	return func(n int, dst, x, y, _ tile) {
		args := []*tensor.Tensor{asTensor(from, x, n), asTensor(from, y, n)} // A unary op has y = x.
		if err := o.Eval(nil, []*tensor.Tensor{asTensor(to, dst, n)}, args); err != nil {
			panic(err) // These ops are defined on every input.
		}
	}
}
