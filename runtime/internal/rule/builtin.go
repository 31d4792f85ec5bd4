package rule

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/collective"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// Builtin is one call of a built-in op, whose rule a custom op with the same arguments is to follow.
type Builtin struct {
	// Types are those of the arguments that are arrays.
	Types []tensor.Type
	// Trace returns the simplified graph of the call on other arrays. A dist-attr may be nil.
	Trace func(types []tensor.Type, attrs []*mesh.Attr) *graph.Graph
	// Infer returns the layouts in which the call would take such arguments, and those of its results.
	Infer func(attrs []*mesh.Attr, o spmd.Options) (needed, results []*mesh.Attr)
}

var withoutExchanges = spmd.Options{LeavePending: true, NoExchanges: true}

// Layouts returns the layouts that the arguments must be brought to, and those of the results.
//
// A custom op's forward function sees only a block. So a mesh axis is given up where the built-in needs more than
// that. For sum(x, 1) with x as [a,b] both axes stay, and the result has a sum pending over b. But mean(x, 1) divides
// by the whole size, so x is brought to [a,-].
func (b Builtin) Layouts(ctx context.Context, attrs []*mesh.Attr) (needed, results []*mesh.Attr) {
	for {
		needed, results = b.Infer(attrs, withoutExchanges)
		axes := usedAxes(needed...)
		if len(axes) == 0 {
			return needed, keepAxes(results)
		}
		if results := b.resultsOnBlocks(ctx, needed); results != nil {
			return needed, results
		}
		failsAlone := func(axis int) bool { return b.resultsOnBlocks(ctx, keepAxes(needed, axis)) == nil }
		culprit := max(slices.IndexFunc(axes, failsAlone), 0)
		attrs = keepAxes(needed, slices.Delete(axes, culprit, culprit+1)...)
	}
}

// usedAxes lists the mesh axes that split some of attrs, or on which a reduction is pending.
func usedAxes(attrs ...*mesh.Attr) []int {
	var axes []int
	for _, attr := range attrs {
		axes = slices.Concat(axes, slices.Concat(attr.Splits()...), attr.Partial())
	}
	slices.Sort(axes)
	return slices.Compact(axes)
}

// keepAxes makes layouts replicated over all mesh axes but some.
func keepAxes(attrs []*mesh.Attr, kept ...int) []*mesh.Attr {
	keep := func(axes []int) []int {
		return list.Filter(axes, func(axis int) bool { return slices.Contains(kept, axis) })
	}
	return list.Map(attrs, func(attr *mesh.Attr) *mesh.Attr {
		fewer, _ := attr.Mesh().Attr(list.Map(attr.Splits(), keep), keep(attr.Partial()), attr.Combiner())
		return fewer // A valid layout stays valid with fewer axes.
	})
}

// resultsOnBlocks returns the layouts of the results if a device's part of the call is just the same call on
// its blocks, and else nil. It takes the arguments as the blocks of larger ones, since a real block of
// size 1 would broadcast.
func (b Builtin) resultsOnBlocks(ctx context.Context, attrs []*mesh.Attr) []*mesh.Attr {
	m := attrs[0].Mesh()
	larger := slices.Clone(b.Types)
	for i := range larger {
		larger[i].Shape = slices.Clone(larger[i].Shape)
		for axis, meshAxes := range attrs[i].Splits() {
			larger[i].Shape[axis] *= m.Parts(meshAxes)
		}
	}
	sharded, err := b.partitioned(ctx, larger, attrs)
	if err != nil {
		return nil // Another argument, such as a shape, gives the whole size.
	}
	block := b.Trace(b.Types, make([]*mesh.Attr, len(attrs)))
	match := blockMatcher{lastDevice: m.Size() - 1, matched: map[*graph.Value]*graph.Value{}}
	for i, p := range sharded.Params {
		match.matched[p] = block.Params[i]
	}
	if !slices.EqualFunc(sharded.Results, block.Results, match.same) {
		return nil
	}
	return list.Map(sharded.Results, func(v *graph.Value) *mesh.Attr { return cmp.Or(v.Attr, m.Replicated(v.Rank())) })
}

func (b Builtin) partitioned(ctx context.Context, types []tensor.Type, attrs []*mesh.Attr) (g *graph.Graph, err error) {
	defer graph.Catch(&err)
	return spmd.Partition(ctx, b.Trace(types, attrs), withoutExchanges), nil
}

// blockMatcher compares a partitioned graph with one that was traced on a block.
type blockMatcher struct {
	lastDevice int
	matched    map[*graph.Value]*graph.Value
}

// same reports whether the devices compute a sharded value by the very ops that compute the other.
func (m blockMatcher) same(sharded, block *graph.Value) bool {
	n := sharded.Node
	if n == nil || m.matched[sharded] == block {
		return m.matched[sharded] == block
	}
	if onlyReplicates(n) {
		return m.same(n.Args[0], block)
	}
	if block.Node == nil || sharded.Index != block.Index {
		return false
	}
	// A causal mask is aligned at the last position, and most else at the first.
	for _, position := range []int{0, m.lastDevice} {
		if local, _ := n.Local(position); !reflect.DeepEqual(local, block.Node.Op) {
			return false
		}
	}
	if !slices.EqualFunc(n.Args, block.Node.Args, m.same) {
		return false
	}
	m.matched[sharded] = block
	return true
}

// onlyReplicates reports whether a node hands a plain value to every device.
func onlyReplicates(n *graph.Node) bool {
	exchange, ok := n.Op.(collective.Exchange)
	return ok && exchange.Pieces == nil && n.Args[0].Attr == nil && len(usedAxes(n.Results[0].Attr)) == 0
}
