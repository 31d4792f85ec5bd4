package mlir

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

// A tiling is XLA's older notation for a sharding: tiles, then the devices as a list or as a
// transposed grid, then what the last tiles are for.
var tilingSyntax = regexp.MustCompile(`^\{devices=\[([\d,]+)\](?:([\d,]+)|<=\[([\d,]+)\](?:T\(([\d,]+)\))?)` +
	`( last_tile_dim_replicate| last_tile_dims=\{replicated\})?\}$`)

// tiling returns the text of an mhlo.sharding as a [*Sharding] on a mesh of its own.
func (p *parser) tiling(text string, at int) any {
	if text == "" || strings.HasPrefix(text, "{maximal") || strings.HasPrefix(text, "{unknown") || strings.HasPrefix(text, "{{") {
		return opaque{}
	}
	s := &Sharding{Mesh: &Mesh{At: at}, AnyRank: text == "{replicated}", At: at}
	if p.Shardings = append(p.Shardings, s); s.AnyRank {
		return s
	}
	refuse := func() {
		p.failAt(at, "the sharding %.80q is not supported; lower the program with Shardy (jax_use_shardy_partitioner)", text)
	}
	parts := tilingSyntax.FindStringSubmatch(text)
	if parts == nil {
		refuse()
	}
	numbers := func(text string) []int {
		return list.Map(strings.FieldsFunc(text, func(c rune) bool { return c == ',' }), func(digits string) int {
			n, err := strconv.ParseInt(digits, 10, 32)
			if err != nil {
				refuse()
			}
			return int(n)
		})
	}
	tiles, grid, order := numbers(parts[1]), numbers(parts[3]), numbers(parts[4])
	if parts[2] != "" {
		grid, s.Mesh.IDs = tiles, numbers(parts[2])
	}
	inOrder := list.Range(0, len(grid))
	if len(order) == 0 {
		order = inOrder
	}
	if !slices.Equal(slices.Sorted(slices.Values(order)), inOrder) || len(tiles) == 0 {
		refuse()
	}
	s.Mesh.Sizes, s.Mesh.Names = grid, list.Map(inOrder, func(axis int) string { return "d" + strconv.Itoa(axis) })
	// Each count of tiles takes the next factors of the transposed grid.
	taken := 1
	for _, count := range tiles {
		var dim Dim
		for count > 1 {
			if len(order) == 0 || grid[order[0]] == 0 {
				refuse()
			}
			left := grid[order[0]] / taken
			size := min(count, left)
			if max(count, left)%size != 0 {
				refuse()
			}
			dim.Axes = append(dim.Axes, Axis{s.Mesh.Names[order[0]], taken, size})
			if count, taken = count/size, taken*size; size == left {
				order, taken = order[1:], 1
			}
		}
		s.Dims = append(s.Dims, dim)
	}
	if parts[5] != "" {
		s.Dims = s.Dims[:len(tiles)-1]
	}
	return s
}
