package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/split"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/device"
)

// extendsPlanes reports whether only the last two axes have margins, and those axes are short enough for one task.
func extendsPlanes(n *graph.Node) bool {
	o, x, y := n.Op.(op.Extend), n.Args[0], n.Results[0]
	first := x.Rank() - 2
	if !isF32(n) || first < 0 || slices.ContainsFunc(list.Range(0, first), o.Widens) {
		return false
	}
	return max(x.Shape[first:].Size(), y.Shape[first:].Size()) <= longAxis
}

func lowerExtend(c *compiler, n *graph.Node, args []*value) []*value {
	o, t := n.Op.(op.Extend), n.Results[0].Type
	s := &extendStep{x: c.dense(args[0]), folds: o.Folds}
	s.y = c.result(t.DType, t.Shape, nil)
	inner, outer := s.x.Shape, s.y.Shape
	if o.Folds {
		inner, outer = outer, inner
	}
	down, across := len(inner)-2, len(inner)-1
	s.planes, s.height, s.width, s.left = inner[:down].Size(), inner[down], inner[across], o.Before[across]
	s.rows = list.Map(list.Range(0, outer[down]), func(row int) int { return o.Source(down, s.height, row) })
	for _, column := range slices.Concat(list.Range(0, s.left), list.Range(s.left+s.width, outer[across])) {
		s.margin = append(s.margin, marginColumn{column, o.Source(across, s.width, column)})
	}
	c.emit(s)
	return []*value{s.y}
}

// extendStep is an [op.Extend] of planes, a row at a time. The inner planes are those without margins.
type extendStep struct {
	y, x  *value
	folds bool

	planes, height, width int   // of the inner planes
	rows                  []int // the inner row of each outer one
	left                  int   // the width of the margin before a row
	margin                []marginColumn
}

type marginColumn struct{ outer, inner int }

func (s *extendStep) buffers() bufferUse { return bufferUse{reads: slots(s.x), writes: slots(s.y)} }

func (s *extendStep) run(_ context.Context, env device.Env, f frame) error {
	innerSize, outerSize := s.height*s.width, len(s.rows)*(s.width+len(s.margin))
	x, y := f.floats(s.x), f.floats(s.y)
	split.Ranges(env, s.planes, split.Tasks(env, 2*split.Memory*float64(s.planes*outerSize)), func(first, end int) {
		for plane := first; plane < end; plane++ {
			if s.folds {
				s.fold(y[plane*innerSize:][:innerSize], x[plane*outerSize:])
			} else {
				s.extend(y[plane*outerSize:], x[plane*innerSize:])
			}
		}
	})
	return nil
}

func (s *extendStep) extend(outer, inner []float32) {
	width, outerWidth := s.width, s.width+len(s.margin)
	for i, source := range s.rows {
		to, from := outer[i*outerWidth:][:outerWidth], inner[source*width:][:width]
		copy(to[s.left:], from)
		for _, column := range s.margin {
			to[column.outer] = from[column.inner]
		}
	}
}

func (s *extendStep) fold(inner, outer []float32) {
	clear(inner)
	width, outerWidth := s.width, s.width+len(s.margin)
	for i, source := range s.rows {
		to, from := inner[source*width:][:width], outer[i*outerWidth:][:outerWidth]
		kernel.Add(to, to, from[s.left:])
		for _, column := range s.margin {
			to[column.inner] += from[column.outer]
		}
	}
}
