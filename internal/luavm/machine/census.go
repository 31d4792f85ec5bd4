package machine

import (
	"unsafe"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm/peek"
	"github.com/tlua/tlua/internal/luavm/tables"
)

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
	pending []lua.LValue // objects whose contents are still to be counted
	bytes   int64
}

func (c *census) total(roots ...lua.LValue) int64 {
	c.add(roots...)
	for len(c.pending) > 0 {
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

// add counts values, and leaves what they hold for later, so that a long chain cannot overflow the stack.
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
				c.bytes += objectBytes
				c.pending = append(c.pending, v)
			}
		}
	}
}

// open counts what an object holds.
func (c *census) open(object lua.LValue) {
	switch v := object.(type) {
	case *lua.LTable:
		if v != nil {
			c.openTable(v)
		}
	case *lua.LFunction:
		c.add(v.Env)
		for _, upvalue := range v.Upvalues {
			c.bytes += objectBytes / 2
			if upvalue != nil {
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
