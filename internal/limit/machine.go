package limit

import "github.com/pbnjay/memory"

// MachineMemory is how many bytes of this machine's memory tensors may take. The rest is left to the
// system, and to garbage that has yet to be collected.
func MachineMemory() int64 { return int64(memory.TotalMemory()) / 5 * 4 }
