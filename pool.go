package tlua

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"

	"github.com/tlua/tlua/runtime/tensor"
)

// Pool is some runtimes that were set up alike, for calls in parallel. It is safe for concurrent use.
type Pool struct {
	runtimes []*Runtime
	idle     chan *Runtime
	closed   chan struct{}
	close    func() error
}

// NewPool makes size runtimes and calls setup, which may be nil, on each in turn. The runtimes keep
// their own globals, so what one call leaves behind the next may not find.
//
// During setup they all draw the same random numbers, so random weights make one model. Afterwards each draws its own,
// which differ from run to run unless setup has called tl.random.seed or, for math.random, math.randomseed.
func NewPool(size int, setup func(rt *Runtime) error, options ...Option) (*Pool, error) {
	if size < 1 {
		return nil, fmt.Errorf("a pool needs at least 1 runtime, got %d", size)
	}
	p := &Pool{idle: make(chan *Runtime, size), closed: make(chan struct{})}
	p.close = sync.OnceValue(p.drain)
	threadsEach := max(runtime.GOMAXPROCS(0)/size, 1)
	options = append([]Option{WithThreads(threadsEach)}, options...)
	tensorStreams, luaStreams := streams{}, streams{}
	for range size {
		rt, err := p.add(setup, options)
		if err == nil {
			err = rt.use(context.Background(), func() error { return rt.separateStreams(tensorStreams, luaStreams) })
		}
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	return p, nil
}

func (p *Pool) add(setup func(rt *Runtime) error, options []Option) (*Runtime, error) {
	rt, err := New(options...)
	if err != nil {
		return nil, err
	}
	p.runtimes = append(p.runtimes, rt)
	p.idle <- rt
	if setup == nil {
		return rt, nil
	}
	return rt, guarded(func() error { return setup(rt) })
}

// streams counts, for one of the two generators, the runtimes that setup has left in each state.
type streams map[uint64]uint64

// newSeed returns the seed of one more runtime that is in a state. It reports false if the runtime can go on as it is,
// because its seed was chosen and no other has come to the same state.
func (s streams) newSeed(state uint64, seeded bool) (seed int64, needed bool) {
	if !seeded {
		return rand.Int64(), true
	}
	earlier := s[state]
	s[state]++
	return int64(rand.NewPCG(state, earlier).Uint64()), earlier > 0
}

func (rt *Runtime) separateStreams(tensorStreams, luaStreams streams) error {
	if seed, needed := luaStreams.newSeed(rt.vm.Random().Peek()); needed {
		rt.vm.Random().Seed(seed)
	}
	c := rt.module.Client()
	state, err := c.RandomState()
	if err != nil {
		return err
	}
	if seed, needed := tensorStreams.newSeed(tensor.Data[uint64](state)[0], c.Seeded()); needed {
		return c.Seed(seed)
	}
	return nil
}

// Call is [Runtime.Call] on a runtime that is idle. It waits for one until the context ends.
func (p *Pool) Call(ctx context.Context, name string, args ...any) (results []any, err error) {
	err = p.Do(ctx, func(rt *Runtime) (err error) {
		results, err = rt.Call(ctx, name, args...)
		return err
	})
	return results, err
}

// Do gives f an idle runtime to itself, which it must not keep. It must close neither that nor the
// pool. A Go function that a script of the pool has called gets the runtime of that script.
func (p *Pool) Do(ctx context.Context, f func(rt *Runtime) error) error {
	if ctx == nil {
		return errNoContext
	}
	rt := p.lentTo(ctx)
	if rt == nil {
		select {
		case rt = <-p.idle:
			defer func() { p.idle <- rt }()
		case <-p.closed:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return guarded(func() error { return f(rt) })
}

func (p *Pool) lentTo(ctx context.Context) *Runtime {
	caller := sync.OnceValue(goroutine)
	if i := slices.IndexFunc(p.runtimes, func(rt *Runtime) bool { return rt.lock.isLent(ctx, caller) }); i >= 0 {
		return p.runtimes[i]
	}
	return nil
}

// Close waits for the calls in progress, and closes every runtime. Calls that still wait get [ErrClosed].
func (p *Pool) Close() error {
	if p.lentTo(context.Background()) != nil {
		return errCloseFromInside
	}
	return p.close()
}

func (p *Pool) drain() (err error) {
	close(p.closed)
	for range p.runtimes {
		err = errors.Join(err, (<-p.idle).Close())
	}
	return err
}
