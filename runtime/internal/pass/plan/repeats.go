package plan

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
)

const (
	// maxUngrouped is the number of decisions up to which each is solved on its own.
	maxUngrouped = 400
	// maxLayerMatmuls bounds the matmuls of a layer that is recognised as repeated.
	maxLayerMatmuls = 512
	// minRepeatedMatmuls is how many matmuls must repeat earlier ones. Fewer may be the projections of one layer.
	minRepeatedMatmuls = 4
	// minGlobalUses is the number of uses from which a value, such as a mask, is taken to serve all layers.
	minGlobalUses = 12
)

// groupRepeats colours the decisions, so that those with the same part in repeated layers have the same colour, and
// can be solved once. It reads no script lines, which a loaded module may not have.
//
// It first finds the repeats in the sequence of matmuls. Colours then spread outwards from those, breadth first, as in
// colour refinement: a decision is known by its signature, and by the colours and the slots of the neighbours that
// reach it.
func (g *decisionGraph) groupRepeats() (colors []int) {
	if len(g.decisions) <= maxUngrouped {
		return list.Range(0, len(g.decisions))
	}
	matmuls := list.Filter(g.decisions, func(d *decision) bool { return isMatmulLike(d.Node) })
	originals := list.Range(0, len(matmuls))
	findRepeats(g.ctx, list.Map(matmuls, func(d *decision) *signature { return d.signature }), originals)

	const uncolored = 0
	colors = make([]int, len(g.decisions))
	p := palette{}
	for i, d := range matmuls {
		colors[d.index] = p.color(colorKey{signature: d.signature, detail: originals[i]})
	}
	neighbors := g.neighbors()
	for frontier := matmuls; len(frontier) > 0; {
		var reached []*decision
		arrivals := map[*decision][]int{}
		for _, from := range graph.Each(g.ctx, frontier) {
			for _, n := range neighbors[from.index] {
				to := n.decision
				if colors[to.index] != uncolored {
					continue
				}
				if arrivals[to] == nil {
					reached = append(reached, to)
				}
				arrivals[to] = append(arrivals[to], p.color(colorKey{to.signature, colors[from.index], n.slot}))
			}
		}
		for _, d := range graph.Each(g.ctx, reached) { // Its colour stands for the set of those that arrive.
			slices.Sort(arrivals[d])
			for _, arrival := range slices.Compact(arrivals[d]) {
				colors[d.index] = p.color(colorKey{parent: colors[d.index], detail: arrival})
			}
		}
		frontier = reached
	}
	for i, d := range graph.Each(g.ctx, g.decisions) {
		if colors[i] == uncolored { // No matmul reaches it, so its signature is all there is to go by.
			colors[i] = p.color(colorKey{signature: d.signature, parent: -1})
		}
	}
	return colors
}

// palette numbers the different colours from 1.
type palette map[colorKey]int

// colorKey is what a colour is made from: an earlier one, and what tells it from others that are made from that.
type colorKey struct {
	signature      *signature
	parent, detail int
}

func (p palette) color(key colorKey) int {
	if p[key] == 0 {
		p[key] = len(p) + 1
	}
	return p[key]
}

// neighbor is a decision next to another.
type neighbor struct {
	decision *decision
	// slot tells it from the other neighbours with its signature. It is negative for one that computes an argument.
	slot int
}

// neighbors lists those of each decision. Values that serve all layers join none, or they would mix the layers up.
func (g *decisionGraph) neighbors() [][]neighbor {
	all := make([][]neighbor, len(g.decisions))
	for _, u := range graph.Each(g.ctx, g.uses) {
		from, to := u.from.decision, u.to.decision
		if from == nil || g.useCounts[u.value] >= minGlobalUses {
			continue
		}
		likeUsers := 0
		for _, n := range all[from.index] {
			if n.slot >= 0 && n.decision.signature == to.signature {
				likeUsers++
			}
		}
		all[from.index] = append(all[from.index], neighbor{to, likeUsers*len(from.Results) + u.from.index})
		all[to.index] = append(all[to.index], neighbor{from, -1 - u.to.index})
	}
	return all
}

// findRepeats finds the longest periodic stretch of some items, and gives each item in it the original of its
// counterpart in the first period. It goes on with what lies on either side.
//
// Items e a b c d a b c d h, with the originals 0 to 9, get 0 1 2 3 4 1 2 3 4 9.
func findRepeats(ctx context.Context, items []*signature, originals []int) {
	var start, period, repeated int // repeated counts the items of the stretch after its first period
	for p := 1; p <= min(len(items)/2, maxLayerMatmuls); p++ {
		graph.CheckContext(ctx)
		run := 0
		for i := p; i < len(items); i++ {
			if items[i] != items[i-p] {
				run = 0
				continue
			}
			run++
			if run > repeated && run >= p {
				start, period, repeated = i+1-run-p, p, run
			}
		}
	}
	if repeated < minRepeatedMatmuls {
		return
	}
	end := start + period + repeated
	const thinLayer = 4
	if period < thinLayer { // Such layers are best split in pairs: one by columns, and the next by rows.
		period *= 2
	}
	for i := start + period; i < end; i++ {
		originals[i] = originals[i-period]
	}
	findRepeats(ctx, items[:start], originals[:start])
	findRepeats(ctx, items[end:], originals[end:])
}
