package memory

import (
	"weak"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
)

// What programs count for against the limits.
const (
	opBytes     = 2 << 10 // an op, as traced and as compiled
	deviceBytes = 1 << 10 // compiling an op for one device of a mesh
	deviceSteps = 100     // compiling an op for one device
)

// program is what one trace takes. Each of its values keeps the builder alive.
type program struct {
	builder weak.Pointer[graph.Builder]
	bytes   int64
}

// Supervise has each op that is added to a builder count against the limit, and against maxOps unless that is zero.
func (l *Limit) Supervise(builder *graph.Builder, maxOps int) {
	if !l.Enabled() && maxOps == 0 {
		return
	}
	p, ops := &program{builder: weak.Make(builder)}, 0
	builder.Admit = func(n *graph.Node) error {
		added := 1 + foreignOps(n, builder)
		ops += added
		if maxOps > 0 && ops > maxOps {
			return limit.Errorf(limit.ErrExceeded,
				"the program has more than the limit of %d ops; use tl.scan for long loops", maxOps)
		}
		if !l.Enabled() {
			return nil
		}
		if constant, ok := n.Op.(graph.Literal); ok {
			l.Track(constant.Literal())
		}
		l.grow(p, int64(added)*opBytes)
		return l.Check(0, Owner)
	}
}

func (l *Limit) grow(p *program, bytes int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.sweepIfDue()
	if p.bytes == 0 {
		l.programs = append(l.programs, p)
	}
	p.bytes += bytes
	l.held += bytes
}

// foreignOps counts the ops in those regions of a node that another builder traced. Nodes may share
// such a region, but compiling copies it for each.
func foreignOps(n *graph.Node, builder *graph.Builder) (ops int) {
	nested, ok := n.Op.(graph.Nested)
	if !ok {
		return 0
	}
	for _, region := range nested.Regions() {
		if len(region.Results) == 0 || region.Results[0].Builder() == builder {
			continue
		}
		for _, inner := range region.Nodes {
			ops += 1 + foreignOps(inner, nil)
		}
	}
	return ops
}

// CompileCost estimates what it takes to compile a partitioned graph for each device of its meshes: the most bytes
// at once, and the steps in all.
func CompileCost(g *graph.Graph) (bytes, steps int64) {
	for _, n := range g.Nodes {
		nested, ok := n.Op.(graph.Nested)
		if !ok {
			devices := int64(n.Results[0].Attr.Blocks())
			bytes = max(bytes, (devices-1)*deviceBytes)
			steps += devices * deviceSteps
			continue
		}
		for _, region := range nested.Regions() {
			regionBytes, regionSteps := CompileCost(region)
			bytes = max(bytes, regionBytes)
			steps += regionSteps
		}
	}
	return bytes, steps
}
