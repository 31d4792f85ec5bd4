package client

import (
	"cmp"
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Infer returns the layout in which an op would take each array among its arguments, in order, and
// the layout of each result. It computes nothing.
func (c *Client) Infer(ctx context.Context, name string, args ...any) (needed, results []*mesh.Attr, err error) {
	defer c.finish(name, &err)
	needed, results = c.infer(ctx, name, c.canonical(args), eagerly)
	return needed, results, nil
}

// InferBackward is [Client.Infer] from the other end: it starts from the layouts that the results
// should have, and ignores those of the arguments.
func (c *Client) InferBackward(
	ctx context.Context, name string, wanted []*mesh.Attr, args ...any,
) (needed, results []*mesh.Attr, err error) {
	defer c.finish(name, &err)
	args = c.canonical(args)
	custom, _ := c.LookupOp(name)
	if onlyForward := custom.Rule != nil && custom.Rule.function != nil; onlyForward && len(wanted) > 0 {
		needed, results = c.searchBackward(ctx, name, wanted, args)
		return needed, results, nil
	}
	backward := eagerly
	backward.Results = append([]*mesh.Attr{}, wanted...) // Not nil, which would mean forward.
	needed, results = c.infer(ctx, name, args, backward)
	return needed, results, nil
}

// infer partitions a program of one op. It goes backward if o has Results, which it changes.
func (c *Client) infer(ctx context.Context, name string, args []any, o spmd.Options) (needed, results []*mesh.Attr) {
	arrays, isBackward := appendArrays(nil, args), o.Results != nil
	known := slices.Concat(o.Results, list.Map(arrays, (*Array).Attr))
	m := cmp.Or(list.Map(known, (*mesh.Attr).Mesh)...)
	if m == nil {
		fail("no argument has a dist-attr, so there is no mesh to infer on")
	}

	t := c.newTrace(c.origin(name))
	var common *mesh.Attr // The layout to which an op such as concat brings all its arguments.
	comp := t.record(arrays, func(params []*graph.Value) []*graph.Value {
		results := t.apply(name, args, params)
		if def, err := op.Lookup(name); err == nil && !isBackward && c.customs[name] == nil {
			common = def.Align(t.Builder, substitute(args, params)...)
		}
		return results
	})
	g := simplify.Graph(ctx, comp.graph)
	params, outputs := graph.Visible(g, g.Params)[:len(arrays)], graph.Visible(g, g.Results)
	for _, p := range params {
		if isBackward || common != nil {
			p.Attr = common
		}
	}
	if isBackward {
		checkResultCount(len(outputs), o.Results)
		for i, attr := range o.Results {
			must(checkLayout(outputs[i].Type, attr))
			o.Results[i] = attr.Reduced()
		}
		if g.Draws {
			o.Results = slices.Insert(o.Results, 0, nil)
		}
	}

	needed, results = spmd.Infer(ctx, g, o)
	replicatedIfPlain := func(attrs []*mesh.Attr, values []*graph.Value) (onMesh []*mesh.Attr) {
		for i, v := range values {
			onMesh = append(onMesh, cmp.Or(graph.Visible(g, attrs)[i], m.Replicated(v.Rank())))
		}
		return onMesh
	}
	return replicatedIfPlain(needed, params), replicatedIfPlain(results, outputs)
}

// searchBackward inverts a rule that only runs forward. From replicated arguments, it tries each wanted split on each
// axis of each argument, and keeps it if more of the results come out as wanted.
//
// For a matmul whose result is wanted as [x,y], it keeps x on the rows of the first argument and y on the columns of
// the second.
func (c *Client) searchBackward(
	ctx context.Context, name string, wanted []*mesh.Attr, args []any,
) (needed, results []*mesh.Attr) {
	m, types := wanted[0].Mesh(), list.Map(appendArrays(nil, args), (*Array).Type)
	forward := func(attrs []*mesh.Attr) (needed, results []*mesh.Attr) {
		return c.infer(ctx, name, substitute(args, abstracts(types, attrs)), eagerly)
	}
	needed, results = forward(list.Map(types, func(t tensor.Type) *mesh.Attr { return m.Replicated(t.Rank()) }))
	checkResultCount(len(results), wanted)
	splits := slices.Concat(list.Map(wanted, (*mesh.Attr).Splits)...)
	for _, meshAxes := range list.Filter(splits, func(meshAxes []int) bool { return len(meshAxes) > 0 }) {
		for i, t := range types {
			for axis := range t.Rank() {
				split, err := m.Attr(list.With(needed[i].Splits(), axis, meshAxes), nil, mesh.Sum)
				if err != nil { // The argument uses one of the mesh axes already.
					continue
				}
				trialNeeded, trialResults := forward(list.With(needed, i, split))
				if matchingAxes(trialResults, wanted) > matchingAxes(results, wanted) {
					needed, results = trialNeeded, trialResults
				}
			}
		}
	}
	return needed, results
}

// matchingAxes counts the axes that are split as wanted, in those results that have no reduction pending.
func matchingAxes(results, wanted []*mesh.Attr) (count int) {
	for i, attr := range results {
		got, want := attr.Splits(), wanted[i].Splits()
		if len(got) != len(want) {
			fail("result %d has %d axes, but the dist-attr %v has %d", i, len(got), wanted[i], len(want))
		}
		for axis := range got {
			if slices.Equal(got[axis], want[axis]) && len(attr.Partial()) == 0 {
				count++
			}
		}
	}
	return count
}

func checkResultCount(results int, wanted []*mesh.Attr) {
	if len(wanted) != results {
		fail("it has %d results, but %d dist-attrs are given", results, len(wanted))
	}
}
