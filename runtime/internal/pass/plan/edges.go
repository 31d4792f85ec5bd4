package plan

import (
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/internal/predict"
	"github.com/tlua/tlua/runtime/tensor"
)

// edge stands for some like uses, on which a result of one variable may be resharded for an argument of another.
type edge struct {
	edgeKey
	index int
	// runs is how often that would happen in one run of the program.
	runs float64
}

type edgeKey struct {
	from, to    *variable
	result, arg int
	traits      *edgeTraits
}

// edgeTraits is all that the cost of an edge depends on, besides the layouts at its ends. It is interned.
type edgeTraits struct {
	typ tensor.Type
	// typeText is typ as a key for maps.
	typeText string
	via      []*graph.Node
	edgeFlags
}

type edgeFlags struct {
	fromStacked, toStacked bool
	// canPrefetch says that a gather can run early, and canDefer that a reduction can run late.
	canPrefetch, canDefer bool
	// inLoop says that such collectives share a bucket with those like them.
	inLoop bool
	// fused says that the value is stored only if it is resharded.
	fused bool
	// hasEpilogue says that it is a matmul which its user finishes in the same kernel, unless it is resharded.
	hasEpilogue bool
}

// buffer is some memory that an edge needs during a range of steps. Its size depends on the layouts at the ends.
type buffer struct {
	edge *edge
	kind bufferKind
	predict.Range
}

type bufferKind uint8

const (
	// valueBuffer holds the value itself, once any reduction is done.
	valueBuffer bufferKind = iota
	// unreducedBuffer holds it before its reduction.
	unreducedBuffer
	// reshardedBuffer holds it in the layout of its user.
	reshardedBuffer
	bufferKinds
)

// addEdges joins a value to its users. Those that can share a resharded copy are joined to that copy instead.
func (b *costGraphBuilder) addEdges(v *graph.Value) {
	uses, region := b.usesOf[v], b.analysis.RegionOf(v)
	source := b.variableOf[uses[0].from.decision.index]
	bufferOf := map[*variable]int{} // the number of the buffer of each shared copy
	for i, u := range graph.Each(b.ctx, uses) {
		user, during := b.variableOf[u.to.decision.index], b.analysis.During(region, u.user)
		var fromSource *edge
		if shared := b.sharedCopy(u); shared == nil {
			fromSource = b.edge(source, user, u, region.Runs)
			b.addBuffer(fromSource, reshardedBuffer, during)
		} else {
			if _, known := bufferOf[shared]; !known {
				bufferOf[shared] = len(b.buffers)
				fromSource = b.edge(source, shared, &use{from: u.from, value: v}, region.Runs)
				b.addBuffer(fromSource, reshardedBuffer, during)
			}
			b.buffers[bufferOf[shared]].Last = during.Last
			if v.Rank() > 0 {
				toUser := b.edge(shared, user, &use{to: u.to, value: v, via: u.via}, region.Runs)
				b.addBuffer(toUser, reshardedBuffer, during)
			}
		}
		if i == 0 { // One edge accounts for the value itself.
			b.addValueBuffers(fromSource, v)
		}
	}
}

// addUnusedParam accounts for the memory of a parameter that nothing reads, by an edge to itself that never runs.
func (b *costGraphBuilder) addUnusedParam(param *graph.Value) {
	source := b.sources[param]
	own := b.variableOf[source.decision.index]
	b.addValueBuffers(b.edge(own, own, &use{from: source, to: source, value: param}, 0), param)
}

func (b *costGraphBuilder) addValueBuffers(e *edge, v *graph.Value) {
	if live, ok := b.analysis.Live(v); ok {
		b.addBuffer(e, valueBuffer, live)
	}
	if v.Node != nil { // A reduction follows its node at once.
		b.addBuffer(e, unreducedBuffer, b.analysis.During(b.analysis.RegionOf(v), v.Node))
	}
}

func (b *costGraphBuilder) addBuffer(e *edge, kind bufferKind, live predict.Range) {
	b.buffers = append(b.buffers, buffer{e, kind, live})
}

// phase is the same for the uses of a value that one resharding can serve. The backward pass gathers a weight again,
// but nothing is reduced twice.
func (b *costGraphBuilder) phase(u *use) int {
	nodes := b.analysis.RegionOf(u.value).Graph.Nodes
	switch {
	case u.from.decision.mayBePending || len(nodes) == 0:
		return 0
	case u.user == nil:
		return b.phases[nodes[len(nodes)-1]]
	default:
		return b.phases[u.user]
	}
}

// sharedCopy returns the variable for the layout of a copy that several uses share, or nil if u is alone in its phase.
// Without it, an input that is gathered for the query, key and value matmuls would be charged three times.
func (b *costGraphBuilder) sharedCopy(u *use) *variable {
	uses := b.usesOf[u.value]
	if len(uses) < 2 {
		return nil
	}
	phase := b.phase(u)
	if !slices.ContainsFunc(uses, func(other *use) bool { return other != u && b.phase(other) == phase }) {
		return nil
	}
	key := variableKey{
		color:  b.colors[u.from.decision.index],
		shared: true,
		result: u.from.index,
		phase:  phase,
		traits: b.traits(u.value.Type, nil, edgeFlags{}),
	}
	if known := b.knownVariables[key]; known != nil {
		return known
	}
	n := sharedBoundary.node(u.value.Type, graph.Origin{})
	label := labelOf(n)
	if b.signatures[label] == nil {
		b.signatures[label] = &signature{Operation: spmd.Operation{Node: n}}
	}
	return b.variable(key, b.signatures[label])
}

func (b *costGraphBuilder) traits(t tensor.Type, via []*graph.Node, flags edgeFlags) *edgeTraits {
	key := fmt.Sprint(t, list.Map(via, func(n *graph.Node) graph.Op { return n.Op }), flags)
	if b.knownTraits[key] == nil {
		b.knownTraits[key] = &edgeTraits{t, t.String(), via, flags}
	}
	return b.knownTraits[key]
}

// edge returns the edge for a use between two variables, and counts some runs of it.
func (b *costGraphBuilder) edge(from, to *variable, u *use, runs float64) *edge {
	v, region := u.value, b.analysis.RegionOf(u.value)
	traits := b.traits(v.Type, u.via, edgeFlags{
		fromStacked: u.from.stacked,
		toStacked:   u.to.stacked,
		canPrefetch: region.IsWeight(v),
		canDefer:    region.IsOutput(v),
		inLoop:      region.Graph != b.graph,
		fused:       !region.Stores(v) && !isView(v.Node),
		hasEpilogue: u.from.decision != nil && b.analysis.HasEpilogue(v),
	})
	key := edgeKey{from, to, u.from.index, u.to.index, traits}
	e := b.knownEdges[key]
	if e == nil {
		e = &edge{edgeKey: key, index: len(b.edges)}
		b.knownEdges[key] = e
		b.edges = append(b.edges, e)
	}
	e.runs += runs
	return e
}
