package plan

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// board holds the ways of each kind of site on one mesh, with one pointer for each.
type board struct {
	*spmd.Menu
	ways  map[wayKey][]*way
	count int
}

type wayKey struct {
	kind        *kind
	arg, result *mesh.Attr
}

// way is one way for the sites of a kind, and what has been worked out about it.
type way struct {
	spmd.Way
	kind *kind
	id   int
	// around holds the alternatives along each mesh axis, and followed what the arguments alone would give.
	around   [][]*way
	followed *spmd.Way
}

func newBoard(m *mesh.Mesh) *board { return &board{Menu: spmd.NewMenu(m), ways: map[wayKey][]*way{}} }

func (b *board) way(k *kind, w spmd.Way) *way {
	key := wayKey{kind: k, result: w.Results[0]}
	if len(w.Args) > 0 {
		key.arg = w.Args[0]
	}
	if i := slices.IndexFunc(b.ways[key], func(known *way) bool { return known.Equal(w) }); i >= 0 {
		return b.ways[key][i]
	}
	b.count++
	made := &way{Way: w, kind: k, id: b.count, around: make([][]*way, b.Mesh.Rank())}
	b.ways[key] = append(b.ways[key], made)
	return made
}

// carries reports whether a sum stays pending through the op.
func (w *way) carries() bool {
	return slices.ContainsFunc(w.Args, func(attr *mesh.Attr) bool { return len(attr.Partial()) > 0 })
}

// uniform returns the way in which every argument and result has one layout.
func (b *board) uniform(k *kind, attr *mesh.Attr) *way {
	own := func(v *graph.Value) *mesh.Attr { return b.Own(v, attr) }
	return b.way(k, spmd.Way{Args: list.Map(k.Args, own), Results: list.Map(k.Results, own)})
}

// follow returns the way that a site takes unless a plan says otherwise. Nil is a replicated argument.
func (b *board) follow(k *kind, given []*mesh.Attr) *way {
	if open, ok := k.Op.(op.Constrain); ok {
		if given[0] != nil && admits(open, given[0].Reduced()) {
			return b.uniform(k, given[0].Reduced())
		}
		return b.uniform(k, open.Attr)
	}
	if k.fixed {
		return b.uniform(k, k.given)
	}
	return b.way(k, b.Follow(k.Subject, b.Adopt(k.Node, spmd.Way{Args: given}).Args))
}

// admits reports whether a layout only adds what a constraint leaves open.
func admits(o op.Constrain, attr *mesh.Attr) bool {
	for axis, axes := range attr.Splits() {
		asked := o.Attr.Dim(axis)
		if !list.IsPrefix(asked, axes) || len(axes) > len(asked) && !o.Open[axis] {
			return false
		}
	}
	return mesh.SetOf(attr.Splits()...)&o.Replicated == 0
}

// alternatives lists w, and then the ways that differ from it only along a mesh axis.
func (b *board) alternatives(w *way, axis int) []*way {
	if k := w.kind; w.around[axis] == nil {
		w.around[axis] = []*way{w}
		if k.fixed {
			return w.around[axis]
		}
		subject := k.Subject
		open, constrained := k.Op.(op.Constrain)
		if constrained {
			subject.Node = stopNode("", k.Args[0], graph.Origin{})
		}
		for _, other := range b.Around(subject, w.Way, axis) {
			if made := b.way(k, other); !slices.Contains(w.around[axis], made) && (!constrained || admits(open, other.Args[0])) {
				w.around[axis] = append(w.around[axis], made)
			}
		}
	}
	return w.around[axis]
}

// stack returns the layout of a stack of values, if asked for one.
func (b *board) stack(attr *mesh.Attr, stacked bool) *mesh.Attr {
	if !stacked {
		return attr
	}
	return b.Layout(append([][]int{nil}, attr.Splits()...), nil, mesh.Sum)
}

// behind returns the layout of what some cheap nodes are made from, given that of their result.
func (b *board) behind(via []*graph.Node, attr *mesh.Attr) *mesh.Attr {
	for _, n := range via {
		attr = b.Source(n, attr)
	}
	return attr
}

// arriving returns the layouts in which the arguments of a site arrive, given the ways of those before it.
func (b *board) arriving(s *site, ways []*way) []*mesh.Attr {
	return list.Map(s.inputs, func(u *use) *mesh.Attr {
		if u == nil || u.from.site == nil || u.via != nil {
			return nil
		}
		attr := b.stack(ways[u.from.site.index].Results[u.from.index], u.from.stacked)
		if u.to.stacked {
			return b.Layout(attr.Splits()[1:], nil, mesh.Sum)
		}
		return attr
	})
}
