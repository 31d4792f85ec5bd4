package indexed

import (
	"sync/atomic"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/workers"
)

// AllBelow reports whether each index is from 0 up to but not including size.
func AllBelow(t workers.Threads, indices []int32, size int) bool {
	if len(indices) == 1 {
		return uint(indices[0]) < uint(size)
	}
	cost := split.Memory * float64(len(indices))
	if split.Small(cost) {
		return kernel.MaxOfWords(indices) < uint32(size)
	}
	return everyRange(t, len(indices), cost, func(lo, hi int) bool {
		return kernel.MaxOfWords(indices[lo:hi]) < uint32(size)
	})
}

// Resolve sets resolved to the indices as they count from 0, and reports whether all are in range. With fromEnd, -1
// is the last. Size fits in an int32.
func Resolve[T int32 | int64](t workers.Threads, resolved []int32, indices []T, size int, fromEnd bool) bool {
	var wrap int64
	if fromEnd {
		wrap = int64(size)
	}
	return everyRange(t, len(resolved), split.Scalar*float64(len(resolved)), func(lo, hi int) bool {
		resolved := resolved[lo:hi]
		for i, given := range indices[lo:hi] {
			isNegative := int64(given) >> 63 // A mask, since a branch on it may be unpredictable.
			index := int64(given) + wrap&isNegative
			if uint64(index) >= uint64(size) {
				return false
			}
			resolved[i] = int32(index)
		}
		return true
	})
}

func everyRange(t workers.Threads, count int, cost float64, holds func(lo, hi int) bool) bool {
	var failed atomic.Bool
	split.Ranges(t, count, split.Tasks(t, cost), func(lo, hi int) {
		if !holds(lo, hi) {
			failed.Store(true)
		}
	})
	return !failed.Load()
}
