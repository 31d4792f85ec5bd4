// Package pipeline is an [op.Pipeline] after partitioning: the passes of each part, and the order in
// which the stages run them. Running and simulating both follow it.
package pipeline

import (
	"iter"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Op has the arguments and results of its source. Its graphs are all partitioned on the mesh of the
// first stage, and each other stage runs them on its own devices.
type Op struct {
	Source op.Pipeline
	Schedule
	Parts []Part
	// Layers lists the work of each chunk, in the order of the forward pass. A chunk is a virtual stage, as in
	// Megatron's interleaved schedule: chunk c runs in round c / Stages.
	Layers [][]LayerRange
}

// Part is the passes of an [op.Part].
type Part struct {
	// Routines has one for each phase of the schedule. Each takes the residuals of the one before it.
	//
	//	Forward   activations, operands           ->  activations, residuals
	//	Backward  gradients, residuals, operands  ->  gradients, residuals
	//	Weights   residuals, operands             ->  only its totals
	Routines []*Routine
	// Operands numbers the arguments of the pipeline that it reads: the micro-batches and its weights.
	Operands []int
	// Hops has an entry for each of its activations. The loss has none.
	Hops []Hop
}

// Routine is the graph of one phase of a part.
type Routine struct {
	*graph.Graph
	// Takes and Gives count its first parameters and results, which pass from part to part.
	Takes, Gives int
	// Totals numbers the results of the pipeline that it adds to, the loss or gradients. They are its last
	// parameters and results.
	Totals []int
}

// Terms returns the last results, which are the totals with this routine's terms added.
func (r *Routine) Terms() []*graph.Value { return r.Results[len(r.Results)-len(r.Totals):] }

// Residuals returns what a routine leaves for that of the next phase.
func (r *Routine) Residuals() []*graph.Value {
	return r.Results[r.Gives : len(r.Results)-len(r.Totals)]
}

// Hop takes an activation, or its gradient, from one stage to another. The links between stages are the slower ones,
// so Leave scatters it among the replicas, each of which sends its slice, and Arrive all-gathers the slices.
type Hop struct{ Leave, Arrive *graph.Graph }

// LayerRange is some consecutive layers in one stage's block of a stack, or else the one use of a part.
type LayerRange struct{ Part, First, Layers int }

// New completes an op from its parts, given the types of its arguments.
func New(source op.Pipeline, parts []Part, args []tensor.Type) Op {
	stages := source.Mesh.AxisSize(source.Axis)
	o := Op{Source: source, Parts: parts}
	add := func(chunk int, r LayerRange) {
		for len(o.Layers) <= chunk {
			o.Layers = append(o.Layers, nil)
		}
		if r.Layers > 0 {
			o.Layers[chunk] = append(o.Layers[chunk], r)
		}
	}
	overStages, _ := source.Mesh.Attr([][]int{{source.Axis}}, nil, mesh.Sum) // The mesh has that axis.
	for i, p := range source.Parts {
		if p.Stacked == 0 {
			add(p.Chunk, LayerRange{Part: i, Layers: 1})
			continue
		}
		stack := args[source.Own(i)[0]].Shape
		rounds, layersInRound := stack[0], stack[1]
		if p.Chunks != nil {
			for chunk, r := range listedLayers(p.Chunks, len(source.StagesOf(p))) {
				r.Part = i
				add(chunk, r)
			}
			continue
		}
		for chunk := range rounds * stages {
			round, block := chunk/stages, chunk%stages
			_, layers := overStages.Span(0, layersInRound, o.Position(block))
			add(p.Chunk+chunk, LayerRange{Part: i, First: round * layers, Layers: layers})
		}
	}
	o.Schedule = Schedule{
		Stages: stages, Rounds: len(o.Layers) / stages, MicroBatches: source.MicroBatches,
		Kind: source.Schedule, Trains: source.Wanted != nil,
	}
	return o
}

// listedLayers yields each chunk of a stack that lists them, with its layers. The chunks {0, 0, 2, 1, 3, 3} of 2 stages
// have the layers 0 and 1 of the first stage's block, 2 of it, 0 of the second's, and 1 and 2 of that.
func listedLayers(chunks []int, stages int) iter.Seq2[int, LayerRange] {
	return func(yield func(int, LayerRange) bool) {
		for block := range slices.Chunk(chunks, len(chunks)/stages) {
			for first := 0; first < len(block); {
				end, _ := slices.BinarySearch(block, block[first]+1)
				if !yield(block[first], LayerRange{First: first, Layers: end - first}) {
					return
				}
				first = end
			}
		}
	}
}

// Position returns the first position of a stage in the pipeline's mesh.
func (o Op) Position(stage int) int { return o.Source.Mesh.Move(0, []int{o.Source.Axis}, stage) }

// Routine returns one phase of a part.
func (o Op) Routine(part int, phase Phase) *Routine { return o.Parts[part].Routines[phase] }

// Work returns the layers of a chunk in the order of a pass.
func (o Op) Work(chunk int, phase Phase) []LayerRange {
	ranges := slices.Clone(o.Layers[chunk])
	if phase != Forward {
		slices.Reverse(ranges)
	}
	return ranges
}

// Arrivals returns how each value that a pass takes from another stage gets there.
func (o Op) Arrivals(chunk int, phase Phase) []Hop {
	if phase == Backward {
		return o.hopsAfter(chunk, phase)
	}
	return o.hopsAfter(chunk-1, phase)
}

// Departures returns how each value that a pass gives to another stage gets there.
func (o Op) Departures(chunk int, phase Phase) []Hop {
	if phase == Backward {
		return o.hopsAfter(chunk-1, phase)
	}
	return o.hopsAfter(chunk, phase)
}

// hopsAfter returns what crosses between a chunk and the next: its activations, or their gradients.
func (o Op) hopsAfter(chunk int, phase Phase) []Hop {
	isEnd := chunk < 0 || chunk == o.Chunks()-1
	if isEnd || phase == Weights || o.StageOf(chunk) == o.StageOf(chunk+1) {
		return nil
	}
	for len(o.Layers[chunk]) == 0 { // A chunk with no layers passes on what it gets.
		chunk--
	}
	last := o.Layers[chunk][len(o.Layers[chunk])-1]
	return list.Filter(o.Parts[last.Part].Hops, func(hop Hop) bool {
		return phase == Forward || hop.Leave.Params[0].DType.IsFloat()
	})
}

func (Op) Name() string                                      { return "pipeline" }
func (o Op) String() string                                  { return o.Source.String() }
func (o Op) Infer(args []tensor.Type) ([]tensor.Type, error) { return o.Source.Infer(args) }

func (o Op) Regions() (regions []*graph.Graph) {
	for _, p := range o.Parts {
		for _, r := range p.Routines {
			regions = append(regions, r.Graph)
		}
	}
	return regions
}

func (o Op) WithRegions(regions []*graph.Graph) graph.Op {
	withNextRegion := func(old *Routine) *Routine {
		r := *old
		r.Graph, regions = regions[0], regions[1:]
		return &r
	}
	o.Parts = slices.Clone(o.Parts)
	for i, p := range o.Parts {
		o.Parts[i].Routines = list.Map(p.Routines, withNextRegion)
	}
	return o
}
