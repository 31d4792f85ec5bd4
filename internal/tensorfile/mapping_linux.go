//go:build amd64 || arm64

package tensorfile

import (
	"io/fs"
	"math"
	"os"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Mapped memory has two hazards, which this file removes.
//
// It shows whatever is later written to the file, and to read it past a new end kills the process. So a file is mapped
// only under a lease: the kernel then holds back anyone who opens it to write, until we let go. We first replace each
// mapping with a copy, at the same address.
//
// And the collector cannot tell when it is last used. So each mapping lies over an ordinary allocation that is never
// touched. Any slice of a tensor keeps that alive, and its finalizer puts ordinary memory back.

// leaseCheckInterval is how long a writer may have to wait before the copying starts. Polling spares the host a signal.
const leaseCheckInterval = 50 * time.Millisecond

// A mappedFile lends out parts of an open file as memory. It is safe for concurrent use.
type mappedFile struct {
	source *os.File
	// opened describes the file as it was before its header was read.
	opened fs.FileInfo

	mutex sync.Mutex
	// leased is the source under another descriptor, which outlives it. It is nil while there is no lease.
	leased   *os.File
	mappings map[*mapping]bool
}

// A mapping is whole pages. Its address is a number, so that it does not keep them alive.
type mapping struct {
	address, length uintptr
	offset          int64
}

// newMappedFile returns nil for a file that is not the operating system's.
func newMappedFile(file fs.File) *mappedFile {
	source, ok := file.(*os.File)
	opened, err := file.Stat()
	if !ok || err != nil {
		return nil
	}
	return &mappedFile{source: source, opened: opened, mappings: map[*mapping]bool{}}
}

// bytes returns a part of the file, or nil if it cannot be mapped safely.
func (f *mappedFile) bytes(offset int64, size int) []byte {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.leased == nil && !f.takeLease() {
		return nil
	}
	page := os.Getpagesize()
	lead := int(offset % int64(page))
	length := (lead + size + page - 1) / page * page
	allocation := make([]byte, length+page)
	start := int(-uintptr(unsafe.Pointer(&allocation[0])) % uintptr(page))
	m := &mapping{uintptr(unsafe.Pointer(&allocation[start])), uintptr(length), offset - int64(lead)}

	runtime.SetFinalizer(&allocation[0], f.unmapper(m))
	if m.cover(0, f.leased.Fd(), m.offset) != 0 {
		return nil
	}
	f.mappings[m] = true
	return allocation[start+lead:][:size:size]
}

// cover puts a file, or with MAP_ANONYMOUS zeros, in place of whatever is at the address.
func (m *mapping) cover(flags, descriptor uintptr, offset int64) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_MMAP, m.address, m.length, unix.PROT_READ|unix.PROT_WRITE,
		flags|unix.MAP_PRIVATE|unix.MAP_FIXED, descriptor, uintptr(offset))
	return errno
}

// unmapper returns the finalizer of a mapping's allocation.
func (f *mappedFile) unmapper(m *mapping) func(allocation *byte) {
	return func(allocation *byte) {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		if m.cover(unix.MAP_ANONYMOUS, math.MaxUint64, 0) != 0 {
			runtime.SetFinalizer(allocation, f.unmapper(m)) // The collector must not yet reuse the memory.
			return
		}
		delete(f.mappings, m)
	}
}

// takeLease fails for another user's file, for one that is open for writing, and on most network file systems.
func (f *mappedFile) takeLease() bool {
	descriptor, err := unix.FcntlInt(f.source.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return false
	}
	f.leased = os.NewFile(uintptr(descriptor), f.source.Name())
	_, err = unix.FcntlInt(f.leased.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err != nil || !f.isUnchanged() {
		f.dropLease()
		return false
	}
	_, _ = unix.FcntlInt(f.leased.Fd(), unix.F_SETOWN, 0) // At worst the host gets a SIGIO, which Go ignores.
	go f.watch()
	return true
}

func (f *mappedFile) dropLease() {
	_, _ = unix.FcntlInt(f.leased.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // There may be none.
	_ = f.leased.Close()                                               // It was only read.
	f.leased = nil
}

func (f *mappedFile) isUnchanged() bool {
	now, err := f.leased.Stat()
	return err == nil && now.Size() == f.opened.Size() && now.ModTime().Equal(f.opened.ModTime())
}

// watch holds the lease until nothing is mapped.
func (f *mappedFile) watch() {
	for {
		time.Sleep(leaseCheckInterval)
		if !f.keepLease() {
			return
		}
	}
}

func (f *mappedFile) keepLease() bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	lease, err := unix.FcntlInt(f.leased.Fd(), unix.F_GETLEASE, 0)
	if writerWaits := err != nil || lease != unix.F_RDLCK; writerWaits {
		for m := range f.mappings {
			if f.detach(m) == nil {
				delete(f.mappings, m)
			}
		}
	}
	if len(f.mappings) > 0 {
		return true
	}
	f.dropLease()
	return false
}

// detach replaces a mapping with a copy, in one step for any thread that reads it.
func (f *mappedFile) detach(m *mapping) error {
	address, err := unix.MmapPtr(-1, 0, nil, m.length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	copied := unsafe.Slice((*byte)(address), m.length)
	inFile := min(int64(m.length), f.opened.Size()-m.offset)
	if _, err := f.leased.ReadAt(copied[:inFile], m.offset); err != nil || !f.isUnchanged() {
		// The kernel holds a writer back for only 45 s, which a suspended process sleeps through. Then the values are
		// lost, and every bit is set: that is NaN in any float, so that no answer is quietly another.
		for i := range copied {
			copied[i] = math.MaxUint8
		}
	}
	_, _, errno := unix.Syscall6(unix.SYS_MREMAP, uintptr(address), m.length, m.length,
		unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED, m.address, 0)
	if errno != 0 {
		_ = unix.MunmapPtr(address, m.length) // The next check tries again.
		return errno
	}
	return nil
}
