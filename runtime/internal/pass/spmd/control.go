package spmd

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
)

// regionChoice saves partitioning a region again in a sweep that gives it the same layouts.
type regionChoice struct {
	given  []*mesh.Attr
	choice choice
}

// chooseControl partitions the graphs inside a node. Predicates become plain, so that every device
// takes the same turn. No reduction stays pending across the edge of a region.
func (p *partitioner) chooseControl(n *graph.Node) choice {
	args := p.settled(n.Args)
	wishes := list.Map(n.Results, p.finestWish)
	given := slices.Concat(args, wishes)
	if known, ok := p.regions[n]; ok && slices.Equal(known.given, given) {
		return known.choice
	}
	var c choice
	switch o := n.Op.(type) {
	case op.Cond:
		c = p.chooseCond(o, args, wishes)
	case op.While:
		c = p.chooseWhile(o, args, wishes)
	case op.Scan:
		c = p.chooseScan(o, args, wishes)
	default:
		fail(n, "%s cannot be partitioned", o.Name())
	}
	p.regions[n] = regionChoice{given, c}
	return c
}

// finestWish returns the layout that the users of v would like, where they agree or some only split it
// further. A user that takes it as it comes, such as the norm of a gradient, then follows the others.
func (p *partitioner) finestWish(v *graph.Value) (finest *mesh.Attr) {
	wishes := list.Filter(p.wishes[v], splits)
	for _, wish := range wishes {
		finest = p.finer(finest, wish.Reduced())
	}
	disagrees := func(wish *mesh.Attr) bool { return !slices.EqualFunc(wish.Splits(), finest.Splits(), list.IsPrefix) }
	if len(p.meshes) != 1 || slices.ContainsFunc(wishes, disagrees) {
		return nil
	}
	return p.intern(finest)
}

func (p *partitioner) resultsOf(g *graph.Graph) []*mesh.Attr {
	return list.Map(g.Results, func(v *graph.Value) *mesh.Attr { return p.intern(v.Attr.Reduced()) })
}

// finer returns b if it splits a tensor into more blocks than a does, and else a.
func (p *partitioner) finer(a, b *mesh.Attr) *mesh.Attr {
	parts := func(attr *mesh.Attr) int {
		if attr == nil {
			return 0
		}
		return attr.Mesh().Parts(slices.Concat(attr.Splits()...))
	}
	switch {
	case a.Combiner() == mesh.Apart || b.Combiner() == mesh.Apart:
		return p.wider(a, b)
	case parts(b) > parts(a):
		return b
	default:
		return a
	}
}

// refineAll makes each of attrs as fine as its counterpart.
func (p *partitioner) refineAll(attrs, others []*mesh.Attr) []*mesh.Attr {
	for i := range min(len(attrs), len(others)) {
		attrs[i] = p.finer(attrs[i], others[i])
	}
	return attrs
}

// fixed returns the distributed form of g with the given results, reusing free if that has them.
func (p *partitioner) fixed(g, free *graph.Graph, params, results []*mesh.Attr) *graph.Graph {
	if slices.EqualFunc(graph.Attrs(slices.Concat(free.Params, free.Results)), slices.Concat(params, results), (*mesh.Attr).Equal) {
		return free
	}
	return p.partition(g, params, Options{Results: results, pinned: p.pinned})
}

func (p *partitioner) chooseCond(o op.Cond, args, wishes []*mesh.Attr) choice {
	args[0] = nil
	yesArgs, noArgs := args[1:1+len(o.Then.Params)], args[1+len(o.Then.Params):]
	yes, no := p.partition(o.Then, yesArgs, Options{pinned: p.pinned}), p.partition(o.Else, noArgs, Options{pinned: p.pinned})
	results := p.refineAll(p.refineAll(p.resultsOf(yes), p.resultsOf(no)), wishes)
	return choice{args: args, results: results, op: op.Cond{Then: p.fixed(o.Then, yes, yesArgs, results), Else: p.fixed(o.Else, no, noArgs, results)}}
}

// loop partitions a body whose first results come round again as its first parameters. Their layouts
// in params grow finer until the body asks for no more. Then each other parameter takes the layout
// that the body always brings it to, so that its data moves once and not on every turn; but a
// parameter before fixed is one slice of many, and those are not all gathered at once.
func (p *partitioner) loop(body *graph.Graph, params, wishes []*mesh.Attr, carried, fixed int) *graph.Graph {
	p.refineAll(params[:carried], wishes)
	for {
		free := p.partition(body, params, Options{pinned: p.pinned})
		results, before := p.refineAll(p.resultsOf(free), wishes), slices.Clone(params)
		copy(results, p.refineAll(params[:carried], results))
		if !slices.Equal(params, before) {
			continue
		}
		uses := free.Uses(context.TODO())
		for _, n := range free.Nodes {
			if !isReshard(n) || n.Args[0].Node != nil || uses[n.Args[0]] > 1 || len(n.Results[0].Attr.Partial()) > 0 {
				continue
			}
			i, brought := slices.Index(free.Params, n.Args[0]), p.intern(n.Results[0].Attr)
			// A gradient is laid out like its parameter, and must not follow that to another mesh.
			strays := len(p.meshes) > 1 && brought.Mesh() != params[i].Mesh()
			if !strays && (i >= fixed || i >= carried && !grows(n)) {
				params[i] = brought
			}
		}
		return p.fixed(body, free, params, results)
	}
}

func (p *partitioner) chooseWhile(o op.While, args, wishes []*mesh.Attr) choice {
	own := len(o.Body.Params)
	o.Body = p.loop(o.Body, args[:own], wishes, o.Carried, o.Carried)
	o.Test = p.partition(o.Test, slices.Concat(args[:o.Carried], args[own:]), Options{Results: []*mesh.Attr{nil}, pinned: p.pinned})
	return choice{args: args, results: args[:o.Carried], op: o}
}

func (p *partitioner) chooseScan(o op.Scan, args, wishes []*mesh.Attr) choice {
	// Each turn needs a whole slice, so the first axis of a stack is never split.
	withDims := func(change func(dims [][]int) [][]int, attrs []*mesh.Attr) []*mesh.Attr {
		return list.Map(attrs, func(attr *mesh.Attr) *mesh.Attr {
			if attr == nil {
				return nil
			}
			return p.attr(attr.Mesh(), change(attr.Splits()), attr.Partial(), attr.Combiner())
		})
	}
	sliced := func(dims [][]int) [][]int { return dims[1:] }
	stacked := func(dims [][]int) [][]int { return append([][]int{nil}, dims...) }
	fixed := o.Carried + o.Sliced
	params := slices.Concat(args[:o.Carried], withDims(sliced, args[o.Carried:fixed]), args[fixed:])
	o.Body = p.loop(o.Body, params, slices.Concat(wishes[:o.Carried], withDims(sliced, wishes[o.Carried:])), o.Carried, fixed)
	return choice{
		args:    slices.Concat(params[:o.Carried], withDims(stacked, params[o.Carried:fixed]), params[fixed:]),
		results: slices.Concat(params[:o.Carried], withDims(stacked, p.resultsOf(o.Body)[o.Carried:])),
		op:      o,
	}
}

// dropUnusedStacks takes out of each scan of a distributed graph the stacks that nothing reads. A
// gradient asks for some of them only to know their layouts.
func dropUnusedStacks(g *graph.Graph) *graph.Graph {
	needed := map[*graph.Value]bool{}
	for _, v := range g.Results {
		needed[v] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		if !slices.ContainsFunc(n.Results, func(v *graph.Value) bool { return needed[v] }) {
			continue
		}
		if o, ok := n.Op.(op.Scan); ok {
			body := *o.Body
			results := list.Filter(list.Range(0, len(n.Results)), func(i int) bool { return i < o.Carried || needed[n.Results[i]] })
			body.Results, n.Results = list.Pick(body.Results, results), list.Pick(n.Results, results)
			body.Nodes = body.Needed(context.TODO())
			uses := body.Uses(context.TODO())
			args := list.Filter(list.Range(0, len(n.Args)), func(i int) bool { return i < o.Carried || uses[body.Params[i]] > 0 })
			body.Params, n.Args = list.Pick(body.Params, args), list.Pick(n.Args, args)
			o.Body, o.Sliced = &body, len(list.Filter(args, func(i int) bool { return i >= o.Carried && i < o.Carried+o.Sliced }))
			for i, v := range n.Results {
				v.Index = i
			}
			n.Op = o
		}
		for _, arg := range n.Args {
			needed[arg] = true
		}
	}
	return g
}
