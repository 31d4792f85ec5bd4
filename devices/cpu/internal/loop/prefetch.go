package loop

import "github.com/tlua/tlua/devices/cpu/internal/kernel"

// Only the first instruction to use a tile of an operand waits for memory, and while the others
// compute, memory would be idle. So each instruction prefetches a share of the next tile.

// cachedElements is about as many as stay in the L2 caches from one step to the next.
const cachedElements = 128 << 10

func (l *Loop) planPrefetch(elements int) {
	if elements <= cachedElements || len(l.code) < 2 {
		return
	}
	for _, a := range l.accesses {
		if a.direct {
			l.prefetchBytes += ceilDiv(l.tile.size()*a.size, len(l.code)*lineBytes) * lineBytes
		}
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
