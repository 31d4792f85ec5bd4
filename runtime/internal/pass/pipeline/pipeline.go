// Package pipeline is an [op.Pipeline] after partitioning: the passes of each part, and the order in
// which the stages run them. Running and simulating both follow it.
package pipeline

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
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
	// Runs lists the work of each chunk, in the order of the forward pass.
	Runs [][]Run
}

// Part is the passes of an [op.Part].
type Part struct {
	// Forward maps what is taken, and the operands, to what is given, and the residuals.
	// Backward maps the gradients of what was given, the residuals, and the operands, to the gradients
	// of what was taken. It is nil if the pipeline does not train.
	Forward, Backward *Routine
	// Operands numbers the arguments of the pipeline that it reads.
	Operands []int
	// Hops has an entry for each value that it gives, unless that is the loss.
	Hops []Hop
}

// Routine is one direction of a part.
type Routine struct {
	*graph.Graph
	// Takes and Gives count its first parameters and results, which pass along the chain.
	Takes, Gives int
	// Totals numbers the results of the pipeline that it adds to. They are its last parameters and results.
	Totals []int
}

// Residuals returns what a forward routine leaves for the backward one.
func (r *Routine) Residuals() []*graph.Value {
	return r.Results[r.Gives : len(r.Results)-len(r.Totals)]
}

// Hop takes a value, or its gradient, from one stage to another. Each replica sends only a share,
// since the links between stages are the slower ones, and the next stage gathers the shares.
type Hop struct{ Leave, Arrive *graph.Graph }

// Run is some consecutive layers of a stack in one stage's block of it, or else the one use of a part.
type Run struct{ Part, First, Layers int }

// New completes an op from its parts, given the types of its arguments.
func New(source op.Pipeline, parts []Part, args []tensor.Type) Op {
	stages := source.Mesh.AxisSize(source.Axis)
	o := Op{Source: source, Parts: parts}
	add := func(chunk int, r Run) {
		o.Runs = append(o.Runs, make([][]Run, max(chunk+1-len(o.Runs), 0))...)
		if r.Layers > 0 {
			o.Runs[chunk] = append(o.Runs[chunk], r)
		}
	}
	for i, p := range source.Parts {
		if p.Stacked == 0 {
			add(p.Chunk, Run{i, 0, 1})
			continue
		}
		stack := args[source.Own(i)[0]].Shape
		split, _ := source.Mesh.Attr([][]int{{source.Axis}}, nil, mesh.Sum) // It has that axis.
		for chunk := range stack[0] * stages {
			_, layers := split.Span(0, stack[1], o.Position(chunk%stages))
			add(p.Chunk+chunk, Run{i, chunk / stages * layers, layers})
		}
	}
	o.Schedule = Schedule{stages, len(o.Runs) / stages, source.MicroBatches, source.Flush, source.Wanted != nil}
	return o
}

// Position returns the first position of a stage in the pipeline's mesh.
func (o Op) Position(stage int) int { return o.Source.Mesh.Move(0, []int{o.Source.Axis}, stage) }

// Routine returns one direction of a part.
func (o Op) Routine(part int, backward bool) *Routine {
	if backward {
		return o.Parts[part].Backward
	}
	return o.Parts[part].Forward
}

// Work returns the runs of a chunk in the order of a pass.
func (o Op) Work(chunk int, backward bool) []Run {
	runs := slices.Clone(o.Runs[chunk])
	if backward {
		slices.Reverse(runs)
	}
	return runs
}

// Arrivals returns how each value that a pass takes from another stage gets there.
func (o Op) Arrivals(chunk int, backward bool) (hops []Hop) {
	if !backward {
		chunk--
	}
	if chunk < 0 || chunk == len(o.Runs)-1 || o.Stages == 1 {
		return nil
	}
	for len(o.Runs[chunk]) == 0 {
		chunk--
	}
	for _, hop := range o.Parts[o.Runs[chunk][len(o.Runs[chunk])-1].Part].Hops {
		if !backward || hop.Leave.Params[0].DType.IsFloat() {
			hops = append(hops, hop)
		}
	}
	return hops
}

// Departures returns how each value that a pass gives to another stage gets there.
func (o Op) Departures(chunk int, backward bool) []Hop {
	if backward {
		return o.Arrivals(chunk-1, true)
	}
	return o.Arrivals(chunk+1, false)
}

func (Op) Name() string                                      { return "pipeline" }
func (o Op) String() string                                  { return o.Source.String() }
func (o Op) Infer(args []tensor.Type) ([]tensor.Type, error) { return o.Source.Infer(args) }

func (o Op) Regions() (regions []*graph.Graph) {
	for _, p := range o.Parts {
		if regions = append(regions, p.Forward.Graph); o.Trains {
			regions = append(regions, p.Backward.Graph)
		}
	}
	return regions
}

func (o Op) WithRegions(regions []*graph.Graph) graph.Op {
	replace := func(r Routine) *Routine {
		r.Graph, regions = regions[0], regions[1:]
		return &r
	}
	o.Parts = slices.Clone(o.Parts)
	for i, p := range o.Parts {
		if o.Parts[i].Forward = replace(*p.Forward); o.Trains {
			o.Parts[i].Backward = replace(*p.Backward)
		}
	}
	return o
}
