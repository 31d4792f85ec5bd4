package loop

import "github.com/tlua/tlua/devices/cpu/internal/kernel"

// stream copies elements that are a whole number of float32s wide.
func stream(size int) routine {
	return func(n int, dst, x, _, _ tile) {
		floats := n * size / floatBytes
		kernel.Stream(elements[float32](dst, floats), elements[float32](x, floats))
	}
}

// Stream is [Builder.Store] with non-temporal stores, for elements of 4 or 8 bytes.
func (b *Builder) Stream(v *Value, to Operand) {
	b.Store(v, to)
	b.loop.accesses[len(b.loop.accesses)-1].streamed = true
}

// emitStreams has each streamed term made in a register, and copied from there by a last
// instruction. Tiles that are not contiguous in their operand are stored as usual.
func (b *Builder) emitStreams() {
	l := b.loop
	for i := range l.accesses {
		if a := &l.accesses[i]; a.streamed && a.direct {
			a.term = b.emit(stream(a.size), 0, a.size, a.term)
			l.streams = true
		}
	}
}
