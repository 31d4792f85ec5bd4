package plan

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/report"
)

// move gives new strategies to a few neighbouring variables.
type move struct {
	variables  []int
	strategies []*strategy
	// outcome is what it makes of the candidate that it was found for.
	outcome *candidate
}

func (mv move) applyTo(a assignment) assignment {
	a = slices.Clone(a)
	for i, v := range mv.variables {
		a[v] = mv.strategies[i]
	}
	return a
}

// improveWinners climbs from the best candidate, and then from the fastest that are unlike it. One of those that does
// not fit may be a few moves from fitting. Each gets half of the work that is left.
func (s *search) improveWinners() {
	maxStarts, reach := 4, 1.05
	if s.isTiny() {
		maxStarts, reach = 8, 1.2
	}
	fastestFirst := slices.SortedStableFunc(slices.Values(s.simulated), byPredictedSeconds)
	var starts []*candidate
	for _, c := range append([]*candidate{s.best}, fastestFirst...) {
		isClose := c.prediction.StepSeconds <= reach*s.best.prediction.StepSeconds
		if len(starts) < maxStarts && isClose && !slices.ContainsFunc(starts, c.resembles) {
			starts = append(starts, c)
			c.mesh.hillClimb(c, (s.spent+s.budget)/2)
		}
	}
	s.best.mesh.hillClimb(s.best, s.budget)
}

// resembles reports whether two candidates are on one mesh, and differ in at most a fifth of their variables.
func (c *candidate) resembles(other *candidate) bool {
	if c.mesh != other.mesh {
		return false
	}
	differences := 0
	for i, s := range c.assignment {
		if s != other.assignment[i] {
			differences++
		}
	}
	return differences <= len(c.assignment)/5
}

// hillClimb is hill climbing with the simulator as the judge. It keeps each move that helps, until none is left or the
// work spent reaches a limit.
func (m *meshSearch) hillClimb(c *candidate, workLimit int) {
	const (
		minSimulations = 8    // With fewer left, it does not pay to look for moves.
		maxFailures    = 24   // After so many in a row, the remaining moves promise even less.
		minGain        = 1e-4 // A smaller one is kept, but is no reason to go on.
	)
	for !c.isLocalOptimum && m.spent+minSimulations*m.simulationWork() < workLimit {
		moves := m.moves(c, workLimit)
		slices.SortStableFunc(moves, func(a, b move) int {
			bySeconds := cmp.Compare(m.optimisticSeconds(a.outcome, c), m.optimisticSeconds(b.outcome, c))
			return cmp.Or(m.byExcessMemory(a.outcome, b.outcome), bySeconds)
		})
		improved, simulationsAtLastGain := false, len(m.predictions)
		for _, mv := range moves {
			if m.spent >= workLimit {
				return
			}
			if len(m.predictions)-simulationsAtLastGain > maxFailures && !m.isTiny() {
				break
			}
			moved := m.candidate(mv.applyTo(c.assignment))
			if !m.isWorthSimulating(moved, c) {
				continue
			}
			m.simulate(moved)
			if m.byPrediction(moved, c) >= 0 {
				continue
			}
			if m.headroom(c) < 0 || moved.prediction.StepSeconds < (1-minGain)*c.prediction.StepSeconds {
				improved, simulationsAtLastGain = true, len(m.predictions)
			}
			c = moved
		}
		c.isLocalOptimum = !improved
	}
}

// searchWider is best-first search. Hill climbing takes the first gain and never a loss, so it misses a plan that is
// two moves away. This simulates the moves of the fastest candidates and, in turn, those of the candidates that are
// faster than the best and come closest to fitting.
func (s *search) searchWider() {
	const maxExpansions = 24
	expanded := map[*report.Prediction]bool{}
	for i := 0; i < maxExpansions && s.spent < s.budget; i++ {
		order, reach := byPredictedSeconds, 1.25
		if i%2 == 1 {
			order, reach = s.byPrediction, 0.99
		}
		open := list.Filter(s.simulated, func(c *candidate) bool {
			return !expanded[c.prediction] && c.prediction.StepSeconds <= reach*s.best.prediction.StepSeconds
		})
		if len(open) == 0 {
			continue
		}
		c := slices.MinFunc(open, order)
		expanded[c.prediction] = true
		for _, mv := range c.mesh.moves(c, s.budget) {
			if s.spent < s.budget && s.isWorthSimulating(mv.outcome, s.best) {
				s.simulate(mv.outcome)
			}
		}
	}
}

// moves lists those that may save time and, where memory is short, those that may save memory.
func (m *meshSearch) moves(c *candidate, workLimit int) []move {
	const comfortableHeadroom = 0.1
	o := objective{commWeights: exposing(m.exposedShare)}
	moves := m.movesFor(c, o, workLimit)
	if m.headroom(c) < comfortableHeadroom*c.peakBytes && m.lastFitting.secondsPerByte > 0 {
		o.secondsPerByte, o.peakSteps = m.lastFitting.secondsPerByte, []int{c.peakStep}
		moves = append(moves, m.movesFor(c, o, workLimit)...)
	}
	return moves
}

// movesFor forces one pivot after another to each of its other strategies. That gives two moves: one in which the cost
// model settles the variables around it anew, and one in which it changes alone. It uses up to a quarter of the work
// that is left.
func (m *meshSearch) movesFor(c *candidate, o objective, workLimit int) (moves []move) {
	const rounds, entriesPerWork = 3, 80
	workLimit = m.spent + (workLimit-m.spent)/4
	seen := map[*candidate]bool{c: true}
	for _, p := range m.pivots(c, o) {
		for label := 1; label < len(p.strategies[p.variable]) && m.spent < workLimit; label++ {
			labels := p.minimizeGiven(p.variable, label, rounds)
			changed, _ := p.changedComponent(p.variable, p.presentLabels(), labels, make([]bool, len(labels)))
			for _, variables := range [][]int{changed, {p.variable}} {
				mv := move{variables: variables}
				mv.strategies = list.Map(variables, func(v int) *strategy { return p.strategies[v][labels[v]] })
				mv.outcome = m.candidate(mv.applyTo(c.assignment))
				if !seen[mv.outcome] {
					seen[mv.outcome] = true
					moves = append(moves, mv)
				}
			}
			m.spend(p.entries() * rounds / entriesPerWork)
		}
	}
	return moves
}

// pivot is a variable at which a move can start, along one mesh axis.
type pivot struct {
	axisProblem
	variable int
	// energy is what it and its edges cost now.
	energy float64
}

// pivots lists the variables whose strategies matter, those that cost most first. Elementwise ops just follow them.
func (m *meshSearch) pivots(c *candidate, o objective) (pivots []pivot) {
	const warmUpRounds = 6
	penalties := m.memoryPenalties(o)
	for axis := range m.Mesh.Rank() {
		if m.Mesh.AxisSize(axis) == 1 {
			continue
		}
		problem := m.axisProblem(c.assignment, axis, o.commWeights, penalties)
		problem.minimize(problem.presentLabels(), warmUpRounds) // Each move then starts from settled messages.
		for i, v := range graph.Each(m.ctx, m.variables) {
			if m.isTiny() || isMatmulLike(v.Node) || v.passesThrough() || v.mayBePending {
				pivots = append(pivots, pivot{problem, i, problem.energyAround(i)})
			}
		}
	}
	slices.SortStableFunc(pivots, func(a, b pivot) int { return cmp.Compare(b.energy, a.energy) })
	return pivots
}
