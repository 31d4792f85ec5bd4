package plan

import (
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// site is a place where a layout is chosen: a node, or a [stop].
type site struct {
	*kind
	node *graph.Node
	// inputs has the use of each argument, or nil where the argument is one device's own.
	inputs []*use
	index  int
	// turns is how often it runs.
	turns float64
}

// kind is what sites with the same ways have in common.
type kind struct {
	spmd.Subject
	// label is what a plan calls such sites.
	label string
	// fixed says that the author has chosen: every argument and result has the layout given.
	fixed bool
	given *mesh.Attr
	// pends says that some way leaves a reduction pending.
	pends bool
}

// stop is where a value passes through unchanged, with no reduction pending: as an argument or a result,
// or at the edge of a loop or a branch.
type stop string

func (o stop) Name() string                                  { return string(o) }
func (stop) Infer(args []tensor.Type) ([]tensor.Type, error) { return args, nil }

func (stop) Rule(args []tensor.Type) graph.Rule {
	var r graph.Rule
	r.Args = [][]int{r.Add(args[0].Rank(), graph.Factor{})}
	r.Results = r.Args
	return r
}

func (k *kind) stops() bool {
	switch k.Op.(type) {
	case stop, op.Constrain:
		return true
	}
	return false
}

// end is one argument or result of a site. If stacked, the value there has one more axis, of turns.
type end struct {
	site    *site
	index   int
	stacked bool
}

// use is a value on its way from where it is made to where it is needed. One that comes from nowhere is a constant.
type use struct {
	from, to end
	// value is what travels, and via lists the cheap nodes that are made again from it, the last first.
	value *graph.Value
	via   []*graph.Node
	// user is the node in the value's graph that it travels to, or nil if it leaves that graph.
	user *graph.Node
}

// plain reports whether the site's values stay off the mesh.
func (k *kind) plain() bool { return k.fixed && k.given == nil }

func originOf(v *graph.Value) graph.Origin {
	if v.Node == nil {
		return graph.Origin{}
	}
	return v.Node.Origin
}

func stopNode(name stop, like *graph.Value, origin graph.Origin) *graph.Node {
	v := []*graph.Value{{Type: like.Type}}
	return &graph.Node{Op: name, Args: v, Results: v, Origin: origin}
}

// label names a node by what no layout changes, like "dot f32[8,4] f32[4,2] -> f32[8,2]".
func label(n *graph.Node) string {
	words := []string{n.Op.Name()}
	if n.Origin.Backward {
		words = []string{"backward", n.Op.Name()}
	}
	types := func(values []*graph.Value) []string { return list.Map(graph.Types(values), tensor.Type.String) }
	return strings.Join(slices.Concat(words, types(n.Args), []string{"->"}, types(n.Results)), " ")
}

func reduces(n *graph.Node) bool {
	shardable, ok := n.Op.(graph.Shardable)
	_, custom := n.Op.(op.Custom)
	return custom || ok && slices.ContainsFunc(shardable.Rule(graph.Types(n.Args)).Factors, func(f graph.Factor) bool { return f.Kind == graph.Reduced })
}
