package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func extended(x *value, before, after []int, mode string) *value {
	o := Extend{Before: before, After: after, Mode: mode}
	axes := list.Filter(allAxes(x), o.Widens)
	for _, axis := range axes {
		size, widest := x.Shape[axis], max(before[axis], after[axis])
		if size == 0 || mode == "reflect" && widest >= size || mode == "wrap" && widest > size {
			x.Builder().Fail("axis %d has %d elements, too few to pad by %d in the mode %q", axis, size, widest, mode)
		}
	}
	if len(axes) == 0 {
		return x
	}
	return apply(o, x)
}

// Extend adds margins of its argument's own elements at the ends of each axis. With two at each end, a b c becomes
//
//	reflect   c b a b c b a
//	edge      a a a b c c c
//	wrap      b c a b c a b
type Extend struct {
	Before, After []int
	Mode          string
	// Folds makes it the gradient of that: it takes the margins off, and adds them where they came from.
	Folds bool
}

func (Extend) Name() string { return "extend" }

// Widens reports whether an axis has a margin.
func (o Extend) Widens(axis int) bool { return o.Before[axis]+o.After[axis] > 0 }

// Source returns the index, along an axis of some size, of which an index of the extended axis is a copy.
func (o Extend) Source(axis, size, index int) int {
	index -= o.Before[axis]
	switch o.Mode {
	case "reflect":
		return min(max(index, -index), 2*(size-1)-index)
	case "edge":
		return min(max(index, 0), size-1)
	default:
		return (index + size) % size
	}
}

func (o Extend) Infer(args []tensor.Type) ([]tensor.Type, error) {
	shape := slices.Clone(args[0].Shape)
	for axis := range shape {
		if o.Folds {
			shape[axis] -= o.Before[axis] + o.After[axis]
		} else {
			shape[axis] += o.Before[axis] + o.After[axis]
		}
	}
	return oneResult(withShape(args[0], shape))
}

func (o Extend) Batched(batch graph.Batch) graph.Op {
	none := make([]int, len(batch))
	o.Before, o.After = slices.Concat(none, o.Before), slices.Concat(none, o.After)
	return o
}

func (o Extend) Rule(args []tensor.Type) graph.Rule {
	r := elementwiseRule(0, args)
	for _, axis := range list.Filter(list.Range(0, len(o.Before)), o.Widens) {
		r.Factors[axis].Kind = graph.Exchanged
	}
	return r
}

func (o Extend) Gradient(_ *graph.Node, dy []*value) []*value {
	o.Folds = !o.Folds
	return []*value{apply(o, dy[0])}
}

func (o Extend) Decompose(_ *graph.Builder, args []*value) []*value {
	x, along := args[0], o.extendAlong
	if o.Folds {
		x, along = widened(x), o.foldAlong
	}
	for _, axis := range list.Filter(allAxes(x), o.Widens) {
		x = along(x, axis)
	}
	return []*value{cast(x, args[0].DType)}
}

// A margin is a run of an extended axis, and the run of the original that it is made from.
type margin struct{ start, width, from, count int }

func (o Extend) margins(axis, size int) (all []margin) {
	for _, m := range []margin{{width: o.Before[axis]}, {start: o.Before[axis] + size, width: o.After[axis]}} {
		if m.width > 0 {
			first, last := o.Source(axis, size, m.start), o.Source(axis, size, m.start+m.width-1)
			m.from, m.count = min(first, last), max(first-last, last-first)+1
			all = append(all, m)
		}
	}
	return all
}

func (o Extend) extendAlong(x *value, axis int) *value {
	parts := []*value{x}
	for _, m := range o.margins(axis, x.Shape[axis]) {
		part := broadcastTo(slice(x, axis, m.from, m.count, 1), list.With(x.Shape, axis, m.width))
		if o.Mode == "reflect" {
			part = reverse(part, []int{axis})
		}
		if m.start == 0 {
			parts = slices.Insert(parts, 0, part)
		} else {
			parts = append(parts, part)
		}
	}
	return concat(parts, axis)
}

func (o Extend) foldAlong(x *value, axis int) *value {
	size, axes := x.Shape[axis]-o.Before[axis]-o.After[axis], []int{axis}
	total := slice(x, axis, o.Before[axis], size, 1)
	for _, m := range o.margins(axis, size) {
		part := slice(x, axis, m.start, m.width, 1)
		switch o.Mode {
		case "reflect":
			part = reverse(part, axes)
		case "edge":
			part = unsqueeze(reduce(mesh.Sum, part, axes), axes)
		}
		total = add(total, padWith(part, list.With(make([]int, x.Rank()), axis, m.from), total.Shape, 0))
	}
	return total
}
