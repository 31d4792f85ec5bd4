package tlua_test

import (
	"context"
	"encoding/json"
	"errors"
	"expvar"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tlua/tlua"
)

// release is a set-up whose script and weights both hold a version. Its function answers with the two.
func release(version int) func(*tlua.Runtime) error {
	const script = `local w = ... versions = tl.jit(function(x) return x * w, x * %d end)`
	return runs(fmt.Sprintf(script, version), vector(float32(version)))
}

func TestPoolReloadsUnderLoad(t *testing.T) {
	const clients, reloads = 5, 10
	pool, err := tlua.NewPool(poolSize, release(0), tlua.WithSandbox())
	must(t, err)
	var installed atomic.Int64
	answered, done := make(chan struct{}), make(chan struct{})
	var callers sync.WaitGroup
	for range clients {
		callers.Go(func() {
			for {
				least := float32(installed.Load())
				results, err := pool.Call(t.Context(), "versions", vector(1))
				if err != nil || floats(results[0])[0] != floats(results[1])[0] || floats(results[0])[0] < least {
					t.Errorf("after the reload to %v a call gave %v, %v", least, results, err)
				}
				select {
				case answered <- struct{}{}:
				case <-done:
					return
				default:
				}
			}
		})
	}
	for version := 1; version <= reloads; version++ {
		<-answered
		must(t, pool.Reload(t.Context(), release(version)))
		installed.Store(int64(version))
	}
	close(done)
	callers.Wait()
	must(t, pool.Close())
	if s := pool.Stats(); s.Reloads != reloads || s.Failures != 0 || s.Busy != 0 || s.MemoryBytes != 0 {
		t.Errorf("the pool ends with %+v", s)
	}
}

func TestPoolKeepsItsRuntimesIfAReloadFails(t *testing.T) {
	pool, err := tlua.NewPool(poolSize, release(1))
	must(t, err)
	var made []*tlua.Runtime
	failsLast := func(rt *tlua.Runtime) error {
		made = append(made, rt)
		if len(made) == poolSize {
			return errors.New("no weights")
		}
		return release(2)(rt)
	}
	wantError(t, pool.Reload(t.Context(), failsLast), "no weights")
	for _, rt := range made {
		wantError(t, rt.Set("x", 1), "closed")
	}
	wantError(t, pool.Reload(t.Context(), runs("if")), "script.lua:1")
	wantError(t, pool.Reload(t.Context(), func(*tlua.Runtime) error { panic("in setup") }), "panic: in setup")
	ctx, cancel := context.WithCancel(t.Context())
	wantError(t, pool.Reload(ctx, func(*tlua.Runtime) error { cancel(); return nil }), "canceled")
	must(t, pool.Reload(t.Context(), nil)) // It repeats the first set-up, and none that failed.
	for range poolSize {
		if got := ask(t, pool, "versions", vector(1)); got != "{1} {1}" {
			t.Errorf("a call gives %s", got)
		}
	}

	closes := func(*tlua.Runtime) error { return pool.Close() }
	if err := pool.Reload(t.Context(), closes); !errors.Is(err, tlua.ErrClosed) || pool.Stats().FailedReloads != 5 {
		t.Errorf("closing in a reload gives %v and %+v", err, pool.Stats())
	}
}

func TestPoolCallEndsOnItsOldRuntime(t *testing.T) {
	pool := poolOfOne(t, "function version() return 1 end")
	var old *tlua.Runtime
	must(t, pool.Do(t.Context(), func(rt *tlua.Runtime) error {
		old = rt
		reloadAndAsk := func() string {
			must(t, pool.Reload(t.Context(), runs("function version() return 2 end")))
			return ask(t, pool, "version")
		}
		wantRun(t, rt, "return version()", 1.0)
		return runs("assert((...)() == '1')", reloadAndAsk)(rt)
	}))
	wantError(t, old.Set("x", 1), "closed")
	if got := ask(t, pool, "version"); got != "2" {
		t.Errorf("the next call gives %s", got)
	}
}

// queueing is a context that ends when a call waits on it, after a look at the pool.
type queueing struct {
	context.Context
	look func()
}

func (q queueing) Done() <-chan struct{} {
	q.look()
	return q.Context.Done()
}

func TestPoolStats(t *testing.T) {
	const weightBytes = 1 << 20
	pool := poolOfOne(t, fmt.Sprintf("w = tl.zeros({ %d }, 'u8') f = tl.jit(tl.neg)", weightBytes))
	ask(t, pool, "f", vector(1))
	ask(t, pool, "f", vector(2))
	ask(t, pool, "f", vector(1, 2))
	_, _ = pool.Call(t.Context(), "error")
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	_, _ = pool.Call(expired, "f", vector(1))
	must(t, pool.Do(t.Context(), func(*tlua.Runtime) error {
		ctx, leave := context.WithCancel(t.Context())
		_, _ = pool.Call(queueing{ctx, func() {
			if s := pool.Stats(); s.Busy != 1 || s.Waiting != 1 {
				t.Errorf("with one call running and one in the queue, got %+v", s)
			}
			leave()
		}}, "f")
		return nil
	}))
	must(t, pool.Reload(t.Context(), nil))

	var got tlua.Stats
	must(t, json.Unmarshal([]byte(expvar.Func(func() any { return pool.Stats() }).String()), &got))
	want := tlua.Stats{
		Runtimes: 1, Calls: 7, Cancellations: 1, Timeouts: 1, Failures: 1, Abandoned: 1, Traces: 2, Reloads: 1,
		MemoryBytes: weightBytes, WaitSeconds: got.WaitSeconds, BusySeconds: got.BusySeconds,
	}
	if got != want {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}

	var text strings.Builder
	must(t, got.WritePrometheus(&text, "model"))
	for _, want := range []string{
		"# TYPE model_calls_total counter\nmodel_calls_total 7\n",
		"# TYPE model_memory_bytes gauge\nmodel_memory_bytes 1048576\n",
	} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("the text lacks %q:\n%s", want, &text)
		}
	}
	wantError(t, got.WritePrometheus(&text, "my model"), "letters, digits and underscores")
}
