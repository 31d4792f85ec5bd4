package limit

import (
	"context"
	"iter"
	"unsafe"
)

// Guard holds a kernel to the limits of its call: it stops the kernel when the context ends, and asks for its
// working memory before that is allocated. It stops by panicking, so that a comparison inside a sort can stop too,
// and [Run] turns that panic into an error.
//
// A Guard is for one goroutine. A nil one never stops anything.
type Guard struct {
	ctx    context.Context
	memory Memory
	// unchecked is the work since the context was last looked at.
	unchecked int
	reserved  int
}

// Memory is a budget for working memory. It is safe for concurrent use.
type Memory interface {
	// Reserve takes bytes from the budget, or says why there is no room.
	Reserve(bytes int) error
	// Release gives reserved bytes back.
	Release(bytes int)
}

const (
	// workBetweenChecks is at most a millisecond of the slowest kernel.
	workBetweenChecks = 1 << 14
	// ChunkSize is how many elements a kernel widens at a time. As float64s they fit the first cache.
	ChunkSize = 1 << 10
	// negligibleBytes of working memory are not worth asking for.
	negligibleBytes = 64 << 10
)

// stopped is the panic by which a Guard ends its kernel.
type stopped struct{ error }

// Run calls a kernel with a guard, and returns the kernel's error or the reason that it was stopped.
// Memory may be nil, for no limit.
func Run(ctx context.Context, memory Memory, kernel func(*Guard) error) (err error) {
	guard := &Guard{ctx: ctx, memory: memory}
	defer func() {
		guard.Release()
		switch failure := recover().(type) {
		case nil:
		case stopped:
			err = failure.error
		default:
			panic(failure)
		}
	}()
	return kernel(guard)
}

// Work counts operations on elements, and stops the kernel if its context has ended.
func (g *Guard) Work(operations int) {
	if g == nil {
		return
	}
	g.unchecked += operations
	if g.unchecked >= workBetweenChecks {
		g.check()
	}
}

// Context returns that of the call, for a kernel that watches it itself.
func (g *Guard) Context() context.Context {
	if g == nil {
		return context.Background()
	}
	return g.ctx
}

// Poll stops the kernel if its context has ended.
func (g *Guard) Poll() {
	if g != nil {
		g.check()
	}
}

func (g *Guard) check() {
	g.unchecked = 0
	g.Check(g.ctx.Err())
}

// Chunks cuts n elements into runs of at most [ChunkSize], and counts each as work. It yields the start and the
// length of each: 2500 gives (0, 1024), (1024, 1024) and (2048, 452).
func (g *Guard) Chunks(n int) iter.Seq2[int, int] {
	return func(yield func(start, length int) bool) {
		for start := 0; start < n; start += ChunkSize {
			length := min(ChunkSize, n-start)
			g.Work(length)
			if !yield(start, length) {
				return
			}
		}
	}
}

// Make returns n zeros of working memory, or stops the kernel if there is no room for them.
func Make[T any](g *Guard, n int) []T {
	var element T
	g.Reserve(n * int(unsafe.Sizeof(element)))
	return make([]T, n)
}

// Reserve asks for working memory that the kernel allocates itself, and stops the kernel if there is no room for it.
func (g *Guard) Reserve(bytes int) {
	if g != nil && g.memory != nil && bytes > negligibleBytes {
		g.Check(g.memory.Reserve(bytes))
		g.reserved += bytes
	}
}

// Check stops the kernel with an error, unless that is nil.
func (g *Guard) Check(err error) {
	if err != nil {
		panic(stopped{err})
	}
}

// Release says that nothing from [Make] is in use any more. [Run] calls it when the kernel ends.
func (g *Guard) Release() {
	if g != nil && g.reserved > 0 {
		g.memory.Release(g.reserved)
		g.reserved = 0
	}
}
