package memory

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// trackedBytes is the size from which an array counts against its device's memory.
const trackedBytes = 64 << 10

// Devices knows which arrays are on each accelerator, and holds runs to the capacity. It is safe for concurrent use.
type Devices struct {
	mutex  sync.Mutex
	arrays []trackedArray
	// fullest is at least what any one device holds.
	fullest atomic.Int64
	// sweepAt is the number of arrays at which to look for dead ones.
	sweepAt int
}

// Array says what an array is and where.
type Array struct {
	Type    tensor.Type
	Attr    *mesh.Attr
	Backend *hardware.Backend
	// Device is that of an array with no Attr.
	Device string
}

type trackedArray struct {
	Array
	firstBlock weak.Pointer[tensor.Tensor]
}

func (a Array) blockBytes(position int) int64 {
	return int64(a.Attr.Block(a.Type.Shape, position).Shape.Size() * a.Type.DType.Size())
}

func (a Array) deviceAt(position int) string {
	if a.Attr == nil {
		return a.Device
	}
	return a.Backend.DeviceName(a.Attr.Mesh().ID(position))
}

// Track counts an array for as long as its first block lives.
func (d *Devices) Track(a Array, firstBlock *tensor.Tensor) {
	if a.Backend.Kind == "cpu" || a.Type.Bytes() < trackedBytes {
		return
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if len(d.arrays) >= d.sweepAt {
		d.sweep()
	}
	d.add(trackedArray{a, weak.Make(firstBlock)})
}

func (d *Devices) add(a trackedArray) {
	d.arrays = append(d.arrays, a)
	d.fullest.Add(a.blockBytes(0)) // No block is larger than the first.
}

// sweep forgets the dead, and counts once the arrays that are the same buffer.
func (d *Devices) sweep() {
	arrays, seen := d.arrays, map[weak.Pointer[tensor.Tensor]]bool{}
	d.arrays = nil
	d.fullest.Store(0)
	for _, a := range arrays {
		if a.firstBlock.Value() != nil && !seen[a.firstBlock] {
			seen[a.firstBlock] = true
			d.add(a)
		}
	}
	d.sweepAt = 2*len(d.arrays) + 64
}

// Admit returns an error unless a run, of which peak is the fullest moment, fits beside the live arrays.
func (d *Devices) Admit(backend *hardware.Backend, peak *predict.HighWater) error {
	// The run's arguments are among the live arrays, unless they are too small to be tracked.
	needed := func(resident int64) int64 { return max(resident, peak.Given) + peak.Bytes - peak.Given }
	if needed(d.fullest.Load()) <= peak.Capacity {
		return nil
	}
	runtime.GC()
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.sweep()
	name, resident, values := d.fullestOf(backend)
	if needed(resident) <= peak.Capacity {
		return nil
	}
	problem := fmt.Sprintf("%s needs %s and has %s", name, size(needed(resident)), size(peak.Capacity))
	return outOfMemory(problem, append(values, peak.Owners(false)...))
}

// fullestOf returns the device of a backend that holds most, and what it holds.
func (d *Devices) fullestOf(backend *hardware.Backend) (name string, bytes int64, values []report.Value) {
	totals, held := map[string]int64{}, map[string][]report.Value{}
	name = backend.DeviceName(0)
	for _, a := range d.arrays {
		onHost := a.deviceAt(0) == hardware.HostName
		if a.Backend != backend || onHost {
			continue
		}
		for position := range a.Attr.Blocks() {
			device, blockBytes := a.deviceAt(position), a.blockBytes(position)
			totals[device] += blockBytes
			held[device] = append(held[device], liveTensor(a.Type, blockBytes))
			if totals[device] > totals[name] {
				name = device
			}
		}
	}
	return name, totals[name], held[name]
}
