package plan

import (
	"context"
	"fmt"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// outline is a graph as sites and uses.
type outline struct {
	graph *graph.Graph
	// sites are in running order, and start with one for each parameter.
	sites []*site
	uses  []*use
	// sources says where each value is made. Args and exits hold the uses by nodes and by the results of graphs.
	sources map[*graph.Value]end
	args    map[*graph.Node][]*use
	exits   map[*graph.Graph][]*use

	kinds map[string]*kind
	// own marks the values inside shard_map, and counts says how often each value is used.
	own    map[*graph.Value]bool
	counts map[*graph.Value]int
}

func newOutline(p Program) *outline {
	g := withoutHints(p.Graph)
	o := &outline{
		graph: g, sources: map[*graph.Value]end{}, args: map[*graph.Node][]*use{}, exits: map[*graph.Graph][]*use{},
		kinds: map[string]*kind{}, own: map[*graph.Value]bool{}, counts: map[*graph.Value]int{},
	}
	first, twins, given := len(g.Params)-len(graph.Visible(g, g.Params)), twins(p.Graph, g, p.Donated), graph.Attrs(g.Params)
	isArgument := func(param int) bool { return param >= first && param < first+p.Args }
	for i, v := range g.Results { // State that its author returns in some layout is best kept in that.
		if param, ok := twins[i]; ok && v.Node != nil && isArgument(param) && given[param] == nil {
			given[param], _ = demand(v.Node)
		}
	}
	for i, v := range g.Params {
		o.sources[v] = end{site: o.add(stopNode("argument", v, graph.Origin{}), given[i], given[i] != nil || !isArgument(i), 1)}
	}
	o.walk(g, 1)
	for i, v := range g.Results {
		param, isTwin := twins[i]
		from := o.sources[v].site
		switch fixed := from != nil && from.fixed; {
		case isTwin && !o.sites[param].plain() && (!fixed || p.Donated[param]):
			o.exit(g, i, o.sites[param])
		case fixed:
			o.exit(g, i, o.add(stopNode("result", v, originOf(v)), from.given, true, 1))
		default:
			o.exit(g, i, o.add(stopNode("result", v, originOf(v)), nil, g.Draws && i == 0, 1))
		}
	}
	return o
}

func (o *outline) add(n *graph.Node, given *mesh.Attr, fixed bool, turns float64) *site {
	k := kind{Subject: spmd.Subject{Node: n, Carriers: o.carriers(n)}, label: label(n), fixed: fixed, given: given}
	var settings any = n.Op
	if custom, ok := n.Op.(op.Custom); ok { // Each call has a pointer of its own.
		settings = custom.Rule(graph.Types(n.Args))
	}
	key := fmt.Sprint(k.label, settings, k.Carriers, fixed, given, list.Map(n.Args, (*graph.Value).IsCheap))
	if o.kinds[key] == nil {
		k.pends = len(k.Carriers) > 0 || len(given.Partial()) > 0 || reduces(n)
		o.kinds[key] = &k
	}
	s := &site{kind: o.kinds[key], node: n, inputs: make([]*use, len(n.Args)), index: len(o.sites), turns: turns}
	o.sites = append(o.sites, s)
	return s
}

// carriers lists the sets of arguments whose pending sum the partitioner would let through a node: all, or any one.
func (o *outline) carriers(n *graph.Node) (sets [][]bool) {
	linear, ok := n.Op.(graph.Linear)
	pends := func(v *graph.Value) bool { return o.sources[v].site != nil && o.sources[v].site.pends }
	shared := func(v *graph.Value) bool { return o.counts[v] > 1 || v.IsCheap() }
	if !ok || !slices.ContainsFunc(n.Args, pends) {
		return nil
	}
	if !slices.ContainsFunc(n.Args, shared) {
		sets = append(sets, slices.Repeat([]bool{true}, len(n.Args)))
	}
	for i, arg := range n.Args {
		if len(n.Args) > 1 && pends(arg) && !shared(arg) {
			sets = append(sets, list.With(make([]bool, len(n.Args)), i, true))
		}
	}
	return list.Filter(sets, func(set []bool) bool { return linear.Commutes(n, set, mesh.Sum) })
}

// connect records that an argument of a site is a value.
func (o *outline) connect(v *graph.Value, user *graph.Node, to end) *use {
	if o.own[v] {
		return nil
	}
	u := &use{to: to, value: v, user: user}
	for u.value.IsCheap() && len(u.value.Node.Args) == 1 {
		u.via, u.value = append(u.via, u.value.Node), u.value.Node.Args[0]
	}
	if u.from = o.sources[u.value]; to.site.inputs[to.index] == nil {
		to.site.inputs[to.index] = u
	}
	o.uses = append(o.uses, u)
	return u
}

func (o *outline) exit(g *graph.Graph, result int, to *site) {
	if o.exits[g] == nil {
		o.exits[g] = make([]*use, len(g.Results))
	}
	o.exits[g][result] = o.connect(g.Results[result], nil, end{site: to})
}

// enter gives an argument of a node a stop of its own.
func (o *outline) enter(name stop, n *graph.Node, arg int, like *graph.Value, turns float64) *site {
	s := o.add(stopNode(name, like, n.Origin), nil, false, turns)
	o.args[n][arg] = o.connect(n.Args[arg], n, end{site: s, stacked: like.Rank() < n.Args[arg].Rank()})
	return s
}

func (o *outline) walk(g *graph.Graph, turns float64) {
	for v, count := range g.Uses(context.TODO()) {
		o.counts[v] = count
	}
	for _, n := range g.Nodes {
		given, fixed := demand(n)
		own := onBlocks(n, o.own)
		for _, v := range n.Results {
			o.own[v] = own
		}
		if n.Results[0].IsCheap() && !own {
			continue
		}
		o.args[n] = make([]*use, len(n.Args))
		if own || !o.pass(n, turns) {
			s := o.add(n, given, fixed || own, turns)
			for i, arg := range n.Args {
				o.args[n][i] = o.connect(arg, n, end{site: s, index: i})
			}
			for i, v := range n.Results {
				if !own {
					o.sources[v] = end{site: s, index: i}
				}
			}
		}
	}
}

// pass adds the stops of a node that only hands values on, and the sites inside it. It reports false for any other node.
func (o *outline) pass(n *graph.Node, turns float64) bool {
	switch inner := n.Op.(type) {
	case op.Barrier:
		for i, v := range n.Results {
			o.sources[v] = end{site: o.enter("checkpoint", n, i, v, turns)}
		}
	case op.Scan:
		o.loop(n, inner.Body, inner.Carried, turns, float64(inner.Length))
	case op.While:
		o.loop(n, inner.Body, inner.Carried, turns, 1)
		for i, p := range inner.Test.Params {
			if i < inner.Carried {
				o.sources[p] = o.sources[inner.Body.Params[i]]
			} else {
				o.sources[p] = end{site: o.enter("input", n, len(inner.Body.Params)+i-inner.Carried, p, turns)}
			}
		}
		o.walk(inner.Test, turns)
		o.exit(inner.Test, 0, o.add(stopNode("test", inner.Test.Results[0], n.Origin), nil, true, turns))
	case op.Cond:
		o.args[n][0] = o.connect(n.Args[0], n, end{site: o.add(stopNode("test", n.Args[0], n.Origin), nil, true, turns)})
		for i, p := range slices.Concat(inner.Then.Params, inner.Else.Params) {
			o.sources[p] = end{site: o.enter("input", n, 1+i, p, turns)}
		}
		o.walk(inner.Then, turns)
		o.walk(inner.Else, turns)
		for i, v := range n.Results {
			o.sources[v] = end{site: o.add(stopNode("output", v, n.Origin), nil, false, turns)}
			o.exit(inner.Then, i, o.sources[v].site)
			o.exit(inner.Else, i, o.sources[v].site)
		}
	default:
		return false
	}
	return true
}

func (o *outline) loop(n *graph.Node, body *graph.Graph, carried int, turns, length float64) {
	for i, p := range body.Params {
		name := stop("input")
		if i < carried {
			name = "carry"
		}
		o.sources[p] = end{site: o.enter(name, n, i, p, turns)}
	}
	o.walk(body, turns*length)
	for i, v := range n.Results {
		if i < carried {
			o.sources[v] = o.sources[body.Params[i]]
		} else {
			o.sources[v] = end{site: o.add(stopNode("output", body.Results[i], originOf(body.Results[i])), nil, false, turns), stacked: true}
		}
		o.exit(body, i, o.sources[v].site)
	}
}
