package plan

import (
	"slices"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
)

const (
	// fewSites is the size up to which each site is solved on its own.
	fewSites = 400
	// longestLayer bounds the heavy ops of a layer that is recognised as repeated.
	longestLayer = 512
	// fewestRepeats is how many heavy ops must be like earlier ones. Fewer may be the projections of one layer.
	fewestRepeats = 4
	// manyUsers is the number of uses from which a value, such as a mask, is taken to serve all layers.
	manyUsers = 12
)

// classes numbers the sites so that those with the same part in repeated layers have the same number.
// It finds the repeats among the heavy ops, and knows each other site by its paths to the nearest of those.
// It reads no script lines, which a loaded module may not have.
func (o *outline) classes() []int {
	if len(o.sites) <= fewSites {
		return list.Range(0, len(o.sites))
	}
	heavy := list.Filter(o.sites, func(s *site) bool { return s.heavy() })
	leaders := list.Range(0, len(heavy))
	tie(list.Map(heavy, func(s *site) *kind { return s.kind }), leaders)
	colours, palette := make([]int, len(o.sites)), map[shade]int{}
	mix := func(s shade) int {
		if palette[s] == 0 {
			palette[s] = len(palette) + 1
		}
		return palette[s]
	}
	for i, s := range heavy {
		colours[s.index] = mix(shade{kind: s.kind, port: leaders[i]})
	}
	paths := o.paths()
	for level := heavy; len(level) > 0; {
		var next []*site
		offers := map[*site][]int{}
		for _, s := range level {
			for _, p := range paths[s.index] {
				if colours[p.to.index] == 0 {
					if offers[p.to] == nil {
						next = append(next, p.to)
					}
					offers[p.to] = append(offers[p.to], mix(shade{kind: p.to.kind, under: colours[s.index], port: p.port}))
				}
			}
		}
		for _, s := range next {
			slices.Sort(offers[s])
			for _, offer := range slices.Compact(offers[s]) {
				colours[s.index] = mix(shade{under: colours[s.index], port: offer})
			}
		}
		level = next
	}
	for i, s := range o.sites {
		if colours[i] == 0 {
			colours[i] = mix(shade{kind: s.kind, under: -1})
		}
	}
	return colours
}

// shade is a colour, made of an earlier one and of how it was reached.
type shade struct {
	kind        *kind
	under, port int
}

func (k *kind) heavy() bool {
	_, custom := k.Op.(op.Custom)
	return custom || k.Cost().Class >= hardware.Matrix
}

// path leads to a neighbour. Its port tells it from the other neighbours of that kind.
type path struct {
	to   *site
	port int
}

func (o *outline) paths() [][]path {
	paths := make([][]path, len(o.sites))
	for _, u := range o.uses {
		if from, to := u.from.site, u.to.site; from != nil && o.counts[u.value] < manyUsers {
			siblings := list.Filter(paths[from.index], func(p path) bool { return p.to.kind == to.kind && p.port >= 0 })
			paths[from.index] = append(paths[from.index], path{to, len(siblings)*len(from.Results) + u.from.index})
			paths[to.index] = append(paths[to.index], path{from, -1 - u.to.index})
		}
	}
	return paths
}

// tie finds the stretch that repeats most, gives each of its items the leader of its like in the first
// repeat, and goes on with what lies on either side.
func tie(items []*kind, leaders []int) {
	start, period, saved := 0, 0, 0
	for p := 1; p <= min(len(items)/2, longestLayer); p++ {
		run := 0
		for i := p; i < len(items); i++ {
			if run++; items[i] != items[i-p] {
				run = 0
			}
			if run > saved && run >= p {
				start, period, saved = i+1-run-p, p, run
			}
		}
	}
	if saved < fewestRepeats {
		return
	}
	end := start + period + saved
	if period < 4 { // Such thin layers are best split in pairs: by columns, then by rows.
		period *= 2
	}
	for i := start + period; i < end; i++ {
		leaders[i] = leaders[i-period]
	}
	tie(items[:start], leaders[:start])
	tie(items[end:], leaders[end:])
}
