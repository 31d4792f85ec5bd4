// Package workers runs the iterations of a loop on several threads.
package workers

// Threads runs independent tasks, possibly at the same time. Tasks must not
// wait for each other: they may run in any order, on a single goroutine, or,
// once the work has been cancelled, not at all.
type Threads interface {
	// Count is the most tasks that run at once.
	Count() int
	// For calls task(i) for every i in [0, n) and waits for the calls.
	For(n int, task func(i int))
}

// Serial runs tasks in order on the calling goroutine.
var Serial Threads = serial{}

type serial struct{}

func (serial) Count() int { return 1 }

func (serial) For(n int, task func(i int)) {
	for i := range n {
		task(i)
	}
}
