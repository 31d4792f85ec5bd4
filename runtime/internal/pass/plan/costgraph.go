package plan

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/internal/predict"
)

// costGraph is what the search needs of a program, on any mesh: a variable for each group of like decisions, an edge
// wherever one may have to reshard the result of another, and the buffers that those edges keep live.
type costGraph struct {
	*decisionGraph
	variables []*variable
	// variableOf gives that of each decision.
	variableOf []*variable
	edges      []*edge
	buffers    []buffer
	// steps is how many the live ranges of the buffers span.
	steps int
}

// variable is one choice of a strategy.
type variable struct {
	*signature
	index int
	// kernels lists the forms that its decisions take once they are fused, and runs says how often each runs.
	kernels []*kernel
	runs    []float64
}

// kernel is what is left of a decision's work once it is fused.
type kernel struct {
	// reads numbers the arguments that it reads from memory.
	reads []int
	// launches is false for one that is fused into its user.
	launches bool
}

// costGraphBuilder holds what is needed only while a [costGraph] is built.
type costGraphBuilder struct {
	*costGraph
	analysis *predict.Analysis
	colors   []int
	// usesOf lists the uses of each value that may be resharded.
	usesOf map[*graph.Value][]*use
	// phases counts the switches between forward and backward code before each node of a graph.
	phases map[*graph.Node]int
	// alreadyRead marks the values that a single fused kernel reads, once one of its nodes has been charged for that.
	alreadyRead map[*graph.Value]bool

	knownVariables map[variableKey]*variable
	knownKernels   map[kernelKey]*kernel
	knownEdges     map[edgeKey]*edge
	knownTraits    map[string]*edgeTraits
}

// variableKey names the variable of the decisions of one colour. If shared is set, it names instead that of the
// copy which the users of one of their results share in one phase.
type variableKey struct {
	color         int
	shared        bool
	result, phase int
	traits        *edgeTraits
}

type kernelKey struct {
	signature *signature
	text      string
}

func newCostGraph(g *decisionGraph, donated []bool) *costGraph {
	analysis := predict.Analyze(g.ctx, g.graph, donated)
	costs := &costGraph{decisionGraph: g, variableOf: make([]*variable, len(g.decisions)), steps: analysis.Steps}
	b := costGraphBuilder{
		costGraph:      costs,
		analysis:       analysis,
		colors:         g.groupRepeats(),
		usesOf:         map[*graph.Value][]*use{},
		phases:         map[*graph.Node]int{},
		alreadyRead:    map[*graph.Value]bool{},
		knownVariables: map[variableKey]*variable{},
		knownKernels:   map[kernelKey]*kernel{},
		knownEdges:     map[edgeKey]*edge{},
		knownTraits:    map[string]*edgeTraits{},
	}
	b.numberPhases(g.graph)
	var values []*graph.Value
	for _, u := range graph.Each(g.ctx, g.uses) {
		source := u.from.decision
		hasChoiceOfLayout := source != nil && (u.value.Rank() > 0 || source.mayBePending)
		if !hasChoiceOfLayout {
			continue
		}
		if b.usesOf[u.value] == nil {
			values = append(values, u.value)
		}
		b.usesOf[u.value] = append(b.usesOf[u.value], u)
	}

	// Message passing works best in the order of the program, so a parameter comes just before its first user.
	params, others := g.decisions[:len(g.graph.Params)], g.decisions[len(g.graph.Params):]
	for _, d := range graph.Each(g.ctx, slices.Concat(others, params)) {
		b.addDecision(d)
	}
	for _, v := range graph.Each(g.ctx, values) {
		b.addEdges(v)
	}
	for _, param := range graph.Each(g.ctx, g.graph.Params) {
		if b.usesOf[param] == nil {
			b.addUnusedParam(param)
		}
	}
	return costs
}

func (b *costGraphBuilder) numberPhases(g *graph.Graph) {
	phase := 0
	for i, n := range graph.Each(b.ctx, g.Nodes) {
		if i > 0 && n.Origin.Backward != g.Nodes[i-1].Origin.Backward {
			phase++
		}
		b.phases[n] = phase
		for _, region := range n.Regions() {
			b.numberPhases(region)
		}
	}
}

// addDecision gives a decision its variable, after those that its arguments come from.
func (b *costGraphBuilder) addDecision(d *decision) {
	if b.variableOf[d.index] != nil {
		return
	}
	isParam := d.index < len(b.graph.Params) // Its input, if any, is the result that aliases it.
	for _, u := range d.inputs {
		if !isParam && u != nil && u.from.decision != nil {
			b.addDecision(u.from.decision)
			b.sharedCopy(u)
		}
	}
	b.variableOf[d.index] = b.variable(variableKey{color: b.colors[d.index]}, d.signature)
	b.addKernel(d)
}

func (b *costGraphBuilder) variable(key variableKey, sig *signature) *variable {
	if b.knownVariables[key] == nil {
		b.knownVariables[key] = &variable{signature: sig, index: len(b.variables)}
		b.variables = append(b.variables, b.knownVariables[key])
	}
	return b.knownVariables[key]
}

// addKernel counts the work of a decision towards its variable.
func (b *costGraphBuilder) addKernel(d *decision) {
	if d.fixed || d.passesThrough() {
		return
	}
	n := d.node
	region := b.analysis.RegionOf(n.Results[0])
	k := kernel{launches: region.Stores(n.Results[0])}
	if !k.launches && isView(n) {
		return
	}
	for i, arg := range graph.Each(b.ctx, n.Args) {
		isRepeat := slices.Index(n.Args, arg) < i
		if isInMemory(region, arg) && !isRepeat && !b.alreadyRead[arg] {
			k.reads = append(k.reads, i)
			b.alreadyRead[arg] = region.Stores(arg) && region.HasOneReader(arg)
		}
	}
	key := kernelKey{d.signature, fmt.Sprint(k)}
	if b.knownKernels[key] == nil {
		b.knownKernels[key] = &k
	}
	v := b.variableOf[d.index]
	i := slices.Index(v.kernels, b.knownKernels[key])
	if i < 0 {
		i = len(v.kernels)
		v.kernels = append(v.kernels, b.knownKernels[key])
		v.runs = append(v.runs, 0)
	}
	v.runs[i] += d.runs
}

// isInMemory reports whether a value is stored, or is a view of one that is.
func isInMemory(region *predict.Region, v *graph.Value) bool {
	return region.Stores(v) || isView(v.Node) && !v.IsCheap() && isInMemory(region, v.Node.Args[0])
}

func isView(n *graph.Node) bool { return n.Cost().Class == hardware.Reindexing }
