package shardy

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/internal/pass/spmd"
	"github.com/tlua/tlua/runtime/mesh"
)

// program is a graph as propagation sees it: tensors, and the edges that pass splits between them.
type program struct {
	ctx   context.Context
	space *spmd.Space
	// tensors leaves out what has no layout to find: scalars, constants, and the blocks inside a shard_map.
	tensors map[*graph.Value]*tensor
	edges   []*edge

	// constant marks the values that depend on no parameter. Shardy gives each of their users a copy of its own.
	constant map[*graph.Value]bool
	// manual marks each device's own values.
	manual map[*graph.Value]bool
	uses   map[*graph.Value]int
	// returns are the edges of the program's results that have a layout. They go before all others.
	returns []*edge
	// lastPriority is the largest that a sharding has.
	lastPriority int
}

// tensor is what is known so far of a layout. Its splits only ever grow.
type tensor struct {
	size   int
	splits [][]int
	// maySplit is nil while the tensor is open to every mesh axis, on every axis.
	maySplit func(axis, meshAxis int) bool
	// pending is the layout that the author gave it, if that leaves a sum pending.
	pending *mesh.Attr
	// silent keeps its splits from spreading.
	silent bool
	edges  []*edge
}

// fix gives a tensor its final layout.
func (t *tensor) fix(attr *mesh.Attr) {
	copy(t.splits, attr.Splits())
	t.maySplit = func(int, int) bool { return false }
	if len(attr.Partial()) > 0 {
		t.pending = attr
	}
}

func (t *tensor) isUntouched() bool { return t != nil && t.maySplit == nil }

func newProgram(ctx context.Context, g *graph.Graph, o Options) *program {
	meshes, _ := meshesOf(g)
	p := &program{
		ctx:      ctx,
		space:    spmd.NewSpace(ctx, meshes[0]),
		tensors:  map[*graph.Value]*tensor{},
		constant: map[*graph.Value]bool{},
		manual:   map[*graph.Value]bool{},
		uses:     map[*graph.Value]int{},
	}
	for _, param := range g.Params {
		if t := p.declare(param); t != nil && param.Attr != nil {
			t.fix(param.Attr)
		}
	}
	for i, attr := range o.Layouts {
		if t := p.tensors[graph.Visible(g, g.Params)[i]]; t != nil && attr != nil {
			t.fix(attr)
		}
	}
	p.read(g, g.Results)
	for _, c := range o.Constraints {
		for _, v := range c.Values {
			p.tensors[v].fix(c.Attr)
		}
	}
	return p
}

// declare gives a value a tensor, unless it needs none.
func (p *program) declare(v *graph.Value) *tensor {
	if v.Rank() > 0 && !p.constant[v] && !p.manual[v] {
		p.tensors[v] = &tensor{size: v.Shape.Size(), splits: make([][]int, v.Rank())}
	}
	return p.tensors[v]
}

func (p *program) layout(t *tensor) *mesh.Attr {
	if t.pending != nil {
		return t.pending
	}
	return p.space.Layout(t.splits, nil, mesh.Sum)
}

// read adds the tensors and the edges of a graph whose parameters have been declared.
func (p *program) read(g *graph.Graph, returned []*graph.Value) {
	for v, count := range g.Uses(p.ctx) {
		p.uses[v] = count
	}
	isReturned := map[*graph.Value]bool{}
	for _, v := range returned {
		isReturned[v] = p.uses[v] == 1
	}
	for _, n := range graph.Each(p.ctx, g.Nodes) {
		if flow, ok := n.Op.(graph.ControlFlow); ok {
			p.readControlFlow(n, flow)
			continue
		}
		p.declareResults(n)
		if annotated, ok := n.Op.(graph.Annotated); ok {
			p.readAnnotation(n, annotated.Layout(), isReturned[n.Results[0]])
		} else {
			p.connectOp(n)
		}
	}
}

func (p *program) declareResults(n *graph.Node) {
	isVariable := func(v *graph.Value) bool { return !p.constant[v] }
	isConstant := !slices.ContainsFunc(n.Args, isVariable) && !graph.Is[graph.Annotated](n.Op)
	isManual := graph.EntersManual(n.Op) || p.readsBlocks(n) && !graph.LeavesManual(n.Op)
	for _, v := range n.Results {
		p.constant[v], p.manual[v] = isConstant, isManual
		p.declare(v)
	}
}

func (p *program) readsBlocks(n *graph.Node) bool {
	return slices.ContainsFunc(n.Args, func(v *graph.Value) bool { return p.manual[v] })
}

// readAnnotation fixes what a constraint says of its result. One that leaves nothing open also fixes the op before
// it, unless it only gives the layout in which the program returns a value.
func (p *program) readAnnotation(n *graph.Node, attr *mesh.Attr, isReturn bool) {
	arg, result := p.tensors[n.Args[0]], p.tensors[n.Results[0]]
	if open, ok := n.Op.(graph.OpenConstraint); ok && result != nil {
		copy(result.splits, attr.Splits())
		result.maySplit = open.MaySplit
		p.connectAlike(n.Args, n.Results)
		return
	}
	if result != nil {
		result.fix(attr)
	}
	if arg == nil {
		return
	}
	if arg.isUntouched() && (!isReturn || len(attr.Partial()) > 0) {
		arg.fix(attr)
	}
	if result != nil {
		e := p.connectAlike(n.Args, n.Results)
		if isReturn {
			p.returns = append(p.returns, e)
		}
	}
}

// tensorsOf has nil for each value that has none.
func (p *program) tensorsOf(values []*graph.Value) []*tensor {
	return list.Map(values, func(v *graph.Value) *tensor { return p.tensors[v] })
}
