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
func (c *Client) Infer(name string, args ...any) (needed, results []*mesh.Attr, err error) {
	defer c.finish(name, &err)
	needed, results = c.infer(name, args, spmd.Options{LeavePending: true})
	return needed, results, nil
}

// InferBackward is [Client.Infer] from the other end: it starts from the layouts that the results
// should have, and ignores those of the arguments.
func (c *Client) InferBackward(name string, wanted []*mesh.Attr, args ...any) (needed, results []*mesh.Attr, err error) {
	defer c.finish(name, &err)
	if custom := c.customs[name]; custom != nil && custom.rule != nil && custom.rule.function != nil && len(wanted) > 0 {
		needed, results = c.invert(name, wanted, args)
		return needed, results, nil
	}
	needed, results = c.infer(name, args, spmd.Options{LeavePending: true, Results: append([]*mesh.Attr{}, wanted...)})
	return needed, results, nil
}

// invert runs backward a rule that only runs forward. It tries each wanted split on each axis of each
// argument, and keeps it where it comes out as wanted.
func (c *Client) invert(name string, wanted []*mesh.Attr, args []any) (needed, results []*mesh.Attr) {
	m, types := wanted[0].Mesh(), list.Map(appendArrays(nil, args), (*Array).Type)
	forward := func(attrs []*mesh.Attr) (needed, results []*mesh.Attr) {
		return c.infer(name, substitute(args, abstracts(types, attrs)), spmd.Options{LeavePending: true})
	}
	needed, results = forward(list.Map(types, func(t tensor.Type) *mesh.Attr { return m.Replicated(t.Rank()) }))
	checkWanted(len(results), wanted)
	matches := func(results []*mesh.Attr) (count int) {
		for i, attr := range results {
			if len(attr.Splits()) != len(wanted[i].Splits()) {
				fail("result %d has %d axes, but the dist-attr %v has %d", i, len(attr.Splits()), wanted[i], len(wanted[i].Splits()))
			}
			for axis, axes := range attr.Splits() {
				if slices.Equal(axes, wanted[i].Splits()[axis]) && len(attr.Partial()) == 0 {
					count++
				}
			}
		}
		return count
	}
	for _, axes := range slices.Concat(list.Map(wanted, (*mesh.Attr).Dims)...) {
		for i, t := range types {
			for axis := range t.Rank() {
				split, err := m.Attr(list.With(needed[i].Splits(), axis, axes), nil, mesh.Sum)
				if err != nil || len(axes) == 0 { // The argument uses one of the axes already.
					continue
				}
				if taken, made := forward(list.With(needed, i, split)); matches(made) > matches(results) {
					needed, results = taken, made
				}
			}
		}
	}
	return needed, results
}

func checkWanted(results int, wanted []*mesh.Attr) {
	if len(wanted) != results {
		fail("it has %d results, but %d dist-attrs are given", results, len(wanted))
	}
}

func (c *Client) infer(name string, args []any, o spmd.Options) (needed, results []*mesh.Attr) {
	arrays := appendArrays(nil, args)
	known := slices.Concat(o.Results, list.Map(arrays, (*Array).Attr))
	m := cmp.Or(list.Map(known, (*mesh.Attr).Mesh)...)
	if m == nil {
		fail("no argument has a dist-attr, so there is no mesh to infer on")
	}
	t := c.newTrace(c.origin(name))
	var aligned *mesh.Attr
	comp := t.record(arrays, func(params []*graph.Value) []*graph.Value {
		results := t.apply(name, args, params)
		if def, err := op.Lookup(name); err == nil && o.Results == nil {
			aligned = def.Align(t.Builder, substitute(args, params)...)
		}
		return results
	})
	g := simplify.Graph(context.Background(), comp.graph)
	params, outputs := graph.Visible(g, g.Params)[:len(arrays)], graph.Visible(g, g.Results)
	for _, p := range params {
		if p.Attr = cmp.Or(aligned, p.Attr); o.Results != nil {
			p.Attr = nil
		}
	}
	if o.Results != nil {
		checkWanted(len(outputs), o.Results)
	}
	for i, attr := range o.Results {
		must(checkLayout(outputs[i].Type, attr))
		o.Results[i] = attr.Reduced()
	}
	if o.Results != nil && g.Draws {
		o.Results = slices.Insert(o.Results, 0, nil)
	}
	needed, results = spmd.Infer(context.Background(), g, o)
	onMesh := func(attrs []*mesh.Attr, values []*graph.Value) []*mesh.Attr {
		return list.Map(list.Range(0, len(values)), func(i int) *mesh.Attr { return cmp.Or(attrs[i], m.Replicated(values[i].Rank())) })
	}
	return onMesh(graph.Visible(g, needed), params), onMesh(graph.Visible(g, results), outputs)
}
