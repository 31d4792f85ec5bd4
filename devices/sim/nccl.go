package sim

import (
	"math"
)

// nccl holds the constants of the collective library, which is modelled on NCCL. Times are in seconds.
type nccl struct {
	// Protocols are LL, LL128 and Simple: from the lowest latency to the highest bandwidth.
	Protocols []protocol
	// SwitchLatency is the time of a reduction in the switch.
	SwitchLatency float64 `json:"switch_latency"`
	// TreeShare and DoublingShare are what those algorithms get of a ring's bandwidth.
	TreeShare     float64 `json:"tree_share"`
	DoublingShare float64 `json:"doubling_share"`
	// An all-gather by recursive doubling takes DoublingStep for each level, and DoublingMember for each member.
	DoublingStep   float64 `json:"doubling_step"`
	DoublingMember float64 `json:"doubling_member"`
	// OwnBlock is the cost of copying a device's own block, as a share of receiving one.
	OwnBlock float64 `json:"own_block"`
}

// protocol is one way to signal that data has arrived. The quicker ones spend bandwidth on flags.
type protocol struct {
	// Start is the time to begin, and Share the part of the bandwidth that is left for data.
	Start, Share float64
	Ring, Tree   stepLatency
}

// stepLatency is the time of one step of an algorithm, within a node and between nodes.
type stepLatency struct{ Link, Network float64 }

// gpuGroup is a group of GPUs in nodes under a full-bisection fat tree. Its methods give the seconds of an algorithm.
// Their buffer is the bytes of the whole tensor: what an all-gather gives, or an all-reduce takes.
type gpuGroup struct {
	*Cluster
	placement
	// link and network are the rates that one device gets.
	link, network float64
	// ramp is that of the links and, if the group crosses it, the network.
	ramp float64
}

// overSwitches prices traffic between GPUs.
func (c *Cluster) overSwitches(t Traffic) TrafficCost {
	g := gpuGroup{
		Cluster:   c,
		placement: placementOf(t.Group, c.spec.NodeSize),
		network:   c.networkRate(),
		ramp:      c.chip.LinkRamp,
	}
	g.link = c.perDevice(c.chip.LinkBandwidth) * c.chip.LinkEfficiency * g.usableLinks(patternOf(t))
	cost := TrafficCost{Seconds: c.chip.CollectiveLatency, Link: c.chip.Fabric.linkName(), Drag: c.chip.LinkDrag}
	if g.domains > 1 {
		cost.Link, cost.Drag = "network", c.chip.NetworkDrag
		g.ramp += c.chip.NetworkRamp
	}
	if g.members > 1 {
		cost.Seconds += g.quickest(patternOf(t), t.Bytes)
	}
	return cost
}

// usableLinks is the share of a GPU's links that a collective can use. In a full mesh of 8, a group of 4 has 3 of
// the 7, and a send has 1. A lone member of a node only copies its own block, and needs none.
func (g gpuGroup) usableLinks(pattern pattern) float64 {
	if g.chip.Fabric != Mesh || g.most == 1 {
		return 1
	}
	peers, links := g.most-1, float64(g.spec.NodeSize-1)
	if pattern == pointToPoint {
		peers = 1
	}
	return min(peers/links, 1)
}

func (f Fabric) linkName() string {
	if f == Mesh || f == PCIe {
		return string(f)
	}
	return "nvlink"
}

// quickest takes the best of the algorithms and protocols that apply, as NCCL does.
func (g gpuGroup) quickest(pattern pattern, received float64) float64 {
	buffer := received / remoteShare(g.members) / pattern.passes()
	best := math.Inf(1)
	for _, p := range g.nccl.Protocols {
		switch pattern {
		case pointToPoint:
			best = min(best, g.send(p, received))
		case allToAll:
			best = min(best, g.direct(p, buffer))
		case allGather:
			best = min(best, g.ring(p, buffer, 1))
		case allReduce:
			best = min(best, g.ring(p, buffer, 2), g.tree(p, buffer))
		}
	}
	switchReduces := g.chip.SwitchEfficiency > 0 && g.most > 2
	onePerNode := g.most == 1
	switch {
	case pattern == allReduce && switchReduces:
		best = min(best, g.inSwitch(buffer))
	case pattern == allGather && onePerNode:
		best = min(best, g.recursiveDoubling(buffer))
	}
	return best
}

// pipelined is the time of a transfer with some latency, whose two stages would take these times alone.
func (g gpuGroup) pipelined(p protocol, latency, onLinks, onNetwork float64) float64 {
	return p.Start + latency + chunked(max(onLinks, onNetwork)/p.Share, g.ramp)
}

// latency is that of so many steps within nodes and between them.
func (g gpuGroup) latency(step stepLatency, within, between float64) float64 {
	return within*(step.Link+g.chip.LinkLatency) + between*(step.Network+g.chip.NetworkLatency)
}

// intoNode is the time for bytes to enter a node, through the network ports of all its members.
func (g gpuGroup) intoNode(bytes float64) float64 {
	if g.domains == 1 {
		return 0
	}
	return bytes / (g.fewest * g.network)
}

// simple is the protocol with the highest bandwidth, the only one that some algorithms have.
func (g gpuGroup) simple() protocol { return g.nccl.Protocols[len(g.nccl.Protocols)-1] }

func (g gpuGroup) send(p protocol, bytes float64) float64 {
	if g.domains == 1 {
		return g.pipelined(p, g.latency(p.Ring, 1, 0), bytes/g.link, 0)
	}
	return g.pipelined(p, g.latency(p.Ring, 0, 1), 0, bytes/g.network)
}

// direct is an all-to-all: it sends each block straight to its owner, a node at a time. No block is of use to two
// devices, so sharing the ports of a node gains nothing.
func (g gpuGroup) direct(p protocol, buffer float64) float64 {
	block, otherNodes := buffer/g.members, g.domains-1
	latency := g.latency(p.Ring, 1, 0) + otherNodes*p.Ring.Network + min(otherNodes, 1)*g.chip.NetworkLatency
	onLinks := block * (g.most - 1 + g.nccl.OwnBlock) / g.link
	onNetwork := block * (g.members - g.fewest) / g.network
	return g.pipelined(p, latency, onLinks, onNetwork)
}

func (g gpuGroup) ring(p protocol, buffer, passes float64) float64 {
	received := passes * buffer * remoteShare(g.members)
	ownCopy := g.nccl.OwnBlock * buffer / g.members
	latency := passes * g.latency(p.Ring, g.members-g.domains, g.domains-1)
	return g.pipelined(p, latency, (received+ownCopy)/g.link, g.intoNode(received))
}

// tree reduces along a chain in each node and up two binary trees of nodes, and then broadcasts.
func (g gpuGroup) tree(p protocol, buffer float64) float64 {
	p.Share *= g.nccl.TreeShare
	latency := 2 * g.latency(p.Tree, g.most-1, math.Log2(g.domains))
	onLinks := buffer * (2*remoteShare(g.most) + g.nccl.OwnBlock/g.most) / g.link
	return g.throughTrees(p, latency, onLinks, buffer)
}

// inSwitch has the switch sum each member's block and broadcast it, with trees between the nodes.
func (g gpuGroup) inSwitch(buffer float64) float64 {
	latency := g.nccl.SwitchLatency + 2*g.latency(g.simple().Tree, 0, math.Log2(g.domains))
	rate := g.perDevice(g.chip.LinkBandwidth) * g.chip.SwitchEfficiency
	return g.throughTrees(g.simple(), latency, buffer*(1+1/g.most)/rate, buffer)
}

// throughTrees is pipelined for an all-reduce whose nodes form two binary trees.
func (g gpuGroup) throughTrees(p protocol, latency, onLinks, buffer float64) float64 {
	// The first chunk must pass every level before the last one has work, so a deeper tree needs a larger message.
	g.ramp *= max(math.Log2(g.domains), 1)
	// Each tree carries half of the buffer. A node receives it from its parent in both, and from two children in one.
	halvesReceived := min(g.domains, 4)
	return g.pipelined(p, latency, onLinks, g.intoNode(buffer*halvesReceived/2))
}

// recursiveDoubling gathers in a logarithmic number of steps. NCCL calls it PAT.
func (g gpuGroup) recursiveDoubling(buffer float64) float64 {
	p := g.simple()
	p.Share *= g.nccl.DoublingShare
	latency := math.Log2(g.domains)*(g.nccl.DoublingStep+g.chip.NetworkLatency) + g.members*g.nccl.DoublingMember
	return g.pipelined(p, latency, 0, g.intoNode(buffer*remoteShare(g.members)))
}
