package tlua

import (
	"context"
	"runtime"
	"strings"
	"sync/atomic"
)

// lock gives a Lua state to one caller at a time, and is re-entrant.
//
// A script may call a host's function that calls the runtime again, perhaps on other goroutines. Those calls must not
// wait for the script, which is waiting for them. So while such a function runs, the holder lends the lock: it opens
// a new level, for which only that function's calls compete. Everyone else waits at the level where they are.
type lock struct {
	outermost level
	innermost atomic.Pointer[level]
}

// level is a mutex that one caller at a time holds.
type level struct {
	// held is full while a caller holds the level.
	held chan struct{}
	// holder names that caller's goroutine, once it has lent the lock.
	holder string

	// The rest is zero at the outermost level.
	parent *level
	lender string
	// ended is closed when the loan is over.
	ended chan struct{}
}

func newLock() *lock {
	l := &lock{outermost: level{held: make(chan struct{}, 1)}}
	l.innermost.Store(&l.outermost)
	return l
}

// acquire waits for the lock, until the context ends.
func (l *lock) acquire(ctx context.Context) (*level, error) {
	for {
		own := l.levelOf(ctx, goroutine)
		select {
		case own.held <- struct{}{}:
			return own, nil
		default: // The wait below costs more, even when it need not wait.
		}
		select {
		case own.held <- struct{}{}:
			return own, nil
		case <-own.ended: // The caller now belongs to an outer level.
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (own *level) release() {
	own.holder = ""
	<-own.held
}

// levelOf returns the innermost level that was lent to the caller: to its goroutine, or with its context.
// Finding the goroutine is slow, so it is asked for only while the lock is lent.
func (l *lock) levelOf(ctx context.Context, goroutine func() string) *level {
	candidate := l.innermost.Load()
	if candidate.parent == nil {
		return candidate
	}
	inContext, caller := ctx.Value(l), goroutine()
	for candidate.parent != nil && candidate != inContext && candidate.lender != caller {
		candidate = candidate.parent
	}
	return candidate
}

// isLent reports whether the caller works for a host's function that the runtime has called.
func (l *lock) isLent(ctx context.Context, goroutine func() string) bool {
	return l.levelOf(ctx, goroutine).parent != nil
}

// lend is called by whoever holds the lock. takeBack waits for any call that the loan has let in.
func (l *lock) lend(ctx context.Context) (lent context.Context, takeBack func()) {
	outer := l.innermost.Load()
	if outer.holder == "" {
		outer.holder = goroutine()
	}
	inner := &level{held: make(chan struct{}, 1), parent: outer, lender: outer.holder, ended: make(chan struct{})}
	l.innermost.Store(inner)
	return context.WithValue(ctx, l, inner), func() {
		inner.held <- struct{}{}
		l.innermost.Store(outer)
		close(inner.ended)
	}
}

// goroutine returns the number of the calling goroutine. Nothing else can tell a function that calls
// back without its context, as Set and Close must, from another caller, who has to wait.
func goroutine() string {
	header := make([]byte, 32) // "goroutine 18 [running]:"
	number, _, _ := strings.Cut(string(header[:runtime.Stack(header, false)]), " [")
	return number
}
