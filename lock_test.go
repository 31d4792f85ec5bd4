package tlua_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/tlua/tlua"
)

func TestCallsRunOneAtATime(t *testing.T) {
	rt := open(t)
	must(t, rt.Set("pause", func() { time.Sleep(10 * time.Microsecond) }))
	run(t, rt, "count = 0 function add() local before = count pause() count = before + 1 end")
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for range 20 {
				if _, err := rt.Call(t.Context(), "add"); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
	wantRun(t, rt, "return count", 160.0)
}

func TestWaitingEndsWithTheContext(t *testing.T) {
	rt := open(t)
	must(t, rt.Set("stranger", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		waited := make(chan error)
		go func() {
			_, err := rt.Call(ctx, "print")
			waited <- err
		}()
		return <-waited
	}))
	if err := failure(t, rt, "stranger()"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got error %v", err)
	}
}

func TestFunctionsMayUseTheirRuntime(t *testing.T) {
	rt := open(t, tlua.WithLimits(tlua.Limits{Steps: 1e6}))
	var kept context.Context
	must(t, rt.Set("go", map[string]any{
		"call":  func(name string, n int) ([]any, error) { return rt.Call(context.Background(), name, n) },
		"set":   rt.Set,
		"close": rt.Close,
		"spread": func(ctx context.Context) {
			var callers sync.WaitGroup
			for range 4 {
				callers.Go(func() {
					if _, err := rt.Run(ctx, "inner.lua", "total = total + down(2)"); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			kept = context.WithoutCancel(ctx)
		},
	}))
	run(t, rt, `function down(n) return n == 0 and 0 or 1 + go.call('down', n - 1)[1] end
		function spin() while true do end end`)
	wantRun(t, rt, "go.set('total', 0) coroutine.wrap(go.spread)() return down(5), total", 5.0, 8.0)
	if results, err := rt.Call(kept, "down", 1); err != nil || results[0] != 1.0 {
		t.Errorf("a context that outlived its function gave %v and error %v", results, err)
	}
	wantError(t, failure(t, rt, "down(-1)"), "nested more than 200 deep")
	wantError(t, failure(t, rt, "go.close()"), "cannot be closed by a function that it is running")
	if err := failure(t, rt, "pcall(go.call, 'spin', 0) return 'escaped'"); !errors.Is(err, tlua.ErrLimit) {
		t.Errorf("an inner call had steps of its own: %v", err)
	}
}
