package spmd

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// Infer partitions the graph of one op. It returns the layouts in which the op works on its arguments, and those in
// which its results come out, before any resharding to o.Results.
//
// A matmul of [x,y] and [-,-] works on [x,y] and [y,-], and gives [x,-] pending sum over y.
func Infer(ctx context.Context, g *graph.Graph, o Options) (args, results []*mesh.Attr) {
	g = Partition(ctx, g, o)
	in := inference{firstUser: map[*graph.Value]*graph.Node{}, outputs: g.Results}
	if o.Results != nil {
		in.outputs = list.Map(g.Results, beforeReshards)
	}
	for _, n := range graph.EachBackward(ctx, g.Nodes) {
		for _, arg := range n.Args {
			in.firstUser[arg] = n
		}
	}
	return list.Map(g.Params, in.workingLayout), graph.Attrs(in.outputs)
}

// inference is the distributed graph of one op, which may have been traced as several nodes.
type inference struct {
	firstUser map[*graph.Value]*graph.Node
	outputs   []*graph.Value
}

// workingLayout returns the layout in which the op really needs v. It looks past reshardings, and past the casts and
// views with which an op prepares an argument.
func (in inference) workingLayout(v *graph.Value) *mesh.Attr {
	user := in.firstUser[v]
	isOutput := v.Node != nil && slices.Contains(in.outputs, v)
	if user == nil || isOutput {
		return v.Attr
	}
	prepared := user.Results[0]
	if isReshard(user) {
		return in.workingLayout(prepared)
	}
	if len(user.Args) > 1 || !isElementwiseOrView(user) {
		return v.Attr
	}
	later := in.workingLayout(prepared)
	if later == nil || later.Equal(prepared.Attr) {
		return v.Attr
	}
	r := meshRule{Rule: RuleOf(user), mesh: later.Mesh()}
	return mustAttr(r.mesh, r.argSplitsFor(later, 0), nil, mesh.Sum)
}
