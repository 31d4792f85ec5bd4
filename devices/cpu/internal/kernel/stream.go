package kernel

// An ordinary store first reads its cache line from memory. A streamed (non-temporal) one bypasses the caches,
// which saves that read. Call [Fence] before another goroutine reads what was streamed.

// Stream copies x to dst with streamed stores. It only moves bits.
func Stream(dst, x []float32) { active.stream(dst, sameLen(dst, x)) }

// NormalizeStreamed is [Normalize] with streamed stores.
func NormalizeStreamed(dst, x, scale, bias []float32, mean, factor float32) {
	if bias == nil {
		active.normalizeStreamed(dst, sameLen(dst, x), sameLen(dst, scale), mean, factor)
		return
	}
	active.normalizeBiasStreamed(dst, sameLen(dst, x), sameLen(dst, scale), sameLen(dst, bias), mean, factor)
}

// Fence waits for the streamed stores so far.
func Fence() { active.fence() }
