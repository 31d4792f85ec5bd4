package sim

import (
	_ "embed"
	"maps"
	"math"

	"github.com/tlua/tlua/internal/hardware"
)

// Network is how the network between nodes or slices behaves, whatever its bandwidth.
type Network struct {
	// NetworkLatency is one crossing between slices, or what one between nodes takes beyond its protocol's time.
	NetworkLatency float64 `json:"network_latency"`
	// NetworkEfficiency is the share of the bandwidth that large messages reach.
	NetworkEfficiency float64 `json:"network_efficiency"`
	// NetworkRamp is like a chip's LinkRamp, and adds to it between nodes.
	NetworkRamp float64 `json:"network_ramp"`
	// NetworkDrag is the share of a collective's time on it that the kernels beside it lose.
	NetworkDrag float64 `json:"network_drag"`
}

//go:embed networks.json
var networksJSON []byte

var networkFile = embedded[struct {
	Networks map[string]Network
	Library  library
}](networksJSON)

// Networks returns the built-in networks by name.
func Networks() map[string]Network { return maps.Clone(networkFile().Networks) }

// Communicate prices a collective by the links that its group crosses. It assumes that every other
// device does the same at the same time, in a group of its own.
func (c *Cluster) Communicate(t hardware.Traffic) hardware.Passage {
	switch {
	case len(t.Group) == 0:
		return hardware.Passage{Seconds: c.chip.CollectiveLatency + t.Bytes/c.share(c.chip.HostBandwidth), Link: "host"}
	case c.chip.TorusAxes > 0:
		return c.overTorus(t)
	default:
		return c.overSwitches(t)
	}
}

// networkRate is what one device gets of the network.
func (c *Cluster) networkRate() float64 {
	return c.share(c.chip.NetworkBandwidth) * c.chip.NetworkEfficiency
}

// chunked is the time of a transfer that is cut into chunks. Each chunk has an overhead, and a large one
// is slow to fill the pipeline; at the best size, the loss grows as the root of the transfer's time.
func chunked(seconds, ramp float64) float64 { return seconds + math.Sqrt(ramp*seconds) }

// pattern is how a kind of traffic moves.
type pattern int

const (
	pairwise pattern = iota // Each member hears from one other.
	exchange                // Each sends another block to every other.
	gather                  // A gather, or its mirror image, the reduce-scatter.
	reduce                  // A reduce-scatter and then a gather.
)

func patternOf(t hardware.Traffic) pattern {
	switch t.Kind {
	case "all_reduce":
		return reduce
	case "all_gather", "reduce_scatter":
		return gather
	case "all_to_all":
		return exchange
	default:
		return pairwise
	}
}

// passes is how often the data goes round the group.
func (p pattern) passes() float64 {
	if p == reduce {
		return 2
	}
	return 1
}

// others is the share of a buffer, split among n, that one of them lacks.
func others(n float64) float64 { return (n - 1) / n }

// spread is how a group lies over islands, which are nodes or slices.
type spread struct {
	members, islands float64
	// most and fewest count its members on one island.
	most, fewest float64
}

// spreadOver looks only at the group's lowest and highest islands. That is exact for a range of
// ids, and for the groups of a mesh that divides the islands evenly.
func spreadOver(group []int, islandSize int) spread {
	low, high := group[0], group[0]
	for _, id := range group {
		low, high = min(low, id), max(high, id)
	}
	low, high = low/islandSize, high/islandSize
	first, last := 0, 0
	for _, id := range group {
		if id < (low+1)*islandSize {
			first++
		}
		if id >= high*islandSize {
			last++
		}
	}
	most := max(first, last)
	islands := min(high-low+1, 2+(len(group)-first-last+most-1)/most)
	if high == low {
		islands = 1
	}
	most = max(most, (len(group)+islands-1)/islands)
	return spread{float64(len(group)), float64(islands), float64(most), float64(min(first, last))}
}
