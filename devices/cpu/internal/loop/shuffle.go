package loop

import (
	"math"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/runtime/tensor"
)

// A tile whose strides are small but irregular, as in a flip, a slice with a step or the three channels of an image,
// is loaded by a [kernel.Shuffle].

const (
	// shuffledTiles is how many tiles repay the planning of a shuffle.
	shuffledTiles = 16
	// longRow is the length from which a row is as quickly copied or filled on its own.
	longRow = 32
)

// A shuffledLoad loads the tiles of one extent. Lowest is their lowest place, from that of their first element.
type shuffledLoad struct {
	extent
	lowest  int
	shuffle *kernel.Shuffle
}

// planShuffles finds the loads that no simpler kernel suits.
func (l *Loop) planShuffles() {
	if l.tiles < shuffledTiles {
		return
	}
	for i := range l.accesses {
		a := &l.accesses[i]
		isScalar := a.row == 0 && a.col == 0
		hasLongRows := (a.col == 0 || a.col == 1) && l.tile.cols >= longRow
		if !a.isLoad() || a.direct || isScalar || hasLongRows {
			continue
		}
		a.toNextTile = l.grid[len(l.grid)-1].steps[i] * a.size
		for _, e := range l.commonExtents() {
			if load := planShuffle(position{0, a.row, a.col}, e, a.size); load.shuffle != nil {
				a.shuffles = append(a.shuffles, load)
			}
		}
	}
}

// commonExtents returns that of a whole tile, and those at the edges that occur many times.
func (l *Loop) commonExtents() []extent {
	extents := []extent{l.tile}
	for _, g := range l.grid {
		if g.last != l.tile && l.tiles/g.tiles >= shuffledTiles {
			extents = append(extents, g.last)
		}
	}
	return extents
}

func planShuffle(p position, e extent, size int) shuffledLoad {
	lowest, highest := p.bounds(e)
	if (highest-lowest+1)*size > math.MaxInt32 {
		return shuffledLoad{}
	}
	places := make([]int32, 0, e.size())
	for i := range e.rows {
		for j := range e.cols {
			places = append(places, int32(i*p.row+j*p.col-lowest))
		}
	}
	return shuffledLoad{e, lowest, kernel.NewShuffle(places, size)}
}

// load copies the tile that starts at a place of x.
func (a *access) load(t tile, x *tensor.Tensor, start int, e extent) {
	for _, s := range a.shuffles {
		if s.extent == e {
			from := tensor.Data[byte](x)[(start+s.lowest)*a.size:]
			s.shuffle.Run(elements[byte](t, e.size()*a.size), from, a.toNextTile)
			return
		}
	}
	movers[a.size].load(t, x, position{start, a.row, a.col}, e)
}
