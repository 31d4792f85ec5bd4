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
// A pass takes one micro-batch through one chunk, in one phase.
type pipelineRun struct {
	*execution
	pipeline.Op
	node   *graph.Node
	stages []stage
	// chunks has the passes of each chunk of layers.
	chunks [][pipeline.PhaseCount]chunkPass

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
	hop   pipeline.Hop
	phase pipeline.Phase
	time  hardware.TrafficCost
}

// chunkPass is one phase of one chunk.
type chunkPass struct {
	sequence
	// transit is the time for which its inputs are on their way from the neighbouring stage.
	transit float64
	sends   map[*communication]int
	// drag is the share of its collectives' time that kernels would lose by running beside them.
	drag float64
	// ends holds the time at which it finishes each micro-batch.
	ends []float64
}

// stage is the progress of one stage.
type stage struct {
	layers         int
	clock, exposed float64 // when it is next free, and how long it has waited for communication
	dragged        float64 // how much longer its kernels took for running beside another pass's collectives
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
		chunks:    make([][pipeline.PhaseCount]chunkPass, o.Chunks()),
		executed:  map[*graph.Graph]*stageGraph{},
		sends:     map[sendKey]*communication{},
		arrivals:  map[pipeline.Hop][]int{},
	}
	for chunk := range graph.Each(e.ctx, p.chunks) {
		for _, phase := range o.Phases() {
			p.timeChunk(chunk, phase)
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

// timeChunk works out how long a pass of one micro-batch through a chunk takes, if nothing holds it up.
func (p *pipelineRun) timeChunk(chunk int, phase pipeline.Phase) {
	pass, stage := &p.chunks[chunk][phase], p.StageOf(chunk)
	pass.sends = map[*communication]int{}
	pass.ends = make([]float64, p.MicroBatches)
	var repetitions []repetition
	add := func(g *stageGraph, count int) {
		g.runs[stage] += count * p.MicroBatches
		repetitions = append(repetitions, repetition{g.execution, count})
	}
	for _, hop := range p.Arrivals(chunk, phase) {
		send := p.send(hop, chunk, phase)
		pass.transit += send.time.Seconds
		pass.sends[send] = p.MicroBatches
		add(p.stageGraph(hop.Arrive, 1, 1), 1)
	}
	for _, run := range p.Work(chunk, phase) {
		r := p.Routine(run.Part, phase)
		isNew := p.executed[r.Graph] == nil
		layer := p.stageGraph(r.Graph, firstOperand(r, p.Parts[run.Part]), r.Gives)
		if isNew {
			p.runHostTraffic(layer.execution, run.Part, phase)
		}
		add(layer, run.Layers)
		if phase == pipeline.Forward {
			p.stages[stage].layers += run.Layers
		}
	}
	pass.sequence = sequenceOf(repetitions...)
	pass.drag = pass.mostDrag()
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
func (p *pipelineRun) send(hop pipeline.Hop, chunk int, phase pipeline.Phase) *communication {
	m, share := p.Source.Mesh, hop.Leave.Results[0]
	source, _ := p.Before(pipeline.Pass{Chunk: chunk, Phase: phase})
	sender, receiver := p.StageOf(source.Chunk), p.StageOf(chunk)
	if p.arrivals[hop] == nil {
		p.arrivals[hop] = make([]int, p.Stages)
	}
	p.arrivals[hop][receiver] += p.MicroBatches

	message := hardware.Traffic{
		Kind:  "permute",
		Bytes: float64(blockBytes(share, 0)),
		Group: []int{m.ID(p.Position(sender)), m.ID(p.Position(receiver))},
	}
	key := sendKey{hop, phase, p.backend.Model.Communicate(message)}
	if p.sends[key] == nil {
		origin := p.node.Origin
		origin.Backward = phase != pipeline.Forward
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
		forward := part.Routines[pipeline.Forward]
		summary := report.Part{ForwardSeconds: p.executed[forward.Graph].end()}
		for _, r := range part.Routines[pipeline.Backward:] {
			summary.BackwardSeconds += p.executed[r.Graph].end()
		}
		for _, v := range forward.Residuals() {
			summary.KeptBytes += blockBytes(v, 0)
		}
		p.parts = append(p.parts, summary)
	}
}

// finishStage puts the work of a stage on the timeline of one of its devices.
func (p *pipelineRun) finishStage(t *timeline, index int) {
	s := &p.stages[index]
	for round := range p.Rounds {
		for _, phase := range p.Phases() {
			pass := &p.chunks[p.ChunkOf(index, round)][phase]
			pass.addTo(t, p.MicroBatches)
			t.addCounts(pass.sends, 1)
			t.comm += float64(p.MicroBatches) * pass.transit
		}
	}
	t.exposed += s.exposed
	t.compute += s.dragged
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
