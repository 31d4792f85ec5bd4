// Package kerneltest helps to test code that is built on the kernels.
package kerneltest

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/workers"
)

// Poison is a NaN that no arithmetic gives. It marks memory that a kernel must
// either leave alone or overwrite without reading.
var Poison = math.Float32frombits(0x7fdead00)

// A Case is a test at one level, with a seeded source of inputs.
type Case struct {
	*testing.T
	*rand.Rand
}

// Seeded returns a case at the level in use.
func Seeded(t *testing.T) Case { return Case{t, rand.New(rand.NewPCG(1, 2))} }

// EachLevel runs test at every level that the processor has.
func EachLevel(t *testing.T, test func(c Case)) {
	for _, name := range kernel.Levels() {
		t.Run(name, func(t *testing.T) {
			defer kernel.Use(name)()
			test(Seeded(t))
		})
	}
}

// Poisoned returns n elements of Poison at a random alignment. The test fails
// if the memory around them has changed by its end.
func (c Case) Poisoned(n int) []float32 {
	const guard = 64
	start := guard + c.IntN(16)
	all := slices.Repeat([]float32{Poison}, start+n+guard)
	c.Cleanup(func() {
		if slices.ContainsFunc(slices.Concat(all[:start], all[start+n:]), Written) {
			c.Errorf("wrote outside a buffer of %d elements", n)
		}
	})
	return all[start : start+n : start+n]
}

// Written reports whether v is something other than Poison.
func Written(v float32) bool { return math.Float32bits(v) != math.Float32bits(Poison) }

// Normal returns n guarded elements from the standard normal distribution.
func (c Case) Normal(n int) []float32 {
	x := c.Poisoned(n)
	for i := range x {
		x[i] = float32(c.NormFloat64())
	}
	return x
}

// Pick returns one of the choices.
func (c Case) Pick(choices ...int) int { return choices[c.IntN(len(choices))] }

// Near fails unless each element of got is within tolerance·(1 + |want|) of
// want, or is the same infinity, or both are NaN.
func (c Case) Near(what any, got []float32, want []float64, tolerance float64) {
	c.Helper()
	if len(got) != len(want) {
		c.Fatalf("%+v: got %d elements, want %d", what, len(got), len(want))
	}
	for i, w := range want {
		g := float64(got[i])
		near := !math.IsInf(w, 0) && math.Abs(g-w) <= tolerance*(1+math.Abs(w))
		bothNaN := math.IsNaN(g) && math.IsNaN(w) && Written(got[i])
		if !near && !bothNaN && g != w {
			c.Fatalf("%+v: element %d is %v, want %v", what, i, g, w)
		}
	}
}

// Same fails unless got and want have the same bits, or NaNs in the same places.
func (c Case) Same(what any, got, want []float32) {
	c.Helper()
	if len(got) != len(want) {
		c.Fatalf("%+v: got %d elements, want %d", what, len(got), len(want))
	}
	for i, w := range want {
		bothNaN := math.IsNaN(float64(got[i])) && math.IsNaN(float64(w)) && Written(got[i]) == Written(w)
		if !bothNaN && math.Float32bits(got[i]) != math.Float32bits(w) {
			c.Fatalf("%+v: element %d is %v, want %v", what, i, got[i], w)
		}
	}
}

// OnAnyThreads calls compute with different threads, fails unless it always
// returns the same bits, and returns those.
func (c Case) OnAnyThreads(what any, compute func(t workers.Threads) []float32) []float32 {
	c.Helper()
	want := compute(workers.Serial)
	pool := workers.New(c.Pick(2, 3, 4, 7, 32))
	defer pool.Close()
	c.Same(what, compute(pool), want)
	return want
}

// Float64s widens x.
func Float64s(x []float32) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}

// Random returns n normal elements for a benchmark.
func Random(n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		x[i] = float32(rand.NormFloat64())
	}
	return x
}

// Measure benchmarks run on all processors, and reports the billions of units
// a second that its fastest call reached, which other load disturbs least.
func Measure(b *testing.B, units int, metric string, run func(t workers.Threads)) {
	pool := workers.New(runtime.GOMAXPROCS(0))
	defer pool.Close()
	b.ReportAllocs()
	fastest := time.Duration(math.MaxInt64)
	for b.Loop() {
		start := time.Now()
		run(pool)
		fastest = min(fastest, time.Since(start))
	}
	b.ReportMetric(float64(units)/float64(fastest.Nanoseconds()), metric)
}
