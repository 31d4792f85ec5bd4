package read

import (
	"strings"

	"github.com/tlua/tlua/internal/op"
)

// isHostMemory reports whether a kind of memory, such as "pinned_host" or "device", is the host's.
func isHostMemory(kind string) bool { return strings.HasSuffix(kind, "pinned_host") }

func (p port) isInHostMemory() bool {
	return isHostMemory(optional[string](p.attrs, "mhlo.memory_kind", "a string"))
}

// inMemory adds a move between the memories of the host and of the devices, unless it plainly moves nothing.
func (r *reader) inMemory(x *value, o op.InMemory) *value {
	r.usesHostMemory = r.usesHostMemory || o.Host
	last, wasMoved := x.Producer().(op.InMemory)
	if !r.usesHostMemory || wasMoved && last.Host == o.Host {
		return x
	}
	return r.apply(o, x)
}

func memoryCalls() lowerings {
	move := func(toHost func(statement) bool) lowering {
		return single(1, func(s statement) *value {
			s.ignore("backend_config") // It is advice to a compiler.
			return s.inMemory(s.args[0], op.InMemory{Host: toHost(s)})
		})
	}
	return lowerings{
		"MoveToHost":   move(func(statement) bool { return true }),
		"MoveToDevice": move(func(statement) bool { return false }),
		"annotate_device_placement": move(func(s statement) bool {
			return isHostMemory(optional[string](s.within(frontendAttributes), "_xla_buffer_placement", "a string"))
		}),
	}
}
