package workers

import (
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// spinTime is about what it costs to park a thread and wake it again, so
// spinning for that long at most doubles the cost of waiting.
const spinTime = 100 * time.Microsecond

// The fields of Pool.state, from the lowest bit up.
const (
	helperMask = open - 1 // how many helpers have joined the loop and not left
	open       = 1 << 24  // helpers may still join
	nextLoop   = 1 << 25  // the remaining bits count loops, so this is one more
)

// A Pool is a Threads backed by goroutines that outlive each loop. It is safe
// for concurrent use, but runs one loop at a time: any other runs inline.
type Pool struct {
	owner   sync.Mutex // held for the length of a loop
	started bool
	exited  sync.WaitGroup

	task     func(i int)
	shares   []share // one per thread; the first is the caller's
	panicked atomic.Pointer[any]

	state  atomic.Uint64
	closed atomic.Bool
}

// A share is a run of tasks that one thread starts on, and others help with
// when they have finished their own. Successive loops over the same data thus
// tend to find it in the right core's cache.
type share struct {
	next atomic.Int64
	end  int64
	waiter
	_ [64]byte // keeps the shares on separate cache lines
}

// New returns a pool of n threads, counting the caller of For.
func New(n int) *Pool {
	p := &Pool{shares: make([]share, max(n, 1))}
	for i := range p.shares {
		p.shares[i].wakeup = make(chan struct{}, 1)
	}
	return p
}

// Count implements Threads.
func (p *Pool) Count() int { return len(p.shares) }

// For implements Threads. If a task panics, the tasks that have not started
// are skipped and For panics with the same value.
func (p *Pool) For(n int, task func(i int)) {
	if n < 2 || p.Count() == 1 || p.closed.Load() || !p.owner.TryLock() {
		Serial.For(n, task)
		return
	}
	defer p.owner.Unlock()
	p.start()
	p.publish(n, task)
	defer p.finish()
	p.work(0)
}

// Close waits for the running loop and stops the pool's goroutines. Later
// loops run inline. A task must not call it.
func (p *Pool) Close() {
	p.owner.Lock()
	defer p.owner.Unlock()
	p.closed.Store(true)
	for i := range p.shares {
		p.shares[i].wake()
	}
	p.exited.Wait()
}

func (p *Pool) start() {
	if p.started || p.closed.Load() {
		return
	}
	p.started = true
	for thread := 1; thread < p.Count(); thread++ {
		p.exited.Go(func() { p.help(thread) })
	}
}

// publish opens a loop to the helpers.
func (p *Pool) publish(n int, task func(i int)) {
	p.task = task
	threads := min(n, p.Count())
	for i := range p.shares {
		p.shares[i].next.Store(int64(i) * int64(n) / int64(threads))
		p.shares[i].end = int64(min(i+1, threads)) * int64(n) / int64(threads)
	}
	p.state.Add(nextLoop | open)
	for i := 1; i < threads; i++ {
		p.shares[i].wake()
	}
}

// finish waits for the helpers that joined the loop, and for no others.
func (p *Pool) finish() {
	p.state.And(^uint64(open))
	p.shares[0].wait(func() bool { return p.state.Load()&helperMask == 0 })
	p.task = nil
	if value := p.panicked.Swap(nil); value != nil {
		panic(*value)
	}
}

// help is the life of one helper goroutine: it joins each loop that is still open, and otherwise waits for the next.
func (p *Pool) help(thread int) {
	debug.SetPanicOnFault(true) // A task may read a mapped file that has lost its pages. The caller gets the panic.
	var lastJoined uint64
	for !p.closed.Load() {
		state := p.state.Load()
		loop := state / nextLoop
		mayJoin := state&open != 0 && loop != lastJoined
		if !mayJoin {
			p.shares[thread].wait(func() bool { return p.state.Load()/nextLoop != loop || p.closed.Load() })
			continue
		}
		if p.state.CompareAndSwap(state, state+1) {
			lastJoined = loop
			p.work(thread)
			p.leave()
		}
	}
}

// leave takes a helper off the count. The last to leave a loop that has closed wakes its caller.
func (p *Pool) leave() {
	const minusOne = ^uint64(0)
	if p.state.Add(minusOne)&(open|helperMask) == 0 {
		p.shares[0].wake()
	}
}

// work runs the tasks of a thread's own share, and then steals from the others until none is left.
func (p *Pool) work(thread int) {
	defer func() {
		if value := recover(); value != nil {
			p.panicked.CompareAndSwap(nil, new(value))
		}
	}()
	for offset := range p.shares {
		s := &p.shares[(thread+offset)%len(p.shares)]
		for s.next.Load() < s.end && p.panicked.Load() == nil {
			if i := s.next.Add(1) - 1; i < s.end {
				p.task(int(i))
			}
		}
	}
}

// A waiter lets one goroutine wait for a condition that others bring about.
type waiter struct {
	parked atomic.Bool
	wakeup chan struct{}
}

// wait returns when ready reports true. It spins first, then parks.
func (w *waiter) wait(ready func() bool) {
	for start := time.Now(); time.Since(start) < spinTime; runtime.Gosched() {
		for range 4096 {
			if ready() {
				return
			}
		}
	}
	w.parked.Store(true)
	for !ready() {
		<-w.wakeup
	}
	w.parked.Store(false)
}

// wake makes a parked waiter test its condition again.
func (w *waiter) wake() {
	if w.parked.Load() {
		select {
		case w.wakeup <- struct{}{}:
		default:
		}
	}
}
