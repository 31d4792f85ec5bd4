package plan

import (
	"cmp"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
)

// commWeights says what a second of each sort of collective counts for, against a second of kernels.
type commWeights struct{ exposed, prefetched, deferred float64 }

// exposing returns the weights for a run in which some share of the collectives that could be hidden is exposed.
func exposing(share float64) commWeights { return commWeights{1, share, share} }

// objective turns the costs of the cost model into one number, in seconds.
type objective struct {
	commWeights
	// secondsPerByte is the penalty on memory, a Lagrange multiplier. It applies to the mean of what is live at the
	// peakSteps: those at which earlier assignments had their peaks.
	secondsPerByte float64
	peakSteps      []int
}

// memoryPenalties holds the seconds that a byte costs in each kind of buffer of each edge.
type memoryPenalties [][bufferKinds]float64

func (m *meshSearch) memoryPenalties(o objective) memoryPenalties {
	const tieBreak = 1e-3 // Where memory is short, a smaller buffer is better at any step.
	penalties := make(memoryPenalties, len(m.edges))
	for _, b := range m.buffers {
		share := tieBreak
		for _, step := range o.peakSteps {
			if b.Contains(step) {
				share += 1 / float64(len(o.peakSteps))
			}
		}
		penalties[b.edge.index][b.kind] += o.secondsPerByte * share
	}
	return penalties
}

// axisProblem is the choice of what one mesh axis does at every variable, while the other axes stay as they are.
type axisProblem struct {
	*mrf
	// strategies gives the one that each label of each variable stands for. Label 0 is the present one.
	strategies [][]*strategy
}

func (m *meshSearch) axisProblem(a assignment, meshAxis int, w commWeights, penalties memoryPenalties) axisProblem {
	strategies := make([][]*strategy, len(a))
	for i, s := range graph.Each(m.ctx, a) {
		strategies[i] = m.neighbors(s, meshAxis)
	}
	unary := make([][]float64, len(a))
	for i, v := range graph.Each(m.ctx, m.variables) {
		unary[i] = list.Map(strategies[i], func(s *strategy) float64 { return m.variableSeconds(v, s) })
	}
	f := newMRF(m.ctx, unary)
	for i, e := range graph.Each(m.ctx, m.edges) {
		costOf, penalty := m.edgeCoster(e), penalties[i]
		from, to := strategies[e.from.index], strategies[e.to.index]
		f.addPairwise(e.from.index, e.to.index, func(x, y int) float64 {
			c := costOf(from[x], to[y])
			seconds := c.kernels + w.exposed*c.exposed + w.prefetched*c.prefetched + w.deferred*c.deferred
			return e.runs*seconds +
				penalty[valueBuffer]*float64(c.bytes[valueBuffer]) +
				penalty[unreducedBuffer]*float64(c.bytes[unreducedBuffer]) +
				penalty[reshardedBuffer]*float64(c.bytes[reshardedBuffer])
		})
	}
	return axisProblem{f, strategies}
}

// presentLabels returns the labels that change nothing.
func (p axisProblem) presentLabels() []int { return make([]int, len(p.strategies)) }

func (p axisProblem) assignment(labels []int) assignment {
	a := make(assignment, len(labels))
	for i, label := range labels {
		a[i] = p.strategies[i][label]
	}
	return a
}

// descend is coordinate descent over the mesh axes. Starting with one of them, it gives each its best use in turn,
// until none changes.
func (m *meshSearch) descend(start assignment, firstAxis int, o objective) *candidate {
	const (
		maxRounds = 12
		maxSweeps = 3
		// Filling in a problem takes as long as some rounds, and a unit of work does a round for some entries.
		setupRounds, entriesPerWork = 12, 120
	)
	axes, penalties := m.Mesh.Rank(), m.memoryPenalties(o)
	current := m.candidate(start)
	settled := 0 // how many axes in a row are at their best
	for i := 0; i < maxSweeps*axes && settled < axes; i++ {
		axis := (firstAxis + i) % axes
		settled++
		if m.Mesh.AxisSize(axis) == 1 {
			continue
		}
		problem := m.axisProblem(current.assignment, axis, o.commWeights, penalties)
		labels := problem.presentLabels()
		rounds := problem.minimize(labels, maxRounds)
		m.spend(problem.entries() * (rounds + setupRounds) / entriesPerWork)
		if slices.ContainsFunc(labels, func(label int) bool { return label != 0 }) {
			current = m.candidate(problem.assignment(labels))
			settled = 1
		}
	}
	return current
}

// descendWithinLimit descends, and then raises the penalty on memory until the assignment fits. All that it passes on
// the way become candidates.
func (m *meshSearch) descendWithinLimit(start assignment, firstAxis int, w commWeights) {
	const (
		growth       = 4
		maxRaises    = 8
		maxPeakSteps = 4
	)
	current := m.descend(start, firstAxis, objective{commWeights: w})
	if m.headroom(current) >= 0 {
		return
	}
	// It starts just below the penalty that worked last time, or else where the peak costs a sixteenth of the time.
	o := m.lastFitting
	o.commWeights = w
	firstGuess := current.seconds(m.exposedShare) / max(current.peakBytes, 1) / (growth * growth)
	o.secondsPerByte = cmp.Or(o.secondsPerByte/growth, firstGuess)
	var tooLow float64
	for raises := 0; m.headroom(current) < 0; raises++ {
		if raises == maxRaises {
			return
		}
		if raises > 0 {
			tooLow = o.secondsPerByte
			o.secondsPerByte *= growth
		}
		recent := o.peakSteps[max(len(o.peakSteps)-(maxPeakSteps-1), 0):]
		o.peakSteps = slices.Concat(recent, []int{current.peakStep})
		current = m.descend(current.assignment, firstAxis, o)
	}
	m.lastFitting = o

	// A lower penalty may fit too, and cost less time. One step of bisection tries.
	tooLow = max(tooLow, o.secondsPerByte/(growth*growth))
	o.secondsPerByte = math.Sqrt(tooLow * o.secondsPerByte)
	m.descend(current.assignment, firstAxis, o)
}
