package bindings

import (
	"cmp"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
)

// The limits of a confined module, unless its options give others.
const (
	confinedMemory = 1 << 30
	confinedOps    = 250_000
)

// stepsPerCall is what any function of tl counts for against a limit on steps.
const stepsPerCall = 50

// limit puts the module's limits in the options of its client. Lua values and tensors share one memory limit.
func (m *Module) limit(o client.Options) client.Options {
	if o.MemoryLimit, o.MaxOps = m.options.MemoryLimit, m.options.MaxOps; m.options.Confined {
		o.MemoryLimit, o.MaxOps = cmp.Or(o.MemoryLimit, confinedMemory), cmp.Or(o.MaxOps, confinedOps)
	}
	if o.MemoryLimit > 0 {
		o.Besides = m.machine.Size
		m.machine.LimitMemory(luavm.Account{Limit: o.MemoryLimit, Weigh: weigh, Reserve: func(bytes int64) error { return m.client.Reserve(bytes) }})
	}
	return o
}

// keep has a Lua value that only Go refers to count against the memory limit, until its name is used again.
func (m *Module) keep(name string, value lua.LValue) {
	m.thread.G.Registry.RawSetString("tl: "+name, cmp.Or[lua.LValue](value, lua.LNil))
}

// weigh finds the mesh in a value, which lists every one of its devices.
func weigh(value any) (object any, bytes int64) {
	switch value := value.(type) {
	case *jitted:
		return value, value.bytes()
	case *client.Array:
		return weigh(value.Attr())
	case *mesh.Attr:
		return weigh(value.Mesh())
	case *mesh.Mesh:
		if value != nil {
			return value, int64(8*value.Size() + len(value.String()))
		}
	}
	return nil, 0
}
