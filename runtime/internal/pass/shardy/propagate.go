package shardy

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
)

// propagate spreads splits until none can go further. The order settles every conflict: by the priorities that the
// author gave, within each by stage, and within a stage by the order of the text.
func (p *program) propagate() {
	for _, e := range p.returns {
		p.cross(e, everything, 0)
	}
	for priority := range p.lastPriority + 1 {
		for s := range stageCount {
			p.runStage(s, priority)
		}
	}
}

// runStage visits each edge in order. When a tensor changes, those of its edges that have had their turn go next.
func (p *program) runStage(s stage, priority int) {
	var stack []*edge
	push := func(e *edge) {
		if !e.isQueued {
			e.isQueued = true
			stack = append(stack, e)
		}
	}
	for _, e := range slices.Backward(p.edges) {
		push(e)
	}
	for len(stack) > 0 {
		graph.CheckContext(p.ctx)
		e := stack[len(stack)-1]
		stack, e.isQueued = stack[:len(stack)-1], false
		for _, changed := range p.cross(e, s, priority) {
			for _, neighbour := range changed.edges {
				push(neighbour)
			}
		}
	}
}

// offer is a split of one factor that some tensors of an edge have, and others may take.
type offer struct {
	factor   int
	meshAxes []int
	// source numbers the largest tensor that has it.
	source            int
	forward, backward bool
}

// cross passes splits between the tensors of one edge, and returns those that changed.
func (p *program) cross(e *edge, s stage, priority int) (changed []*tensor) {
	var projections [][][]int // For each tensor, the mesh axes on each factor. Most edges never need them.
	var offers []offer
	for factor := range e.rule.Factors {
		o := offer{factor: factor}
		o.forward, o.backward = e.passes(factor, s, priority)
		if !o.forward && !o.backward {
			continue
		}
		if projections == nil {
			projections = p.project(e)
		}
		if o.gather(e, projections) {
			offers = append(offers, o)
		}
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return p.comparePrecedence(e, a, b) })

	args, results := list.Range(0, len(e.rule.Args)), list.Range(len(e.rule.Args), len(e.tensors))
	extendEach := func(tensors []int, factor int, meshAxes []int) {
		for _, i := range tensors {
			if p.extend(e, i, projections[i], factor, meshAxes) {
				changed = append(changed, e.tensors[i])
			}
		}
	}
	for _, o := range offers {
		if o.forward {
			extendEach(results, o.factor, o.meshAxes)
		}
		if o.backward {
			extendEach(args, o.factor, o.forArguments(e, projections))
		}
	}
	return changed
}

func (p *program) project(e *edge) [][][]int {
	projections := make([][][]int, len(e.tensors))
	for i, t := range e.tensors {
		if t != nil && !t.silent {
			projections[i] = p.space.Project(e.rule, t.splits, e.factors[i])
		}
	}
	return projections
}

// gather finds the longest split that no source contradicts, and reports whether there is one.
// {x} and {x,y} give {x,y}; {x,y} and {x,z} give {x}.
func (o *offer) gather(e *edge, projections [][][]int) bool {
	mayGrow := true
	for i, projection := range projections {
		isSource := o.forward && !e.isResult(i) || o.backward && e.isResult(i)
		if projection == nil || !isSource {
			continue
		}
		switch own := projection[o.factor]; {
		case list.IsPrefix(own, o.meshAxes):
		case list.IsPrefix(o.meshAxes, own):
			if mayGrow {
				o.meshAxes = own
			}
		default:
			o.meshAxes, mayGrow = commonPrefix(o.meshAxes, own), false
		}
	}
	o.source = -1
	for i, projection := range projections {
		hasIt := projection != nil && list.IsPrefix(o.meshAxes, projection[o.factor])
		if hasIt && (o.source < 0 || e.tensors[i].size > e.tensors[o.source].size) {
			o.source = i
		}
	}
	return len(o.meshAxes) > 0
}

// forArguments is the part of the split that the arguments may take. An elementwise op runs in the layout of its
// result, so a split that this lacks would only have to be undone again.
func (o offer) forArguments(e *edge, projections [][][]int) []int {
	ofResult := projections[len(e.rule.Args)]
	if e.kind == elementwise && ofResult != nil && list.IsPrefix(ofResult[o.factor], o.meshAxes) {
		return ofResult[o.factor]
	}
	return o.meshAxes
}

// comparePrecedence puts first the offer that gets a mesh axis which both want: that of the larger tensor.
func (p *program) comparePrecedence(e *edge, a, b offer) int {
	finerFirst := 0
	if e.kind == elementwise {
		finerFirst = cmp.Compare(p.space.Mesh.Parts(b.meshAxes), p.space.Mesh.Parts(a.meshAxes))
	}
	largerFirst := cmp.Compare(e.tensors[b.source].size, e.tensors[a.source].size)
	return cmp.Or(largerFirst, finerFirst, cmp.Compare(a.source, b.source))
}

// extend splits a factor of one tensor by as many of some mesh axes as it can take, and reports whether it changed.
func (p *program) extend(e *edge, i int, projection [][]int, factor int, meshAxes []int) (changed bool) {
	t := e.tensors[i]
	if projection == nil || !slices.Contains(e.factors[i], factor) || !list.IsPrefix(projection[factor], meshAxes) {
		return false
	}
	for n := len(projection[factor]); n < len(meshAxes); n++ {
		finer := p.space.Unproject(e.rule, list.With(projection, factor, meshAxes[:n+1]), e.factors[i])
		axis := slices.IndexFunc(finer, func(split []int) bool { return slices.Contains(split, meshAxes[n]) })
		if axis < 0 || !t.canTake(axis, finer[axis]) {
			break
		}
		t.splits[axis], projection[factor], changed = finer[axis], meshAxes[:n+1], true
	}
	return changed
}

// canTake reports whether an axis may have a split that is its own with one mesh axis more.
func (t *tensor) canTake(axis int, split []int) bool {
	known, added := split[:len(split)-1], split[len(split)-1:]
	isFree := mesh.SetOf(t.splits...)&mesh.SetOf(added) == 0
	return isFree && slices.Equal(known, t.splits[axis]) && (t.maySplit == nil || t.maySplit(axis, added[0]))
}

func commonPrefix(a, b []int) []int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return a[:n]
}
