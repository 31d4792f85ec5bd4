package spmd

import (
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/graph"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/op"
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
	if known, ok := p.regions[n]; ok && slices.Equal(known.given, args) {
		return known.choice
	}
	var c choice
	switch o := n.Op.(type) {
	case op.Cond:
		c = p.chooseCond(o, slices.Clone(args))
	case op.While:
		c = p.chooseWhile(o, slices.Clone(args))
	case op.Scan:
		c = p.chooseScan(o, slices.Clone(args))
	default:
		fail(n, "%s cannot be partitioned", o.Name())
	}
	p.regions[n] = regionChoice{args, c}
	return c
}

func (p *partitioner) resultsOf(g *graph.Graph) []*mesh.Attr {
	return list.Map(g.Results, func(v *graph.Value) *mesh.Attr { return p.intern(v.Attr.Reduced()) })
}

// finer returns b if it splits a tensor into more blocks than a does, and else a.
func finer(a, b *mesh.Attr) *mesh.Attr {
	parts := func(attr *mesh.Attr) int {
		if attr == nil {
			return 0
		}
		return attr.Mesh().Parts(slices.Concat(attr.Dims()...))
	}
	if parts(b) > parts(a) {
		return b
	}
	return a
}

// fixed returns the distributed form of g with the given results, reusing free if that has them.
func (p *partitioner) fixed(g, free *graph.Graph, params, results []*mesh.Attr) *graph.Graph {
	if slices.EqualFunc(free.Results, results, func(v *graph.Value, attr *mesh.Attr) bool { return v.Attr.Equal(attr) }) {
		return free
	}
	return p.partition(g, params, Options{Results: results})
}

func (p *partitioner) chooseCond(o op.Cond, args []*mesh.Attr) choice {
	args[0] = nil
	yesArgs, noArgs := args[1:1+len(o.Then.Params)], args[1+len(o.Then.Params):]
	yes, no := p.partition(o.Then, yesArgs, Options{}), p.partition(o.Else, noArgs, Options{})
	results := p.resultsOf(yes)
	for i, attr := range p.resultsOf(no) {
		results[i] = finer(results[i], attr)
	}
	return choice{args: args, results: results, op: op.Cond{Then: p.fixed(o.Then, yes, yesArgs, results), Else: p.fixed(o.Else, no, noArgs, results)}}
}

// loop partitions a body whose first results come round again as its first parameters. Their
// layouts in params grow finer until the body asks for no more.
func (p *partitioner) loop(body *graph.Graph, params []*mesh.Attr, carried int) *graph.Graph {
	for {
		free := p.partition(body, params, Options{})
		results, stable := p.resultsOf(free), true
		for i, attr := range results[:carried] {
			results[i] = finer(params[i], attr)
			params[i], stable = results[i], stable && results[i] == params[i]
		}
		if stable {
			return p.fixed(body, free, params, results)
		}
	}
}

func (p *partitioner) chooseWhile(o op.While, args []*mesh.Attr) choice {
	own := len(o.Body.Params)
	o.Body = p.loop(o.Body, args[:own], o.Carried)
	o.Test = p.partition(o.Test, slices.Concat(args[:o.Carried], args[own:]), Options{Results: []*mesh.Attr{nil}})
	return choice{args: args, results: args[:o.Carried], op: o}
}

func (p *partitioner) chooseScan(o op.Scan, args []*mesh.Attr) choice {
	stacked := func(attr *mesh.Attr) *mesh.Attr {
		if attr == nil {
			return nil
		}
		return p.attr(attr.Mesh(), append([][]int{nil}, attr.Dims()...), nil, mesh.Sum)
	}
	params, sliced := slices.Clone(args), list.Range(o.Carried, o.Carried+o.Sliced)
	for _, i := range sliced {
		if args[i] != nil {
			params[i] = p.attr(args[i].Mesh(), args[i].Dims()[1:], nil, mesh.Sum)
			args[i] = stacked(params[i])
		}
	}
	o.Body = p.loop(o.Body, params, o.Carried)
	copy(args, params[:o.Carried])
	results := slices.Concat(params[:o.Carried], list.Map(p.resultsOf(o.Body)[o.Carried:], stacked))
	return choice{args: args, results: results, op: o}
}
