package predict

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/report"
)

// leg is one direction of one chunk.
type leg struct {
	sweep
	// transit is the time that what it takes is under way from the stage before.
	transit float64
	sends   map[*priced]int
	// ends holds the time at which it finishes each micro-batch.
	ends []float64
}

// stage is the progress of one stage of a pipeline.
type stage struct {
	start, clock float64
	// weights is when the last of them has been gathered.
	weights float64
	// gradients is when the first of them is final.
	gradients      float64
	layers, passes int
	exposed        float64
	// detail holds its events.
	detail *lane
	kept   int64
	levels []report.Level
}

// flight times one pipeline.
type flight struct {
	*walk
	pipeline.Op
	node   *graph.Node
	stages []stage
	// legs has two entries for each chunk: forward, then backward.
	legs []leg
	// turns holds the walk of each graph, and uses how often each stage runs it.
	turns map[*graph.Graph]*walk
	uses  map[*graph.Graph][]int
	order []*graph.Graph
}

func (w *walk) pipeline(n *graph.Node, o pipeline.Op) {
	f := &flight{walk: w, Op: o, node: n, stages: make([]stage, o.Stages), turns: map[*graph.Graph]*walk{}, uses: map[*graph.Graph][]int{}}
	f.prepare()
	for _, l := range w.lanes {
		if index, ok := l.stage(o); ok {
			f.stages[index].enter(w, l, n)
		}
	}
	f.fly()
	w.parts = append(w.parts, list.Map(o.Parts, f.describe)...)
	for _, g := range f.order {
		for _, times := range f.uses[g] {
			w.absorb(f.turns[g], times)
		}
		w.inflow.addStages(f.turns[g].inflow, o.Source.Mesh, o.Source.Axis, f.uses[g])
	}
	for _, l := range w.lanes {
		if index, ok := l.stage(o); ok {
			f.leave(l, index)
		}
	}
}

func (f *flight) describe(p pipeline.Part) report.Part {
	part := report.Part{ForwardSeconds: f.turns[p.Forward.Graph].end()}
	if f.Trains {
		part.BackwardSeconds = f.turns[p.Backward.Graph].end()
	}
	for _, v := range p.Forward.Residuals() {
		part.KeptBytes += blockBytes(v, 0)
	}
	return part
}

func (f *flight) leg(chunk int, backward bool) *leg {
	if backward {
		return &f.legs[2*chunk+1]
	}
	return &f.legs[2*chunk]
}

// use returns some turns of a graph, which a chunk runs for each micro-batch.
func (f *flight) use(g *graph.Graph, takes, gives, chunk, turns int) stint {
	if f.turns[g] == nil {
		f.turns[g], f.uses[g], f.order = f.turn(g, takes, gives), make([]int, f.Stages), append(f.order, g)
	}
	f.uses[g][chunk%f.Stages] += turns * f.MicroBatches
	return stint{f.turns[g], turns}
}

func (f *flight) prepare() {
	f.legs = make([]leg, 2*f.Chunks())
	sends := map[send]*priced{}
	for i := range f.legs {
		chunk, backward, l := i/2, i%2 == 1, &f.legs[i]
		if backward && !f.Trains {
			continue
		}
		var stints []stint
		l.sends, l.ends = map[*priced]int{}, make([]float64, f.MicroBatches)
		for _, hop := range f.Arrivals(chunk, backward) {
			c := f.send(sends, hop, chunk, backward)
			l.transit, l.sends[c] = l.transit+c.passage.Seconds, f.MicroBatches
			stints = append(stints, f.use(hop.Arrive, 1, 1, chunk, 1))
		}
		for _, run := range f.Work(chunk, backward) {
			r := f.Routine(run.Part, backward)
			stints = append(stints, f.use(r.Graph, len(r.Params)-len(r.Totals)-len(f.Parts[run.Part].Operands), r.Gives, chunk, run.Layers))
			if !backward {
				f.stages[chunk%f.Stages].layers += run.Layers
			}
		}
		l.sweep = sweepOf(stints...)
	}
}

// send is the hops of one value, in one direction, over one kind of link.
type send struct {
	hop      pipeline.Hop
	backward bool
	passage  hardware.Passage
}

func (f *flight) send(known map[send]*priced, hop pipeline.Hop, chunk int, backward bool) *priced {
	m, share, to := f.Source.Mesh, hop.Leave.Results[0], chunk%f.Stages
	source, _ := f.Before(pipeline.Pass{Chunk: chunk, Backward: backward})
	t := hardware.Traffic{Kind: "permute", Bytes: float64(blockBytes(share, 0)), Group: list.Map([]int{f.Position(source.Chunk % f.Stages), f.Position(to)}, m.ID)}
	key := send{hop, backward, f.backend.Model.Communicate(t)}
	if known[key] == nil {
		origin := f.node.Origin
		origin.Backward = backward
		known[key] = f.price(origin, t.Kind, t.Bytes, fmt.Sprintf("%v passes between stages", share.Type), key.passage)
		known[key].Axes, known[key].From, known[key].To = []string{m.AxisName(f.Source.Axis)}, share.Attr.Spec(), share.Attr.Spec()
	}
	var received inflow
	received.addTable(table{share.Attr.Mesh(), nil, []float64{t.Bytes}}, 1)
	f.inflow.addStages(received, m, f.Source.Axis, list.With(make([]int, f.Stages), to, f.MicroBatches))
	return known[key]
}

// enter starts a stage once the first layer of its weights is there.
func (s *stage) enter(w *walk, l *lane, n *graph.Node) {
	for _, v := range w.fused.reads(n.Args) {
		if _, ok := l.position(v); ok {
			m := w.source(l, v)
			l.wait(m.firstPiece(w.layers(s.layers)), m.by)
			if m.by != byCollective {
				l.wait(m.ready, m.by)
			}
			s.weights = max(s.weights, m.ready)
		}
	}
	s.start = max(s.start, l.clock)
	s.clock = s.start
}

func (f *flight) fly() {
	footprints := f.footprints(f.Op)
	for pass := range f.All() {
		s, l := &f.stages[pass.Chunk%f.Stages], f.leg(pass.Chunk, pass.Backward)
		var sent float64
		if source, ok := f.Before(pass); ok {
			sent = f.leg(source.Chunk, source.Backward).ends[pass.MicroBatch]
		}
		begin := max(s.clock, sent)
		start := begin + l.transit
		if f.Stack.OverlapSends {
			start = max(s.clock, sent+l.transit)
		}
		if s.exposed += start - begin; f.Stages > 1 {
			start += f.Stack.Handover
		}
		s.clock = start + l.seconds
		if !pass.Backward && pass.Chunk >= f.Chunks()-f.Stages && s.clock < s.weights {
			s.exposed, s.clock = s.exposed+s.weights-s.clock, s.weights
		}
		if pass.Backward && pass.MicroBatch == f.MicroBatches-1 && pass.Chunk >= f.Chunks()-f.Stages {
			s.gradients = start
		}
		if l.ends[pass.MicroBatch] = s.clock; !f.Brief {
			f.record(s, l, pass, start, footprints)
		}
	}
}

// leave puts the work of a stage on a lane.
func (f *flight) leave(l *lane, index int) {
	s := f.stages[index]
	for chunk := index; chunk < f.Chunks(); chunk += f.Stages {
		for _, leg := range f.legs[2*chunk:][:2] {
			leg.charge(l, f.MicroBatches)
			l.count(leg.sends, 1)
			l.comm += float64(f.MicroBatches) * leg.transit
		}
	}
	l.clock, l.exposed = s.clock, l.exposed+s.exposed
	if l.name == "" {
		l.clock = slices.Max(list.Map(f.stages, func(s stage) float64 { return s.clock }))
	}
	for _, v := range f.node.Results {
		if _, ok := l.position(v); ok {
			f.finish(l, []*graph.Value{v}, making{byLoop, s.gradients, l.clock, s.layers})
		}
	}
	if s.detail != nil {
		l.events, l.surges[len(l.starts)-1] = append(l.events, s.detail.events...), s.levels
	}
}
