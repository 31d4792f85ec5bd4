package exec

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/limit"
	"github.com/tlua/tlua/internal/list"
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
		for _, r := range list.Without([]*pipeline.Routine{part.Forward, part.Backward}, []*pipeline.Routine{nil}) {
			s.programs[r.Graph] = c.region(r.Graph, len(r.Params)-len(r.Totals)-len(part.Operands))
			s.programs[r.Graph].addsInPlace(len(r.Totals))
		}
		for _, hop := range part.Hops {
			s.programs[hop.Leave], s.programs[hop.Arrive] = c.region(hop.Leave, 1), c.region(hop.Arrive, 1)
		}
	}
	for position := range o.Source.Mesh.Size() {
		stage := o.Source.Mesh.Index(position, []int{o.Source.Axis})
		s.positions[stage] = append(s.positions[stage], position)
	}
	return nodeStep(n, func(r *run, args []Blocks) ([]Blocks, error) {
		f := flight{s, r, args, list.Map(n.Results, r.allocate), map[int][]Blocks{}, map[int][][]Blocks{}}
		return f.totals, f.fly()
	})
}

// flight is one run of a pipeline.
type flight struct {
	*stages
	*run
	args, totals []Blocks
	// For each micro-batch in flight: what it carries along the chain, and the residuals of each layer so far.
	carried map[int][]Blocks
	kept    map[int][][]Blocks
}

func (f flight) fly() error {
	for _, block := range slices.Concat(f.totals...) {
		clear(tensor.Data[byte](block))
	}
	defer f.account.enter(nil, 0)
	for pass := range f.All() {
		f.account.enter(&f.Op, pass.Chunk%f.Stages)
		if err := f.arrive(pass); err != nil {
			return err
		}
		for _, work := range f.Work(pass.Chunk, pass.Backward) {
			layers := list.Range(work.First, work.First+work.Layers)
			if pass.Backward {
				slices.Reverse(layers)
			}
			for _, layer := range layers {
				if err := f.layer(pass, work.Part, layer); err != nil {
					return err
				}
			}
		}
		if err := f.leave(pass); err != nil {
			return err
		}
	}
	return f.ctx.Err()
}

// arrive brings what a micro-batch carries to the stage of a pass.
func (f flight) arrive(pass pipeline.Pass) error {
	carried := f.carried[pass.MicroBatch]
	for i, hop := range f.Arrivals(pass.Chunk, pass.Backward) {
		share := hop.Arrive.Params[0]
		for position := 0; f.account != nil && position < len(carried[i]); position++ {
			f.account.receive(share.Attr.Mesh().ID(position), carried[i][position].Type().Bytes())
		}
		f.account.open(carried[i], share)
		arrived, err := f.programs[hop.Arrive].call(f.run, carried[i:i+1])
		if err != nil {
			return err
		}
		carried[i] = arrived[0]
	}
	return nil
}

// leave sends what a micro-batch carries on its way. Until the next pass it is on no device's account.
func (f flight) leave(pass pipeline.Pass) error {
	carried, hops := f.carried[pass.MicroBatch], f.Departures(pass.Chunk, pass.Backward)
	for i := range carried {
		if i < len(hops) {
			shares, err := f.programs[hops[i].Leave].call(f.run, carried[i:i+1])
			if err != nil {
				return err
			}
			carried[i] = shares[0]
		}
		f.account.close(carried[i])
	}
	return nil
}

// layer takes a micro-batch through one layer of a part.
func (f flight) layer(pass pipeline.Pass, part, layer int) error {
	if err := limit.StepsOf(f.ctx).Spend(stepsPerTurn); err != nil {
		return err
	}
	routine, batch, stage := f.Routine(part, pass.Backward), pass.MicroBatch, pass.Chunk%f.Stages
	taken := f.carried[batch]
	if last := len(f.kept[batch]) - 1; pass.Backward {
		taken, f.kept[batch] = slices.Concat(taken, f.kept[batch][last]), slices.Delete(f.kept[batch], last, last+1)
	}
	args := slices.Clone(taken)
	for i, blocks := range taken[:routine.Takes] {
		f.account.open(blocks, routine.Params[i])
	}
	for _, operand := range f.Parts[part].Operands {
		index := layer
		if operand < f.Source.Inputs {
			index = batch
		}
		args = append(args, f.row(f.node.Args[operand], f.args[operand], stage, index, routine.Params[len(args)]))
	}
	for _, total := range routine.Totals {
		args = append(args, f.row(f.node.Results[total], f.totals[total], stage, layer, routine.Params[len(args)]))
	}
	results, err := f.programs[routine.Graph].call(f.run, args)
	if err != nil {
		return err
	}
	sums := len(results) - len(routine.Totals)
	for i, total := range args[len(args)-len(routine.Totals):] {
		copyBlocks(total, results[sums+i])
	}
	f.release(results[sums:]...)
	if f.carried[batch] = slices.Clone(results[:routine.Gives]); f.Trains && !pass.Backward {
		f.kept[batch] = append(f.kept[batch], slices.Clone(results[routine.Gives:sums]))
	}
	return nil
}

// row returns a stage's blocks of v as a parameter like the given one: a view of one row if v is a stack,
// and else all of them.
func (s *stages) row(v *graph.Value, blocks Blocks, stage, index int, like *graph.Value) Blocks {
	if len(blocks) > len(s.positions[stage]) {
		blocks = list.Pick(blocks, s.positions[stage])
	}
	if v.Rank() == like.Rank() {
		return blocks
	}
	return rowOf(blocks, like, index)
}
