package devicetest

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tlua/tlua/runtime/tensor"
)

// poison fills memory that must not be read. It is a huge number in every dtype but Bool.
const poison = 0x7b

// env is a [device.Env] that reports any misuse.
type env struct {
	t       *testing.T
	ctx     context.Context
	threads int
	// onNew is called before each allocation.
	onNew func()

	lock sync.Mutex
	live map[*tensor.Tensor]bool
}

func newEnv(t *testing.T, ctx context.Context, threads int) *env {
	return &env{t: t, ctx: ctx, threads: threads, onNew: func() {}, live: map[*tensor.Tensor]bool{}}
}

func (e *env) New(t tensor.Type) *tensor.Tensor {
	e.onNew()
	x := tensor.New(t)
	fillWithPoison(x)
	e.lock.Lock()
	defer e.lock.Unlock()
	e.live[x] = true
	return x
}

func (e *env) Free(x *tensor.Tensor) {
	e.lock.Lock()
	defer e.lock.Unlock()
	if !e.live[x] {
		e.t.Errorf("freed a tensor %v that is not from New, or is free already", x.Type())
		return
	}
	delete(e.live, x)
	fillWithPoison(x)
}

func fillWithPoison(x *tensor.Tensor) {
	data := tensor.Data[byte](x)
	for done := copy(data, []byte{poison}); done < len(data); done *= 2 {
		copy(data[done:], data[:done])
	}
}

func (e *env) Count() int { return e.threads }

// For starts with the last task, since tasks may run in any order.
func (e *env) For(n int, task func(i int)) {
	var started atomic.Int64
	var threads sync.WaitGroup
	for range min(n, e.threads) {
		threads.Go(func() {
			for e.ctx.Err() == nil {
				i := n - int(started.Add(1))
				if i < 0 {
					return
				}
				task(i)
			}
		})
	}
	threads.Wait()
}

// sameMemory reports whether each tensor is a view of the whole of the other.
func sameMemory(x, y *tensor.Tensor) bool {
	a, b := tensor.Data[byte](x), tensor.Data[byte](y)
	return len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
}
