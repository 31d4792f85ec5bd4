package write

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

// axisRoles is an [op.Indexing] in the terms of StableHLO.
type axisRoles struct {
	// window lists the axes of the picked elements that only the table has.
	window []int
	// tableBatch and indexBatch list the axes that the table and the indices share.
	tableBatch, indexBatch []int
}

func rolesOf(x op.Indexing) (r axisRoles) {
	for axis, picked := range x.TableAxes {
		if shared := slices.Index(x.IndexAxes, picked); shared >= 0 {
			r.tableBatch, r.indexBatch = append(r.tableBatch, axis), append(r.indexBatch, shared)
		} else if picked >= 0 {
			r.window = append(r.window, picked)
		}
	}
	return r
}

// dimensionNumbers writes the attribute of a gather or a scatter, which differ only in their words.
func dimensionNumbers(x op.Indexing, words ...string) string {
	r := rolesOf(x)
	var fields []string
	for i, axes := range [][]int{r.window, {x.Axis}, r.tableBatch, r.indexBatch, {x.Axis}} {
		if len(axes) > 0 {
			fields = append(fields, words[i]+" = "+numbers(axes))
		}
	}
	return fmt.Sprintf("<%s, index_vector_dim = %d>", strings.Join(fields, ", "), len(x.IndexAxes))
}

// vectors makes each index a list of one.
func (b *block) vectors(indices value) value {
	return b.reshape(indices, append(slices.Clone(indices.Shape), 1))
}

func (b *block) gather(x op.Indexing, t tensor.Type, table, indices value) value {
	if table.Shape.Size() == 0 {
		return b.fill(t, 0)
	}
	sizes := list.With(table.Shape, x.Axis, 1)
	for _, axis := range rolesOf(x).tableBatch {
		sizes[axis] = 1
	}
	settings := fmt.Sprintf("dimension_numbers = #stablehlo.gather%s, indices_are_sorted = false, slice_sizes = %s",
		dimensionNumbers(x, "offset_dims", "collapsed_slice_dims", "operand_batching_dims", "start_indices_batching_dims", "start_index_map"), array(sizes))
	return b.generic("gather", []tensor.Type{t}, []value{table, b.vectors(indices)}, settings)[0]
}

// scatter combines updates with a table by a region, and drops those whose index is out of range.
func (b *block) scatter(x op.Indexing, table, indices, updates value, region string) value {
	if updates.Shape.Size() == 0 {
		return table
	}
	settings := fmt.Sprintf("indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter%s, unique_indices = false",
		dimensionNumbers(x, "update_window_dims", "inserted_window_dims", "input_batching_dims", "scatter_indices_batching_dims", "scatter_dims_to_operand_dims"))
	return b.generic("scatter", []tensor.Type{table.Type}, []value{table, b.vectors(indices), updates}, settings, region)[0]
}

func (b *block) scatterAdd(x op.Indexing, t tensor.Type, indices, updates value) value {
	updates = b.widen(updates)
	return b.convert(b.scatter(x, b.fill(shaped(updates.Type, t.Shape), 0), indices, updates, b.combiner(mesh.Sum, updates.DType)), t.DType)
}

// scatterSet first moves all but the last of equal indices out of range, since XLA may store them in any order.
func (b *block) scatterSet(x op.Indexing, table, indices, updates value) value {
	if own := slices.Index(x.IndexAxes, x.Axis); own >= 0 && indices.Shape[own] > 1 {
		axes := list.Range(0, indices.Rank())
		line := op.Indexing{Axis: own, TableAxes: list.With(axes, own, -1), IndexAxes: axes}
		turns := b.iota(indices.Type, own)
		none := b.fill(shaped(turns.Type, list.With(indices.Shape, own, table.Shape[x.Axis])), 0)
		last := b.gather(line, turns.Type, b.scatter(line, none, indices, turns, b.combiner(mesh.Max, turns.DType)), indices)
		indices = b.choose(b.compare("EQ", last, turns), indices, b.fill(indices.Type, float64(table.Shape[x.Axis])))
	}
	element := tensor.Type{DType: table.DType}
	return b.scatter(x, table, indices, updates, b.region([]tensor.Type{element, element}, func(_ *block, both []value) []value { return both[1:] }))
}

func (b *block) argSort(o op.ArgSort, t tensor.Type, keys value) value {
	if keys.DType.IsFloat() { // XLA's total order tells -0 from 0, and puts a NaN first if its sign is set.
		zeros := b.fill(keys.Type, 0)
		keys = b.choose(b.compare("EQ", keys, zeros), zeros, keys)
		keys = b.choose(b.compare("NE", keys, keys), b.fill(keys.Type, math.NaN()), keys)
	}
	if o.Descending && o.Axis == keys.Rank()-1 && o.Count < keys.Shape[o.Axis] && t.DType == tensor.I32 && keys.DType != tensor.Bool {
		results := []tensor.Type{shaped(keys.Type, t.Shape), t}
		return b.defineAll(results, "chlo.top_k(%s, k = %d) : %s -> (%s)", keys.name, o.Count, typeText(keys.Type), joined(results, typeText))[1]
	}
	key, index := tensor.Type{DType: keys.DType}, tensor.Type{DType: t.DType}
	comparator := b.region([]tensor.Type{key, key, index, index}, func(b *block, pairs []value) []value {
		direction := "LT"
		if o.Descending {
			direction = "GT"
		}
		if keys.DType.IsFloat() {
			return []value{b.compareAs(direction, "TOTALORDER", pairs[0], pairs[1])}
		}
		return []value{b.compare(direction, pairs[0], pairs[1])}
	})
	args := []value{keys, b.iota(shaped(t, keys.Shape), o.Axis)}
	return b.cut(b.generic("sort", typesOf(args), args, fmt.Sprintf("dimension = %d : i64, is_stable = true", o.Axis), comparator)[1], t.Shape)
}
