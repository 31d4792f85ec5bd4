package exec

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/tensor"
)

// stages is a compiled pipeline.
type stages struct {
	pipeline.Op
	node     *graph.Node
	programs map[*graph.Graph]*Program
	// positions lists, for each stage, its positions in the pipeline's mesh.
	positions [][]int
}

func (c compiler) pipeline(n *graph.Node, o pipeline.Op) *step {
	s := &stages{Op: o, node: n, programs: map[*graph.Graph]*Program{}, positions: make([][]int, o.Stages)}
	for _, part := range o.Parts {
		for _, routine := range part.Routines {
			consumed := len(routine.Params) - len(routine.Totals) - len(part.Operands)
			program := c.region(routine.Graph, consumed)
			program.markAccumulators(len(routine.Totals))
			s.programs[routine.Graph] = program
		}
		for _, hop := range part.Hops {
			s.programs[hop.Leave] = c.region(hop.Leave, 1)
			s.programs[hop.Arrive] = c.region(hop.Arrive, 1)
		}
	}
	for position := range o.Source.Mesh.Size() {
		stage := o.Source.Mesh.Index(position, []int{o.Source.Axis})
		s.positions[stage] = append(s.positions[stage], position)
	}
	return nodeStep(n, func(r *run, args []Blocks) ([]Blocks, error) {
		p := pipelineRun{
			stages: s, run: r, args: args, totals: list.Map(n.Results, r.allocate),
			activations: map[int][]Blocks{}, residuals: map[layerPass][]Blocks{},
		}
		return p.totals, p.followSchedule()
	})
}

// pipelineRun is one run of a pipeline.
type pipelineRun struct {
	*stages
	*run
	// totals are its results, which add up over the micro-batches: the loss and the gradients.
	args, totals []Blocks
	// activations holds what each micro-batch passes on to the next layer. Going backward, those are gradients.
	activations map[int][]Blocks
	// residuals holds what layers have kept, by the pass that will take it.
	residuals map[layerPass][]Blocks
}

// layerPass is one layer's share of a pass.
type layerPass struct {
	pipeline.Pass
	part, layer int
}

func (p pipelineRun) followSchedule() error {
	if err := limit.Run(p.ctx, nil, p.clearTotals); err != nil {
		return err
	}
	defer p.account.enter(nil, 0)
	for pass := range p.All() {
		p.account.enter(&p.Op, p.StageOf(pass.Chunk))
		if err := cmp.Or(p.ctx.Err(), p.receive(pass)); err != nil {
			return err
		}
		if err := p.runLayers(pass); err != nil {
			return err
		}
		if err := p.send(pass); err != nil {
			return err
		}
	}
	return nil
}

func (p pipelineRun) clearTotals(guard *limit.Guard) error {
	for _, block := range slices.Concat(p.totals...) {
		strided.Clear(guard, block)
	}
	return nil
}

// receive brings the activations of a micro-batch to the stage of a pass.
func (p pipelineRun) receive(pass pipeline.Pass) error {
	activations := p.activations[pass.MicroBatch]
	for i, hop := range p.Arrivals(pass.Chunk, pass.Phase) {
		sent := hop.Arrive.Params[0]
		if p.account != nil {
			for position, block := range activations[i] {
				p.account.receive(sent.Attr.Mesh().ID(position), block.Type().Bytes())
			}
		}
		p.account.open(activations[i], sent)
		gathered, err := p.programs[hop.Arrive].call(p.run, activations[i:i+1])
		if err != nil {
			return err
		}
		activations[i] = gathered[0]
	}
	return nil
}

// send starts the activations of a micro-batch on their way. Until the next pass they are on no device's account.
func (p pipelineRun) send(pass pipeline.Pass) error {
	if pass.Phase == pipeline.Weights {
		return nil
	}
	activations, hops := p.activations[pass.MicroBatch], p.Departures(pass.Chunk, pass.Phase)
	for i := range activations {
		if i < len(hops) {
			scattered, err := p.programs[hops[i].Leave].call(p.run, activations[i:i+1])
			if err != nil {
				return err
			}
			activations[i] = scattered[0]
		}
		p.account.close(activations[i])
	}
	return nil
}

func (p pipelineRun) runLayers(pass pipeline.Pass) error {
	for _, work := range p.Work(pass.Chunk, pass.Phase) {
		layers := list.Range(work.First, work.First+work.Layers)
		if pass.Phase != pipeline.Forward {
			slices.Reverse(layers)
		}
		for _, layer := range layers {
			if err := p.runLayer(layerPass{pass, work.Part, layer}); err != nil {
				return err
			}
		}
	}
	return nil
}

// runLayer takes a micro-batch through one layer of a part.
func (p pipelineRun) runLayer(pass layerPass) error {
	if err := limit.StepsOf(p.ctx).Spend(stepsPerIteration); err != nil {
		return err
	}
	routine := p.Routine(pass.part, pass.Phase)
	args := p.layerArgs(pass)
	results, err := p.programs[routine.Graph].call(p.run, args)
	if err != nil {
		return err
	}
	firstTotal := len(results) - len(routine.Totals)
	for i, total := range args[len(args)-len(routine.Totals):] {
		if err := p.copyBlocks(total, results[firstTotal+i]); err != nil {
			return err
		}
	}
	p.release(results[firstTotal:]...)
	if pass.Phase != pipeline.Weights { // By then the micro-batch has gone on to other stages.
		p.activations[pass.MicroBatch] = slices.Clone(results[:routine.Gives])
	}
	if residuals := results[routine.Gives:firstTotal]; len(residuals) > 0 {
		next := pass
		next.Phase++
		p.residuals[next] = slices.Clone(residuals)
	}
	return nil
}

// layerArgs gathers the arguments of a routine: the activations, the residuals, the operands, and the totals that
// it adds to.
func (p pipelineRun) layerArgs(pass layerPass) []Blocks {
	routine := p.Routine(pass.part, pass.Phase)
	args := slices.Clone(p.activations[pass.MicroBatch][:routine.Takes])
	for i, blocks := range args {
		p.account.open(blocks, routine.Params[i])
	}
	args = append(args, p.residuals[pass]...)
	delete(p.residuals, pass)

	chunk, layer := pass.Chunk, pass.layer
	for _, operand := range p.Parts[pass.part].Operands {
		row := layer
		if operand < p.Source.Inputs { // An input has a row for each micro-batch, and a weight one for each layer.
			row = pass.MicroBatch
		}
		args = append(args, p.onStage(p.node.Args[operand], p.args[operand], chunk, row, routine.Params[len(args)]))
	}
	for _, total := range routine.Totals {
		args = append(args, p.onStage(p.node.Results[total], p.totals[total], chunk, layer, routine.Params[len(args)]))
	}
	return args
}

// onStage returns the blocks of v on the stage of a chunk, for a parameter: a view of one row if v is a stack, and
// else all of them.
func (s *stages) onStage(v *graph.Value, blocks Blocks, chunk, row int, param *graph.Value) Blocks {
	if isOnSeveralStages := len(blocks) > len(s.positions[0]); isOnSeveralStages {
		blocks = list.Map(s.positions[s.StageOf(chunk)], func(position int) *tensor.Tensor {
			own, _ := v.Attr.Mesh().Position(s.Source.Mesh.ID(position)) // A stack is on each stage that runs it.
			return blocks[own]
		})
	}
	if v.Rank() == param.Rank() {
		return blocks
	}
	return rowOf(blocks, param, row)
}
