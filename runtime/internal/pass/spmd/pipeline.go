package spmd

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/pipeline"
	"github.com/tlua/tlua/runtime/mesh"
)

// staging partitions the parts of a pipeline, all on the mesh of its first stage.
type staging struct {
	*costs
	op.Pipeline
	node  *graph.Node
	stage *mesh.Mesh
	subs  map[int]*mesh.Mesh
}

// choosePipeline keeps the splits that the arguments have along the other mesh axes, and puts each on
// the stages that read it.
func (p *partitioner) choosePipeline(n *graph.Node, o op.Pipeline) choice {
	given := p.settled(n.Args)
	if known, ok := p.pipelines[n]; ok && slices.Equal(known.given, given) {
		return known.choice
	}
	s := staging{costs: newCosts(), Pipeline: o, node: n, subs: map[int]*mesh.Mesh{}}
	s.stage = s.intern(s.sub(0).Replicated(0)).Mesh()
	var c choice
	var inputs, taken []*mesh.Attr
	for i, x := range n.Args[:o.Inputs] {
		inputs = append(inputs, s.onStage(x, given[i], 1))
		c.args = append(c.args, s.lift(inputs[i], o.Mesh, [][]int{nil}, nil))
	}
	var parts []pipeline.Part
	for i, part := range o.Parts {
		home, leading := o.Mesh, [][]int{nil, {o.Axis}}
		if part.Stacked == 0 {
			home = s.sub(part.Chunk % o.Mesh.AxisSize(o.Axis))
		}
		var own []*mesh.Attr
		for k, arg := range o.Own(i) {
			if k == part.Stacked {
				leading = nil
			}
			own = append(own, s.onStage(n.Args[arg], given[arg], len(leading)))
			c.args = append(c.args, s.lift(own[k], home, leading, nil))
		}
		parts = append(parts, s.part(i, slices.Concat(taken, inputs, own)))
		taken = graph.Attrs(parts[i].Forward.Results[:parts[i].Forward.Gives])
	}
	c.op, c.results = pipeline.New(o, parts, graph.Types(n.Args)), s.totals(parts)
	c.args, c.results = list.Map(c.args, p.intern), list.Map(c.results, p.intern)
	p.pipelines[n] = regionChoice{given, c}
	return c
}

func (s staging) sub(stage int) *mesh.Mesh {
	if s.subs[stage] == nil {
		s.subs[stage], _ = s.Mesh.Sub(s.Axis, stage) // Both are in range.
	}
	return s.subs[stage]
}

// renamed finds each of some axes of a mesh in another by its name, and drops those that are not there.
func renamed(axes []int, from, to *mesh.Mesh) []int {
	return list.Without(list.Map(axes, func(axis int) int { return slices.Index(to.Names(), from.AxisName(axis)) }), []int{-1})
}

// onStage returns the layout of one row of v, less its first axes, on a stage.
func (s staging) onStage(v *graph.Value, attr *mesh.Attr, leading int) *mesh.Attr {
	return s.attr(s.stage, list.Map(list.Range(leading, v.Rank()), func(axis int) []int { return renamed(attr.Dim(axis), attr.Mesh(), s.stage) }), nil, mesh.Sum)
}

// lift is the inverse of onStage. It is given the splits of the first axes, and any more that are pending.
func (s staging) lift(attr *mesh.Attr, to *mesh.Mesh, leading [][]int, pending []int) *mesh.Attr {
	dims := list.Map(attr.Splits(), func(axes []int) []int { return renamed(axes, s.stage, to) })
	lifted, _ := to.Attr(slices.Concat(leading, dims), slices.Concat(pending, renamed(attr.Partial(), s.stage, to)), mesh.Sum) // No axis is used twice.
	return lifted
}

// part partitions a part, given the layouts of what it takes and of its operands. A gradient has the
// layout of its value, but those that add up over the micro-batches are reduced only once, at the end.
func (s staging) part(i int, params []*mesh.Attr) pipeline.Part {
	part, body := s.Parts[i], s.Parts[i].Body
	for _, attr := range constraints(body) {
		if attr != nil && !attr.Mesh().Equal(s.stage) {
			fail(s.node, "a part shards a tensor on mesh %v; inside a pipeline use its mesh, %v, for every stage", attr.Mesh(), s.stage)
		}
	}
	o, loss := Options{Results: s.given(i, params)}, i == len(s.Parts)-1
	ofFloats := func(values []*graph.Value, attrs []*mesh.Attr) []*mesh.Attr {
		return list.Pick(attrs, list.Filter(list.Range(0, len(values)), func(i int) bool { return values[i].DType.IsFloat() }))
	}
	if s.Wanted != nil {
		own := params[part.Takes+s.Inputs:]
		if !loss {
			params = slices.Concat(params, ofFloats(body.Results[:part.Gives], o.Results))
		}
		o.Results = slices.Concat(o.Results, ofFloats(body.Params[:part.Takes], params))
		for k, arg := range s.Own(i) {
			if s.Wanted[arg] {
				o.Results = append(o.Results, own[k])
			}
		}
	}
	o.terms = list.Range(part.Gives+len(ofFloats(body.Params[:part.Takes], params)), len(o.Results))
	if loss {
		o.terms = append(o.terms, 0)
	}
	if s.Weighted && s.Wanted != nil {
		o.Results = append(o.Results, s.stage.Replicated(0)) // The micro-batch's weight.
	}
	split := pipeline.Split(s.Pipeline, i, s.partition(body, params, o), graph.Types(s.node.Results))
	split.Hops = list.Map(split.Forward.Results[:split.Forward.Gives], s.hop)
	return split
}

// given returns the layouts in which a part hands on its results.
func (s staging) given(i int, params []*mesh.Attr) []*mesh.Attr {
	part := s.Parts[i]
	switch {
	case i == len(s.Parts)-1:
		return []*mesh.Attr{s.stage.Replicated(part.Body.Results[0].Rank())}
	case part.Stacked > 0:
		return params[:part.Takes]
	}
	forward := &graph.Graph{Params: part.Body.Params[:len(params)], Nodes: part.Body.Nodes, Results: part.Body.Results[:part.Gives]}
	forward.Nodes = forward.Needed(context.TODO())
	return list.Map(s.partition(forward, params, Options{}).Results, func(v *graph.Value) *mesh.Attr { return s.onStage(v, v.Attr, 0) })
}

func (s staging) hop(v *graph.Value) pipeline.Hop {
	shares, replicas := v.Attr, list.Filter(v.Attr.Replicas(), func(axis int) bool { return s.stage.Shape()[axis] > 1 })
	for axis, size := range v.Shape {
		if finer := slices.Concat(v.Attr.Dim(axis), replicas); size%s.stage.Parts(finer) == 0 {
			shares = s.attr(s.stage, list.With(v.Attr.Splits(), axis, finer), nil, mesh.Sum)
			break
		}
	}
	move := func(from, to *mesh.Attr) *graph.Graph {
		b := graph.NewBuilder()
		b.Origin = s.node.Origin
		return s.partition(b.Build(b.Apply(op.Shard{Attr: to}, b.Param(v.Type, from, v.Device))...), []*mesh.Attr{from}, Options{})
	}
	return pipeline.Hop{Leave: move(v.Attr, shares), Arrive: move(shares, v.Attr)}
}

// totals returns the layouts of the results. What every layer of a stack shares has a term on each stage.
func (s staging) totals(parts []pipeline.Part) []*mesh.Attr {
	last := parts[len(parts)-1].Forward
	totals := []*mesh.Attr{s.lift(last.Results[len(last.Results)-1].Attr, s.sub(s.Mesh.AxisSize(s.Axis)-1), nil, nil)}
	for i, part := range s.Parts {
		if s.Wanted == nil {
			break
		}
		backward := parts[i].Backward
		for k, total := range backward.Totals {
			switch term := backward.Results[backward.Gives+k]; {
			case part.Stacked == 0:
				totals = append(totals, s.lift(term.Attr, s.sub(part.Chunk%s.Mesh.AxisSize(s.Axis)), nil, nil))
			case s.node.Results[total].Rank() > term.Rank():
				totals = append(totals, s.lift(term.Attr, s.Mesh, [][]int{nil, {s.Axis}}, nil))
			default:
				totals = append(totals, s.lift(term.Attr, s.Mesh, nil, []int{s.Axis}))
			}
		}
	}
	return totals
}
