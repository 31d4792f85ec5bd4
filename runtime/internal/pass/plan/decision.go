package plan

import (
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// decision is a place in the program where a strategy is chosen: an op, or a [boundary].
type decision struct {
	*signature
	node *graph.Node
	// inputs has the use of each argument, or nil for one inside shard_map.
	inputs []*use
	index  int
	// runs is how often it runs in one run of the program.
	runs float64
}

// signature is what the decisions that have the same strategies to choose from have in common.
type signature struct {
	spmd.Operation
	// label is what the text of a plan calls them.
	label string
	// fixed says that there is nothing to choose: every argument and result has the layout fixedTo.
	fixed   bool
	fixedTo *mesh.Attr
	// mayBePending says that some strategy leaves a reduction pending on a result.
	mayBePending bool
}

// staysPlain reports whether the values stay off the mesh.
func (s *signature) staysPlain() bool { return s.fixed && s.fixedTo == nil }

// passesThrough reports whether the decision only picks a layout for a value, and computes nothing.
func (s *signature) passesThrough() bool {
	return graph.Is[boundary](s.Op) || graph.Is[graph.OpenConstraint](s.Op)
}

// port is one argument or result of a decision.
type port struct {
	decision *decision
	index    int
	// stacked says that the value there is a stack: it has one more axis, for the iterations of a scan.
	stacked bool
}

// use is a value on its way from the decision that computes it to one that needs it. A constant comes from none.
type use struct {
	from, to port
	// value is what would be resharded. Via lists the cheap nodes, such as broadcasts, that the user computes from it
	// afterwards, the last first.
	value *graph.Value
	via   []*graph.Node
	// user is the node that it goes to, or nil if it is a result of its graph.
	user *graph.Node
}

// boundary is the op of a decision at which a value passes unchanged, with no reduction pending. Its name is part of
// the text of a plan.
type boundary string

const (
	argumentBoundary   boundary = "argument"
	resultBoundary     boundary = "result"
	checkpointBoundary boundary = "checkpoint"
	// These are at the edges of loops and conditionals.
	carryBoundary  boundary = "carry"
	inputBoundary  boundary = "input"
	outputBoundary boundary = "output"
	testBoundary   boundary = "test"
	// sharedBoundary is a resharded copy that several users share.
	sharedBoundary boundary = "shared"
)

func (b boundary) Name() string                                  { return string(b) }
func (boundary) Infer(args []tensor.Type) ([]tensor.Type, error) { return args, nil }

// Rule lets any axis be split, alike on both sides.
func (boundary) Rule(args []tensor.Type) graph.Rule {
	var r graph.Rule
	r.Args = [][]int{r.Add(args[0].Rank(), graph.Factor{Kind: graph.Free})}
	r.Results = r.Args
	return r
}

// node returns a node of the boundary for a value of some type. It is in no graph.
func (b boundary) node(t tensor.Type, origin graph.Origin) *graph.Node {
	values := []*graph.Value{{Type: t}}
	return &graph.Node{Op: b, Args: values, Results: values, Origin: origin}
}

func originOf(v *graph.Value) graph.Origin {
	if v.Node == nil {
		return graph.Origin{}
	}
	return v.Node.Origin
}

// labelOf names a node by what no layout changes, like "dot f32[8,4] f32[4,2] -> f32[8,2]".
func labelOf(n *graph.Node) string {
	words := []string{n.Op.Name()}
	if n.Origin.Backward {
		words = []string{"backward", n.Op.Name()}
	}
	types := func(values []*graph.Value) []string { return list.Map(graph.Types(values), tensor.Type.String) }
	return strings.Join(slices.Concat(words, types(n.Args), []string{"->"}, types(n.Results)), " ")
}

// mayReduce reports whether some split of a node would start a reduction, as that of a matmul's contraction does.
func mayReduce(n *graph.Node) bool {
	switch o := n.Op.(type) {
	case graph.UserDefined:
		return true
	case graph.Shardable:
		isReduced := func(f graph.Factor) bool { return f.Kind == graph.Reduced }
		return slices.ContainsFunc(o.Rule(graph.Types(n.Args)).Factors, isReduced)
	}
	return false
}
