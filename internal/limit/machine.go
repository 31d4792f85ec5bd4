package limit

import (
	"math"
	"runtime/debug"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// MachineMemory is how many bytes tensors may take: four fifths of what the machine has or the container allows, which
// leaves room for the system and for garbage, or GOMEMLIMIT if that is less.
func MachineMemory() int64 { return min(processMemory()/5*4, debug.SetMemoryLimit(-1)) }

// processMemory is read once, since that takes several files.
var processMemory = sync.OnceValue(func() int64 { return least(memlimit.FromSystem, memlimit.FromCgroup) })

// least passes over a source that fails, as that of a container does where there is none.
func least(sources ...memlimit.Provider) int64 {
	smallest := uint64(math.MaxInt64)
	for _, source := range sources {
		if bytes, err := source(); err == nil {
			smallest = min(smallest, bytes)
		}
	}
	return int64(smallest)
}
