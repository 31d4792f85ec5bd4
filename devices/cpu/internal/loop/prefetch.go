package loop

import "github.com/tlua/tlua/devices/cpu/internal/kernel"

// Only the first instruction to use a tile of an operand waits for memory, and while the others
// compute, memory would be idle. So the next tile is prefetched meanwhile: best by a compute-bound
// kernel, a cache line at a time, and otherwise a part before each instruction.

// cachedElements is about as many as stay in the L2 caches from one step to the next.
const cachedElements = 128 << 10

// A prefetching says how the next tile of an access is prefetched.
type prefetching uint8

const (
	never prefetching = iota
	byKernel
	betweenInstructions
)

// planPrefetch chooses who prefetches each operand. A compute-bound kernel is unary, so its second and third
// arguments are free to point at what it should prefetch. Those are dealt out to the operands, round-robin.
func (b *Builder) planPrefetch() {
	l := b.loop
	if b.shape.Size() <= cachedElements {
		return
	}
	kernels, dealt := len(b.computeBound), 0
	for i := range l.accesses {
		a := &l.accesses[i]
		switch {
		case !a.direct || a.streamed:
		case a.size == floatBytes && dealt < 2*kernels:
			a.prefetch, a.next = byKernel, b.newTerm(a.size)
			prefetcher := &l.code[b.computeBound[dealt%kernels]]
			prefetcher.args[1+dealt/kernels] = a.next
			dealt++
		case len(l.code) > 1:
			a.prefetch = betweenInstructions
			linesEach := kernel.CeilDiv(l.tile.size()*a.size, len(l.code)*lineBytes)
			l.prefetchBytes += linesEach * lineBytes
		}
	}
}

// lookAhead marks for prefetching the tile that follows data in its operand, or data itself if none does.
func (state *taskState) lookAhead(a *access, data []byte) {
	if 2*len(data) <= cap(data) {
		data = data[len(data) : 2*len(data)]
	}
	if a.prefetch == byKernel {
		state.terms[a.next] = tile(&data[0])
	} else {
		state.ahead = append(state.ahead, data)
	}
}

// prefetch starts to fetch so many more bytes of what lookAhead has marked.
func (state *taskState) prefetch(bytes int) {
	for last := len(state.ahead) - 1; last >= 0; last-- {
		next := state.ahead[last]
		if bytes < len(next) {
			kernel.Prefetch(next[:bytes])
			state.ahead[last] = next[bytes:]
			return
		}
		kernel.Prefetch(next)
		bytes -= len(next)
		state.ahead[last] = nil // The state is pooled, and must not keep a tensor alive.
		state.ahead = state.ahead[:last]
	}
}
