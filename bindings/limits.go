package bindings

import (
	"cmp"

	lua "github.com/yuin/gopher-lua"

	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/tokenizer"
	"github.com/tlua/tlua/internal/units"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/report"
)

// The limits of a confined module, unless its options give others.
const (
	confinedMemory = 1 << 30
	confinedOps    = 250_000
)

// stepsPerCall is what any function of tl counts for against a limit on steps.
const stepsPerCall = 50

// withLimits fills in the limits that being confined implies.
func (o Options) withLimits() Options {
	if o.Confined {
		o.MemoryLimit = cmp.Or(o.MemoryLimit, confinedMemory)
		o.MaxOps = cmp.Or(o.MaxOps, confinedOps)
	}
	return o
}

// keep has a Lua value that only Go refers to count against the memory limit, until its name is used again.
func (m *Module) keep(name string, value lua.LValue) {
	m.machine.BeforeChange(m.thread.G.Registry)
	m.thread.G.Registry.RawSetString("tl: "+name, cmp.Or[lua.LValue](value, lua.LNil))
}

// weigh returns what makes the value of a userdata large, if anything, and its size. That is the guards of a jitted
// function, or a mesh, which lists every one of its devices. The client counts the elements of tensors.
func weigh(value any) (object any, bytes int64) {
	switch value := value.(type) {
	case *jitted:
		return value, value.bytes()
	case *tokenizer.Tokenizer:
		return value, value.Bytes()
	case *report.Profile:
		return value, profileBytes(value)
	case *tokenizer.Stream:
		return weigh(value.Tokenizer)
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

// workingMemory holds what one call of Go code allocates to the script's limit, and to the machine's.
type workingMemory struct {
	client *client.Client
	held   int64
}

func (c call) workingMemory() *workingMemory { return &workingMemory{client: c.client} }

func (w *workingMemory) Reserve(bytes int) error {
	needed := w.held + int64(bytes)
	if room := limit.MachineMemory(); needed > room {
		const problem = "out of memory: it needs %s, and this machine has %s"
		return limit.Errorf(limit.ErrMemory, problem, units.Bytes(float64(needed)), units.Bytes(float64(room)))
	}
	err := w.client.Reserve(needed)
	if err == nil {
		w.held += int64(bytes)
	}
	return err
}

func (w *workingMemory) Release(bytes int) { w.held -= int64(bytes) }
