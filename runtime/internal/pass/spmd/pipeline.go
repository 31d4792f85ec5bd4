package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/mesh"
)

// pipelinePartitioner partitions the parts of a pipeline. It does so on the mesh of the first stage, and every other
// stage runs the same graphs on its own devices.
type pipelinePartitioner struct {
	// cache is its own, so that the parts see a program with one mesh.
	*cache
	op.Pipeline
	node *graph.Node
	// firstStage is the interned mesh of stage 0.
	firstStage *mesh.Mesh
	// partMeshes has the mesh of each part's weights.
	partMeshes []*mesh.Mesh
}

// lowerPipeline keeps the splits that the arguments have along the other mesh axes, and puts each argument on the
// stages that read it.
func (p *partitioner) lowerPipeline(n *graph.Node) lowering {
	given := list.Map(n.Args, p.reducedLayout)
	if saved, ok := p.pipelines[n]; ok && slices.Equal(saved.given, given) {
		return saved.lowering
	}
	pp := pipelinePartitioner{cache: newCache(p.ctx), Pipeline: n.Op.(op.Pipeline), node: n}
	pp.firstStage = pp.internMesh(pp.stageMesh(0))
	pp.partMeshes = list.Map(pp.Parts, pp.meshOfPart)
	l := pp.lower(given)
	l.args, l.results = list.Map(l.args, p.intern), list.Map(l.results, p.intern)
	p.pipelines[n] = savedLowering{given, l}
	return l
}

// lower partitions the parts in order, each for the layouts in which the one before hands on its results.
func (p pipelinePartitioner) lower(given []*mesh.Attr) (l lowering) {
	// takeArgument decides where an argument goes, and returns the layout of what a part sees of it: all but its
	// leading axes.
	takeArgument := func(arg int, m *mesh.Mesh, leading [][]int) *mesh.Attr {
		seen := p.toStage(given[arg], len(leading), p.node.Args[arg].Rank())
		l.args = append(l.args, p.fromStage(seen, m, leading, nil))
		return seen
	}
	var inputs, handedOn, previousWeights []*mesh.Attr
	for arg := range p.Inputs {
		inputs = append(inputs, takeArgument(arg, p.Mesh, [][]int{nil})) // Its first axis is the micro-batches.
	}
	parts := make([]pipeline.Part, len(p.Parts))
	for i, part := range p.Parts {
		var weights []*mesh.Attr
		for k, arg := range p.Own(i) {
			m, leading := p.placeWeight(i, k < part.Stacked)
			weights = append(weights, takeArgument(arg, m, leading))
		}
		if p.RepeatsPrevious(i) && slices.Equal(weights, previousWeights) {
			parts[i] = parts[i-1].Repeated(p.Pipeline, i)
			continue
		}
		parts[i] = p.partitionPart(i, slices.Concat(handedOn, inputs, weights))
		forward := parts[i].Routines[pipeline.Forward]
		handedOn, previousWeights = graph.Attrs(forward.Results[:forward.Gives]), weights
	}
	l.op = pipeline.New(p.Pipeline, parts, graph.Types(p.node.Args))
	l.results = p.totalLayouts(parts)
	return l
}

func (p pipelinePartitioner) stageMesh(stage int) *mesh.Mesh {
	m, _ := p.Mesh.Sub(p.Axis, stage) // Both are in range.
	return m
}

// meshOfPart is where the weights of a part are: on the stages that share its layers, or else on its own.
func (p pipelinePartitioner) meshOfPart(part op.Part) *mesh.Mesh {
	if part.Stacked == 0 {
		return p.stageMesh(p.StagesOf(part)[0])
	}
	m, _ := p.Mesh.Pick(p.Axis, p.StagesOf(part)) // The client has checked the chunks.
	return m
}

// placeWeight returns the mesh of a part's weight. For a stack it also gives the splits of the leading axes,
// [rounds, layers]. A weight that all layers share is on all stages, so that its gradients from two stacks add up.
func (p pipelinePartitioner) placeWeight(part int, isStack bool) (m *mesh.Mesh, leading [][]int) {
	switch {
	case isStack:
		return p.partMeshes[part], [][]int{nil, {p.Axis}}
	case p.Parts[part].Stacked > 0:
		return p.Mesh, nil
	default:
		return p.partMeshes[part], nil
	}
}

// toStage returns the layout on the first stage of a tensor of some rank, without some leading axes.
// On pp=2,tp=2, a stack laid out as [-,pp,tp,-] gives [tp,-] for one layer.
func (p pipelinePartitioner) toStage(attr *mesh.Attr, leading, rank int) *mesh.Attr {
	splits := list.Map(list.Range(leading, rank), func(axis int) []int {
		return axesByName(attr.Dim(axis), attr.Mesh(), p.firstStage)
	})
	return p.attr(p.firstStage, splits, nil, mesh.Sum)
}

// fromStage is the inverse of toStage. It is given the splits of the leading axes, and any more mesh axes over which
// a sum is pending.
func (p pipelinePartitioner) fromStage(attr *mesh.Attr, m *mesh.Mesh, leading [][]int, pending []int) *mesh.Attr {
	onMesh := func(meshAxes []int) []int { return axesByName(meshAxes, p.firstStage, m) }
	splits := slices.Concat(leading, list.Map(attr.Splits(), onMesh))
	return mustAttr(m, splits, slices.Concat(pending, onMesh(attr.Partial())), mesh.Sum)
}

// axesByName finds some axes of one mesh in another, and drops those that it lacks.
func axesByName(meshAxes []int, from, to *mesh.Mesh) (found []int) {
	for _, meshAxis := range meshAxes {
		if i := slices.Index(to.Names(), from.AxisName(meshAxis)); i >= 0 {
			found = append(found, i)
		}
	}
	return found
}

// partitionPart partitions both passes of a part as one graph, given the layouts of its forward parameters, and then
// cuts them apart. Each gradient has the layout of its value. The loss and the gradients of the weights add up over
// the micro-batches, and are reduced only once, at the end.
func (p pipelinePartitioner) partitionPart(i int, params []*mesh.Attr) pipeline.Part {
	part, isLast := p.Parts[i], i == len(p.Parts)-1
	p.checkMeshes(part.Body)
	outputs := p.outputLayouts(i, params)
	o := Options{Results: outputs}
	if isLast {
		o.accumulated = []int{0}
	}
	if p.Wanted != nil {
		inputGradients := layoutsOfFloats(part.Body.Params[:part.Takes], params)
		o.Results = slices.Concat(outputs, inputGradients)
		weights := params[part.Takes+p.Inputs:]
		for k, arg := range p.Own(i) {
			if p.Wanted[arg] {
				o.accumulated = append(o.accumulated, len(o.Results))
				o.Results = append(o.Results, weights[k])
			}
		}
		if p.Weighted { // The last result is how much the micro-batch counts for.
			o.Results = append(o.Results, p.firstStage.Replicated(0))
		}
		if !isLast {
			outputGradients := layoutsOfFloats(part.Body.Results[:part.Gives], outputs)
			params = slices.Concat(params, outputGradients)
		}
	}
	body := p.partition(part.Body, params, o)
	passes := pipeline.Split(p.ctx, p.Pipeline, i, body, graph.Types(p.node.Results))
	forward := passes.Routines[pipeline.Forward]
	passes.Hops = list.Map(forward.Results[:forward.Gives], p.hop)
	return passes
}

// layoutsOfFloats picks the layouts of those values that have gradients.
func layoutsOfFloats(values []*graph.Value, attrs []*mesh.Attr) (picked []*mesh.Attr) {
	for i, v := range values {
		if v.DType.IsFloat() {
			picked = append(picked, attrs[i])
		}
	}
	return picked
}

func (p pipelinePartitioner) checkMeshes(body *graph.Graph) {
	for _, attr := range p.annotations(body) {
		if attr != nil && !attr.Mesh().Equal(p.firstStage) {
			fail(p.node, "a part shards a tensor on mesh %v; inside a pipeline use its mesh, %v, for every stage",
				attr.Mesh(), p.firstStage)
		}
	}
}

// outputLayouts returns the layouts in which a part hands on its results.
func (p pipelinePartitioner) outputLayouts(i int, params []*mesh.Attr) []*mesh.Attr {
	part := p.Parts[i]
	if i == len(p.Parts)-1 {
		loss := part.Body.Results[0]
		return []*mesh.Attr{p.firstStage.Replicated(loss.Rank())}
	}
	if part.Stacked > 0 { // The next layer is the same graph.
		return params[:part.Takes]
	}
	forward := &graph.Graph{
		Params: part.Body.Params[:len(params)], Nodes: part.Body.Nodes, Results: part.Body.Results[:part.Gives],
	}
	forward.Nodes = forward.Feeding(p.ctx)
	outputs := p.partition(forward, params, Options{}).Results
	return list.Map(outputs, func(v *graph.Value) *mesh.Attr { return p.toStage(v.Attr, 0, v.Rank()) })
}

// hop returns how a value passes to the next stage. If its replicas can split one of its axes evenly, each sends only
// its share over the slow links between stages, and the next stage gathers the shares.
func (p pipelinePartitioner) hop(v *graph.Value) pipeline.Hop {
	replicas := list.Filter(v.Attr.Replicas(), func(meshAxis int) bool { return p.firstStage.AxisSize(meshAxis) > 1 })
	scattered := v.Attr
	for axis, size := range v.Shape {
		finer := slices.Concat(v.Attr.Dim(axis), replicas)
		if size%p.firstStage.Parts(finer) == 0 {
			scattered = p.attr(p.firstStage, list.With(v.Attr.Splits(), axis, finer), nil, mesh.Sum)
			break
		}
	}
	reshard := func(from, to *mesh.Attr) *graph.Graph {
		b := graph.NewBuilder()
		b.Origin = p.node.Origin
		g := b.Build(b.Apply(op.Shard{Attr: to}, b.Param(v.Type, from, v.Device))...)
		return p.partition(g, []*mesh.Attr{from}, Options{})
	}
	return pipeline.Hop{Leave: reshard(v.Attr, scattered), Arrive: reshard(scattered, v.Attr)}
}

// totalLayouts returns the layouts of the pipeline's results: the loss, and then the gradients.
func (p pipelinePartitioner) totalLayouts(parts []pipeline.Part) []*mesh.Attr {
	totals := make([]*mesh.Attr, len(p.node.Results))
	for i := range p.Parts {
		for _, routine := range parts[i].Routines {
			for k, term := range routine.Terms() {
				total := routine.Totals[k]
				totals[total] = p.totalLayout(i, p.node.Results[total], term)
			}
		}
	}
	return totals
}

// totalLayout returns the layout of one result, given the term that a part adds to it.
func (p pipelinePartitioner) totalLayout(part int, total, term *graph.Value) *mesh.Attr {
	isStack := total.Rank() > term.Rank()
	var pending []int
	if p.Parts[part].Stacked > 0 && !isStack {
		// All layers share this weight, so each stage has a term of its gradient.
		pending = []int{p.Axis}
	}
	m, leading := p.placeWeight(part, isStack)
	return p.fromStage(term.Attr, m, leading, pending)
}
