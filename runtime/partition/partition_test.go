package partition

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/tensor"
)

func TestPiecesCoverAShapeOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape := tensor.Shape(rapid.SliceOfN(rapid.IntRange(0, 9), 0, 4).Draw(t, "shape"))
		layout := rapid.Permutation(list.Range(0, len(shape))).Draw(t, "layout")
		target := rapid.IntRange(1, 200).Draw(t, "target")
		counts, err := Assign(shape, layout, target)
		if err != nil {
			t.Fatal(err)
		}
		it, err := NewIterator(shape, layout, counts)
		if err != nil || it.Count() > target {
			t.Fatalf("counts %v: %v", counts, err)
		}
		visits := make([]int, shape.Size())
		var visit func(spans []Span, depth, offset int)
		visit = func(spans []Span, depth, offset int) {
			if depth == len(shape) {
				visits[offset]++
				return
			}
			size := shape[layout[len(shape)-1-depth]]
			span := Span{0, size}
			if depth < len(spans) {
				span = spans[depth]
			}
			for i := range span.Size {
				visit(spans, depth+1, offset*size+span.Start+i)
			}
		}
		for i := range it.Count() {
			spans, err := it.Get(i)
			if err != nil {
				t.Fatal(err)
			}
			visit(spans, 0, 0)
		}
		if i := slices.IndexFunc(visits, func(n int) bool { return n != 1 }); i >= 0 {
			t.Fatalf("with counts %v, element %d is in %d pieces", counts, i, visits[i])
		}
	})
}
