package predict

import (
	"fmt"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/report"
)

// pipelineRun times one pipeline. Each graph of it is simulated once, and the schedule is then played out with a
// few additions for each pass. A chunk is consecutive layers on one stage, as in Megatron's interleaved schedule.
// A pass takes one micro-batch through one chunk, forward or backward.
type pipelineRun struct {
	*execution
	pipeline.Op
	node   *graph.Node
	stages []stage
	// chunks has the forward and the backward pass of each chunk of layers.
	chunks []struct{ forward, backward chunkPass }

	// graphs lists those that the stages run, in the order of their first use.
	graphs   []*stageGraph
	executed map[*graph.Graph]*stageGraph
	// sends has one entry for all equal messages between stages. Arrivals counts, for each value that is sent (a hop),
	// how many reach each stage.
	sends    map[sendKey]*communication
	arrivals map[pipeline.Hop][]int
}

// stageGraph is a graph of a pipeline, and how often each stage runs it.
type stageGraph struct {
	*execution
	runs []int
}

// sendKey is one value that passes between stages, in one direction, over one kind of link.
type sendKey struct {
	hop      pipeline.Hop
	backward bool
	time     hardware.TrafficCost
}

// chunkPass is one direction of one chunk.
type chunkPass struct {
	sequence
	// transit is the time for which its inputs are on their way from the neighbouring stage.
	transit float64
	sends   map[*communication]int
	// ends holds the time at which it finishes each micro-batch.
	ends []float64
}

// stage is the progress of one stage.
type stage struct {
	layers         int
	clock, exposed float64 // when it is next free, and how long it has waited for communication
	// weightsReady is when the last of its weights has been gathered, and firstGradient when the first of its
	// gradients is final.
	weightsReady, firstGradient float64
	history                     stageHistory
}

func (e *execution) runPipeline(n *graph.Node, o pipeline.Op) {
	p := &pipelineRun{
		execution: e,
		Op:        o,
		node:      n,
		stages:    make([]stage, o.Stages),
		chunks:    make([]struct{ forward, backward chunkPass }, o.Chunks()),
		executed:  map[*graph.Graph]*stageGraph{},
		sends:     map[sendKey]*communication{},
		arrivals:  map[pipeline.Hop][]int{},
	}
	for chunk := range graph.Each(e.ctx, p.chunks) {
		p.timeChunk(chunk, false)
		if o.Trains {
			p.timeChunk(chunk, true)
		}
	}
	reads := e.fusion.reads(n.Args)
	for _, t := range graph.Each(e.ctx, e.timelines) {
		if index, ok := t.stage(o); ok {
			p.startStage(t, &p.stages[index], reads)
		}
	}
	p.playSchedule()
	p.addTotals()
	for _, t := range graph.Each(e.ctx, e.timelines) {
		if index, ok := t.stage(o); ok {
			p.finishStage(t, index)
		}
	}
}

func (p *pipelineRun) chunkPass(chunk int, backward bool) *chunkPass {
	if backward {
		return &p.chunks[chunk].backward
	}
	return &p.chunks[chunk].forward
}

// timeChunk works out how long a pass of one micro-batch through a chunk takes, if nothing holds it up.
func (p *pipelineRun) timeChunk(chunk int, backward bool) {
	pass, stage := p.chunkPass(chunk, backward), chunk%p.Stages
	pass.sends = map[*communication]int{}
	pass.ends = make([]float64, p.MicroBatches)
	var repetitions []repetition
	add := func(g *stageGraph, count int) {
		g.runs[stage] += count * p.MicroBatches
		repetitions = append(repetitions, repetition{g.execution, count})
	}
	for _, hop := range p.Arrivals(chunk, backward) {
		send := p.send(hop, chunk, backward)
		pass.transit += send.time.Seconds
		pass.sends[send] = p.MicroBatches
		add(p.stageGraph(hop.Arrive, 1, 1), 1)
	}
	for _, run := range p.Work(chunk, backward) {
		r := p.Routine(run.Part, backward)
		add(p.stageGraph(r.Graph, firstOperand(r, p.Parts[run.Part]), r.Gives), run.Layers)
		if !backward {
			p.stages[stage].layers += run.Layers
		}
	}
	pass.sequence = sequenceOf(repetitions...)
}

// firstOperand is the number of the parameter at which a routine of a part starts to take the pipeline's arguments.
// Those before it are activations, or their gradients.
func firstOperand(r *pipeline.Routine, part pipeline.Part) int {
	return len(r.Params) - len(r.Totals) - len(part.Operands)
}

// stageGraph simulates a graph the first time that it is asked for. Takes and gives count the leading parameters
// and results that pass from one layer to the next.
func (p *pipelineRun) stageGraph(g *graph.Graph, takes, gives int) *stageGraph {
	if p.executed[g] == nil {
		p.executed[g] = &stageGraph{p.executeBody(g, takes, gives), make([]int, p.Stages)}
		p.graphs = append(p.graphs, p.executed[g])
	}
	return p.executed[g]
}

// send returns the message by which a value reaches a chunk from the one before it in a pass, and counts it.
func (p *pipelineRun) send(hop pipeline.Hop, chunk int, backward bool) *communication {
	m, share := p.Source.Mesh, hop.Leave.Results[0]
	source, _ := p.Before(pipeline.Pass{Chunk: chunk, Backward: backward})
	sender, receiver := source.Chunk%p.Stages, chunk%p.Stages
	if p.arrivals[hop] == nil {
		p.arrivals[hop] = make([]int, p.Stages)
	}
	p.arrivals[hop][receiver] += p.MicroBatches

	message := hardware.Traffic{
		Kind:  "permute",
		Bytes: float64(blockBytes(share, 0)),
		Group: []int{m.ID(p.Position(sender)), m.ID(p.Position(receiver))},
	}
	key := sendKey{hop, backward, p.backend.Model.Communicate(message)}
	if p.sends[key] == nil {
		origin := p.node.Origin
		origin.Backward = backward
		why := fmt.Sprintf("%v passes between stages", share.Type)
		c := p.newCommunication(origin, message.Kind, message.Bytes, why, key.time)
		c.Axes = []string{m.AxisName(p.Source.Axis)}
		c.From, c.To = share.Attr.Spec(), share.Attr.Spec()
		p.sends[key] = c
	}
	return p.sends[key]
}

// startStage has a stage wait for its inputs. Of weights that are being gathered, it needs only the first layer's.
func (p *pipelineRun) startStage(t *timeline, s *stage, reads []*graph.Value) {
	for _, v := range reads {
		if !t.holds(v) {
			continue
		}
		input := p.availability(t, v)
		t.waitUntil(input.firstChunk(p.weightChunks(s.layers)), input.producer)
		if input.producer != byCollective {
			t.waitUntil(input.ready, input.producer)
		}
		s.weightsReady = max(s.weightsReady, input.ready)
	}
	s.clock = max(s.clock, t.clock)
}

// playSchedule starts each pass once its stage is free and its inputs have arrived.
func (p *pipelineRun) playSchedule() {
	var footprints []footprint
	if !p.Brief {
		footprints = p.footprints(p.Op, firstOfMesh)
	}
	for pass := range p.All() {
		graph.CheckContext(p.ctx)
		s, chunk := &p.stages[pass.Chunk%p.Stages], p.chunkPass(pass.Chunk, pass.Backward)
		var sent float64
		if source, ok := p.Before(pass); ok {
			sent = p.chunkPass(source.Chunk, source.Backward).ends[pass.MicroBatch]
		}
		// The wait for the other stage is the bubble, and counts as idle. That for the message is exposed.
		bubbleEnd := max(s.clock, sent)
		start := bubbleEnd + chunk.transit
		if p.Stack.OverlapSends {
			start = max(s.clock, sent+chunk.transit)
		}
		s.exposed += start - bubbleEnd
		if p.Stages > 1 {
			start += p.Stack.Handover
		}
		s.clock = start + chunk.seconds

		isLastChunkOfStage := pass.Chunk >= p.Chunks()-p.Stages
		needsAllWeights := isLastChunkOfStage && !pass.Backward
		if needsAllWeights && s.clock < s.weightsReady {
			s.exposed = s.exposed + s.weightsReady - s.clock
			s.clock = s.weightsReady
		}
		if isLastChunkOfStage && pass.Backward && pass.MicroBatch == p.MicroBatches-1 {
			s.firstGradient = start
		}
		chunk.ends[pass.MicroBatch] = s.clock
		if !p.Brief {
			p.recordPass(&s.history, pass, start, s.clock, &footprints[pass.Chunk])
		}
	}
}

// addTotals adds the arithmetic, the traffic and the parts of the pipeline to those of the graph around it.
func (p *pipelineRun) addTotals() {
	m, axis := p.Source.Mesh, p.Source.Axis
	for hop, counts := range p.arrivals {
		share := hop.Leave.Results[0]
		each := trafficTable{mesh: share.Attr.Mesh(), bytes: []float64{float64(blockBytes(share, 0))}}
		p.received.addTable(each.onStages(m, axis, counts), 1)
	}
	for _, g := range graph.Each(p.ctx, p.graphs) {
		for _, times := range g.runs {
			p.addFlops(g.execution, times)
		}
		for _, table := range graph.Each(p.ctx, g.received.tables) {
			p.received.addTable(table.onStages(m, axis, g.runs), 1)
		}
	}
	for _, part := range p.Parts {
		summary := report.Part{ForwardSeconds: p.executed[part.Forward.Graph].end()}
		if p.Trains {
			summary.BackwardSeconds = p.executed[part.Backward.Graph].end()
		}
		for _, v := range part.Forward.Residuals() {
			summary.KeptBytes += blockBytes(v, 0)
		}
		p.parts = append(p.parts, summary)
	}
}

// finishStage puts the work of a stage on the timeline of one of its devices.
func (p *pipelineRun) finishStage(t *timeline, index int) {
	s := &p.stages[index]
	for chunk := index; chunk < p.Chunks(); chunk += p.Stages {
		for _, pass := range []*chunkPass{&p.chunks[chunk].forward, &p.chunks[chunk].backward} {
			pass.addTo(t, p.MicroBatches)
			t.addCounts(pass.sends, 1)
			t.comm += float64(p.MicroBatches) * pass.transit
		}
	}
	t.exposed += s.exposed
	t.clock = s.clock
	if t.device == firstOfMesh { // Inside a loop one device stands for all stages.
		for _, other := range p.stages {
			t.clock = max(t.clock, other.clock)
		}
	}
	p.produce(t, list.Filter(p.node.Results, t.holds), availability{byLoop, s.firstGradient, t.clock, s.layers})
	t.events = append(t.events, s.history.events...)
	t.pipelineMemory[len(t.nodeStarts)-1] = s.history.memory
}
