package predict

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/mesh"
)

// route is what the price of a collective depends on.
type route struct {
	kind     string
	bytes    float64
	from, to *mesh.Mesh
	axes     mesh.AxisSet
}

// passage prices the first group of a collective. Between meshes, a device fetches from one or a few others.
func (s *simulation) passage(r route) hardware.Passage {
	if _, ok := s.passages[r]; !ok {
		group := list.Map(r.from.Along(0, r.axes.List()), r.from.ID)
		if !r.from.Equal(r.to) {
			group = []int{r.from.ID(0), r.to.ID(0)}
			if group[0] == group[1] {
				group[1] = cmp.Or(list.Without([]int{r.to.LastID(), r.from.LastID(), r.to.ID(r.to.Size() / 2)}, group)...)
			}
		}
		s.passages[r] = s.backend.Model.Communicate(hardware.Traffic{Kind: r.kind, Bytes: r.bytes, Group: group})
	}
	return s.passages[r]
}

// timing is when a collective runs.
type timing uint8

const (
	// blocking holds up the kernels, and concurrent only those that need its result.
	blocking timing = iota
	concurrent
	// early and late collectives may also run beside the layer before or after their own.
	early
	late
)

func (w *walk) timing(n *graph.Node, kind string) timing {
	allow := func(allowed bool, t timing) timing {
		if allowed {
			return t
		}
		return blocking
	}
	switch {
	case kind == "all_gather" && !w.flow.follows[n.Args[0]]:
		return allow(w.Stack.OverlapGathers, early)
	case len(n.Args[0].Attr.Partial()) > 0 && !w.flow.precedes[n.Results[0]]:
		return allow(w.Stack.OverlapGradients, late)
	default:
		return allow(w.Stack.OverlapActivations || w.Stack.OverlapProducts, concurrent)
	}
}

func (w *walk) collective(n *graph.Node, o collective.Op) {
	bytes, result := collective.Worst(o), n.Results[0]
	if bytes == 0 {
		w.forward(n)
		return
	}
	from, to := o.Layouts()
	r := route{o.Name(), bytes, from.Mesh(), to.Mesh(), mesh.SetOf(o.Axes())}
	c := w.explain(n, o, r)
	if w.inflow.receive(o); w.graph != w.top && w.timing(n, r.kind) >= early {
		c.passage = w.bucket(r)
	}
	lanes, joint := list.Filter(w.lanes, func(l *lane) bool { return l.takesPart(n) }), !r.from.Equal(r.to)
	for _, l := range lanes {
		position, _ := l.position(result)
		joint = joint || r.to.Index(position, o.Axes()) > 0
	}
	w.launches++
	for _, l := range lanes {
		w.communicate(l, n, c, joint)
	}
}

// bucket prices a collective that travels in one message with those like it, as a layer's weights and
// gradients do.
func (w *walk) bucket(r route) hardware.Passage {
	own := r.bytes
	r.bytes = 0
	before := w.buckets[r]
	w.buckets[r] += own
	r.bytes = before + own
	passage := w.passage(r)
	if r.bytes = before; before > 0 {
		passage.Seconds = max(passage.Seconds-w.passage(r).Seconds, 0)
	}
	return passage
}

// forward passes on an argument that stays on its device.
func (w *walk) forward(n *graph.Node) {
	reads := w.fused.reads(n.Args)
	for _, l := range w.lanes {
		if l.takesPart(n) && len(reads) > 0 {
			w.finish(l, n.Results, slices.MaxFunc(list.Map(reads, func(v *graph.Value) making { return w.source(l, v) }),
				func(a, b making) int { return cmp.Compare(a.ready, b.ready) }))
		}
	}
}

func (w *walk) transfer(n *graph.Node, o op.Transfer) {
	if o.From == o.To {
		w.forward(n)
		return
	}
	t := hardware.Traffic{Kind: "copy", Bytes: float64(n.Results[0].Bytes())}
	from, fromDevice := w.backend.ID(o.From)
	to, toDevice := w.backend.ID(o.To)
	if !toDevice {
		to = host
	} else if fromDevice {
		t.Group = []int{from, to}
	}
	w.inflow.copy(to, t.Bytes)
	c := w.price(n.Origin, t.Kind, t.Bytes, fmt.Sprintf("%v goes from %s to %s", n.Results[0].Type, o.From, o.To), w.backend.Model.Communicate(t))
	c.From, c.To = o.From, o.To
	w.launches++
	for _, l := range w.lanes {
		if l.takesPart(n) {
			w.communicate(l, n, c, true)
		}
	}
}

// communicate puts a collective on a lane. A joint one has devices of other lanes in its group.
func (w *walk) communicate(l *lane, n *graph.Node, c *priced, joint bool) {
	seconds, when, stream := c.passage.Seconds, w.timing(n, c.Kind), l.link(c.passage.Link)
	if largest := blockBytes(n.Results[0], 0); largest > 0 {
		seconds *= float64(l.bytes(n.Results[0])) / float64(largest)
	}
	l.counts[c]++
	l.comm += seconds
	if when > concurrent || when == concurrent && !w.Stack.OverlapProducts { // If nothing runs beside it, this falls within the wait for it.
		defer func(drag float64) { l.clock, l.compute = l.clock+drag, l.compute+drag }(c.passage.Drag * seconds)
	}
	if when >= early && w.Stack.Copies > 0 {
		bytes := 2 * w.Stack.Copies * float64(max(l.bytes(n.Args[0]), l.bytes(n.Results[0])))
		copying := w.backend.Model.Compute(hardware.Kernel{Bytes: bytes})
		w.show(l, "compute", "copy", n.Origin, l.clock, l.clock+copying)
		l.clock, l.compute = l.clock+copying, l.compute+copying
	}
	if loads := map[timing]load{early: w.ahead, late: w.behind}; w.graph != w.top && loads[when] != nil {
		start := loads[when][c.passage.Link]
		loads[when][c.passage.Link] += seconds
		w.show(l, c.passage.Link+map[timing]string{early: ", ahead", late: ", behind"}[when], c.Kind, n.Origin, start, start+seconds)
		return
	}
	w.within[c.passage.Link] += seconds

	from, last := l.clock, 0.0
	if when == early {
		from = stream.issued
	}
	for _, v := range w.fused.reads(n.Args) {
		switch m := w.source(l, v); {
		case joint:
			from = max(from, w.ready[v])
		case m.by == byProduct && when == concurrent: // The device's own piece comes last, and need not travel.
			from, last = m.firstPiece(m.pieces), max(last, m.ready)
		case m.by == byLoop && when == late:
			from, last = m.firstPiece(m.pieces), max(last, m.ready+seconds/float64(max(m.pieces, 1)))
		default:
			from = max(from, m.ready)
		}
	}
	start := max(from, stream.free)
	stream.free, stream.issued = start+seconds, l.clock
	l.starts[len(l.starts)-1] = max(l.starts[len(l.starts)-1], start)
	w.finish(l, n.Results, making{byCollective, from, max(stream.free, last), 1})
	w.show(l, c.passage.Link, c.Kind, n.Origin, start, stream.free)
	if when == blocking {
		l.wait(from, byKernel)
		l.wait(stream.free, byCollective)
	}
}
