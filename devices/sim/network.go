package sim

import (
	"math"
	"slices"

	"github.com/tlua/tlua/runtime/device"
)

// Rings level off near 80% of the NVLink rate (ml-engineering). The latencies are those of NCCL's
// LL ring (src/graph/tuning.cc), and of one hop of a TPU torus (the scaling book).
const (
	linkEfficiency = 0.8
	startSeconds   = 6.6e-6
	linkSeconds    = 0.6e-6
	networkSeconds = 2.7e-6
	hopSeconds     = 1e-6
)

// Communicate prices a collective by the slowest kind of link that its group crosses.
func (c *Cluster) Communicate(t device.Traffic) device.Passage {
	return device.Passage{Seconds: c.seconds(t), Link: "network"}
}

func (c *Cluster) seconds(t device.Traffic) float64 {
	if len(t.Group) == 0 {
		return startSeconds + t.Bytes/c.chip.HostBandwidth
	}
	island := c.chip.NodeSize
	if island == 0 {
		island = c.Devices() / c.slices
	}
	local := slices.DeleteFunc(slices.Clone(t.Group), func(id int) bool { return id/island != t.Group[0]/island })
	islands := float64(len(t.Group)) / float64(len(local))
	bandwidth, latency := c.chip.LinkBandwidth*linkEfficiency, float64(len(local)-1)*linkSeconds
	if c.chip.TorusAxes > 0 {
		bandwidth, latency = c.torusLinks(local)
	}
	if islands > 1 {
		// In a ring, the members on one island pool their network links. Other traffic is pairwise.
		network := c.share(c.chip.NetworkBandwidth)
		if t.Kind == "all_reduce" || t.Kind == "all_gather" || t.Kind == "reduce_scatter" {
			network *= float64(len(local))
		}
		if len(local) == 1 || network < bandwidth {
			bandwidth = network
		}
		latency += min(islands-1, 2*math.Log2(islands)) * networkSeconds // A ring or a tree, whichever is shorter.
	}
	if t.Kind == "all_reduce" {
		latency *= 2
	}
	return startSeconds + latency + t.Bytes/bandwidth
}

// torusLinks returns the bandwidth into one of some devices of a slice, and the time to cross them.
// Each torus axis that they span adds a link, or two if they close a ring around it.
func (c *Cluster) torusLinks(group []int) (bandwidth, latency float64) {
	stride := c.chip.Cores
	for _, size := range slices.Backward(c.torus) {
		spanned := map[int]bool{}
		for _, id := range group {
			spanned[id/stride%size] = true
		}
		links := min(float64(len(spanned)-1), 1)
		if len(spanned) == size && c.wraps(size) {
			links *= 2
		}
		if links > 0 {
			bandwidth, latency = bandwidth+links*c.chip.LinkBandwidth, latency+hopSeconds*float64(len(spanned)-1)/links
		}
		stride *= size
	}
	if bandwidth == 0 { // The cores of one chip talk through its memory.
		return c.share(c.chip.MemoryBandwidth), 0
	}
	return c.share(bandwidth), latency
}

// wraps reports whether an axis closes into a ring. A 3-D torus does only if it is made of whole cubes.
func (c *Cluster) wraps(size int) bool {
	short := func(size int) bool { return c.chip.Wrap == 0 || size%c.chip.Wrap != 0 }
	if c.chip.TorusAxes == 3 {
		return len(c.torus) == 3 && !slices.ContainsFunc(c.torus, short)
	}
	return !short(size)
}
