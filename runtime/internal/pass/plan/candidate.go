package plan

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/report"
)

// candidate is an assignment on a mesh, with what the cost model expects of it.
type candidate struct {
	mesh       *meshSearch
	assignment assignment
	estimate
	// prediction is nil until it has been simulated.
	prediction *report.Prediction
	// isLocalOptimum says that local search has found no move that improves it.
	isLocalOptimum bool
}

type assignmentKey struct {
	mesh *meshSearch
	hash uint64
}

func (m *meshSearch) keyOf(strategies []*strategy) assignmentKey {
	const fnvPrime = 0x100000001b3
	key := assignmentKey{mesh: m}
	for _, s := range strategies {
		key.hash = (key.hash ^ uint64(s.id)) * fnvPrime
	}
	return key
}

// candidate returns the one candidate for an assignment, and estimates it if it is new.
func (m *meshSearch) candidate(a assignment) *candidate {
	key := m.keyOf(a)
	c := m.knownCandidates[key]
	if c == nil {
		c = &candidate{mesh: m, assignment: a, estimate: m.estimate(a)}
		m.knownCandidates[key] = c
		m.candidates = append(m.candidates, c)
		const edgesPerWork, buffersPerWork = 6, 200
		m.spend(len(m.edges)/edgesPerWork + len(m.buffers)/buffersPerWork)
	}
	return c
}

// byDecision returns the strategy of each decision.
func (c *candidate) byDecision() []*strategy {
	return list.Map(c.mesh.variableOf, func(v *variable) *strategy { return c.assignment[v.index] })
}

// simulationWork is what [search.simulate] spends.
func (s *search) simulationWork() int { return 20 * (len(s.decisions) + 4) }

// simulate gives a candidate its prediction, from the real partitioner and simulator.
func (s *search) simulate(c *candidate) {
	if c.prediction != nil {
		return
	}
	m, strategies := c.mesh, c.byDecision()
	program := m.keyOf(strategies) // It leaves out the shared copies, which only the cost model has.
	if s.predictions[program] == nil {
		s.predictions[program] = s.predict(m.Partition(s.constrain(m.strategyTable, strategies)), s.donated)
		s.spend(s.simulationWork())
	}
	c.prediction = s.predictions[program]
	s.simulated = append(s.simulated, c)
	if s.best == nil || s.byPrediction(c, s.best) < 0 {
		s.best = c
		s.calibrate(c)
	}
}

// calibrate sets the exposed share to that which explains the time of a simulated candidate.
func (s *search) calibrate(c *candidate) {
	const (
		negligible = 0.02
		leastShare = 0.1
	)
	seconds, hideable := c.prediction.StepSeconds, c.prefetched+c.deferred
	if hideable > negligible*seconds {
		unexplained := seconds - c.kernels - c.exposed
		s.exposedShare = min(max(unexplained/hideable, leastShare), 1)
	}
}

// headroom is the bytes by which a candidate is below the memory limit. Until it is simulated, the cost model is taken
// to err as it does on the best so far.
func (s *search) headroom(c *candidate) float64 {
	switch {
	case c.prediction != nil:
		return float64(s.memoryLimit - c.prediction.PeakBytes)
	case s.best != nil:
		return s.headroom(s.best) + s.best.peakBytes - c.peakBytes
	default:
		return float64(s.memoryLimit) - c.peakBytes
	}
}

// byExcessMemory puts the candidates that fit first, and the others in the order of their size.
func (s *search) byExcessMemory(a, b *candidate) int {
	return cmp.Compare(max(-s.headroom(a), 0), max(-s.headroom(b), 0))
}

func byPredictedSeconds(a, b *candidate) int {
	return cmp.Compare(a.prediction.StepSeconds, b.prediction.StepSeconds)
}

// byPrediction puts the better of two simulated candidates first: the one that fits, or else is faster, or else has
// the simpler mesh, or else needs less memory.
func (s *search) byPrediction(a, b *candidate) int {
	const rounding = 1e-12
	bySeconds := byPredictedSeconds(a, b)
	if x, y := a.prediction.StepSeconds, b.prediction.StepSeconds; max(x, y)-min(x, y) < rounding*x {
		bySeconds = 0
	}
	byRank := cmp.Compare(a.mesh.Mesh.Rank(), b.mesh.Mesh.Rank())
	return cmp.Or(s.byExcessMemory(a, b), bySeconds, byRank, cmp.Compare(s.headroom(b), s.headroom(a)))
}

// bestOfEachMesh returns the candidate that the cost model likes best on each mesh, the best of all first.
func (s *search) bestOfEachMesh() (best []*candidate) {
	const handicapPerAxis = 0.002 // A mesh must earn each further axis.
	seconds := func(c *candidate) float64 {
		return c.seconds(s.exposedShare) * (1 + handicapPerAxis*float64(c.mesh.Mesh.Rank()))
	}
	byEstimate := func(a, b *candidate) int {
		return cmp.Or(s.byExcessMemory(a, b), cmp.Compare(seconds(a), seconds(b)))
	}
	for _, c := range slices.SortedStableFunc(slices.Values(s.candidates), byEstimate) {
		if !slices.ContainsFunc(best, func(other *candidate) bool { return other.mesh == c.mesh }) {
			best = append(best, c)
		}
	}
	return best
}

// optimisticSeconds is the time that a candidate may reach with luck, judged by one that has been simulated. The more
// they differ, the less the cost model knows. But no luck hides its kernels.
func (s *search) optimisticSeconds(c, known *candidate) float64 {
	const uncertainty = 0.15
	predicted := known.prediction
	expected := predicted.StepSeconds + c.seconds(s.exposedShare) - known.seconds(s.exposedShare)
	estimatedCompute := max(known.kernels+known.exposed, predicted.ComputeSeconds, 1e-300)
	kernelsAlone := c.kernels * predicted.ComputeSeconds / estimatedCompute
	return max(expected-uncertainty*c.distance(known.estimate), kernelsAlone)
}

// isWorthSimulating reports whether a candidate might beat a rival that has been simulated.
func (s *search) isWorthSimulating(c, rival *candidate) bool {
	return s.mayFit(c, rival) && s.mayBeFaster(c, s.optimisticSeconds(c, rival), rival)
}

// mayFit reports whether a candidate might fit, or at least come closer to that than a rival.
func (s *search) mayFit(c, rival *candidate) bool {
	uncertainty := 0.05
	if s.isTiny() {
		uncertainty = 0.4
	}
	return s.headroom(c)+uncertainty*c.peakBytes > min(s.headroom(rival), 0)
}

// mayBeFaster reports whether a candidate with some optimistic time might be fast enough to beat a rival.
func (s *search) mayBeFaster(c *candidate, optimistic float64, rival *candidate) bool {
	const margin, tinyReach = 0.02, 1.3
	switch seconds := rival.prediction.StepSeconds; {
	case s.headroom(rival) < 0: // Any time beats one that does not fit.
		return rival == s.best || s.mayBeFaster(c, 0, s.best)
	case s.isTiny():
		return c.seconds(0) < tinyReach*seconds
	default:
		return optimistic < seconds*(1+margin)
	}
}
