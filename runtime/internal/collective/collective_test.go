package collective

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func someAttr(t *rapid.T, m *mesh.Mesh, rank int) *mesh.Attr {
	dims := make([][]int, rank+1)
	for _, axis := range rapid.Permutation(list.Range(0, m.Rank())).Draw(t, "order") {
		role := rapid.IntRange(0, rank).Draw(t, "role")
		dims[role] = append(dims[role], axis)
	}
	attr, _ := m.Attr(dims[:rank], nil, mesh.Sum)
	return attr
}

func someMesh(t *rapid.T) *mesh.Mesh {
	shape := rapid.SliceOfN(rapid.IntRange(1, 3), 1, 3).Draw(t, "mesh")
	ids := rapid.Permutation(list.Range(0, tensor.Shape(shape).Size()+2)).Draw(t, "ids")
	m, _ := mesh.New(shape, nil, ids[2:])
	return m
}

// elements returns the places in the whole tensor of what a device holds.
func elements(shape tensor.Shape, attr *mesh.Attr, id int) (places []int) {
	if position := slices.Index(attr.Mesh().IDs(), id); position >= 0 {
		box := attr.Block(shape, position)
		view := strided.RowMajor(shape).At(box.Start)
		strided.Each(box.Shape, []strided.View{view}, func(at []int) { places = append(places, at[0]) })
	}
	return places
}

func TestAReshardMovesTheLeastPossible(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape, m := tensor.Shape(rapid.SliceOfN(rapid.IntRange(0, 6), 0, 3).Draw(t, "shape")), someMesh(t)
		from := someAttr(t, m, len(shape))
		if rapid.Bool().Draw(t, "other mesh") {
			m = someMesh(t)
		}
		to := someAttr(t, m, len(shape))
		lacking := func(id int) int { return len(list.Without(elements(shape, to, id), elements(shape, from, id))) }
		least := slices.Max(list.Map(m.IDs(), lacking))
		got := Reshard(t.Context(), tensor.Type{DType: tensor.I8, Shape: shape}, from, to).Bytes
		if got != float64(least) {
			t.Fatalf("%v to %v moves %v bytes, and %d must move", from, to, got, least)
		}
	})
}

func TestAFewDevicesStandForAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape := rapid.SliceOfN(rapid.IntRange(0, 7), 0, 3).Draw(t, "shape")
		typ, m := tensor.Type{DType: tensor.I8, Shape: shape}, someMesh(t)
		from := someAttr(t, m, typ.Rank())
		if rapid.Bool().Draw(t, "pending") {
			from, _ = m.Attr(from.Splits(), from.Replicas(), mesh.Sum)
		}
		to := someAttr(t, m, typ.Rank())
		if rapid.Bool().Draw(t, "left pending") {
			to, _ = m.Attr(to.Splits(), to.Replicas(), mesh.Sum)
		}
		for _, step := range Reshard(t.Context(), typ, from, to).Steps {
			want := step.Received(t.Context(), list.Range(0, m.Size()))
			axes, bytes := Table(t.Context(), step)
			inTable := func(position int) float64 { return bytes[m.Index(position, axes)] }
			got := list.Map(list.Range(0, m.Size()), inTable)
			worst := Worst(t.Context(), step)
			if !slices.Equal(got, want) || worst != slices.Max(want) {
				t.Fatalf("%#v: the table is %v and the worst %v, but want %v", step, got, worst, want)
			}
		}
	})
}
