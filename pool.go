package tlua

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Pool is some runtimes that were set up alike, for calls in parallel. It is safe for concurrent use.
//
// Each call finds its runtime as the set-up left it, whatever earlier calls did, unless the pool has [WithKeptState].
type Pool struct {
	size    int
	options []Option
	// turns holds a token for each call in progress. Other calls queue to add theirs.
	turns chan struct{}
	// reloading is full while a reload is in progress, which then has setup to itself.
	reloading chan struct{}
	setup     func(rt *Runtime) error
	closed    chan struct{}
	close     func() error
	// open lists the current members, and those from before a reload that are still in a call.
	// It is replaced under the mutex, and may be read without.
	open atomic.Pointer[[]*member]

	mutex sync.Mutex
	// idle has only current members, the longest idle first. Whoever has a turn finds one.
	idle  []*member
	stats Stats
}

// NewPool makes size runtimes and calls setup, which may be nil, on each in turn.
//
// During setup they all draw the same random numbers, so random weights make one model. Afterwards each call draws its
// own, which differ from run to run unless setup has called tl.random.seed or, for math.random, math.randomseed.
func NewPool(size int, setup func(rt *Runtime) error, options ...Option) (*Pool, error) {
	if size < 1 {
		return nil, fmt.Errorf("a pool needs at least 1 runtime, got %d", size)
	}
	threadsEach := max(runtime.GOMAXPROCS(0)/size, 1)
	p := &Pool{
		size:      size,
		options:   append([]Option{WithThreads(threadsEach)}, options...),
		turns:     make(chan struct{}, size),
		reloading: make(chan struct{}, 1),
		closed:    make(chan struct{}),
	}
	p.close = sync.OnceValue(p.drain)
	p.open.Store(new([]*member))
	if err := p.load(context.Background(), setup); err != nil {
		return nil, err
	}
	return p, nil
}

// Reload sets up new runtimes beside the old ones, which go on taking calls, and then puts all of them in their place
// at once. A call in progress ends on its old runtime. If a set-up fails or the context ends, the old ones stay.
//
// A nil setup repeats the last that succeeded. Reloads go one at a time.
func (p *Pool) Reload(ctx context.Context, setup func(rt *Runtime) error) error {
	if ctx == nil {
		return errNoContext
	}
	err := p.wait(ctx, p.reloading)
	if err == nil {
		defer func() { <-p.reloading }()
		if setup == nil {
			setup = p.setup
		}
		err = p.load(ctx, setup)
	}
	p.count(func(s *Stats) { s.addReload(err) })
	return err
}

func (p *Pool) load(ctx context.Context, setup func(rt *Runtime) error) error {
	members, err := newMembers(ctx, p.size, setup, p.options)
	if err != nil {
		return err
	}
	unused, err := p.install(members)
	if err == nil {
		p.setup = setup
	}
	return errors.Join(err, closeAll(unused))
}

// install makes some members the current ones, and returns those that nobody will use again.
func (p *Pool) install(members []*member) (unused []*member, err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	select {
	case <-p.closed:
		return members, ErrClosed
	default:
	}
	for _, m := range *p.open.Load() {
		m.isReplaced = true
	}
	unused, p.idle = p.idle, members
	p.open.Store(new(slices.Concat(*p.open.Load(), members)))
	p.forget(unused...)
	return unused, nil
}

// forget takes members that are about to be closed off the list. The caller holds the mutex.
func (p *Pool) forget(members ...*member) {
	for _, m := range members {
		p.stats.Traces += m.client.Traces()
	}
	isForgotten := func(m *member) bool { return slices.Contains(members, m) }
	p.open.Store(new(slices.DeleteFunc(slices.Clone(*p.open.Load()), isForgotten)))
}

// Call is [Runtime.Call] on a runtime that is idle. It waits for one until the context ends.
func (p *Pool) Call(ctx context.Context, name string, args ...any) (results []any, err error) {
	err = p.Do(ctx, func(rt *Runtime) (err error) {
		results, err = rt.Call(ctx, name, args...)
		return err
	})
	return results, err
}

// Do gives f an idle runtime to itself, which it must not keep. All that f does with it counts as one call. It must
// close neither that nor the pool. A Go function that a script of the pool has called gets the runtime of that script.
func (p *Pool) Do(ctx context.Context, f func(rt *Runtime) error) error {
	if ctx == nil {
		return errNoContext
	}
	lender := p.lentTo(ctx)
	if lender != nil {
		return guarded(func() error { return f(lender.Runtime) })
	}
	m, err := p.take(ctx)
	if err != nil {
		return err
	}
	started := time.Now()
	defer func() { p.giveBack(m, started, err) }()
	err = guarded(func() error { return f(m.Runtime) })
	return err
}

// take waits for a turn, and returns the member that has been idle longest.
func (p *Pool) take(ctx context.Context) (*member, error) {
	select {
	case p.turns <- struct{}{}:
	default:
		if err := p.queue(ctx); err != nil {
			return nil, err
		}
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	m := p.idle[0]
	p.idle = slices.Delete(p.idle, 0, 1)
	p.stats.Busy++
	return m, nil
}

func (p *Pool) queue(ctx context.Context) error {
	started := time.Now()
	p.count(func(s *Stats) { s.Waiting++ })
	err := p.wait(ctx, p.turns)
	p.count(func(s *Stats) {
		s.Waiting--
		s.WaitSeconds += time.Since(started).Seconds()
		if err != nil {
			s.Abandoned++
			s.addCall(err)
		}
	})
	return err
}

// wait adds a token to a semaphore.
func (p *Pool) wait(ctx context.Context, semaphore chan<- struct{}) error {
	select {
	case semaphore <- struct{}{}:
		return nil
	case <-p.closed:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// giveBack ends a call, which had some outcome.
func (p *Pool) giveBack(m *member, started time.Time, outcome error) {
	m.reset()
	p.mutex.Lock()
	p.stats.Busy--
	p.stats.BusySeconds += time.Since(started).Seconds()
	p.stats.addCall(outcome)
	isReplaced := m.isReplaced
	if isReplaced {
		p.forget(m)
	} else {
		p.idle = append(p.idle, m)
	}
	p.mutex.Unlock()
	if isReplaced {
		_ = m.Close() // It is no concern of the call.
	}
	<-p.turns
}

func (p *Pool) lentTo(ctx context.Context) *member {
	caller := sync.OnceValue(goroutine)
	for _, m := range *p.open.Load() {
		if m.lock.isLent(ctx, caller) {
			return m
		}
	}
	return nil
}

// Close waits for the calls in progress, and closes every runtime. Calls that still wait, and a reload in progress,
// get [ErrClosed].
func (p *Pool) Close() error {
	if p.lentTo(context.Background()) != nil {
		return errCloseFromInside
	}
	return p.close()
}

func (p *Pool) drain() error {
	close(p.closed)
	for range p.size {
		p.turns <- struct{}{}
	}
	p.mutex.Lock()
	members := p.idle
	p.idle = nil
	p.forget(members...)
	p.mutex.Unlock()
	return closeAll(members)
}
