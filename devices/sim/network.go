package sim

import (
	"math"
	"slices"
)

// Communicate implements [Model]. It prices a collective by the links that its group crosses.
func (c *Cluster) Communicate(t Traffic) TrafficCost {
	switch {
	case len(t.Group) == 0:
		return c.withHost(t)
	case c.chip.TorusAxes > 0:
		return c.overTorus(t)
	default:
		return c.overSwitches(t)
	}
}

func (c *Cluster) withHost(t Traffic) TrafficCost {
	cost := TrafficCost{Seconds: c.chip.CollectiveLatency + t.Bytes/c.perDevice(c.chip.HostBandwidth), Link: "host"}
	if c.chip.Fabric == PCIe {
		cost.Link = PCIe.linkName()
	}
	return cost
}

// networkRate is what one device gets of the network.
func (c *Cluster) networkRate() float64 {
	return c.perDevice(c.chip.NetworkBandwidth) * c.chip.NetworkEfficiency
}

// chunked is the time of a transfer that is cut into chunks. Each chunk has an overhead, and a large one
// is slow to fill the pipeline; at the best size, the loss grows as the root of the transfer's time.
func chunked(seconds, ramp float64) float64 { return seconds + math.Sqrt(ramp*seconds) }

// pattern is how a kind of traffic moves.
type pattern int

const (
	pointToPoint pattern = iota // Each member receives from one other, as in a permute.
	allToAll                    // Each sends a different block to every other.
	allGather                   // An all-gather, or its mirror image, the reduce-scatter.
	allReduce                   // A reduce-scatter and then an all-gather.
)

func patternOf(t Traffic) pattern {
	switch t.Kind {
	case "all_reduce":
		return allReduce
	case "all_gather", "reduce_scatter":
		return allGather
	case "all_to_all":
		return allToAll
	default:
		return pointToPoint
	}
}

// passes is how often the data goes round the group.
func (p pattern) passes() float64 {
	if p == allReduce {
		return 2
	}
	return 1
}

// remoteShare is the share of a buffer, split among n devices, that one of them lacks.
func remoteShare(n float64) float64 { return (n - 1) / n }

// placement is how a group lies over domains: the nodes of GPUs, or the slices of TPUs.
type placement struct {
	members, domains float64
	// most and fewest count its members in one domain.
	most, fewest float64
}

// placementOf counts only the members in the group's lowest and highest domains, and takes those between to be as full
// as the fuller of the two. That is exact for a range of ids, and for the groups of a mesh that divides the domains
// evenly. In domains of 8, the ids 6 to 17 are 12 members in 3 domains, of which the emptiest has 2.
func placementOf(group []int, domainSize int) placement {
	lowest, highest := slices.Min(group)/domainSize, slices.Max(group)/domainSize
	inLowest, inHighest := 0, 0
	for _, id := range group {
		if id < (lowest+1)*domainSize {
			inLowest++
		}
		if id >= highest*domainSize {
			inHighest++
		}
	}
	most, domains := max(inLowest, inHighest), 1
	if highest > lowest {
		between := len(group) - inLowest - inHighest
		domains = min(highest-lowest+1, 2+divideUp(between, most))
	}
	return placement{
		members: float64(len(group)),
		domains: float64(domains),
		most:    float64(max(most, divideUp(len(group), domains))),
		fewest:  float64(min(inLowest, inHighest)),
	}
}

func divideUp(n, divisor int) int { return (n + divisor - 1) / divisor }
