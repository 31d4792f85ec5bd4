package tlua_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tlua/tlua"
)

const poolSize = 3

func newPoolOf(t *testing.T, source string, options ...tlua.Option) *tlua.Pool {
	number := 0
	pool, err := tlua.NewPool(poolSize, func(rt *tlua.Runtime) error {
		number++
		_, err := rt.Run(t.Context(), "setup.lua", source, number)
		return err
	}, options...)
	must(t, err)
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

// askEach returns what an expression is in each runtime. Idle ones take calls in turn.
func askEach(t *testing.T, pool *tlua.Pool, expression string) (answers []string) {
	for range poolSize {
		err := pool.Do(t.Context(), func(rt *tlua.Runtime) error {
			results, err := rt.Run(t.Context(), "ask.lua", "return "+expression)
			answers = append(answers, fmt.Sprint(results...))
			return err
		})
		must(t, err)
	}
	return answers
}

func distinct(answers []string) int {
	return len(slices.Compact(slices.Sorted(slices.Values(answers))))
}

func TestPoolCallsRunSideBySide(t *testing.T) {
	const size = 3
	var pool *tlua.Pool
	var arrived, callers sync.WaitGroup
	var printed strings.Builder
	arrived.Add(size)
	meet := func(ctx context.Context) error {
		arrived.Done()
		arrived.Wait()
		_, err := pool.Call(ctx, "print", "met") // No runtime is idle now.
		return err
	}
	pool, err := tlua.NewPool(size, func(rt *tlua.Runtime) error {
		_, err := rt.Run(t.Context(), "test.lua", "local meet = ... function f() meet() end", meet)
		return err
	}, tlua.WithStdout(&printed))
	must(t, err)
	for range size {
		callers.Go(func() {
			if _, err := pool.Call(t.Context(), "f"); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	must(t, errors.Join(pool.Close(), pool.Close()))
	_, err = pool.Call(t.Context(), "print")
	if !errors.Is(err, tlua.ErrClosed) || printed.String() != "met\nmet\nmet\n" {
		t.Errorf("printed %q, and then got error %v", &printed, err)
	}
}

func TestPoolErrors(t *testing.T) {
	_, err := tlua.NewPool(0, nil)
	wantError(t, err, "at least 1")
	_, err = tlua.NewPool(2, func(*tlua.Runtime) error { return errors.New("no model") })
	wantError(t, err, "no model")
	pool, err := tlua.NewPool(1, nil)
	must(t, err)
	wantError(t, pool.Do(t.Context(), func(*tlua.Runtime) error { panic("in Do") }), "panic: in Do")
	ctx, cancel := context.WithCancel(t.Context())
	err = pool.Do(ctx, func(*tlua.Runtime) error {
		cancel()
		return pool.Do(ctx, nil)
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("waiting for a busy pool gave %v", err)
	}
	must(t, pool.Close())
}

func TestAPoolsRuntimesShareTheirWeightsAndNotTheirDraws(t *testing.T) {
	for seed, draw := range map[string]string{
		"tl.random.seed": "tl.random.normal { 4 }", "math.randomseed": "math.random()",
	} {
		t.Run(seed, func(t *testing.T) {
			draws := func(setup string) []string {
				pool := newPoolOf(t, setup+" weights = "+draw)
				if weights := askEach(t, pool, "weights"); distinct(weights) != 1 {
					t.Errorf("after %q the weights are %v", setup, weights)
				}
				return askEach(t, pool, draw)
			}
			unseeded := slices.Concat(draws(""), draws(""))
			if distinct(unseeded) != 2*poolSize {
				t.Errorf("two pools draw %v", unseeded)
			}
			first, again, other := draws(seed+"(0)"), draws(seed+"(0)"), draws(seed+"(1)")
			if !slices.Equal(first, again) || distinct(slices.Concat(first, other)) != 2*poolSize {
				t.Errorf("seed 0 gives %v and then %v, and seed 1 gives %v", first, again, other)
			}

			ownSeeds := newPoolOf(t, "number = ... "+seed+"(number)")
			got := askEach(t, ownSeeds, draw)
			want := askEach(t, ownSeeds, fmt.Sprintf("(function() %s(number) return %s end)()", seed, draw))
			if !slices.Equal(got, want) {
				t.Errorf("with a seed for each runtime they draw %v, want %v", got, want)
			}
		})
	}
}

// slowCalls each take far longer than their deadline.
const slowCalls = `
local x, matrix = tl.random.normal { 3e6 }, tl.random.normal { 700, 700 }
local mesh = tl.mesh("x=1024")
local rows = tl.zeros({ 1024, 1024, 2 }, "u8"):shard(mesh:spec("x,-,-"))
function sort() while true do x:sort(0) end end
function svd() while true do tl.linalg.svd(matrix) end end
function all_to_all() while true do rows:shard(mesh:spec("-,x,-")) end end`

func liveBytes() int64 {
	runtime.GC()
	runtime.GC() // Recycled buffers go at the second.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAPoolUnderDeadlinesStaysFlat(t *testing.T) {
	pool := newPoolOf(t, slowCalls, tlua.WithSandbox(), tlua.WithMemoryLimit(256<<20), tlua.WithThreads(1))
	round := func() {
		var clients sync.WaitGroup
		for _, name := range []string{"sort", "svd", "all_to_all"} {
			clients.Go(func() {
				for range 4 {
					ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
					if _, err := pool.Call(ctx, name); !errors.Is(err, context.DeadlineExceeded) {
						t.Errorf("%s ended in %v", name, err)
					}
					cancel()
				}
			})
		}
		clients.Wait()
	}
	round()
	bytes, goroutines := liveBytes(), runtime.NumGoroutine()
	for i := range 5 {
		round()
		const lessThanOneSort = 12 << 20
		if grown := liveBytes() - bytes; grown > lessThanOneSort {
			t.Fatalf("after round %d the heap has grown by %d MiB", i, grown>>20)
		}
		const stillExiting = 3 // The clients, or the timers of their deadlines.
		if now := runtime.NumGoroutine(); now > goroutines+stillExiting {
			t.Fatalf("after round %d there are %d goroutines, from %d", i, now, goroutines)
		}
	}
}
