package kernel

// These kernels keep totals of float32s in float64, where 2²⁴ + 1 is still exact. They give the same bits at every
// level, so the portable twin takes the columns that are left after the whole vectors.

type runningFunc = func(totals []float64, dst, x []float32, stride, rows int)

// inWholeVectors rounds a number of float32s down to whole vectors.
func inWholeVectors(n int) int { return n &^ (active.lanes - 1) }

// AddWidened adds x to the totals.
func AddWidened(totals []float64, x []float32) {
	x = sameLen(totals, x)
	whole := inWholeVectors(len(totals))
	active.addWidened(totals[:whole], x)
	addWidenedPortable(totals[whole:], x[whole:])
}

// DrainTotals rounds the totals to float32, adds them to dst, and sets them to zero.
func DrainTotals(totals []float64, dst []float32) {
	dst = sameLen(totals, dst)
	whole := inWholeVectors(len(totals))
	active.drainTotals(totals[:whole], dst)
	drainTotalsPortable(totals[whole:], dst[whole:])
}

// RunningSums adds each row of x in turn to the totals, and stores them in that row of dst. Row i starts at
// first + i·stride, and the stride may be negative. There is at least one row and one total. Dst may be x.
func RunningSums(totals []float64, dst, x []float32, first, stride, rows int) {
	whole := runWholeVectors(active.runningSums, totals, dst, x, first, stride, rows)
	for i := 0; i < rows && whole < len(totals); i++ {
		at := first + i*stride + whole
		for j := range totals[whole:] {
			totals[whole+j] += float64(x[at+j])
			dst[at+j] = float32(totals[whole+j])
		}
	}
}

// RunningProducts is [RunningSums] for products.
func RunningProducts(totals []float64, dst, x []float32, first, stride, rows int) {
	whole := runWholeVectors(active.runningProducts, totals, dst, x, first, stride, rows)
	for i := 0; i < rows && whole < len(totals); i++ {
		at := first + i*stride + whole
		for j := range totals[whole:] {
			totals[whole+j] *= float64(x[at+j])
			dst[at+j] = float32(totals[whole+j])
		}
	}
}

// runWholeVectors returns how many columns the kernel has taken. That is none at a level that lacks it.
func runWholeVectors(run runningFunc, totals []float64, dst, x []float32, first, stride, rows int) int {
	for _, start := range [...]int{first, first + (rows-1)*stride} {
		_, _ = sameLen(totals, dst[start:]), sameLen(totals, x[start:])
	}
	if run == nil {
		return 0
	}
	whole := inWholeVectors(len(totals))
	run(totals[:whole], dst[first:], x[first:], stride, rows)
	return whole
}

func addWidenedPortable(totals []float64, x []float32) {
	for i := range totals {
		totals[i] += float64(x[i])
	}
}

func drainTotalsPortable(totals []float64, dst []float32) {
	for i, total := range totals {
		dst[i] += float32(total)
		totals[i] = 0
	}
}
