package client

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/simplify"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// BuiltinRule returns the rule of a built-in op, for a custom op with the same arguments. A forward
// function sees only a block, so an axis is kept whole where the built-in would need more: an exchange,
// the whole size, as mean does, or the block's position, as tril does.
func (c *Client) BuiltinRule(name string) (*Rule, error) {
	_, err := op.Lookup(name)
	return &Rule{text: "the rule of " + name, function: func(args []any) (needed, results []*mesh.Attr, err error) {
		defer catch(&err)
		b := builtinCall{c, name, args, list.Map(appendArrays(nil, args), (*Array).Type)}
		for {
			needed, results = c.infer(name, args, withoutExchanges)
			axes := usedAxes(needed)
			if len(axes) == 0 {
				return needed, keepAxes(results), nil
			}
			if results = b.onBlocks(needed); results != nil {
				return needed, results, nil
			}
			culprit := max(slices.IndexFunc(axes, func(axis int) bool { return b.onBlocks(keepAxes(needed, axis)) == nil }), 0)
			args = substitute(args, abstracts(b.types, keepAxes(needed, slices.Delete(axes, culprit, culprit+1)...)))
		}
	}}, err
}

var withoutExchanges = spmd.Options{LeavePending: true, NoExchanges: true}

// usedAxes lists the mesh axes that split some of attrs, or hold its terms.
func usedAxes(attrs []*mesh.Attr) []int {
	var axes []int
	for _, attr := range attrs {
		axes = slices.Concat(axes, slices.Concat(attr.Splits()...), attr.Partial())
	}
	return slices.Compact(slices.Sorted(slices.Values(axes)))
}

// keepAxes makes layouts replicated over all mesh axes but some.
func keepAxes(attrs []*mesh.Attr, kept ...int) []*mesh.Attr {
	keep := func(axes []int) []int { return list.Without(axes, list.Without(axes, kept)) }
	return list.Map(attrs, func(attr *mesh.Attr) *mesh.Attr {
		attr, err := attr.Mesh().Attr(list.Map(attr.Splits(), keep), keep(attr.Partial()), attr.Combiner())
		must(err)
		return attr
	})
}

// builtinCall is a call of a built-in op, and the types of the arrays among its arguments.
type builtinCall struct {
	client *Client
	name   string
	args   []any
	types  []tensor.Type
}

func (b builtinCall) graph(arrays []*Array) *graph.Graph {
	t := b.client.newTrace(graph.Origin{Op: b.name})
	return simplify.Graph(context.Background(), t.record(arrays, func(params []*graph.Value) []*graph.Value { return t.apply(b.name, b.args, params) }).graph)
}

func (b builtinCall) partitioned(arrays []*Array) (g *graph.Graph, err error) {
	defer graph.Catch(&err)
	return spmd.Partition(context.Background(), b.graph(arrays), withoutExchanges), nil
}

// onBlocks returns the layouts of the results if a device's part of the call is just the same call on
// its blocks, and else nil. It takes the arguments as the blocks of larger ones, since a real block of
// size 1 would broadcast.
func (b builtinCall) onBlocks(attrs []*mesh.Attr) []*mesh.Attr {
	m, larger := attrs[0].Mesh(), slices.Clone(b.types)
	for i, t := range b.types {
		larger[i].Shape = list.Map(list.Range(0, t.Rank()), func(axis int) int { return t.Shape[axis] * m.Parts(attrs[i].Splits()[axis]) })
	}
	whole, err := b.partitioned(abstracts(larger, attrs))
	if err != nil {
		return nil // Another argument, such as a shape, gives the whole size.
	}
	block := b.graph(abstracts(b.types, make([]*mesh.Attr, len(attrs))))
	matched := map[*graph.Value]*graph.Value{}
	for i, p := range whole.Params {
		matched[p] = block.Params[i]
	}
	var same func(v, w *graph.Value) bool
	same = func(v, w *graph.Value) bool {
		if v.Node == nil || matched[v] == w {
			return matched[v] == w
		}
		if e, ok := v.Node.Op.(collective.Exchange); ok && e.Pieces == nil && v.Node.Args[0].Attr == nil && len(usedAxes([]*mesh.Attr{v.Attr})) == 0 {
			return same(v.Node.Args[0], w) // It only hands a plain value to every device.
		}
		first, _ := v.Node.Local(0) // A causal mask is aligned at the last position, and most else at the first.
		last, _ := v.Node.Local(m.Size() - 1)
		if w.Node == nil || v.Index != w.Index || !reflect.DeepEqual(first, w.Node.Op) || !reflect.DeepEqual(last, w.Node.Op) ||
			!slices.EqualFunc(v.Node.Args, w.Node.Args, same) {
			return false
		}
		matched[v] = w
		return true
	}
	if !slices.EqualFunc(whole.Results, block.Results, same) {
		return nil
	}
	return list.Map(whole.Results, func(v *graph.Value) *mesh.Attr { return cmp.Or(v.Attr, m.Replicated(v.Rank())) })
}
