// Package memory refuses work that would not fit: in a host's limit on all memory, or on a device.
//
// Nobody frees a tensor, so both accounts hold weak pointers, and learn from Go's collector what has died. Until
// then they overestimate. A request that does not fit therefore runs the collector before it fails.
package memory

import (
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/runtime/tensor"
)

// Limit bounds the bytes of tensors and programs, on all devices together. It is safe for concurrent use, but its
// exported fields must be set first.
type Limit struct {
	// Bytes is the bound, or zero for none.
	Bytes int64
	// Besides, unless nil, returns what else counts, such as a script's strings. Without recount it may be out of date.
	Besides func(recount bool) int64
	// DropCaches lets go of what can be made again.
	DropCaches func()
	// LastResort, unless nil, lets go of what is slow to make again, and reports whether there was any.
	LastResort func() bool
	// AlwaysTrack has tensors counted even without a bound.
	AlwaysTrack bool

	mutex    sync.Mutex
	tensors  []weak.Pointer[tensor.Tensor]
	programs []*program
	// held is at least the bytes of the tensors and the programs, and is exact after a collection and a sweep.
	held int64
	// running is set aside for the runs in progress.
	running int64
	// sweepAt is the number of tensors and programs at which to look for dead ones.
	sweepAt int
}

// Caller says which goroutine asks for memory. Only the owner of a client may touch its caches and its script.
type Caller bool

const (
	Owner  Caller = true
	Anyone Caller = false
)

// Enabled reports whether there is a bound.
func (l *Limit) Enabled() bool { return l.Bytes > 0 }

// Track counts tensors for as long as they live.
func (l *Limit) Track(blocks ...*tensor.Tensor) {
	if !l.Enabled() && !l.AlwaysTrack {
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.sweepIfDue()
	for i, x := range blocks {
		isReplica := i > 0 && x == blocks[i-1]
		if !isReplica {
			l.tensors = append(l.tensors, weak.Make(x))
			l.held += int64(x.Type().Bytes())
		}
	}
}

// Check returns an error unless there is room for some bytes.
func (l *Limit) Check(bytes int64, by Caller) error {
	err := l.SetAside(bytes, by, nil)
	if err == nil {
		l.Release(bytes)
	}
	return err
}

// SetAside holds some bytes until they are released. Peak, unless nil, is the run that they are for.
func (l *Limit) SetAside(bytes int64, by Caller, peak *predict.HighWater) error {
	if !l.Enabled() {
		return nil
	}
	if _, fits := l.take(bytes, l.Bytes-l.besides(false)); fits {
		return nil
	}
	if by == Owner {
		l.DropCaches()
	}
	besides := l.besides(by == Owner)
	room := l.Bytes - besides
	if bytes <= room { // Otherwise no collection could help.
		runtime.GC()
	}
	tensors, programBytes := l.inventory()
	total, fits := l.take(bytes, room)
	if fits {
		return nil
	}
	if by == Owner && l.LastResort != nil && l.LastResort() {
		return l.SetAside(bytes, by, peak)
	}
	values := []report.Value{
		{What: "the script's strings and tables", Bytes: besides},
		{What: "traced programs", Bytes: programBytes},
	}
	if peak != nil {
		values = append(values, peak.Owners(false)...)
	}
	for _, x := range tensors {
		values = append(values, liveTensor(x.Type(), int64(x.Type().Bytes())))
	}
	return outOfMemory(size(total+besides)+" would be in use, and the limit is "+size(l.Bytes), values)
}

// InUse returns the bytes of what the collector has not found dead, and of the runs in progress.
func (l *Limit) InUse() (bytes int64) {
	if l.Enabled() {
		bytes = l.besides(false)
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.sweep()
	return bytes + l.held + l.running
}

// Release gives back what was set aside.
func (l *Limit) Release(bytes int64) {
	if !l.Enabled() {
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.running -= bytes
}

func (l *Limit) besides(recount bool) int64 {
	if l.Besides == nil {
		return 0
	}
	return l.Besides(recount)
}

// take sets some bytes aside if they fit in the room. It returns the total that they would make.
func (l *Limit) take(bytes, room int64) (total int64, fits bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	const belowOverflow = 1 << 62
	total = l.held + l.running + min(bytes, belowOverflow)
	if total > room {
		return total, false
	}
	l.running += bytes
	return total, true
}

// inventory sweeps, and returns what is alive.
func (l *Limit) inventory() (tensors []*tensor.Tensor, programBytes int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.sweep()
}

func (l *Limit) sweepIfDue() {
	if len(l.tensors)+len(l.programs) >= l.sweepAt {
		l.sweep()
	}
}

// sweep forgets the dead and returns the living. Views that start at one address count once, as the longest.
func (l *Limit) sweep() (tensors []*tensor.Tensor, programBytes int64) {
	seen, longest := map[*tensor.Tensor]bool{}, map[*byte]int{}
	l.held = 0
	l.tensors = slices.DeleteFunc(l.tensors, func(pointer weak.Pointer[tensor.Tensor]) bool {
		x := pointer.Value()
		if x == nil || seen[x] || x.Type().Bytes() == 0 {
			return true
		}
		seen[x] = true
		data := tensor.Data[byte](x)
		if excess := len(data) - longest[&data[0]]; excess > 0 {
			l.held += int64(excess)
			longest[&data[0]] = len(data)
			tensors = append(tensors, x)
		}
		return false
	})
	l.programs = slices.DeleteFunc(l.programs, func(p *program) bool { return p.builder.Value() == nil })
	for _, p := range l.programs {
		programBytes += p.bytes
	}
	l.held += programBytes
	l.sweepAt = 2*(len(l.tensors)+len(l.programs)) + 1024
	return tensors, programBytes
}
