package workers

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func newPool(tb testing.TB, threads int) *Pool {
	p := New(threads)
	tb.Cleanup(p.Close)
	return p
}

func checkEachTaskRunsOnce(t *testing.T, threads Threads, n int) {
	t.Helper()
	runs := make([]int, n)
	threads.For(n, func(i int) { runs[i]++ })
	for i, count := range runs {
		if count != 1 {
			t.Errorf("task %d of %d ran %d times", i, n, count)
		}
	}
}

func TestEachTaskRunsOnce(t *testing.T) {
	for _, threads := range []Threads{Serial, newPool(t, 0), newPool(t, 2), newPool(t, 7)} {
		for n := range 100 {
			checkEachTaskRunsOnce(t, threads, n)
		}
	}
}

func TestParkedThreadsAreWoken(t *testing.T) {
	p := newPool(t, 3)
	for range 5 {
		var arrived sync.WaitGroup
		arrived.Add(3)
		p.For(3, func(i int) {
			arrived.Done()
			arrived.Wait() // Returns only if all three threads take part.
			time.Sleep(time.Duration(i) * 10 * spinTime)
		})
		time.Sleep(10 * spinTime)
	}
	checkEachTaskRunsOnce(t, p, 10)
}

func TestNestedAndConcurrentLoops(t *testing.T) {
	p := newPool(t, 4)
	var total atomic.Int64
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 100 {
				p.For(5, func(int) { p.For(3, func(int) { total.Add(1) }) })
			}
		})
	}
	callers.Wait()
	if got, want := total.Load(), int64(4*100*5*3); got != want {
		t.Errorf("ran %d tasks, want %d", got, want)
	}
}

func TestPanicReachesTheCaller(t *testing.T) {
	p := newPool(t, 3)
	for bad := range 30 {
		func() {
			defer func() {
				if got := recover(); got != bad {
					t.Errorf("recovered %v, want %d", got, bad)
				}
			}()
			p.For(30, func(i int) {
				runtime.Gosched()
				if i == bad {
					panic(i)
				}
			})
		}()
		checkEachTaskRunsOnce(t, p, 30)
	}
}

func TestHelpersLiveFromFirstLoopToClose(t *testing.T) {
	helpers := func() int {
		stacks := make([]byte, 1<<20)
		return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "(*Pool).help(")
	}
	p := New(4)
	if got := helpers(); got != 0 {
		t.Errorf("%d helpers before the first loop", got)
	}
	checkEachTaskRunsOnce(t, p, 10)
	for helpers() != 3 {
		runtime.Gosched()
	}
	p.Close()
	p.Close()
	checkEachTaskRunsOnce(t, p, 10)
	if got := helpers(); got != 0 {
		t.Errorf("%d helpers after Close", got)
	}
}

func BenchmarkFor(b *testing.B) {
	p := newPool(b, runtime.GOMAXPROCS(0))
	b.ReportAllocs()
	for b.Loop() {
		p.For(p.Count(), func(int) {})
	}
}
