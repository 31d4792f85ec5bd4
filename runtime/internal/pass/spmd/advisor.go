package spmd

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
)

// maxAdviceDepth is how many ops may lie between a parameter and a collective that it is blamed for.
const maxAdviceDepth = 6

// Suggestion is another layout for a parameter.
type Suggestion struct {
	Param int
	Attr  *mesh.Attr
}

// Advisor suggests layouts for the parameters of a distributed graph that would make a collective needless.
type Advisor struct {
	cache *cache
	graph *graph.Graph
	users map[*graph.Value][]*graph.Node
	// suggestions collects the answer to the current question.
	suggestions []Suggestion
}

// NewAdvisor indexes a distributed graph.
func NewAdvisor(ctx context.Context, g *graph.Graph) *Advisor {
	a := &Advisor{cache: newCache(ctx), graph: g, users: map[*graph.Value][]*graph.Node{}}
	for _, n := range graph.Each(ctx, g.Nodes) {
		for _, arg := range n.Args {
			a.users[arg] = append(a.users[arg], n)
		}
	}
	return a
}

// Suggest returns layouts that together remove a collective, or nil if it knows none. They add no other collective,
// as long as the ops around keep their present shardings.
//
// In a + b, with a as [x,-] and b as [-,x], an all-to-all reshards b. The suggestion is [x,-] for b.
func (a *Advisor) Suggest(n *graph.Node) []Suggestion {
	if !isReshard(n) {
		return nil
	}
	a.suggestions = nil
	if !a.canCompute(n.Args[0], a.endOfRoute(n.Results[0]).Attr, n, maxAdviceDepth) {
		return nil
	}
	return a.suggestions
}

// endOfRoute follows v through the further collectives of a resharding that takes several.
func (a *Advisor) endOfRoute(v *graph.Value) *graph.Value {
	for len(a.users[v]) == 1 {
		next := a.users[v][0]
		if !isReshard(next) || next.Results[0].Attr == nil {
			break
		}
		v = next.Results[0]
	}
	return v
}

// canCompute reports whether v could come out in the layout that one of its users wants, with no traffic. It adds the
// suggestions that this takes, from up to depth ops upstream.
func (a *Advisor) canCompute(v *graph.Value, want *mesh.Attr, user *graph.Node, depth int) bool {
	if !a.needsTraffic(v, v.Attr, want) {
		return true
	}
	outOfReach := depth == 0 || isPending(want) || !want.Mesh().Equal(v.Attr.Mesh())
	if outOfReach || a.hurtsOtherUsers(v, want, user) {
		return false
	}
	n := v.Node
	switch {
	case n == nil:
		return a.add(Suggestion{slices.Index(a.graph.Params, v), want})
	case isReshard(n):
		return a.canCompute(n.Args[0], want, n, depth)
	case !graph.Is[graph.Shardable](n.Op) || len(n.Results) > 1:
		return false
	}
	r := meshRule{Rule: RuleOf(n), mesh: want.Mesh(), noExchanges: true}
	s, displaced := r.project(want, r.Results[0])
	// Giving up tensor parallelism in a whole layer would remove its all-reduce. But that is no advice, and it changes
	// what is best for the ops before.
	dropsSplit := mesh.SetOf(v.Attr.Partial())&^mesh.SetOf(s...) != 0
	isComputed := func(arg *graph.Value) bool { return beforeReshards(arg).Node != nil }
	if dropsSplit && slices.ContainsFunc(n.Args, isComputed) {
		return false
	}
	for i, arg := range n.Args {
		needed, err := r.mesh.Attr(r.splits(s, r.Args[i]), nil, mesh.Sum)
		if err != nil || len(displaced) > 0 || !a.canCompute(arg, needed, n, depth-1) {
			return false
		}
	}
	return true
}

// add reports false if a suggestion contradicts an earlier one.
func (a *Advisor) add(s Suggestion) bool {
	for _, earlier := range a.suggestions {
		if earlier.Param == s.Param {
			return earlier.Attr.Equal(s.Attr)
		}
	}
	a.suggestions = append(a.suggestions, s)
	return true
}

func (a *Advisor) needsTraffic(v *graph.Value, from, to *mesh.Attr) bool {
	return a.cache.route(v.Type, a.cache.intern(from), a.cache.intern(to)).Bytes > 0
}

// hurtsOtherUsers reports whether any but one user of v would need data moved, if v had a new layout.
func (a *Advisor) hurtsOtherUsers(v *graph.Value, layout *mesh.Attr, user *graph.Node) bool {
	for _, other := range graph.Each(a.cache.ctx, a.users[v]) {
		needed := v.Attr
		if isReshard(other) {
			needed = other.Results[0].Attr
		}
		if other != user && a.needsTraffic(v, layout, needed) {
			return true
		}
	}
	return false
}
