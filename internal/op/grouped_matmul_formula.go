package op

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// The formulas of the grouped products need shapes that do not depend on the sizes of the groups. So they sort the
// rows by group, pad each group to whole tiles, and do one batched matmul over the tiles. A tile is as tall as the
// average group, so there are under twice as many tiles as groups: at most twice the arithmetic, and two copies of
// the matrices.

var acrossTiles = [2][]int{{0}, {0}}

func (o GroupedMatmul) Decompose(b *graph.Builder, args []*value) []*value {
	x, w, groups := args[0], args[1], args[2]
	types, _ := o.Infer(graph.Types(args))
	if x.Shape.Size() == 0 || w.Shape.Size() == 0 || groups.Shape.Size() == 0 {
		return []*value{Zeros(b, types[0])}
	}
	t := o.tile(groups, w.Shape[0])
	in, out := o.matrixAxes()
	dot := Dot{Batch: acrossTiles, Contract: [2][]int{{2}, {in}}, DType: o.DType, Rounding: o.Rounding}
	products := apply(dot, t.pack(x), take(w, t.groupOfTile, 0))
	rows := take(reshape(products, tensor.Shape{t.tiles * t.height, w.Shape[out]}), t.slots, 0)
	return []*value{reshape(where(t.inBlock, rows, 0), types[0].Shape)}
}

func (o GroupedOuter) Decompose(b *graph.Builder, args []*value) []*value {
	left, right, groups := args[0], args[1], args[2]
	types, _ := o.Infer(graph.Types(args))
	if types[0].Shape.Size() == 0 || groups.Shape.Size() == 0 {
		return []*value{Zeros(b, types[0])}
	}
	t := o.tile(groups, o.Matrices)
	dot := Dot{Batch: acrossTiles, Contract: [2][]int{{1}, {1}}, DType: o.DType.Accumulator(), Rounding: o.Rounding}
	perTile := apply(dot, t.pack(left), t.pack(right))
	return []*value{cast(addAt(perTile, t.groupOfTile, o.Matrices), o.DType)}
}

// A tiling gives each row a slot in a tile of its group's. The groups {1, 0, 1, 1} make tiles of 2 rows: the slots
// are {2, 0, 3, 4}, and the groups of the tiles are {0, 1, 1}.
type tiling struct {
	tiles, height int
	// groups is the shape of the op's last argument.
	groups             tensor.Shape
	slots, groupOfTile *value
	// inBlock, [rows, 1], is false for a row whose matrix is on another device. Such rows are put in group 0.
	inBlock *value
}

func (g Grouping) tile(groups *value, matrices int) tiling {
	b, rows := groups.Builder(), groups.Shape.Size()
	height := (rows + matrices - 1) / matrices
	t := tiling{groups: groups.Shape, height: height, tiles: (rows + matrices*(height-1)) / height}
	d := indexDType(max(t.tiles*height, g.Count))

	group := sub(cast(reshape(groups, tensor.Shape{rows}), d), g.Start)
	inBlock := and(pointwise("ge", group, 0), pointwise("lt", group, matrices))
	group, t.inBlock = where(inBlock, group, 0), unsqueeze(inBlock, []int{1})

	// atGroupStart returns, for each row, the total of some counts over the groups before its own.
	atGroupStart := func(counts *value) *value { return take(sub(cumsum(counts, 0), counts), group, 0) }
	sizes := addAt(full(b, group.Shape, 1, d), group, matrices)
	tileCounts := pointwise("floor_div", add(sizes, height-1), height)

	order := apply(ArgSort{Count: rows}, group)
	sortedPlace := addAt(cast(indicesAlong(b, group.Shape, 0), d), order, rows)
	placeInGroup := sub(sortedPlace, atGroupStart(sizes))
	t.slots = add(mul(atGroupStart(tileCounts), height), placeInGroup)

	tileOfRow := pointwise("floor_div", t.slots, height)
	groupOfTile := apply(ScatterReduce{slicesAt(1, 1, 0), tensor.Shape{t.tiles}, mesh.Max}, group, tileOfRow)
	t.groupOfTile = pointwise("maximum", groupOfTile, 0) // A tile that is left empty may have any group.
	return t
}

// pack returns some rows as [tiles, height, width], with zeros in the slots that are left.
func (t tiling) pack(x *value) *value {
	width := x.Shape[lastAxis(x)]
	x = broadcastTo(x, append(slices.Clone(t.groups), width))
	x = where(t.inBlock, reshape(x, tensor.Shape{t.groups.Size(), width}), 0)
	return reshape(addAt(x, t.slots, t.tiles*t.height), tensor.Shape{t.tiles, t.height, width})
}

// addAt adds each slice of x along its first axis to the slice at its index, in a table of zeros of some height.
func addAt(x, indices *value, height int) *value {
	shape := append(tensor.Shape{height}, x.Shape[1:]...)
	return apply(ScatterAdd{slicesAt(x.Rank(), 1, 0), shape}, x, indices)
}
