package tlua

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
)

// turns gives a Lua state to one caller at a time. While a host's function runs, its caller lends the
// state on, so that calls made for that function need not wait for a call that is waiting for them.
type turns struct {
	outermost turn
	innermost atomic.Pointer[turn]
}

// turn is one level of lending.
type turn struct {
	// taken is full while a caller at this level has the state.
	taken chan struct{}
	// holder names that caller's goroutine, once it has lent the state.
	holder string

	// The rest is zero at the outermost level.
	parent *turn
	lender string
	ended  chan struct{}
}

func (t *turns) init() {
	t.outermost.taken = make(chan struct{}, 1)
	t.innermost.Store(&t.outermost)
}

// take waits for the state, until the context ends.
func (t *turns) take(ctx context.Context) (*turn, error) {
	for {
		level := t.levelOf(ctx, goroutine)
		select {
		case level.taken <- struct{}{}:
			return level, nil
		default: // The wait below costs more, even when it need not wait.
		}
		select {
		case level.taken <- struct{}{}:
			return level, nil
		case <-level.ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (level *turn) release() {
	level.holder = ""
	<-level.taken
}

// levelOf returns the innermost level that was lent to the caller: to its goroutine, or with its context.
func (t *turns) levelOf(ctx context.Context, goroutine func() string) *turn {
	level := t.innermost.Load()
	if level.parent == nil {
		return level
	}
	carried, caller := ctx.Value(t), goroutine()
	for level.parent != nil && level != carried && level.lender != caller {
		level = level.parent
	}
	return level
}

func (t *turns) isLent(ctx context.Context, goroutine func() string) bool {
	return t.levelOf(ctx, goroutine).parent != nil
}

// lend is called by whoever has the state. takeBack waits for any call that the loan has let in.
func (t *turns) lend(ctx context.Context) (lent context.Context, takeBack func()) {
	held := t.innermost.Load()
	if held.holder == "" {
		held.holder = goroutine()
	}
	level := &turn{taken: make(chan struct{}, 1), parent: held, lender: held.holder, ended: make(chan struct{})}
	t.innermost.Store(level)
	return context.WithValue(ctx, t, level), func() {
		level.taken <- struct{}{}
		t.innermost.Store(held)
		close(level.ended)
	}
}

// goroutine returns the number of the calling goroutine. Nothing else can tell a function that calls
// back without its context, as Set and Close must, from a stranger who has to wait.
func goroutine() string {
	header := make([]byte, 32) // "goroutine 18 [running]:"
	number, _, _ := strings.Cut(string(header[:runtime.Stack(header, false)]), " [")
	return number
}
