package sim

import (
	"math"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

var axisNames = [...]string{"x", "y", "z", "w", "v", "u", "t", "s"}

// sliceShape arranges a number of chips as squarely as it allows, in whole cubes if it can.
// With cubes of 4x4x4, 256 chips are 4x8x8 and 32 are 2x4x4.
func (c Chip) sliceShape(chips int) []int {
	side := 1
	cube := math.Pow(float64(c.Wrap), float64(c.TorusAxes))
	if c.Wrap > 0 && math.Mod(float64(chips), cube) == 0 {
		side, chips = c.Wrap, chips/int(cube)
	}
	var primes []int
	for p := 2; chips > 1; p++ {
		for ; chips%p == 0; chips /= p {
			primes = append(primes, p)
		}
	}
	shape := slices.Repeat([]int{side}, c.TorusAxes)
	for _, p := range slices.Backward(primes) { // The largest factor that is left goes to the shortest axis.
		shape[0] *= p
		slices.Sort(shape)
	}
	return shape
}

// wraps reports whether an axis closes into a ring. A 3-D torus does only if it is made of whole cubes.
func (c *Cluster) wraps(size int) bool {
	short := func(size int) bool { return c.chip.Wrap == 0 || size%c.chip.Wrap != 0 }
	if c.chip.TorusAxes == 3 {
		return len(c.torus) == 3 && !slices.ContainsFunc(c.torus, short)
	}
	return !short(size)
}

// extent is how a group lies along one axis of the torus.
type extent struct {
	axis string
	// places counts its coordinates on the axis, and hops the links between the two farthest apart.
	places, hops float64
	// links is what it has into each place: 2 on a ring and 1 on a line, divided among the groups
	// whose places lie between its own.
	links float64
}

// footprint is the part of a group that lies in one slice. It has an extent for each axis that the group spans.
type footprint struct {
	extents []extent
	members float64
}

// footprintOf looks at the slice of the group's first member.
func (c *Cluster) footprintOf(group []int) (f footprint) {
	var used [len(axisNames)][]bool
	for axis, size := range c.torus {
		used[axis] = make([]bool, size)
	}
	perSlice := c.Devices() / c.slices
	first := group[0] / perSlice * perSlice
	for _, id := range group {
		if id < first || id >= first+perSlice {
			continue
		}
		f.members++
		chip := (id - first) / c.chip.Cores
		for axis, size := range slices.Backward(c.torus) {
			used[axis][chip%size] = true
			chip /= size
		}
	}
	for axis, size := range c.torus {
		e := extentOf(used[axis], c.wraps(size))
		if e.places > 1 {
			e.axis = axisNames[axis]
			f.extents = append(f.extents, e)
		}
	}
	return f
}

// extentOf takes the coordinates that a group uses. On a ring of 16, coordinates 0, 4, 8 and 12 go evenly round:
// 8 hops, and 2 links shared by 4 groups. Coordinates 0 to 3 are a line: 3 hops, and 1 link.
func extentOf(used []bool, wraps bool) extent {
	first := slices.Index(used, true)
	places, last, widestGap := 0, first, 0
	for place, isUsed := range used {
		if isUsed {
			places++
			widestGap = max(widestGap, place-last)
			last = place
		}
	}
	size, length := len(used), last-first
	if wraps {
		widestGap = max(widestGap, size-length)
		goesEvenlyRound := widestGap*places == size
		if goesEvenlyRound {
			return extent{places: float64(places), hops: float64(size / 2), links: 2 / float64(widestGap)}
		}
		length = size - widestGap
	}
	return extent{places: float64(places), hops: float64(length), links: float64(places-1) / float64(max(length, 1))}
}

// linkName is like "ici x,y", after the TPUs' inter-chip interconnect.
func (f footprint) linkName() string {
	if len(f.extents) == 0 {
		return "cores"
	}
	return "ici " + strings.Join(list.Map(f.extents, func(e extent) string { return e.axis }), ",")
}

// overTorus prices the part within each slice, and then the part between slices. An all-gather or an
// all-reduce does one after the other, so that only a member's own block crosses the network.
func (c *Cluster) overTorus(t Traffic) TrafficCost {
	pattern, f := patternOf(t), c.footprintOf(t.Group)
	cost := TrafficCost{Seconds: c.chip.CollectiveLatency, Link: f.linkName(), Drag: c.chip.LinkDrag}
	if len(t.Group) == 1 {
		return cost
	}
	buffer := t.Bytes
	if pattern != pointToPoint {
		buffer /= remoteShare(float64(len(t.Group))) * pattern.passes()
	}
	seconds := c.withinSlice(pattern, f, buffer)
	sliceCount := placementOf(t.Group, c.Devices()/c.slices).domains
	if sliceCount > 1 {
		cost.Link, cost.Drag = "dcn", c.chip.NetworkDrag
		switch pattern {
		case pointToPoint:
			seconds = max(seconds, c.betweenSlices(1, buffer))
		case allToAll:
			seconds = max(seconds, c.betweenSlices(1, buffer*remoteShare(sliceCount)))
		case allGather, allReduce:
			seconds += c.betweenSlices(math.Log2(sliceCount), buffer/f.members*remoteShare(sliceCount))
		}
	}
	cost.Seconds += pattern.passes() * seconds
	return cost
}

func (c *Cluster) betweenSlices(steps, bytes float64) float64 {
	return steps*c.chip.NetworkLatency + chunked(bytes/c.networkRate(), c.chip.NetworkRamp)
}

// withinSlice is one pass over the axes, all at once. Chunks stream through the links, so it takes
// the longer of its hops and its transfer.
func (c *Cluster) withinSlice(p pattern, f footprint, buffer float64) float64 {
	if len(f.extents) == 0 { // The cores of one chip talk through its memory.
		if p != pointToPoint {
			buffer *= remoteShare(f.members)
		}
		return buffer / c.perDevice(c.chip.MemoryBandwidth)
	}
	hops := 0.0
	for _, e := range f.extents {
		hops += e.hops
	}
	rate := c.perDevice(c.chip.LinkBandwidth) * c.chip.LinkEfficiency
	return max(hops*c.chip.LinkLatency, chunked(f.load(p)*buffer/rate, c.chip.LinkRamp))
}

// load is the number of buffers that the busiest link carries in one pass, for each core of a chip.
// An all-gather round a ring of 16 brings 15/16 of the buffer over 2 links, so its load is 15/32.
func (f footprint) load(p pattern) (load float64) {
	links, chips := 0.0, 1.0
	for _, e := range f.extents {
		links += e.links
		chips *= e.places
		switch p {
		case pointToPoint:
			load = max(load, 1/e.links, 1)
		case allToAll: // What one half of the extent has for the other crosses its middle.
			load = max(load, math.Floor(e.places/2)*math.Ceil(e.places/2)/e.places/e.links)
		}
	}
	if p == allGather || p == allReduce {
		// A group has the links of the chips that it spans in proportion to the devices that it has there. Two cores of
		// a chip need what enters it only once.
		return remoteShare(min(chips, f.members)) / links * chips / f.members
	}
	return load
}
