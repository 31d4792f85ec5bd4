package plan

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/report"
)

// move is some new ways for a few neighbouring variables.
type move struct {
	variables []int
	ways      []*way
	// outcome is the candidate that it first led to.
	outcome *candidate
}

func (m move) from(c choices) choices {
	c = slices.Clone(c)
	for i, v := range m.variables {
		c[v] = m.ways[i]
	}
	return c
}

// polish keeps each move that the simulator likes, until none is left or the work reaches an end.
func (g *guide) polish(c *candidate, end int) {
	const (
		worthwhile = 8    // With fewer simulations left, it does not pay to look for moves.
		patience   = 24   // The rest promise less than so many that have failed.
		slight     = 1e-4 // A smaller gain is kept, but is no reason to go on.
	)
	for improved := true; improved && !c.polished && g.spent+worthwhile*g.simulationWork() < end; {
		improved = false
		moves := g.neighbours(c, end)
		slices.SortStableFunc(moves, func(a, b move) int {
			return cmp.Or(g.byShortage(a.outcome, b.outcome), cmp.Compare(g.promise(a.outcome, c), g.promise(b.outcome, c)))
		})
		lucky := len(g.verdicts)
		for _, m := range moves {
			if g.spent >= end {
				return
			}
			if len(g.verdicts)-lucky > patience && !g.tiny() {
				break
			}
			if other := g.note(m.from(c.choices)); g.hopeful(other, c) {
				if g.verify(other); g.proven(other, c) < 0 {
					if g.room(c) < 0 || other.verdict.StepSeconds < (1-slight)*c.verdict.StepSeconds {
						improved, lucky = true, len(g.verdicts)
					}
					c = other
				}
			}
		}
		c.polished = !improved
	}
}

// widen simulates the neighbours of the fastest candidates and, in turn, of the faster ones that come closest
// to fitting. Polishing takes the first gain and never a loss, so it misses a plan that is two moves away.
func (s *search) widen() {
	const turns, reach = 24, 1.25
	done := map[*report.Prediction]bool{}
	for turn := 0; turn < turns && s.spent < s.budget; turn++ {
		order, within := bySeconds, reach
		if turn%2 == 1 {
			order, within = s.proven, 0.99
		}
		open := list.Filter(s.verified, func(c *candidate) bool {
			return !done[c.verdict] && c.verdict.StepSeconds <= within*s.best.verdict.StepSeconds
		})
		if len(open) == 0 {
			continue
		}
		c := slices.MinFunc(open, order)
		done[c.verdict] = true
		for _, m := range c.guide.neighbours(c, s.budget) {
			if s.spent < s.budget && s.hopeful(m.outcome, s.best) {
				s.verify(m.outcome)
			}
		}
	}
}

// neighbours lists the moves that save time and, where memory is short, those that save memory.
func (g *guide) neighbours(c *candidate, end int) []move {
	moves := g.moves(c, end, weights{hiding: losing(g.lost)})
	if g.room(c) < 0.1*c.bytes && g.pressure.memory > 0 {
		moves = append(moves, g.moves(c, end, weights{losing(g.lost), g.pressure.memory, []int{c.moment}})...)
	}
	return moves
}

// moves forces one variable after another to each of its other ways, and lets the guide settle the rest around
// it. It starts with the variables that have most at stake.
func (g *guide) moves(c *candidate, end int, w weights) (moves []move) {
	const rounds = 3
	end = g.spent + (end-g.spent)/4
	type lever struct {
		*field
		options  [][]*way
		variable int
		stake    float64
	}
	var levers []lever
	shares := g.shares(w)
	for axis, size := range g.Mesh.Shape() {
		if size == 1 {
			continue
		}
		f, options := g.field(c.choices, axis, w.hiding, shares)
		f.minimise(make([]int, len(options)), 2*rounds)
		for i, v := range g.variables {
			if g.tiny() || v.heavy() || v.stops() || v.pends {
				levers = append(levers, lever{f, options, i, f.stake(i)})
			}
		}
	}
	slices.SortStableFunc(levers, func(a, b lever) int { return cmp.Compare(b.stake, a.stake) })
	seen := map[*candidate]bool{c: true}
	offer := func(l lever, variables, picked []int) {
		m := move{variables: variables, ways: list.Map(variables, func(v int) *way { return l.options[v][picked[v]] })}
		if m.outcome = g.note(m.from(c.choices)); !seen[m.outcome] {
			seen[m.outcome], moves = true, append(moves, m)
		}
	}
	for _, l := range levers {
		for option := 1; option < len(l.options[l.variable]) && g.spent < end; option++ {
			picked := l.force(l.variable, option, rounds)
			patch, _ := l.patch(l.variable, make([]int, len(picked)), picked, make([]bool, len(picked)))
			offer(l, patch, picked)
			offer(l, patch[:1], picked)
			g.spend(l.size() * rounds / 80)
		}
	}
	return moves
}

// stake is what a variable and its pairs cost with the first options.
func (f *field) stake(v int) float64 {
	stake := f.own[v][0]
	for _, p := range slices.Concat(f.before[v], f.after[v]) {
		stake += p.costs[0]
	}
	return stake
}

// force returns the best options that it finds with that of one variable given.
func (f *field) force(v, option, rounds int) []int {
	own := f.own[v]
	defer func() { f.own[v] = own }()
	forbidden := 0.0
	for _, p := range slices.Concat(f.before[v], f.after[v]) {
		forbidden += slices.Max(p.costs) - slices.Min(p.costs)
	}
	f.own[v] = list.With(slices.Repeat([]float64{4*forbidden + 1e-9}, len(own)), option, 0)
	picked := list.With(make([]int, len(f.own)), v, option)
	f.minimise(picked, rounds)
	picked[v] = option
	return picked
}
