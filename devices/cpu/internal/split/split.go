// Package split cuts a loop into tasks, as many as its cost deserves.
package split

import (
	"github.com/tlua/tlua/internal/workers"
	"github.com/tlua/tlua/runtime/partition"
	"github.com/tlua/tlua/runtime/tensor"
)

// The costs of one element, in units of about 30 picoseconds.
const (
	Vector    = 1   // one SIMD operation on data in the cache
	Memory    = 4   // reading or writing it
	Scalar    = 16  // one operation in a Go loop
	Reference = 256 // a reference kernel
)

const (
	minTask = 1 << 18 // less than this is not worth another thread
	maxTask = 1 << 25 // about a millisecond, which keeps cancellation prompt
	// tasksPerThread lets the other threads take over from one that is held up.
	tasksPerThread = 8
)

// Small reports whether a loop of this cost runs as one task.
func Small(cost float64) bool { return cost < 2*minTask }

// Tasks returns how many tasks a loop of this cost deserves.
func Tasks(t workers.Threads, cost float64) int {
	worthwhile := min(cost/minTask, float64(tasksPerThread*t.Count()))
	required := cost / maxTask
	return int(max(1, worthwhile, required))
}

// Ranges covers [0, count) with at most the given number of tasks.
func Ranges(t workers.Threads, count, tasks int, task func(lo, hi int)) {
	if tasks <= 1 || count <= 1 {
		task(0, count)
		return
	}
	// The last piece takes the whole remainder, which this target keeps below the size of a piece.
	pieceSize := (count + tasks - 1) / tasks
	shape, target := tensor.Shape{count}, count/pieceSize
	pieces := must(partition.NewIterator(shape, nil, must(partition.Assign(shape, nil, target))))
	t.For(pieces.Count(), func(i int) {
		span := must(pieces.Get(i))[0]
		task(span.Start, span.Start+span.Size)
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
