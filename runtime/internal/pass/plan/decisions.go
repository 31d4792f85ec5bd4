package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// decisionGraph is a program as decisions, and the uses that join them.
type decisionGraph struct {
	ctx   context.Context
	graph *graph.Graph
	// decisions are in running order, and start with one for each parameter. Arguments is a part of those.
	decisions, arguments []*decision
	uses                 []*use
	signatures           map[string]*signature

	// sources says where each value is computed.
	sources map[*graph.Value]port
	// argUses has the use of each argument of a node, and resultUses that of each result of a graph.
	argUses    map[*graph.Node][]*use
	resultUses map[*graph.Graph][]*use
	useCounts  map[*graph.Value]int
	manual     manualValues
}

func newDecisionGraph(ctx context.Context, p Program) *decisionGraph {
	g := &decisionGraph{
		ctx:        ctx,
		graph:      prepare(ctx, p.Graph),
		signatures: map[string]*signature{},
		sources:    map[*graph.Value]port{},
		argUses:    map[*graph.Node][]*use{},
		resultUses: map[*graph.Graph][]*use{},
		useCounts:  map[*graph.Value]int{},
		manual:     manualValues{},
	}
	aliases := resultAliases(ctx, p, g.graph)
	g.addParams(p.Args, aliases)
	g.addNodes(g.graph, 1)
	g.addResults(p.Donated, aliases)
	return g
}

// addParams adds a decision for each parameter. Only an argument that has no layout yet is free.
func (g *decisionGraph) addParams(arguments int, aliases map[int]int) {
	params := g.graph.Params
	first := len(params) - len(graph.Visible(g.graph, params))
	isArgument := func(param int) bool { return param >= first && param < first+arguments }
	given := graph.Attrs(params)
	for i, v := range g.graph.Results { // State that the author returns in some layout is best kept in that.
		param, isAlias := aliases[i]
		if isAlias && v.Node != nil && isArgument(param) && given[param] == nil {
			given[param], _ = fixedLayout(v.Node)
		}
	}
	for i, v := range graph.Each(g.ctx, params) {
		fixed := given[i] != nil || !isArgument(i)
		g.sources[v] = port{decision: g.add(argumentBoundary.node(v.Type, graph.Origin{}), fixed, given[i], 1)}
	}
	g.arguments = slices.Clone(g.decisions[first:][:arguments])
}

// addResults sends each result to a decision. One that aliases a parameter shares that parameter's.
func (g *decisionGraph) addResults(donated []bool, aliases map[int]int) {
	for i, v := range graph.Each(g.ctx, g.graph.Results) {
		param, isAlias := aliases[i]
		source := g.sources[v].decision
		isFixed := source != nil && source.fixed
		var to *decision
		switch n := resultBoundary.node(v.Type, originOf(v)); {
		case isAlias && !g.decisions[param].staysPlain() && (!isFixed || donated[param]):
			to = g.decisions[param]
		case isFixed:
			to = g.add(n, true, source.fixedTo, 1)
		case g.graph.Draws && i == 0: // It is the random stream.
			to = g.addPlain(n, 1)
		default:
			to = g.addFree(n, 1)
		}
		g.connectResult(g.graph, i, to)
	}
}

// addNodes adds the decisions of a graph that runs some number of times.
func (g *decisionGraph) addNodes(region *graph.Graph, runs float64) {
	maps.Copy(g.useCounts, region.Uses(g.ctx))
	for _, n := range graph.Each(g.ctx, region.Nodes) {
		isManual := g.manual.mark(g.ctx, n)
		if n.Results[0].IsCheap() && !isManual { // Each user computes it in the layout that it needs.
			continue
		}
		if graph.Is[graph.Effect](n.Op) { // It takes any layout.
			continue
		}
		g.argUses[n] = make([]*use, len(n.Args))
		if isManual {
			g.addOp(n, runs, true)
			continue
		}
		switch o := n.Op.(type) {
		case graph.Barrier:
			for i, v := range n.Results {
				g.sources[v] = g.addEntry(checkpointBoundary, n, i, v.Type, runs)
			}
		case graph.Looping:
			g.addLoop(n, o.Loop(), runs)
		case graph.Conditional:
			g.addConditional(n, o, runs)
		default:
			g.addOp(n, runs, false)
		}
	}
}

func (g *decisionGraph) addOp(n *graph.Node, runs float64, isManual bool) {
	fixedTo, fixed := fixedLayout(n)
	d := g.add(n, fixed || isManual, fixedTo, runs)
	for i, arg := range n.Args {
		g.argUses[n][i] = g.connect(arg, n, port{decision: d, index: i})
	}
	if isManual {
		return
	}
	for i, v := range n.Results {
		g.sources[v] = port{decision: d, index: i}
	}
}

// addLoop gives a carried value one decision, for its way in, its way round and its way out.
func (g *decisionGraph) addLoop(n *graph.Node, loop graph.Loop, runs float64) {
	body := loop.Body
	for i, param := range body.Params {
		b := inputBoundary
		if i < loop.Carried {
			b = carryBoundary
		}
		g.sources[param] = g.addEntry(b, n, i, param.Type, runs)
	}
	g.addNodes(body, runs*float64(loop.Iterations()))
	for i, v := range n.Results {
		if i < loop.Carried {
			g.sources[v] = g.sources[body.Params[i]]
		} else {
			slice := outputBoundary.node(body.Results[i].Type, originOf(body.Results[i]))
			g.sources[v] = port{decision: g.addFree(slice, runs), stacked: true}
		}
		g.connectResult(body, i, g.sources[v].decision)
	}
	if loop.Counted() {
		return
	}
	for i, arg := range loop.TestOperands() {
		param := loop.Test.Params[i]
		if i < loop.Carried {
			g.sources[param] = g.sources[body.Params[i]]
		} else {
			g.sources[param] = g.addEntry(inputBoundary, n, arg, param.Type, runs)
		}
	}
	g.addNodes(loop.Test, runs)
	g.connectResult(loop.Test, 0, g.addPlain(testBoundary.node(loop.Test.Results[0].Type, n.Origin), runs))
}

// addConditional gives each result one decision, for both branches.
func (g *decisionGraph) addConditional(n *graph.Node, o graph.Conditional, runs float64) {
	predicate := g.addPlain(testBoundary.node(n.Args[0].Type, n.Origin), runs)
	g.argUses[n][0] = g.connect(n.Args[0], n, port{decision: predicate})
	branches := o.Regions()
	for region, branch := range branches {
		for i, arg := range o.Operands(region) {
			param := branch.Params[i]
			g.sources[param] = g.addEntry(inputBoundary, n, arg, param.Type, runs)
		}
	}
	for _, branch := range branches {
		g.addNodes(branch, runs)
	}
	for i, v := range n.Results {
		output := g.addFree(outputBoundary.node(v.Type, n.Origin), runs)
		g.sources[v] = port{decision: output}
		for _, branch := range branches {
			g.connectResult(branch, i, output)
		}
	}
}

// addEntry adds a boundary by which an argument enters a node. Inside it has some type: its own, or that of a slice.
func (g *decisionGraph) addEntry(b boundary, n *graph.Node, arg int, inside tensor.Type, runs float64) port {
	d := g.addFree(b.node(inside, n.Origin), runs)
	g.argUses[n][arg] = g.connect(n.Args[arg], n, port{decision: d, stacked: inside.Rank() < n.Args[arg].Rank()})
	return port{decision: d}
}

func (g *decisionGraph) addFree(n *graph.Node, runs float64) *decision {
	return g.add(n, false, nil, runs)
}
func (g *decisionGraph) addPlain(n *graph.Node, runs float64) *decision {
	return g.add(n, true, nil, runs)
}

func (g *decisionGraph) add(n *graph.Node, fixed bool, fixedTo *mesh.Attr, runs float64) *decision {
	label, deferrable := labelOf(n), g.deferrable(n)
	var settings any = n.Op
	if custom, ok := n.Op.(graph.UserDefined); ok { // No two calls are equal, but their rules may be.
		settings = custom.Rule(graph.Types(n.Args))
	}
	key := fmt.Sprint(label, settings, deferrable, fixed, fixedTo, list.Map(n.Args, (*graph.Value).IsCheap))
	if g.signatures[key] == nil {
		g.signatures[key] = &signature{
			Operation:    spmd.Operation{Node: n, Deferrable: deferrable},
			label:        label,
			fixed:        fixed,
			fixedTo:      fixedTo,
			mayBePending: len(deferrable) > 0 || isPending(fixedTo) || mayReduce(n),
		}
	}
	d := &decision{
		signature: g.signatures[key], node: n, inputs: make([]*use, len(n.Args)), index: len(g.decisions), runs: runs,
	}
	g.decisions = append(g.decisions, d)
	return d
}

// deferrable lists the sets of arguments whose pending sum the partitioner would let through a node: all of them
// together, or any one.
func (g *decisionGraph) deferrable(n *graph.Node) (sets [][]bool) {
	mayBePending := func(v *graph.Value) bool {
		source := g.sources[v].decision
		return source != nil && source.mayBePending
	}
	linear, isLinear := n.Op.(graph.Linear)
	if !isLinear || !slices.ContainsFunc(n.Args, mayBePending) {
		return nil
	}
	isShared := func(v *graph.Value) bool { return g.useCounts[v] > 1 || v.IsCheap() }
	if !slices.ContainsFunc(n.Args, isShared) {
		sets = append(sets, slices.Repeat([]bool{true}, len(n.Args)))
	}
	for i, arg := range graph.Each(g.ctx, n.Args) {
		if len(n.Args) > 1 && mayBePending(arg) && !isShared(arg) {
			sets = append(sets, list.With(make([]bool, len(n.Args)), i, true))
		}
	}
	return list.Filter(sets, func(set []bool) bool { return linear.Commutes(n, set, mesh.Sum) })
}

// connect records that a value goes to a port. It returns nil for a value inside shard_map.
func (g *decisionGraph) connect(v *graph.Value, user *graph.Node, to port) *use {
	if g.manual[v] {
		return nil
	}
	u := &use{to: to, value: v, user: user}
	for u.value.IsCheap() && len(u.value.Node.Args) == 1 {
		u.via = append(u.via, u.value.Node)
		u.value = u.value.Node.Args[0]
	}
	u.from = g.sources[u.value]
	if to.decision.inputs[to.index] == nil { // A carry is also reached from the end of its loop's body.
		to.decision.inputs[to.index] = u
	}
	g.uses = append(g.uses, u)
	return u
}

func (g *decisionGraph) connectResult(region *graph.Graph, result int, to *decision) {
	if g.resultUses[region] == nil {
		g.resultUses[region] = make([]*use, len(region.Results))
	}
	g.resultUses[region][result] = g.connect(region.Results[result], nil, port{decision: to})
}
