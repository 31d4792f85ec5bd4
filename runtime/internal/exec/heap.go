package exec

import (
	"math/bits"
	"runtime"
	"runtime/metrics"
	"strings"
	"sync"
	"unsafe"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/tensor"
)

const (
	// smallBytes is the size below which Go's allocator beats recycling.
	smallBytes = 16 << 10
	// hugeBytes is the size from which a request is checked against the machine's memory. Go cannot
	// recover from running out.
	hugeBytes = 16 << 20
	// Each doubling of size has 2^classBits classes of buffer.
	classBits = 3
)

// Heap recycles large buffers, since a fresh one costs page faults and brings on a collection.
// What it does not hand out again, the collector takes. It is safe for concurrent use.
type Heap struct {
	// Capacity is the memory of the machine, in bytes.
	Capacity int64

	classes [64 << classBits]sync.Pool
}

// class returns the class of a request, and the size of its buffers. Between 16 and 32 KiB the sizes are 2 KiB apart,
// so 20,000 bytes get a buffer of 20,480.
func class(bytes int) (index, size int) {
	shift := bits.Len(uint(bytes-1)) - 1 - classBits
	steps := (bytes-1)>>shift + 1
	return shift<<classBits + steps, steps << shift
}

func bytesType(size int) tensor.Type { return tensor.Type{DType: tensor.U8, Shape: tensor.Shape{size}} }

// New returns a tensor with arbitrary contents.
func (h *Heap) New(t tensor.Type) (*tensor.Tensor, error) {
	if t.Bytes() < smallBytes {
		return tensor.New(t), nil
	}
	index, size := class(t.Bytes())
	if buffer, ok := h.classes[index].Get().(*tensor.Tensor); ok {
		return buffer.View(t, 0), nil
	}
	if err := h.Admit(t); err != nil {
		return nil, err
	}
	memory := uninitialised(size)
	preferHugePages(memory)
	buffer, err := tensor.FromSlice(memory)
	return buffer.View(t, 0), err
}

// Admit reports whether the machine has room for a tensor beside what the process holds already.
func (h *Heap) Admit(t tensor.Type) error {
	size := int64(t.Bytes())
	if size < hugeBytes || heapInUse()+size <= h.Capacity {
		return nil
	}
	runtime.GC()
	runtime.GC() // The pools let go only at the second.
	if used := heapInUse(); used+size > h.Capacity {
		return limit.Errorf(limit.ErrMemory, "out of memory: %v takes %s, and %s of this machine's %s are in use",
			t, units.Bytes(float64(size)), units.Bytes(float64(used)), units.Bytes(float64(h.Capacity)))
	}
	return nil
}

// Recycle takes back the memory of a tensor from New, to which nothing refers any more.
func (h *Heap) Recycle(x *tensor.Tensor) {
	if bytes := x.Type().Bytes(); bytes >= smallBytes {
		index, size := class(bytes)
		h.classes[index].Put(x.View(bytesType(size), 0))
	}
}

// uninitialised allocates without zeroing, which only strings.Builder offers.
func uninitialised(size int) []byte {
	var b strings.Builder
	b.Grow(size)
	b.WriteByte(0)
	return unsafe.Slice(unsafe.StringData(b.String()), size)
}

func heapInUse() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// address identifies the memory of a large tensor. It is nil for a small one.
func address(x *tensor.Tensor) *byte {
	if data := tensor.Data[byte](x); len(data) >= smallBytes {
		return &data[0]
	}
	return nil
}
