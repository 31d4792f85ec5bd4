package predict

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// collectiveKey is all that the time of a collective depends on.
type collectiveKey struct {
	kind string
	// bytes is what the busiest device receives.
	bytes    float64
	from, to *mesh.Mesh
	axes     mesh.AxisSet
}

// keyOf reports false for a collective that moves nothing between devices.
func (s *simulation) keyOf(o collective.Op) (key collectiveKey, moves bool) {
	bytes := collective.Worst(s.ctx, o)
	if bytes == 0 {
		return key, false
	}
	from, to := o.Layouts()
	return collectiveKey{o.Kind(), bytes, from.Mesh(), to.Mesh(), mesh.SetOf(o.Axes())}, true
}

// group returns the ids of the devices in the first group of a collective. Between two meshes each device fetches from
// one or a few others, so a pair stands for all.
func (k collectiveKey) group() []int {
	if k.from.Equal(k.to) {
		return list.Map(k.from.Along(0, k.axes.List()), k.from.ID)
	}
	sender, receiver := k.from.ID(0), k.to.ID(0)
	if receiver == sender {
		others := []int{k.to.LastID(), k.from.LastID(), k.to.ID(k.to.Size() / 2)}
		receiver = cmp.Or(list.Without(others, []int{sender})...)
	}
	return []int{sender, receiver}
}

// linkTime asks the hardware model how long a collective takes, and on which links.
func (s *simulation) linkTime(k collectiveKey) hardware.TrafficCost {
	time, known := s.linkTimes[k]
	if !known {
		graph.CheckContext(s.ctx) // The model visits every device of the group.
		time = s.backend.Model.Communicate(hardware.Traffic{Kind: k.kind, Bytes: k.bytes, Group: k.group()})
		s.linkTimes[k] = time
	}
	return time
}

// bucketedTime is what a collective adds to the time of a bucket: one message for all like it, in which a layer's
// weights or gradients travel. So only the first pays the latency.
func (e *execution) bucketedTime(k collectiveKey) hardware.TrafficCost {
	withBytes := func(bytes float64) collectiveKey { return collectiveKey{k.kind, bytes, k.from, k.to, k.axes} }
	bucket := withBytes(0)
	earlier := e.buckets[bucket]
	e.buckets[bucket] += k.bytes
	time := e.linkTime(withBytes(earlier + k.bytes))
	if earlier > 0 {
		time.Seconds = max(time.Seconds-e.linkTime(withBytes(earlier)).Seconds, 0)
	}
	return time
}

func (e *execution) runCollective(n *graph.Node, o collective.Op) {
	key, moves := e.keyOf(o)
	if !moves {
		e.runAlias(n)
		return
	}
	c := e.describeCollective(n, o, key)
	if !e.isProgram() && e.overlapOf(n, key.kind).crossesLayers() {
		c.time = e.bucketedTime(key)
	}
	e.received.addCollective(e.ctx, o)
	e.launches++

	// A group of which the simulator follows more than one device starts only when they are all ready.
	participants := list.Filter(e.timelines, func(t *timeline) bool { return t.runs(n) })
	isNotFirstOfGroup := func(t *timeline) bool {
		position, _ := t.position(n.Results[0])
		return key.to.Index(position, o.Axes()) > 0
	}
	waitsForAll := !key.from.Equal(key.to) || slices.ContainsFunc(participants, isNotFirstOfGroup)
	for _, t := range participants {
		e.communicate(t, n, c, waitsForAll)
	}
}

func (e *execution) runDeviceCopy(n *graph.Node, o graph.DeviceCopy) {
	from, to := o.Devices()
	if from == to {
		e.runAlias(n)
		return
	}
	result := n.Results[0]
	message := hardware.Traffic{Kind: "copy", Bytes: float64(result.Bytes())}
	sender, fromDevice := e.backend.ID(from)
	receiver, toDevice := e.backend.ID(to)
	if fromDevice && toDevice {
		message.Group = []int{sender, receiver}
	}
	if !toDevice {
		receiver = hostID
	}
	why := fmt.Sprintf("%v goes from %s to %s", result.Type, from, to)
	c := e.newCommunication(n.Origin, message.Kind, message.Bytes, why, e.backend.Model.Communicate(message))
	c.From, c.To = from, to
	e.received.addDevice(receiver, message.Bytes)
	e.launches++
	for _, t := range e.timelines {
		if t.runs(n) {
			e.communicate(t, n, c, true)
		}
	}
}

// runAlias runs a node whose data stays on its device. It takes no time: its result is there when its last input is.
func (e *execution) runAlias(n *graph.Node) {
	reads := e.fusion.reads(n.Args)
	if len(reads) == 0 {
		return
	}
	for _, t := range e.timelines {
		if t.runs(n) {
			inputs := list.Map(reads, func(v *graph.Value) availability { return e.availability(t, v) })
			last := slices.MaxFunc(inputs, func(a, b availability) int { return cmp.Compare(a.ready, b.ready) })
			e.produce(t, n.Results, last)
		}
	}
}

// communicate puts a collective or a copy on the timeline of one device.
func (e *execution) communicate(t *timeline, n *graph.Node, c *communication, waitsForAll bool) {
	seconds, overlap := c.time.Seconds, e.overlapOf(n, c.Kind)
	if largest := blockBytes(n.Results[0], 0); largest > 0 {
		seconds *= float64(t.bytes(n.Results[0])) / float64(largest)
	}
	t.counts[c]++
	t.comm += seconds
	if overlap.crossesLayers() && e.Stack.Copies > 0 {
		e.copyThroughBucket(t, n)
	}

	switch link := c.time.Link; {
	case overlap == prefetched && !e.isProgram():
		e.recordCommunication(t, link+", ahead", c, e.before[link], e.before[link]+seconds)
		e.before[link] += seconds
	case overlap == deferred && !e.isProgram():
		e.recordCommunication(t, link+", behind", c, e.after[link], e.after[link]+seconds)
		e.after[link] += seconds
	case overlap == besideOtherMicroBatch:
		e.recordCommunication(t, link, c, e.during[link], e.during[link]+seconds)
		e.during[link] += seconds
		e.runAlias(n)
	case overlap == unchunked && e.Stack.OverlapHops:
		e.during[link] += seconds
		e.enqueue(t, n, c, t.addHop(link, seconds), overlap, waitsForAll)
	default:
		e.during[link] += seconds
		e.enqueue(t, n, c, seconds, overlap, waitsForAll)
	}

	// A collective slows the kernels beside it, unless copy engines move its chunks. If no kernel runs beside it, this
	// time falls within the wait for it.
	usesCopyEngines := overlap == asynchronous && e.Stack.OverlapProducts
	if overlap != blocking && !usesCopyEngines {
		t.addCompute(slowdown, c.time.Drag*seconds)
	}
}

// copyThroughBucket times the copies and casts by which a framework gets weights or gradients in and out of a bucket.
func (e *execution) copyThroughBucket(t *timeline, n *graph.Node) {
	size := max(t.bytes(n.Args[0]), t.bytes(n.Results[0]))
	seconds := e.backend.Model.Compute(hardware.Kernel{Bytes: 2 * e.Stack.Copies * float64(size)})
	origin := n.Origin
	origin.Op = "copy"
	e.record(t, computeStream, origin.Op, origin, t.clock, t.clock+seconds)
	t.addCompute(origin, seconds)
}

// enqueue runs a collective on the stream of its links, once that is free and its inputs are there.
func (e *execution) enqueue(
	t *timeline, n *graph.Node, c *communication, seconds float64, overlap overlap, waitsForAll bool,
) {
	stream := t.linkStream(c.time.Link)
	canStart, canEnd := t.clock, 0.0
	if overlap == prefetched { // It is issued one collective ahead.
		canStart = stream.lastIssued
	}
	for _, v := range e.fusion.reads(n.Args) {
		input := e.availability(t, v)
		switch {
		case waitsForAll:
			canStart = max(canStart, e.ready[v])
		case input.producer == byChunkedMatmul && overlap == asynchronous:
			// The matmul computes the device's own chunk last, and that one need not travel.
			canStart = input.firstChunk(input.chunks)
			canEnd = max(canEnd, input.ready)
		case input.producer == byLoop && overlap == deferred:
			// Each layer's gradients go as the loop finishes them, so only those of the last are left at its end.
			canStart = input.firstChunk(input.chunks)
			canEnd = max(canEnd, input.ready+seconds/float64(max(input.chunks, 1)))
		default:
			canStart = max(canStart, input.ready)
		}
	}
	start := max(canStart, stream.free)
	stream.free = start + seconds
	stream.lastIssued = t.clock

	node := len(t.nodeStarts) - 1
	t.nodeStarts[node] = max(t.nodeStarts[node], start)
	result := availability{byCollective, canStart, max(stream.free, canEnd), 1}
	if overlap == unchunked {
		result.start = result.ready
	}
	e.produce(t, n.Results, result)
	e.recordCommunication(t, c.time.Link, c, start, stream.free)
	if overlap == blocking {
		t.waitUntil(canStart, byKernel)
		t.waitUntil(stream.free, byCollective)
	}
}
