package plan

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/list"
)

// The work that may have been spent at the end of each part of the search.
const (
	exploring = 900_000
	verifying = 700_000
	polishing = 900_000
)

// candidate is some choices, with what the guide expects of them and, once asked, what the simulator says.
type candidate struct {
	guide   *guide
	choices choices
	estimate
	verdict *verdict
}

type candidateKey struct {
	guide *guide
	hash  uint64
}

// note returns the candidate for some choices. Those that differ only in what users share are one program.
func (g *guide) note(c choices) *candidate {
	key := candidateKey{guide: g}
	for _, w := range c {
		const prime = 0x100000001b3
		key.hash = (key.hash ^ uint64(w.id)) * prime
	}
	if g.search.known[key] == nil {
		g.search.known[key] = &candidate{guide: g, choices: c, estimate: g.estimate(c)}
		g.found = append(g.found, g.search.known[key])
		g.spend(len(g.links)/10 + len(g.holdings)/200)
	}
	return g.search.known[key]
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

// expected orders candidates by the guide: first those that fit, by time, and then the others, by size.
func (s *search) expected(a, b *candidate) int {
	return cmp.Or(cmp.Compare(min(s.room(b), 0), min(s.room(a), 0)), cmp.Compare(a.seconds, b.seconds))
}

// proven is like expected, for simulated candidates. Between equal times it prefers the simpler mesh, and then less memory.
func (s *search) proven(a, b *candidate) int {
	const rounding = 1e-12
	x, y := a.verdict.StepSeconds, b.verdict.StepSeconds
	if max(x, y)-min(x, y) < rounding*x {
		x = y
	}
	return cmp.Or(cmp.Compare(min(s.room(b), 0), min(s.room(a), 0)), cmp.Compare(x, y),
		len(a.guide.Mesh.Shape())-len(b.guide.Mesh.Shape()), cmp.Compare(s.room(b), s.room(a)))
}

// leaders returns the most promising candidate on each mesh, the best first.
func (s *search) leaders() (leaders []*candidate) {
	for _, c := range slices.SortedStableFunc(slices.Values(s.found), s.expected) {
		if !slices.ContainsFunc(leaders, func(leader *candidate) bool { return leader.guide == c.guide }) {
			leaders = append(leaders, c)
		}
	}
	return leaders
}

// verify partitions and simulates a candidate.
func (s *search) verify(c *candidate) {
	if c.verdict != nil {
		return
	}
	g := c.guide
	c.verdict = g.simulate(g.Partition(s.pin(g.board, c.ways())), s.donated)
	if s.best == nil || s.proven(c, s.best) < 0 {
		s.best = c
	}
	s.spend(12*len(s.sites) + 50)
}

// finish gives the best meshes other weights, simulates the finalists, and polishes the winners.
func (s *search) finish() {
	const finalMeshes = 3
	s.verify(s.leaders()[0])
	leaders := s.leaders()
	for _, c := range leaders[:min(len(leaders), finalMeshes)] {
		for _, hidden := range []float64{wellHidden, notHidden} {
			c.guide.fit(c.choices, 0, hidden)
		}
	}
	for end, count := s.spent+verifying, 0; s.spent < end && count < 32 || count < 4; count++ {
		c := s.next()
		if c == nil {
			break
		}
		s.verify(c)
	}
	end := s.spent + polishing
	proven := slices.SortedStableFunc(slices.Values(list.Filter(s.found, func(c *candidate) bool { return c.verdict != nil })), s.proven)
	for _, c := range proven[:min(len(proven), 4)] {
		if c.verdict.StepSeconds < 1.15*s.best.verdict.StepSeconds || c == s.best {
			c.guide.polish(c, end)
		}
	}
}

// next returns the candidate most worth simulating, or nil. It takes the guide to err on each as it did on
// the simulated one that is most like it.
func (s *search) next() (next *candidate) {
	const doubt = 1.15
	proven := list.Filter(s.found, func(c *candidate) bool { return c.verdict != nil })
	least := 0.0
	for _, c := range s.found {
		if c.verdict != nil || !s.hopeful(c) {
			continue
		}
		seconds, nearest := c.seconds, len(c.choices)/4
		for _, other := range proven {
			if distance := distance(c.choices, other.choices); other.guide == c.guide && distance < nearest {
				seconds, nearest = doubt*c.seconds*other.verdict.StepSeconds/other.seconds, distance
			}
		}
		if next == nil || cmp.Or(cmp.Compare(min(s.room(next), 0), min(s.room(c), 0)), cmp.Compare(seconds, least)) < 0 {
			next, least = c, seconds
		}
	}
	return next
}

func distance(a, b choices) (count int) {
	for i := range a {
		if a[i] != b[i] {
			count++
		}
	}
	return count
}

// hopeful reports whether a candidate might beat the best so far.
func (s *search) hopeful(c *candidate) bool {
	const error = 0.1
	if s.room(s.best) < 0 {
		return s.room(c) > s.room(s.best)-error*c.bytes
	}
	return s.room(c) > -error*c.bytes && c.floor*(1-error) < s.best.verdict.StepSeconds
}
