package predict

import (
	"context"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/internal/collective"
)

// assumedBucketSize is how many collectives a [Pricer] takes to share one message.
const assumedBucketSize = 8

// Pricer times kernels and collectives one by one, as the simulator would. A planner adds those times up, to choose
// what is worth simulating.
type Pricer struct{ simulation *simulation }

// NewPricer returns the prices on a backend.
func NewPricer(ctx context.Context, backend *hardware.Backend, stack hardware.Stack) Pricer {
	return Pricer{newSimulation(ctx, nil, backend, Options{Stack: stack})}
}

// Kernel returns the seconds of a partitioned node that reads some stored values, and stores its results.
func (p Pricer) Kernel(n *graph.Node, reads []*graph.Value) float64 {
	return p.simulation.kernelSeconds(p.simulation.backend.Model, n, reads, 0)
}

// MemoryBound returns the seconds of a kernel that only reads and writes some bytes.
func (p Pricer) MemoryBound(bytes float64) float64 {
	return p.simulation.backend.Model.Compute(sim.Kernel{Bytes: bytes})
}

// CollectivePrice is the time of a collective: alone, and as its share of a bucket.
type CollectivePrice struct {
	Kind            string
	Alone, Bucketed sim.TrafficCost
}

// Collective prices a collective. The price is zero if it moves nothing.
func (p Pricer) Collective(o collective.Op) CollectivePrice {
	key, moves := p.simulation.keyOf(o)
	if !moves {
		return CollectivePrice{}
	}
	alone := p.simulation.linkTime(key)
	key.bytes *= assumedBucketSize
	bucketed := p.simulation.linkTime(key)
	bucketed.Seconds /= assumedBucketSize
	return CollectivePrice{key.kind, alone, bucketed}
}
