package mlir

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tlua/tlua/internal/list"
)

// An HLO sharding is the notation of XLA's older partitioner, GSPMD. A tiled one is like
// "{devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}": how many tiles each axis has, then the devices as
// a list or as a transposed grid, then whether the last count is one of replicas.
var tiledSyntax = regexp.MustCompile(`^\{devices=\[(?P<tiles>[\d,]+)\]` +
	`(?:(?P<ids>[\d,]+)|<=\[(?P<grid>[\d,]+)\](?:T\((?P<order>[\d,]+)\))?)` +
	`(?P<replicas> last_tile_dim_replicate| last_tile_dims=\{replicated\})?\}$`)

// betweenElements separates the shardings in that of a tuple.
var betweenElements = regexp.MustCompile(`\}, *(?:/\*index=\d+\*/)?\{`)

// hloSharding returns the text of an mhlo.sharding as a [*Sharding], or that of a tuple as a list of them.
func (p *parser) hloSharding(text string, at int) any {
	isTuple := strings.HasPrefix(text, "{{") && strings.HasSuffix(text, "}}")
	if !isTuple {
		return p.hloTensorSharding(text, at)
	}
	elements := betweenElements.Split(text[2:len(text)-2], -1)
	return list.Map(elements, func(element string) any { return p.hloTensorSharding("{"+element+"}", at) })
}

// hloTensorSharding returns a sharding on a mesh of its own, which has no axes unless the tensor is tiled.
func (p *parser) hloTensorSharding(text string, at int) *Sharding {
	s := &Sharding{Mesh: &Mesh{At: at, FromTiles: true}, AnyRank: text == "{replicated}", At: at}
	p.Shardings = append(p.Shardings, s)
	onOneDevice := strings.HasPrefix(text, "{maximal")
	unconstrained := text == "" || text == "{}" || strings.HasPrefix(text, "{unknown")
	if !s.AnyRank && !onOneDevice && !unconstrained && !s.tile(text) {
		p.failAt(at, "the sharding %.80q is not supported; lower the program with Shardy (jax_use_shardy_partitioner)",
			text)
	}
	return s
}

// tile sets the mesh and the dims of s from a tiled sharding, and reports whether the text is one.
// The example of [tiledSyntax] becomes [{d1}, {}] on the mesh d0=2, d1=4.
func (s *Sharding) tile(text string) (ok bool) {
	match := tiledSyntax.FindStringSubmatch(text)
	if match == nil {
		return false
	}
	part := func(name string) string { return match[tiledSyntax.SubexpIndex(name)] }
	ok = true
	numbers := func(name string) (all []int) {
		for digits := range strings.FieldsFuncSeq(part(name), func(c rune) bool { return c == ',' }) {
			n, err := strconv.ParseInt(digits, 10, 32)
			ok = ok && err == nil
			all = append(all, int(n))
		}
		return all
	}
	tiles, grid, order := numbers("tiles"), numbers("grid"), numbers("order")
	if part("ids") != "" {
		grid, s.Mesh.IDs = tiles, numbers("ids")
	}
	axes := list.Range(0, len(grid))
	if len(order) == 0 {
		order = axes
	}
	isPermutation := slices.Equal(slices.Sorted(slices.Values(order)), axes)
	if !ok || !isPermutation || len(tiles) == 0 || slices.Contains(grid, 0) {
		return false
	}
	s.Mesh.Sizes = grid
	s.Mesh.Names = list.Map(axes, func(axis int) string { return "d" + strconv.Itoa(axis) })
	s.Dims, ok = s.Mesh.dimsOf(tiles, order)
	if ok && part("replicas") != "" {
		s.Dims = s.Dims[:len(tiles)-1]
	}
	return ok
}

// dimsOf gives each count of tiles the next factors of the axes of the mesh, taken in some order.
// On d0=8, the counts [2, 4] become the sub-axes d0:(1)2 and d0:(2)4.
func (m *Mesh) dimsOf(tiles, order []int) (dims []Dim, ok bool) {
	taken := 1 // the product of the sub-axes that have been cut from the axis order[0]
	for _, count := range tiles {
		var dim Dim
		for count > 1 {
			if len(order) == 0 {
				return nil, false
			}
			left := m.Sizes[order[0]] / taken
			size := min(count, left)
			if max(count, left)%size != 0 {
				return nil, false
			}
			dim.Axes = append(dim.Axes, Axis{Name: m.Names[order[0]], Before: taken, Size: size})
			count /= size
			taken *= size
			if size == left {
				order, taken = order[1:], 1
			}
		}
		dims = append(dims, dim)
	}
	return dims, true
}
