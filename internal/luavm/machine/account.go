package machine

import (
	"sync/atomic"
	"unsafe"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/peek"
	"github.com/tlua/tlua/internal/luavm/tables"
)

// Account is a memory limit that a state shares with something else, such as tensors.
type Account struct {
	Limit int64
	// Reserve reports whether some bytes fit beside all that is held, [Machine.Size] included.
	Reserve func(bytes int64) error
	// Weigh returns the object, if any, that makes the value of a userdata large, and its size.
	Weigh func(value any) (object any, bytes int64)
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
		c := census{weigh: a.Weigh, seen: map[any]bool{}}
		size := c.total(m.Main, m.Main.G.CurrentThread, m.Main.G.Global, m.Main.G.Registry, m.Main.GetMetaField(lua.LString(""), "__index"))
		a.size.Store(size)
		a.censusAt = allocated() + max((a.Limit-size)/2, size/4)
	}
	return a.size.Load()
}

// What values take on a 64-bit machine, rounded.
const (
	valueBytes    = 16
	objectBytes   = 128 // a table, function or userdata
	threadBytes   = 32 << 10
	sharedStrings = 64 // a shorter one is counted wherever it occurs, which costs less than finding out
)

// census adds up what can be reached from some values. It cannot see into a Go closure.
type census struct {
	weigh   func(value any) (any, int64)
	seen    map[any]bool
	pending []lua.LValue
	bytes   int64
}

func (c *census) total(roots ...lua.LValue) int64 {
	for c.add(roots...); len(c.pending) > 0; {
		last := len(c.pending) - 1
		object := c.pending[last]
		c.pending = c.pending[:last]
		c.open(object)
	}
	return c.bytes
}

func (c *census) isNew(object any) bool {
	before := len(c.seen)
	c.seen[object] = true
	return len(c.seen) > before
}

func (c *census) add(values ...lua.LValue) {
	for _, value := range values {
		switch v := value.(type) {
		case lua.LNumber:
			c.bytes += 8
		case lua.LString:
			if len(v) < sharedStrings || c.isNew(unsafe.StringData(string(v))) {
				c.bytes += valueBytes + int64(len(v))
			}
		case *lua.LTable, *lua.LFunction, *lua.LUserData, *lua.LState:
			if c.isNew(v) {
				c.bytes, c.pending = c.bytes+objectBytes, append(c.pending, v)
			}
		}
	}
}

func (c *census) open(object lua.LValue) {
	switch v := object.(type) {
	case *lua.LTable:
		if v != nil {
			c.openTable(v)
		}
	case *lua.LFunction:
		c.add(v.Env)
		for _, upvalue := range v.Upvalues {
			if c.bytes += objectBytes / 2; upvalue != nil {
				c.add(upvalue.Value())
			}
		}
		c.addCode(v.Proto)
	case *lua.LUserData:
		c.add(v.Metatable, v.Env)
		if object, bytes := c.weigh(v.Value); bytes > 0 && c.isNew(object) {
			c.bytes += bytes
		}
	case *lua.LState:
		if v != nil {
			stack := peek.Stack(v)
			c.bytes += threadBytes + valueBytes*int64(cap(stack))
			c.add(v.Env, v.Parent)
			c.add(stack...)
			for frame := peek.Top(v); frame != nil; frame = frame.Parent {
				c.add(frame.Fn)
			}
		}
	}
}

func (c *census) openTable(t *lua.LTable) {
	c.add(t.Metatable)
	tableBytes := tables.Measure(t, func(v lua.LValue) { c.add(v) })
	c.bytes += tableBytes
}

func (c *census) addCode(proto *lua.FunctionProto) {
	if proto == nil || !c.isNew(proto) {
		return
	}
	c.bytes += 4*objectBytes + valueBytes*int64(len(proto.Code)+2*len(proto.Constants))
	c.add(lua.LString(proto.SourceName))
	c.add(proto.Constants...)
	for _, inner := range proto.FunctionPrototypes {
		c.addCode(inner)
	}
}
