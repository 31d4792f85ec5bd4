package sim

import (
	"math"

	"github.com/tlua/tlua/internal/hardware"
)

// library holds the constants of the collective library, which is modelled on NCCL. Times are in seconds.
type library struct {
	// Protocols go from the lowest latency to the highest bandwidth.
	Protocols []protocol
	// SwitchLatency is the time of a reduction in the switch.
	SwitchLatency float64 `json:"switch_latency"`
	// TreeShare and DoublingShare are what those algorithms get of a ring's bandwidth.
	TreeShare     float64 `json:"tree_share"`
	DoublingShare float64 `json:"doubling_share"`
	// A gather of logarithmic depth takes DoublingStep for each level, and DoublingMember for each member.
	DoublingStep   float64 `json:"doubling_step"`
	DoublingMember float64 `json:"doubling_member"`
	// OwnBlock is the cost of copying a device's own block, as a share of receiving one.
	OwnBlock float64 `json:"own_block"`
}

// protocol is one way to signal that data has arrived. The quicker ones spend bandwidth on flags.
type protocol struct {
	Start, Share float64
	Ring, Tree   struct{ Link, Network float64 }
}

// switched is a group of GPUs in nodes under a full-bisection fat tree.
type switched struct {
	*Cluster
	spread
	// link and network are the rates that one device gets.
	link, network float64
	// ramp is that of the links and, if the group crosses it, the network.
	ramp float64
}

// overSwitches takes the quickest of the algorithms and protocols that apply, as the library does.
func (c *Cluster) overSwitches(t hardware.Traffic) hardware.Passage {
	s := switched{
		Cluster: c, spread: spreadOver(t.Group, c.chip.NodeSize*c.chip.Cores),
		link: c.share(c.chip.LinkBandwidth) * c.chip.LinkEfficiency, network: c.networkRate(), ramp: c.chip.LinkRamp,
	}
	passage := hardware.Passage{Seconds: c.chip.CollectiveLatency, Link: "nvlink", Drag: c.chip.LinkDrag}
	if s.islands > 1 {
		passage.Link, passage.Drag = "network", c.chip.NetworkDrag
		s.ramp += c.chip.NetworkRamp
	}
	if s.members == 1 {
		return passage
	}
	pattern, best := patternOf(t), math.Inf(1)
	whole := t.Bytes / others(s.members) / pattern.passes()
	for _, p := range c.library.Protocols {
		switch pattern {
		case pairwise:
			best = min(best, s.send(p, t.Bytes))
		case exchange:
			best = min(best, s.allToAll(p, whole))
		case gather:
			best = min(best, s.ring(p, whole, 1))
		case reduce:
			best = min(best, s.ring(p, whole, 2), s.tree(p, whole))
		}
	}
	switch {
	case pattern == reduce && c.chip.SwitchEfficiency > 0 && s.most > 2:
		best = min(best, s.inSwitch(whole))
	case pattern == gather && s.most == 1:
		best = min(best, s.doubling(whole))
	}
	passage.Seconds += best
	return passage
}

// transfer is the time of a pipeline with some latency, whose two stages would take these times alone.
func (s switched) transfer(p protocol, latency, onLinks, onNetwork float64) float64 {
	return p.Start + latency + chunked(max(onLinks, onNetwork)/p.Share, s.ramp)
}

// steps is the latency of some steps within nodes and between them.
func (s switched) steps(step struct{ Link, Network float64 }, within, between float64) float64 {
	return within*(step.Link+s.chip.LinkLatency) + between*(step.Network+s.chip.NetworkLatency)
}

// pooled is the time for bytes to enter a node, through the network ports of all its members.
func (s switched) pooled(bytes float64) float64 {
	if s.islands == 1 {
		return 0
	}
	return bytes / (s.fewest * s.network)
}

// bulk is the protocol with the highest bandwidth, the only one that some algorithms have.
func (s switched) bulk() protocol { return s.library.Protocols[len(s.library.Protocols)-1] }

func (s switched) send(p protocol, bytes float64) float64 {
	if s.islands == 1 {
		return s.transfer(p, s.steps(p.Ring, 1, 0), bytes/s.link, 0)
	}
	return s.transfer(p, s.steps(p.Ring, 0, 1), 0, bytes/s.network)
}

// allToAll sends each block straight to its owner, a node at a time. No block is of use to two
// devices, so pooling the ports gains nothing.
func (s switched) allToAll(p protocol, whole float64) float64 {
	block := whole / s.members
	latency := s.steps(p.Ring, 1, 0) + (s.islands-1)*p.Ring.Network + min(s.islands-1, 1)*s.chip.NetworkLatency
	return s.transfer(p, latency, block*(s.most-1+s.library.OwnBlock)/s.link, block*(s.members-s.fewest)/s.network)
}

func (s switched) ring(p protocol, whole, passes float64) float64 {
	received, own := passes*whole*others(s.members), s.library.OwnBlock*whole/s.members
	latency := passes * s.steps(p.Ring, s.members-s.islands, s.islands-1)
	return s.transfer(p, latency, (received+own)/s.link, s.pooled(received))
}

// tree reduces along a chain in each node and up two binary trees of nodes, and then broadcasts.
func (s switched) tree(p protocol, whole float64) float64 {
	latency := 2 * s.steps(p.Tree, s.most-1, math.Log2(s.islands))
	p.Share *= s.library.TreeShare
	return s.deep().transfer(p, latency, whole*(2*others(s.most)+s.library.OwnBlock/s.most)/s.link, s.upAndDown(whole))
}

// deep is the group as a tree sees it. Its first chunk must pass every level before the last one
// has work, so a larger group needs a larger message.
func (s switched) deep() switched {
	s.ramp *= max(math.Log2(s.islands), 1)
	return s
}

// upAndDown is the network's time in the two trees. Each carries half of the buffer, which a node
// hears from its parent in both and from up to two children in one.
func (s switched) upAndDown(whole float64) float64 { return s.pooled(whole * min(s.islands, 4) / 2) }

// inSwitch has the switch sum each member's block and broadcast it, with trees between the nodes.
func (s switched) inSwitch(whole float64) float64 {
	latency := s.library.SwitchLatency + 2*s.steps(s.bulk().Tree, 0, math.Log2(s.islands))
	rate := s.share(s.chip.LinkBandwidth) * s.chip.SwitchEfficiency
	return s.deep().transfer(s.bulk(), latency, whole*(1+1/s.most)/rate, s.upAndDown(whole))
}

// doubling gathers in a logarithmic number of steps. The library has it only for one member a node.
func (s switched) doubling(whole float64) float64 {
	p := s.bulk()
	p.Share *= s.library.DoublingShare
	latency := math.Log2(s.islands)*(s.library.DoublingStep+s.chip.NetworkLatency) + s.members*s.library.DoublingMember
	return s.transfer(p, latency, 0, s.pooled(whole*others(s.members)))
}
