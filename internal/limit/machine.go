package limit

import (
	"runtime/debug"

	"github.com/pbnjay/memory"
)

// MachineMemory is how many bytes tensors may take: four fifths of the machine's memory, which leaves
// room for the system and for garbage, or GOMEMLIMIT if that is less.
func MachineMemory() int64 { return min(int64(memory.TotalMemory())/5*4, debug.SetMemoryLimit(-1)) }
