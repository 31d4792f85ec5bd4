package machine

import (
	"sync/atomic"

	lua "github.com/yuin/gopher-lua"
)

// Account is a memory limit that a state shares with something else, such as tensors.
type Account struct {
	Limit int64
	// Reserve reports whether some bytes fit beside all that is held, [Machine.Size] included.
	Reserve func(bytes int64) error
	// Weigh returns the object, if any, that makes the value of a userdata large, and its size.
	Weigh func(value any) (object any, bytes int64)
	// Held, unless nil, returns values of the state that only Go refers to.
	Held func() []lua.LValue
}

type account struct {
	Account
	// size is what the last census found, and every large string made since.
	size atomic.Int64
	// censusAt is how much the process will have allocated, in all, when the next census is due.
	censusAt int64
}

// LimitMemory charges the state's values to an account.
func (m *Machine) LimitMemory(a Account) {
	m.account = &account{Account: a}
	m.account.censusAt = allocated() + a.Limit/2
	if m.limits.HeapBytes > 0 { // What the account allows is no excess.
		m.limits.HeapBytes += min(a.Limit, 1<<60)
	}
}

func allocated() int64 { return readMetric("/gc/heap/allocs:bytes") }

// audit takes a census if the state may have grown much. It cannot have grown by more than the
// process has allocated, so other goroutines bring a census on sooner but never fail one.
func (m *Machine) audit() error {
	if allocated() < m.account.censusAt {
		return nil
	}
	m.Size(true)
	err := m.account.Reserve(0)
	if err != nil {
		m.account.censusAt = 0
	}
	return err
}

// Size returns the bytes that the state's values take. Without recount it gives the last figure, and
// any goroutine may call it. LimitMemory comes first.
func (m *Machine) Size(recount bool) int64 {
	a := m.account
	if recount {
		if len(m.weak.tables) > 0 {
			m.collectWeak()
		}
		L := m.Main
		stringMethods := L.GetMetaField(lua.LString(""), "__index")
		c := census{weigh: a.Weigh, seen: map[any]bool{}}
		roots := []lua.LValue{L, L.G.CurrentThread, L.G.Global, L.G.Registry, stringMethods}
		if a.Held != nil {
			roots = append(roots, a.Held()...)
		}
		size := c.total(roots...)
		a.size.Store(size)
		// The next comes before half of the room can be gone, but not so soon that counting outweighs the work.
		a.censusAt = allocated() + max((a.Limit-size)/2, size/4)
	}
	return a.size.Load()
}
