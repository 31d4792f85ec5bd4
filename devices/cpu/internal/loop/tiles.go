package loop

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/strided"
	"github.com/tlua/tlua/runtime/tensor"
)

const (
	// tileSize lets about ten float32 terms stay in the L1 cache.
	tileSize = 1024
	// A tile that is transposed on its way is a square with this side, to use whole cache lines.
	squareSide = 64
	maxTile    = squareSide * squareSide
	lineBytes  = 64
	floatBytes = 4
	lanes      = lineBytes / floatBytes // float32s in a cache line
)

// A gridAxis is an axis along which there are several tiles.
type gridAxis struct {
	tiles int
	// last is the extent of the last tiles along this axis.
	last extent
	// steps holds, for each access, the distance from one tile to the next.
	steps []int
	// reduced says that the tiles along it are combined.
	reduced bool
}

// chooseTiles chooses the tiles: rows along one axis, columns along another, and one index of the rest.
// Adding a row of 300 to a 1000×300 matrix takes 334 tiles of 3×300, the last with one row.
func (l *Loop) chooseTiles(shape tensor.Shape) {
	sizes, views := l.coalesce(shape)
	colAxis := len(sizes) - 1
	rowAxis, transposed := chooseRows(sizes, views)

	// Reducing along a short row costs more than transposing it, after which whole rows are combined.
	reducesRows := l.reduction != nil && views[len(views)-1].Strides[colAxis] == 0
	hasManyRows := rowAxis >= 0 && sizes[rowAxis] >= squareSide
	if reducesRows && hasManyRows && sizes[colAxis] < l.reduction.shortestFold {
		rowAxis, colAxis, transposed = colAxis, rowAxis, true
	}
	whole := extent{1, sizes[colAxis]}
	if rowAxis >= 0 {
		whole.rows = sizes[rowAxis]
	}
	l.tile = l.tileOf(whole, transposed, isShuffled(views, colAxis))
	if foldsShortRows := reducesRows && !transposed && whole.cols <= 2*tileSize/lanes; foldsShortRows {
		l.tile.rows = min(whole.rows, max(l.tile.rows/lanes, 1)*lanes) // They are folded a vector of rows at a time.
	}
	if isCopy := len(l.code) == 0 && l.reduction == nil; isCopy && !transposed && l.tile.rows > 1 {
		stored := len(views) - 1
		l.tile.rows = min(l.tile.rows, rowsNearby(l.tile.cols, views[stored].Strides[rowAxis]*l.accesses[stored].size))
	}

	for i := range l.accesses {
		a := &l.accesses[i]
		a.col = views[i].Strides[colAxis]
		if l.tile.rows > 1 {
			a.row = views[i].Strides[rowAxis]
		}
		rowsAdjoin := a.row == l.tile.cols && l.tile.cols == whole.cols
		a.direct = a.col == 1 && (l.tile.rows == 1 || rowsAdjoin)
	}
	l.layOutGrid(sizes, views, rowAxis, colAxis)
	if l.reduction != nil {
		l.groupTiles()
	}
}

// tileOf cuts the rows of a matrix into equal runs of whole cache lines, and takes as many rows as then fit.
func (l *Loop) tileOf(whole extent, transposed, shuffled bool) extent {
	room := tileSize
	if len(l.code) == 0 && !shuffled { // A copy or a plain reduction has no terms and no plan to keep in the cache.
		room = maxTile
	}
	longestRun := room
	if transposed {
		room = maxTile
		longestRun = maxTile / min(whole.rows, squareSide) / lanes * lanes
	}
	runs := kernel.CeilDiv(whole.cols, longestRun)
	linesPerRun := kernel.CeilDiv(kernel.CeilDiv(whole.cols, runs), lanes)
	cols := min(whole.cols, linesPerRun*lanes)
	return extent{min(whole.rows, room/cols), cols}
}

// isShuffled reports whether the first operand's columns run backwards or skip some.
func isShuffled(views []strided.View, colAxis int) bool {
	stride := views[0].Strides[colAxis]
	return stride < 0 || stride > 1
}

// rowsNearby is how many rows a tile of a copy takes if they are stored some bytes apart. The margin of a padded image
// is then written along with the image.
func rowsNearby(cols, bytesApart int) int {
	const span, leastElements = 32 << 10, 128
	return max(span/max(bytesApart, 1), kernel.CeilDiv(leastElements, cols))
}

// layOutGrid lists the axes along which there are several tiles, and counts the tiles.
func (l *Loop) layOutGrid(sizes []int, views []strided.View, rowAxis, colAxis int) {
	l.tiles = 1
	for axis, size := range sizes {
		step, last := 1, l.tile
		switch axis {
		case rowAxis:
			step = l.tile.rows
			last.rows = (size-1)%step + 1
		case colAxis:
			step = l.tile.cols
			last.cols = (size-1)%step + 1
		}
		tiles := kernel.CeilDiv(size, step)
		if tiles == 1 {
			continue
		}
		steps := list.Map(views, func(v strided.View) int { return step * v.Strides[axis] })
		reduced := l.reduction != nil && steps[len(steps)-1] == 0 // The reduction's result is the last access.
		l.grid = append(l.grid, gridAxis{tiles, last, steps, reduced})
		l.tiles *= tiles
	}
}

// coalesce returns the fewest axes that describe the loop, and each access as a view along them. They
// are in the storage order of the first store, or else of the first load that is no broadcast.
func (l *Loop) coalesce(shape tensor.Shape) ([]int, []strided.View) {
	views := list.Map(l.accesses, func(a access) strided.View { return a.View })
	leader := slices.IndexFunc(l.accesses, func(a access) bool { return a.write })
	if leader < 0 {
		leader = slices.IndexFunc(views, func(v strided.View) bool { return !slices.Contains(v.Strides, 0) })
	}
	if leader >= 0 && len(shape) > 1 {
		order := StorageOrder(views[leader])
		shape = list.Pick(shape, order)
		for i, v := range views {
			views[i] = v.Permute(order)
		}
	}
	return strided.Coalesce(shape, views...)
}

// StorageOrder lists the axes of a view from the longest stride to the shortest.
func StorageOrder(v strided.View) []int {
	order := list.Range(0, len(v.Strides))
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(v.Strides[b], v.Strides[a]) })
	return order
}

// chooseRows returns the axis that the rows of a tile go down, or -1, and whether some view is
// contiguous along it instead of along the columns.
func chooseRows(sizes []int, views []strided.View) (axis int, transposed bool) {
	last := len(sizes) - 1
	for _, v := range views {
		if axis := slices.Index(v.Strides[:last], 1); axis >= 0 && v.Strides[last] > 1 {
			return axis, true
		}
	}
	wouldBeTiny := last > 0 && sizes[last-1]*sizes[last] < tileSize/8
	if wouldBeTiny { // The longest axis gives a tile the most rows.
		return slices.Index(sizes, slices.Max(sizes[:last])), false
	}
	return last - 1, false
}

// locate sets where a tile starts for each access, and returns its extent.
func (l *Loop) locate(starts []int, index int) extent {
	for i := range starts {
		starts[i] = l.accesses[i].Offset
	}
	e := l.tile
	for axis := len(l.grid) - 1; axis >= 0; axis-- {
		g := &l.grid[axis]
		i := index % g.tiles
		index /= g.tiles
		for k, step := range g.steps {
			starts[k] += i * step
		}
		if i == g.tiles-1 {
			e = extent{min(e.rows, g.last.rows), min(e.cols, g.last.cols)}
		}
	}
	return e
}
