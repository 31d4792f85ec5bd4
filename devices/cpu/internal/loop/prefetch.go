package loop

import "github.com/tlua/tlua/devices/cpu/internal/kernel"

// Only the first instruction to use a tile of an operand waits for memory, and while the others
// compute, memory would be idle. So the next tile is prefetched meanwhile: best by the slow kernels,
// a line at a time, and otherwise in a share before each instruction.

// cachedElements is about as many as stay in the L2 caches from one step to the next.
const cachedElements = 128 << 10

// A prefetching says how the next tile of an access is prefetched.
type prefetching uint8

const (
	never prefetching = iota
	byKernel
	inShares
)

func (b *Builder) planPrefetch() {
	l := b.loop
	if b.shape.Size() <= cachedElements {
		return
	}
	taken := 0 // of the two spare arguments of each slow kernel
	for i := range l.accesses {
		switch a := &l.accesses[i]; {
		case !a.direct || a.streamed:
		case a.size == 4 && taken < 2*len(b.slow):
			a.prefetch, a.next = byKernel, b.newTerm(a.size)
			slowKernel := &l.code[b.slow[taken%len(b.slow)]]
			slowKernel.args[1+taken/len(b.slow)] = a.next
			taken++
		case len(l.code) > 1:
			a.prefetch = inShares
			l.prefetchBytes += kernel.CeilDiv(l.tile.size()*a.size, len(l.code)*lineBytes) * lineBytes
		}
	}
}

// lookAhead notes what follows the bytes of a tile in its operand.
func (m *machine) lookAhead(a *access, data []byte) {
	if 2*len(data) <= cap(data) {
		data = data[len(data) : 2*len(data)]
	}
	if a.prefetch == byKernel {
		m.terms[a.next] = tile(&data[0])
	} else {
		m.ahead = append(m.ahead, data)
	}
}

func (m *machine) prefetch(bytes int) {
	for last := len(m.ahead) - 1; last >= 0; last-- {
		next := m.ahead[last]
		if bytes < len(next) {
			kernel.Prefetch(next[:bytes])
			m.ahead[last] = next[bytes:]
			return
		}
		kernel.Prefetch(next)
		bytes, m.ahead[last], m.ahead = bytes-len(next), nil, m.ahead[:last]
	}
}
