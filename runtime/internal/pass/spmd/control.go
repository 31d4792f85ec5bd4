package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// lowerControlFlow partitions the regions of a loop or a conditional. Predicates become plain, so that every device
// takes the same path. No reduction stays pending across the edge of a region.
func (p *partitioner) lowerControlFlow(n *graph.Node) lowering {
	args := list.Map(n.Args, p.reducedLayout)
	requests := list.Map(n.Results, p.finestRequest)
	given := slices.Concat(args, requests)
	if saved, ok := p.controlFlow[n]; ok && slices.Equal(saved.given, given) {
		return saved.lowering
	}
	var l lowering
	switch o := n.Op.(type) {
	case graph.Conditional:
		l = p.lowerConditional(o, args, requests)
	case graph.Looping:
		l = p.lowerLoop(o, args, requests)
	default:
		fail(n, "%s cannot be partitioned", o.Name())
	}
	p.controlFlow[n] = savedLowering{given, l}
	return l
}

// finestRequest returns the layout that the users of v would like, if they agree or some only split it further.
// Requests for [x,-] and [x,y] give [x,y]; those for [x,-] and [-,x] give nil.
//
// A user that takes the value as it comes, such as the norm of a gradient, then follows the others.
func (p *partitioner) finestRequest(v *graph.Value) (finest *mesh.Attr) {
	if len(p.meshes) != 1 {
		return nil
	}
	requests := list.Filter(p.requests[v], isSplit)
	for _, attr := range requests {
		finest = p.finer(finest, attr.Reduced())
	}
	for _, attr := range requests {
		if !slices.EqualFunc(attr.Splits(), finest.Splits(), list.IsPrefix) {
			return nil
		}
	}
	return p.intern(finest)
}

// finer returns b if it cuts a tensor into more blocks than a does, and else a. A plain tensor is the coarsest.
func (p *partitioner) finer(a, b *mesh.Attr) *mesh.Attr {
	blocks := func(attr *mesh.Attr) int {
		if attr == nil {
			return 0
		}
		return attr.Mesh().Parts(slices.Concat(attr.Splits()...))
	}
	switch {
	case a.Combiner() == mesh.Apart || b.Combiner() == mesh.Apart:
		return p.joinManual(a, b)
	case blocks(b) > blocks(a):
		return b
	default:
		return a
	}
}

// refine replaces each of attrs by its counterpart among the others, where it has one that is finer.
func (p *partitioner) refine(attrs, others []*mesh.Attr) {
	for i := range min(len(attrs), len(others)) {
		attrs[i] = p.finer(attrs[i], others[i])
	}
}

// partitionRegion returns the distributed form of a region. Nil results leaves their layouts to it.
func (p *partitioner) partitionRegion(region *graph.Graph, params, results []*mesh.Attr) *graph.Graph {
	return p.partition(region, params, Options{Results: results, fullyConstrained: p.fullyConstrained})
}

// conform returns the distributed form of a region with the given layouts: a draft of it, if that has them already.
func (p *partitioner) conform(region, draft *graph.Graph, params, results []*mesh.Attr) *graph.Graph {
	drafted := graph.Attrs(slices.Concat(draft.Params, draft.Results))
	if slices.EqualFunc(drafted, slices.Concat(params, results), (*mesh.Attr).Equal) {
		return draft
	}
	return p.partitionRegion(region, params, results)
}

// reducedResults returns the layouts of the results of a distributed graph, with no reduction pending.
func (p *partitioner) reducedResults(g *graph.Graph) []*mesh.Attr {
	return list.Map(g.Results, func(v *graph.Value) *mesh.Attr { return p.intern(v.Attr.Reduced()) })
}

// lowerConditional has both branches return each result in the finest layout that either gives, or a user requests.
func (p *partitioner) lowerConditional(o graph.Conditional, args, requests []*mesh.Attr) lowering {
	args[0] = nil
	then, otherwise := o.Branches()
	thenArgs, otherwiseArgs := list.Pick(args, o.Operands(0)), list.Pick(args, o.Operands(1))
	thenDraft := p.partitionRegion(then, thenArgs, nil)
	otherwiseDraft := p.partitionRegion(otherwise, otherwiseArgs, nil)

	results := p.reducedResults(thenDraft)
	p.refine(results, p.reducedResults(otherwiseDraft))
	p.refine(results, requests)
	branches := []*graph.Graph{
		p.conform(then, thenDraft, thenArgs, results),
		p.conform(otherwise, otherwiseDraft, otherwiseArgs, results),
	}
	return lowering{op: o.WithRegions(branches), args: args, results: results}
}

// lowerLoop partitions a scan or a while loop. Each iteration needs a whole slice, so the first axis of a stack is
// never split.
func (p *partitioner) lowerLoop(o graph.Looping, args, requests []*mesh.Attr) lowering {
	loop := o.Loop()
	stacksIn, stacksOut := args[loop.Carried:loop.Invariant()], requests[loop.Carried:]
	copy(stacksIn, list.Map(stacksIn, p.sliceLayout))
	copy(stacksOut, list.Map(stacksOut, p.sliceLayout))

	loop.Body = p.partitionBody(loop, args[:len(loop.Body.Params)], requests)
	if !loop.Counted() {
		plainPredicate := []*mesh.Attr{nil}
		loop.Test = p.partitionRegion(loop.Test, list.Pick(args, loop.TestOperands()), plainPredicate)
	}

	copy(stacksIn, list.Map(stacksIn, p.stackLayout))
	stacksOut = list.Map(p.reducedResults(loop.Body)[loop.Carried:], p.stackLayout)
	results := slices.Concat(args[:loop.Carried], stacksOut)
	return lowering{op: o.WithLoop(loop), args: args, results: results}
}

// sliceLayout returns the layout of one slice of a stack: [y] for [x,y].
func (p *partitioner) sliceLayout(stack *mesh.Attr) *mesh.Attr {
	if stack == nil {
		return nil
	}
	return p.attr(stack.Mesh(), stack.Splits()[1:], stack.Partial(), stack.Combiner())
}

// stackLayout returns the layout of a stack of slices: [-,y] for [y].
func (p *partitioner) stackLayout(slice *mesh.Attr) *mesh.Attr {
	if slice == nil {
		return nil
	}
	return p.attr(slice.Mesh(), append([][]int{nil}, slice.Splits()...), slice.Partial(), slice.Combiner())
}

// partitionBody returns the distributed body of a loop, and updates params to the layouts that it takes.
//
// A carried value must leave the body as it came in. So its layout grows finer until the body splits it no further.
func (p *partitioner) partitionBody(loop graph.Loop, params, requests []*mesh.Attr) *graph.Graph {
	carried := params[:loop.Carried]
	p.refine(carried, requests)
	for {
		draft := p.partitionRegion(loop.Body, params, nil)
		results := p.reducedResults(draft)
		p.refine(results, requests)
		before := slices.Clone(carried)
		p.refine(carried, results)
		if slices.Equal(carried, before) {
			copy(results, carried)
			p.hoistReshards(loop, draft, params)
			return p.conform(loop.Body, draft, params, results)
		}
	}
}

// hoistReshards updates params so that a value which the body only ever reshards is resharded once, before the loop.
func (p *partitioner) hoistReshards(loop graph.Loop, draft *graph.Graph, params []*mesh.Attr) {
	uses := draft.Uses(p.ctx)
	for _, n := range graph.Each(p.ctx, draft.Nodes) {
		if !isReshard(n) {
			continue
		}
		param, needed := n.Args[0], n.Results[0].Attr
		if param.Node != nil || uses[param] > 1 || isPending(needed) {
			continue
		}
		i := slices.Index(draft.Params, param)
		needed = p.intern(needed)
		isCarried := i < loop.Carried
		// Gathering a stack would hold the weights of all layers at once.
		gathersStack := i < loop.Invariant() && gathers(n)
		// A gradient is laid out like its parameter, and must not follow that to another mesh.
		changesMesh := len(p.meshes) > 1 && needed.Mesh() != params[i].Mesh()
		if !isCarried && !gathersStack && !changesMesh {
			params[i] = needed
		}
	}
}
