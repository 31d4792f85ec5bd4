package predict

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
)

// productPieces is how many pieces a collective and a product are cut into, to run side by side.
const productPieces = 8

// walk is one run of a graph on some classes of device.
type walk struct {
	*simulation
	graph *graph.Graph
	flow  flow
	fused fusion
	lanes []*lane
	// ready holds the time at which each value is complete on every lane.
	ready map[*graph.Value]float64

	// atPeak is the seconds that one device would need for all the matrix products at its peak rate.
	flops, atPeak float64
	inflow        inflow
	launches      int
	// These add up the collectives that run within a turn of a loop, during the one before, and during the next.
	within, ahead, behind load
	// buckets holds the bytes of the last two so far, by their route without bytes.
	buckets map[route]float64
}

func (s *simulation) walk(g *graph.Graph, classes []class, f flow) *walk {
	w := &walk{
		simulation: s, graph: g, flow: f, fused: s.fusion(g), lanes: list.Map(classes, newLane),
		ready: make(map[*graph.Value]float64, len(g.Nodes)), within: load{}, ahead: load{}, behind: load{}, buckets: map[route]float64{},
	}
	issued := map[*graph.Node]bool{}
	for i, n := range g.Nodes {
		for _, l := range w.lanes {
			l.starts = append(l.starts, l.clock)
		}
		for _, gather := range w.hoisted(i) {
			issued[gather] = true
			w.node(gather)
		}
		if !issued[n] {
			w.node(n)
		}
	}
	for _, l := range w.lanes {
		for _, v := range g.Results {
			l.wait(l.made[v].ready, l.made[v].by)
		}
		l.wait(float64(w.launches)*s.Stack.Dispatch, byKernel)
	}
	return w
}

// hoisted returns the gathers that can start before the product at node i, though only the next needs them.
func (w *walk) hoisted(i int) (gathers []*graph.Node) {
	if !w.Stack.OverlapActivations || w.graph.Nodes[i].Cost().Class < hardware.Matrix {
		return nil
	}
	unmade := func(v *graph.Value) bool { _, made := w.ready[v]; return !made && v.Node != nil }
	for _, n := range w.graph.Nodes[i+1:] {
		if isHeavy(n) {
			break
		}
		if o, ok := n.Op.(collective.Exchange); ok && !slices.ContainsFunc(w.fused.reads(n.Args), unmade) && w.timing(n, o.Name()) == concurrent {
			gathers = append(gathers, n)
		}
	}
	return gathers
}

func (w *walk) end() float64 {
	return slices.Max(list.Map(w.lanes, func(l *lane) float64 { return l.clock }))
}

func (w *walk) node(n *graph.Node) {
	switch o := n.Op.(type) {
	case collective.Op:
		w.collective(n, o)
	case op.Transfer:
		w.transfer(n, o)
	case pipeline.Op:
		w.pipeline(n, o)
	case op.Scan:
		w.loop(n, stint{w.turn(o.Body, o.Carried, o.Carried), o.Length})
	case op.While:
		w.notes[fmt.Sprintf("the while_loop at %s is counted for one turn", n.Origin.Where())] = true
		w.loop(n, stint{w.whole(o.Test), 1}, stint{w.whole(o.Body), 1})
	case op.Cond:
		w.loop(n, stint{slices.MaxFunc(list.Map(o.Regions(), w.whole), func(a, b *walk) int { return cmp.Compare(a.end(), b.end()) }), 1})
	case op.Custom:
		w.custom(n, o)
	default:
		w.kernel(n)
	}
}

// source returns how a value is made, as a lane sees it.
func (w *walk) source(l *lane, v *graph.Value) making {
	if m, ok := l.made[v]; ok {
		return m
	}
	return making{from: w.ready[v], ready: w.ready[v]}
}

func (w *walk) finish(l *lane, results []*graph.Value, m making) {
	for _, v := range results {
		l.made[v], w.ready[v] = m, max(w.ready[v], m.ready)
	}
}

// occupy has a lane's kernels do some work once it can start, and returns when that is. Work in several
// pieces starts on the first piece of what a collective brings, but cannot end before the last has come.
// A product has the first piece already.
func (w *walk) occupy(l *lane, reads []*graph.Value, seconds float64, by maker, pieces int) (start float64) {
	var last float64
	for _, v := range reads {
		switch m := w.source(l, v); {
		case m.by != byCollective:
			l.wait(m.ready, m.by)
		case by == byProduct:
			l.wait(m.from, m.by)
			last = max(last, m.ready)
		default:
			l.wait(m.firstPiece(pieces), m.by)
			last = max(last, m.ready)
		}
	}
	start = l.clock
	l.clock += seconds
	l.wait(last+seconds/float64(max(pieces, 1)), byCollective)
	return start
}

func (w *walk) kernel(n *graph.Node) {
	_, model := n.Results[0].On(w.backend)
	whole, first := n.Cost(), n.Results[0]
	k := hardware.Kernel{DType: slices.Concat(n.Args, n.Results)[0].DType, Flash: w.Stack.Flash}
	if w.flops += whole.Flops; whole.Class >= hardware.Matrix && !n.Origin.Repeated {
		w.atPeak += whole.Flops / model.PeakFlops(k.DType)
	}
	if w.fused.inlined[first] {
		return
	}
	reads, by, pieces := w.fused.reads(n.Args), byKernel, 1
	product := w.fused.product(n, reads, w.Stack.Eager)
	if product == nil {
		w.launches++
	}
	if whole.Class == hardware.Matrix && w.Stack.OverlapProducts {
		by, pieces = byProduct, productPieces
	}
	seconds, priced := 0.0, int64(-1)
	for _, l := range w.lanes {
		position, ok := l.position(first)
		if !ok {
			continue
		}
		if bytes := blockBytes(first, position); bytes != priced {
			k.Cost, k.Bytes = w.arithmetic(n, position), memoryTraffic(n, reads, position)
			if seconds, priced = model.Compute(k), bytes; product != nil { // It is not launched, and the product not stored.
				seconds = max(seconds-model.Compute(hardware.Kernel{Bytes: 2 * float64(blockBytes(product, position))}), 0)
			}
		}
		start := w.occupy(l, reads, seconds, by, pieces)
		made := making{by, start, l.clock, pieces}
		if m := l.made[product]; m.by == byProduct {
			made = making{m.by, m.from, l.clock, m.pieces}
		}
		l.compute += seconds
		w.finish(l, n.Results, made)
		w.show(l, "compute", n.Origin.Op, n.Origin, start, l.clock)
	}
}

// arithmetic is the work of the device at a position. Under a causal mask it is the last device along
// the sequence that has most, and the others wait for it.
func (w *walk) arithmetic(n *graph.Node, position int) hardware.Cost {
	cost := n.LocalCost(position)
	if attr := n.Results[0].Attr; cost.Class == hardware.Attention && attr != nil {
		queries := n.Args[0].Attr.Dim(2)
		last := n.LocalCost(attr.Mesh().Move(position, queries, attr.Mesh().Parts(queries)-1)).Flops
		if w.Stack.BalanceAttention {
			last = (cost.Flops + last) / 2
			cost.Flops = last
		}
		cost.Flops = max(cost.Flops, last)
	}
	return cost
}

// memoryTraffic is the bytes that a kernel reads and writes.
func memoryTraffic(n *graph.Node, reads []*graph.Value, position int) (bytes float64) {
	for _, v := range slices.Concat(reads, n.Results) {
		bytes += float64(blockBytes(v, position))
	}
	if _, picks := n.Op.(op.Gather); picks || n.Cost().Class == hardware.Reindexing { // It reads no more than it writes.
		return min(bytes, 2*float64(blockBytes(n.Results[0], position)))
	}
	return bytes
}

func (w *walk) show(l *lane, stream, name string, origin graph.Origin, start, end float64) {
	if !w.Brief {
		l.events = append(l.events, event(stream, name, origin, start, end-start))
	}
}

// custom prices the forward function of a sharded custom op on the first device's blocks.
func (w *walk) custom(n *graph.Node, o op.Custom) {
	if !o.HasRule() {
		w.notes[fmt.Sprintf("%s has no sharding rule, so it runs on replicated inputs", o.Name())] = true
	}
	_, blocks := n.Local(0)
	local, whole := w.whole(spmd.Plain(context.TODO(), o, blocks, n.Origin)), w.whole(spmd.Plain(context.TODO(), o, graph.Types(n.Args), n.Origin))
	local.flops, local.atPeak = whole.flops, whole.atPeak
	w.loop(n, stint{local, 1})
}
