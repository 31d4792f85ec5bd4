package plan

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
)

// styleWeights lead the descent to each well-known style of parallelism. Which is best depends on overlap, which the
// cost model cannot judge.
var styleWeights = []commWeights{
	{exposed: 8, prefetched: 8, deferred: 0.03},    // data parallelism: whole weights
	{exposed: 8, prefetched: 0.03, deferred: 0.03}, // FSDP: weights are gathered for each use
	{exposed: 1, prefetched: 1, deferred: 0.05},    // ZeRO-1: weights are gathered once, after a split update
	{exposed: 1, prefetched: 1, deferred: 1},       // the least traffic
	{exposed: 0.4, prefetched: 1, deferred: 1},     // tensor parallelism: weights stay split
}

// exploreOverlaps descends again on the best meshes, with the overlap that the simulator has shown and with that of
// each style. Past the first mesh it uses up to half of the budget.
func (s *search) exploreOverlaps() {
	const (
		reach      = 1.3
		negligible = 0.002
	)
	var explored []*candidate
	for i, c := range s.bestOfEachMesh() {
		if i > 0 {
			seconds := c.seconds(s.exposedShare)
			isClose := seconds < reach*explored[0].seconds(s.exposedShare)
			isAlike := func(other *candidate) bool { return c.distance(other.estimate) < negligible*seconds }
			if s.spent >= s.budget/2 || !isClose || slices.ContainsFunc(explored, isAlike) {
				continue
			}
		}
		explored = append(explored, c)
		for _, w := range append([]commWeights{exposing(s.exposedShare)}, styleWeights...) {
			c.mesh.descendWithinLimit(c.assignment, 0, w)
		}
	}
}

// simulateFinalists simulates the candidates that promise most.
func (s *search) simulateFinalists() {
	const fewest, most = 6, 48
	for len(s.predictions) < fewest || len(s.predictions) < most && s.spent < s.budget {
		c := s.nextFinalist()
		if c == nil {
			return
		}
		s.simulate(c)
		if c == s.best && s.headroom(c) < 0 { // Now it is known by how much the cost model is short.
			c.mesh.descendWithinLimit(c.assignment, 0, exposing(s.exposedShare))
		}
	}
}

// nextFinalist returns the candidate most worth simulating, or nil. Each is judged by the simulated one most like it.
func (s *search) nextFinalist() (next *candidate) {
	var nextSeconds float64
	for _, c := range graph.Each(s.ctx, s.candidates) {
		if c.prediction != nil {
			continue
		}
		nearest := slices.MinFunc(s.simulated, func(a, b *candidate) int {
			return cmp.Compare(c.distance(a.estimate), c.distance(b.estimate))
		})
		seconds := s.optimisticSeconds(c, nearest)
		if !s.mayFit(c, s.best) || !s.mayBeFaster(c, seconds, s.best) {
			continue
		}
		if next == nil || cmp.Or(s.byExcessMemory(c, next), cmp.Compare(seconds, nextSeconds)) < 0 {
			next, nextSeconds = c, seconds
		}
	}
	return next
}
