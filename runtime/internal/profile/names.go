package profile

import (
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/report"
)

// maxNamed is how many ops of a fused kernel, and how many of its lines, a profile names.
const maxNamed = 4

// last returns the node that a kernel is listed under.
func (k *kernel) last() *graph.Node { return k.nodes[len(k.nodes)-1] }

// located completes the origin of a node with that of the call which runs its program.
func located(origin, caller graph.Origin) graph.Origin {
	if origin.File == "" {
		origin.File, origin.Line = caller.File, caller.Line
	}
	origin.Scope = graph.NestedScope(caller.Scope, origin.Scope)
	return origin
}

// line names a kernel as the script would: by its calls, as in "mul+tanh", and by their lines.
func (k *kernel) line(caller graph.Origin) report.Line {
	origin := located(k.last().Origin, caller)
	line := report.Line{Scope: origin.Scope, Where: origin.Where()}
	if o, isCollective := k.last().Op.(collective.Op); isCollective {
		line.What = o.Kind()
		return line
	}
	var ops []string
	for _, n := range k.nodes {
		if !slices.Contains(ops, n.Origin.Op) && len(ops) <= maxNamed {
			ops = append(ops, n.Origin.Op)
		}
		where := located(n.Origin, caller).Where()
		if where != line.Where && !slices.Contains(line.Fused, where) && len(line.Fused) < maxNamed {
			line.Fused = append(line.Fused, where)
		}
	}
	if len(ops) > maxNamed {
		ops[maxNamed] = "…"
	}
	line.What = strings.Join(ops, "+")
	return line
}

// lineKey tells kernels apart for much less than it costs to name them.
type lineKey struct {
	first, last, caller graph.Origin
	nodes               int
	op                  string
}

func (k *kernel) key(caller graph.Origin) lineKey {
	key := lineKey{k.nodes[0].Origin, k.last().Origin, caller, len(k.nodes), k.last().Op.Name()}
	key.first.Call, key.last.Call, key.caller.Call = 0, 0, 0 // Each pass through a line has a number of its own.
	return key
}

// signature gives the types that a kernel takes first and gives last.
func (k *kernel) signature() string {
	return graph.Signature(graph.Types(k.nodes[0].Args), graph.Types(k.last().Results))
}
