package write

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/internal/stablehlo/mlir"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// axisRoles is an [op.Indexing] in the terms of StableHLO. A lookup of ids [batch, seq] in a table [vocab, width]
// picks [batch, seq, width], so its window is {2}, and it has no batch axes.
type axisRoles struct {
	// window lists the axes of the picked elements that only the table has: a gather's offset_dims.
	window []int
	// tableBatch and indexBatch list the axes that the table and the indices share.
	tableBatch, indexBatch []int
}

func rolesOf(x op.Indexing) (r axisRoles) {
	for axis, picked := range x.TableAxes {
		switch inIndices := slices.Index(x.IndexAxes, picked); {
		case inIndices >= 0:
			r.tableBatch = append(r.tableBatch, axis)
			r.indexBatch = append(r.indexBatch, inIndices)
		case axis != x.Axis:
			r.window = append(r.window, picked)
		}
	}
	return r
}

// dimensionNumbers writes the attribute of a gather or a scatter, which differ only in their names for its parts.
func dimensionNumbers(x op.Indexing, names mlir.DimensionNames) string {
	var fields []string
	add := func(name string, axes ...int) {
		if len(axes) > 0 {
			fields = append(fields, name+" = "+intList(axes))
		}
	}
	roles := rolesOf(x)
	add(names.Window, roles.window...)
	add(names.Collapsed, x.Axis)
	add(names.OperandBatch, roles.tableBatch...)
	add(names.IndexBatch, roles.indexBatch...)
	add(names.IndexMap, x.Axis)
	return fmt.Sprintf("<%s, index_vector_dim = %d>", strings.Join(fields, ", "), len(x.IndexAxes))
}

// indexVectors makes each index a vector of one.
func (b *block) indexVectors(indices value) value {
	return b.reshape(indices, append(slices.Clone(indices.Shape), 1))
}

func (b *block) gather(x op.Indexing, t tensor.Type, table, indices value) value {
	if table.Shape.Size() == 0 {
		return b.full(t, 0)
	}
	sizes := list.With(table.Shape, x.Axis, 1)
	for _, axis := range rolesOf(x).tableBatch {
		sizes[axis] = 1
	}
	const format = "dimension_numbers = #stablehlo.gather%s, slice_sizes = %s"
	settings := fmt.Sprintf(format, dimensionNumbers(x, mlir.GatherNames), array(sizes))
	return b.generic("stablehlo.gather", []tensor.Type{t}, []value{table, b.indexVectors(indices)}, settings)[0]
}

// scatter combines updates with a table by a region, and drops those whose index is out of range.
func (b *block) scatter(x op.Indexing, table, indices, updates value, region string) value {
	if updates.Shape.Size() == 0 {
		return table
	}
	settings := "scatter_dimension_numbers = #stablehlo.scatter" + dimensionNumbers(x, mlir.ScatterNames)
	args := []value{table, b.indexVectors(indices), updates}
	return b.generic("stablehlo.scatter", []tensor.Type{table.Type}, args, settings, region)[0]
}

// scatterReduce combines in the dtype of the updates, which may be wider than that of the result.
func (b *block) scatterReduce(x op.Indexing, by mesh.Combiner, t tensor.Type, indices, updates value) value {
	identities := b.splat(b.constant(op.Identity(by, updates.DType)), t.Shape)
	return b.convert(b.scatter(x, identities, indices, updates, b.combiner(by, updates.DType)), t.DType)
}

func (b *block) scatterSet(x op.Indexing, table, indices, updates value) value {
	along := slices.Index(x.IndexAxes, x.Axis)
	if along >= 0 && indices.Shape[along] > 1 {
		indices = b.lastOfEqual(indices, along, table.Shape[x.Axis])
	}
	element := tensor.Type{DType: table.DType}
	takeUpdate := b.region([]tensor.Type{element, element}, func(_ *block, both []value) []value { return both[1:] })
	return b.scatter(x, table, indices, updates, takeUpdate)
}

// lastOfEqual moves all but the last of equal indices along an axis out of range, since XLA may store them in any
// order. Into 4 rows, [1 3 1] becomes [4 3 1].
func (b *block) lastOfEqual(indices value, axis, rows int) value {
	axes := list.Range(0, indices.Rank())
	along := op.Indexing{Axis: axis, TableAxes: list.With(axes, axis, -1), IndexAxes: axes}
	// Scatter each index's position to its row, keeping the greatest, and see who gathers their own back.
	positions := b.iota(indices.Type, axis)
	table := b.full(withShape(indices.Type, list.With(indices.Shape, axis, rows)), 0)
	lastForRow := b.scatter(along, table, indices, positions, b.combiner(mesh.Max, indices.DType))
	isLast := b.pointwise("eq", b.gather(along, indices.Type, lastForRow, indices), positions)
	return b.where(isLast, indices, b.full(indices.Type, float64(rows)))
}
