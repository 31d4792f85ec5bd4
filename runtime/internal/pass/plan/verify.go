package plan

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/report"
)

// candidate is some choices, with what the guide expects of them and, once asked, what the simulator says.
type candidate struct {
	guide   *guide
	choices choices
	estimate
	verdict  *report.Prediction
	polished bool
}

type candidateKey struct {
	guide *guide
	hash  uint64
}

func (g *guide) key(c choices) candidateKey {
	key := candidateKey{guide: g}
	for _, w := range c {
		const prime = 0x100000001b3
		key.hash = (key.hash ^ uint64(w.id)) * prime
	}
	return key
}

// note returns the one candidate for some choices.
func (g *guide) note(c choices) *candidate {
	key := g.key(c)
	if g.noted[key] == nil {
		g.noted[key] = &candidate{guide: g, choices: c, estimate: g.estimate(c)}
		g.found = append(g.found, g.noted[key])
		g.spend(len(g.links)/6 + len(g.holdings)/200)
	}
	return g.noted[key]
}

// ways returns the way of each site.
func (c *candidate) ways() []*way {
	return list.Map(c.guide.of, func(v *variable) *way { return c.choices[v.index] })
}

// room is the memory that a candidate leaves free. Until it is simulated, the guide is taken to err as it did
// on the best so far.
func (s *search) room(c *candidate) float64 {
	switch {
	case c.verdict != nil:
		return float64(s.limit - c.verdict.PeakBytes)
	case s.best != nil:
		return s.room(s.best) + s.best.bytes - c.bytes
	default:
		return float64(s.limit) - c.bytes
	}
}

// byShortage puts the candidates that fit first, and the others in the order of their size.
func (s *search) byShortage(a, b *candidate) int {
	return cmp.Compare(min(s.room(b), 0), min(s.room(a), 0))
}

func bySeconds(a, b *candidate) int { return cmp.Compare(a.verdict.StepSeconds, b.verdict.StepSeconds) }

// proven orders simulated candidates. Between equal times it prefers the simpler mesh, and then less memory.
func (s *search) proven(a, b *candidate) int {
	const rounding = 1e-12
	x, y := a.verdict.StepSeconds, b.verdict.StepSeconds
	if max(x, y)-min(x, y) < rounding*x {
		x = y
	}
	return cmp.Or(s.byShortage(a, b), cmp.Compare(x, y), a.guide.Mesh.Rank()-b.guide.Mesh.Rank(), cmp.Compare(s.room(b), s.room(a)))
}

// leaders returns the most promising candidate on each mesh, the best first. A mesh must earn each further axis.
func (s *search) leaders() (leaders []*candidate) {
	seconds := func(c *candidate) float64 { return c.seconds(s.lost) * (1 + 0.002*float64(c.guide.Mesh.Rank())) }
	expected := func(a, b *candidate) int { return cmp.Or(s.byShortage(a, b), cmp.Compare(seconds(a), seconds(b))) }
	for _, c := range slices.SortedStableFunc(slices.Values(s.found), expected) {
		if !slices.ContainsFunc(leaders, func(leader *candidate) bool { return leader.guide == c.guide }) {
			leaders = append(leaders, c)
		}
	}
	return leaders
}

func (s *search) simulationWork() int { return 20 * (len(s.sites) + 4) }

// verify partitions and simulates a candidate.
func (s *search) verify(c *candidate) {
	if c.verdict != nil {
		return
	}
	g, ways := c.guide, c.ways()
	program := g.key(ways) // What users share is the guide's own business.
	if s.verdicts[program] == nil {
		s.verdicts[program] = g.simulate(g.Partition(s.pin(g.board, ways)), s.donated)
		s.spend(s.simulationWork())
	}
	c.verdict, s.verified = s.verdicts[program], append(s.verified, c)
	if s.best == nil || s.proven(c, s.best) < 0 {
		if s.best = c; c.early+c.late > 0.02*c.verdict.StepSeconds {
			s.lost = min(max((c.verdict.StepSeconds-c.kernels-c.exposed)/(c.early+c.late), 0.1), 1)
		}
	}
}

// refit gives the best meshes the weights that the simulator suggests, and the extreme ones.
func (s *search) refit() {
	var done []*candidate
	for _, c := range s.leaders() {
		seconds := c.seconds(s.lost)
		alike := func(other *candidate) bool { return c.distance(other.estimate) < 0.002*seconds }
		if done == nil || s.spent < s.budget/2 && seconds < 1.3*done[0].seconds(s.lost) && !slices.ContainsFunc(done, alike) {
			done = append(done, c)
			for _, hidden := range append([]hiding{losing(s.lost)}, extremes...) {
				c.guide.fit(c.choices, 0, hidden)
			}
		}
	}
}

// verifyFinalists simulates the candidates that promise most.
func (s *search) verifyFinalists() {
	const fewest, most = 6, 48
	for len(s.verdicts) < fewest || len(s.verdicts) < most && s.spent < s.budget {
		c := s.next()
		if c == nil {
			return
		}
		if s.verify(c); s.room(s.best) < 0 && c == s.best { // The guide now knows by how much it erred.
			c.guide.fit(c.choices, 0, losing(s.lost))
		}
	}
}

// polishWinners polishes the best candidate, and then the fastest that are unlike it. One of those that does
// not fit may be a few moves from fitting.
func (s *search) polishWinners() {
	most, reach := 4, 1.05
	if s.tiny() {
		most, reach = 8, 1.2
	}
	fastest := slices.SortedStableFunc(slices.Values(s.verified), bySeconds)
	var done []*candidate
	for _, c := range append([]*candidate{s.best}, fastest...) {
		near := func(other *candidate) bool { return c.guide == other.guide && c.differences(other) <= len(c.choices)/5 }
		if len(done) < most && c.verdict.StepSeconds <= reach*s.best.verdict.StepSeconds && !slices.ContainsFunc(done, near) {
			done = append(done, c)
			c.guide.polish(c, (s.spent+s.budget)/2)
		}
	}
	s.best.guide.polish(s.best, s.budget)
}

func (c *candidate) differences(other *candidate) (count int) {
	for i, w := range c.choices {
		if w != other.choices[i] {
			count++
		}
	}
	return count
}

// next returns the candidate most worth simulating, or nil.
func (s *search) next() (next *candidate) {
	least := 0.0
	for _, c := range s.found {
		if c.verdict != nil {
			continue
		}
		like := slices.MinFunc(s.verified, func(a, b *candidate) int { return cmp.Compare(c.distance(a.estimate), c.distance(b.estimate)) })
		seconds := s.promise(c, like)
		if s.mayFit(c, s.best) && s.mayBeat(c, seconds, s.best) && (next == nil || cmp.Or(s.byShortage(c, next), cmp.Compare(seconds, least)) < 0) {
			next, least = c, seconds
		}
	}
	return next
}

// promise is the time that a candidate may reach with luck, judged by one that was simulated. The more they
// differ, the less the guide knows.
func (s *search) promise(c, known *candidate) float64 {
	const doubt = 0.15
	seconds := known.verdict.StepSeconds + c.seconds(s.lost) - known.seconds(s.lost) - doubt*c.distance(known.estimate)
	return max(seconds, c.kernels*known.verdict.ComputeSeconds/max(known.kernels+known.exposed, known.verdict.ComputeSeconds, 1e-300))
}

// hopeful reports whether a candidate might beat a simulated one.
func (s *search) hopeful(c, rival *candidate) bool {
	return s.mayFit(c, rival) && s.mayBeat(c, s.promise(c, rival), rival)
}

// mayFit reports whether a candidate might fit, or at least come closer than a rival.
func (s *search) mayFit(c, rival *candidate) bool {
	slack := 0.05
	if s.tiny() {
		slack = 0.4
	}
	return s.room(c)+slack*c.bytes > min(s.room(rival), 0)
}

func (s *search) mayBeat(c *candidate, promise float64, rival *candidate) bool {
	const margin = 0.02
	switch seconds := rival.verdict.StepSeconds; {
	case s.room(rival) < 0:
		return rival == s.best || s.mayBeat(c, 0, s.best)
	case s.tiny():
		return c.seconds(0) < 1.3*seconds
	default:
		return promise < seconds*(1+margin)
	}
}
