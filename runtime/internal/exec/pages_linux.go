package exec

import (
	"syscall"
	"unsafe"
)

const hugePageBytes = 2 << 20

// preferHugePages asks for huge pages where whole ones fit in a buffer, which Go does not. They
// save most of its page faults and misses of the TLB.
func preferHugePages(buffer []byte) {
	start := int(-uintptr(unsafe.Pointer(unsafe.SliceData(buffer))) % hugePageBytes)
	if length := (len(buffer) - start) &^ (hugePageBytes - 1); length > 0 {
		_ = syscall.Madvise(buffer[start:][:length], syscall.MADV_HUGEPAGE) // A kernel may have none.
	}
}
