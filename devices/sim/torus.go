package sim

import (
	"math"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/hardware"
)

var axisNames = [...]string{"x", "y", "z", "w", "v", "u", "t", "s"}

// sliceShape arranges a number of chips as squarely as it allows, in whole cubes if it can.
func (c Chip) sliceShape(chips int) []int {
	side := 1
	if cube := math.Pow(float64(c.Wrap), float64(c.TorusAxes)); c.Wrap > 0 && math.Mod(float64(chips), cube) == 0 {
		side, chips = c.Wrap, chips/int(cube)
	}
	var primes []int
	for p := 2; chips > 1; p++ {
		for ; chips%p == 0; chips /= p {
			primes = append(primes, p)
		}
	}
	shape := slices.Repeat([]int{side}, c.TorusAxes)
	for _, p := range slices.Backward(primes) {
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

// leg is the part of a group that lies along one axis of the torus.
type leg struct {
	name string
	// stops counts its places on the axis, and hops the links between the two farthest apart.
	stops, hops float64
	// links is what it has into each stop: 2 on a ring and 1 on a line, divided among the groups
	// whose stops lie between its own.
	links float64
}

// footprint is the part of a group that lies in one slice.
type footprint struct {
	legs    []leg
	members float64
}

// footprintOf looks at the slice of the group's first member.
func (c *Cluster) footprintOf(group []int) (f footprint) {
	var used [len(axisNames)][]bool
	for axis, size := range c.torus {
		used[axis] = make([]bool, size)
	}
	devices := c.Devices() / c.slices
	first := group[0] / devices * devices
	for _, id := range group {
		if id < first || id >= first+devices {
			continue
		}
		f.members++
		chip := (id - first) / c.chip.Cores
		for axis, size := range slices.Backward(c.torus) {
			used[axis][chip%size], chip = true, chip/size
		}
	}
	for axis, size := range c.torus {
		if l := legAlong(used[axis], c.wraps(size)); l.stops > 1 {
			l.name = axisNames[axis]
			f.legs = append(f.legs, l)
		}
	}
	return f
}

func legAlong(used []bool, wraps bool) leg {
	first := slices.Index(used, true)
	stops, last, widestGap := 0, first, 0
	for place, stop := range used {
		if stop {
			stops, last, widestGap = stops+1, place, max(widestGap, place-last)
		}
	}
	size, length := len(used), last-first
	if wraps {
		widestGap = max(widestGap, size-length)
		if widestGap*stops == size {
			return leg{stops: float64(stops), hops: float64(size / 2), links: 2 / float64(widestGap)}
		}
		length = size - widestGap
	}
	return leg{stops: float64(stops), hops: float64(length), links: float64(stops-1) / float64(max(length, 1))}
}

func (f footprint) link() string {
	if len(f.legs) == 0 {
		return "cores"
	}
	names := make([]string, len(f.legs))
	for i, l := range f.legs {
		names[i] = l.name
	}
	return "ici " + strings.Join(names, ",")
}

// overTorus prices the part within each slice, and then the part between slices. A gather or a
// reduction does one after the other, so that only a member's own block crosses the network.
func (c *Cluster) overTorus(t hardware.Traffic) hardware.Passage {
	pattern, f := patternOf(t), c.footprintOf(t.Group)
	members := float64(len(t.Group))
	passage := hardware.Passage{Seconds: c.chip.CollectiveLatency, Link: f.link(), Drag: c.chip.LinkDrag}
	if members == 1 {
		return passage
	}
	whole := t.Bytes
	if pattern != pairwise {
		whole /= others(members) * pattern.passes()
	}
	seconds := c.withinSlice(pattern, f, whole)
	if count := spreadOver(t.Group, c.Devices()/c.slices).islands; count > 1 {
		passage.Link, passage.Drag = "dcn", c.chip.NetworkDrag
		switch pattern {
		case pairwise:
			seconds = max(seconds, c.betweenSlices(1, whole))
		case exchange:
			seconds = max(seconds, c.betweenSlices(1, whole*others(count)))
		case gather, reduce:
			seconds += c.betweenSlices(math.Log2(count), whole/f.members*others(count))
		}
	}
	passage.Seconds += pattern.passes() * seconds
	return passage
}

func (c *Cluster) betweenSlices(steps, bytes float64) float64 {
	return steps*c.chip.NetworkLatency + chunked(bytes/c.networkRate(), c.chip.NetworkRamp)
}

// withinSlice is one pass over the axes, all at once. Chunks stream through the links, so it takes
// the longer of its hops and its transfer.
func (c *Cluster) withinSlice(p pattern, f footprint, whole float64) float64 {
	if len(f.legs) == 0 { // The cores of one chip talk through its memory.
		if p != pairwise {
			whole *= others(f.members)
		}
		return whole / c.share(c.chip.MemoryBandwidth)
	}
	// Load is the number of buffers that the busiest link carries, for each core of a chip.
	hops, links, chips, load := 0.0, 0.0, 1.0, 0.0
	for _, l := range f.legs {
		hops, links, chips = hops+l.hops, links+l.links, chips*l.stops
		switch p {
		case pairwise:
			load = max(load, max(1/l.links, 1))
		case exchange: // What one half of the leg has for the other crosses its middle.
			load = max(load, math.Floor(l.stops/2)*math.Ceil(l.stops/2)/l.stops/l.links)
		}
	}
	if p == gather || p == reduce {
		// A group has the links of its box in proportion to the devices that it has there. Two cores of
		// a chip need what enters it only once.
		load = others(min(chips, f.members)) / links * chips / f.members
	}
	return max(hops*c.chip.LinkLatency, chunked(load*whole/(c.share(c.chip.LinkBandwidth)*c.chip.LinkEfficiency), c.chip.LinkRamp))
}
