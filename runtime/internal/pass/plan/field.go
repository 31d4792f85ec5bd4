package plan

import (
	"math"
	"slices"
)

// field is a sum of costs over variables that each take one of a few options: a cost for each variable,
// and a table for some pairs.
type field struct {
	own   [][]float64
	pairs []*pair
	// before and after hold the pairs of each variable with earlier and with later ones.
	before, after [][]*pair
}

// pair is the costs of two variables together, a row for each option of the first.
type pair struct {
	first, second int
	costs         []float64
	// toFirst and toSecond say what each option of one costs on the side of the other.
	toFirst, toSecond []float64
}

func newField(own [][]float64) *field {
	return &field{own: own, before: make([][]*pair, len(own)), after: make([][]*pair, len(own))}
}

// add includes a cost of two variables, which may be the same one.
func (f *field) add(a, b int, cost func(x, y int) float64) {
	rows, columns := len(f.own[a]), len(f.own[b])
	switch {
	case a == b:
		for x := range rows {
			f.own[a][x] += cost(x, x)
		}
	case a > b:
		f.add(b, a, func(y, x int) float64 { return cost(x, y) })
	default:
		i := slices.IndexFunc(f.after[a], func(p *pair) bool { return p.second == b })
		if i < 0 {
			all := make([]float64, rows*columns+rows+columns)
			p := &pair{a, b, all[rows+columns:], all[:rows], all[rows:][:columns]}
			i, f.pairs, f.after[a], f.before[b] = len(f.after[a]), append(f.pairs, p), append(f.after[a], p), append(f.before[b], p)
		}
		for x := range rows {
			for y := range columns {
				f.after[a][i].costs[x*columns+y] += cost(x, y)
			}
		}
	}
}

func (p *pair) at(x, y int) float64 { return p.costs[x*len(p.toSecond)+y] }

// size is the work of one round.
func (f *field) size() (entries int) {
	for _, p := range f.pairs {
		entries += len(p.costs)
	}
	return entries + len(f.own)
}

// minimise improves some options by rounds of sequential tree-reweighted message passing (Kolmogorov,
// "Convergent tree-reweighted message passing for energy minimization", 2006). That is exact on a tree.
// It returns how many rounds it took, since it stops once they repeat themselves.
func (f *field) minimise(options []int, maxRounds int) (rounds int) {
	proposal, belief := make([]int, len(f.own)), make([]float64, 0, 32)
	for steady := 0; rounds < maxRounds && (steady < 2 || rounds < maxRounds/3); rounds++ {
		for v := len(f.own) - 1; v >= 0; v-- {
			belief = f.belief(v, belief)
			for _, p := range f.before[v] {
				p.tellFirst(belief)
			}
		}
		steady++
		for v := range f.own {
			if option := f.decide(v, proposal, belief); option != proposal[v] {
				proposal[v], steady = option, 0
			}
			belief = f.belief(v, belief)
			for _, p := range f.after[v] {
				p.tellSecond(belief)
			}
		}
		if steady == 0 {
			f.adopt(options, proposal)
		}
	}
	return rounds
}

// belief is the share of a variable's costs that each chain through it bears.
func (f *field) belief(v int, buffer []float64) []float64 {
	belief := append(buffer[:0], f.own[v]...)
	for _, p := range f.before[v] {
		addTo(belief, p.toSecond)
	}
	for _, p := range f.after[v] {
		addTo(belief, p.toFirst)
	}
	share := 1 / float64(max(len(f.before[v]), len(f.after[v]), 1))
	for x := range belief {
		belief[x] *= share
	}
	return belief
}

func addTo(sums, terms []float64) {
	for i, term := range terms {
		sums[i] += term
	}
}

func (p *pair) tellSecond(belief []float64) {
	out := p.toSecond
	for y := range out {
		out[y] = math.MaxFloat64
	}
	for x, own := range belief {
		own -= p.toFirst[x]
		for y, cost := range p.costs[x*len(out):][:len(out)] {
			if cost += own; cost < out[y] {
				out[y] = cost
			}
		}
	}
	level(out)
}

func (p *pair) tellFirst(belief []float64) {
	back := p.toSecond[:len(belief)]
	for x := range p.toFirst {
		least := math.MaxFloat64
		for y, cost := range p.costs[x*len(belief):][:len(belief)] {
			if cost += belief[y] - back[y]; cost < least {
				least = cost
			}
		}
		p.toFirst[x] = least
	}
	level(p.toFirst)
}

func level(message []float64) {
	least := message[cheapest(message)]
	for i := range message {
		message[i] -= least
	}
}

func cheapest(costs []float64) (best int) {
	for i, cost := range costs {
		if cost < costs[best] {
			best = i
		}
	}
	return best
}

// decide returns the best option of a variable, given those of the earlier ones.
func (f *field) decide(v int, options []int, buffer []float64) int {
	costs := append(buffer[:0], f.own[v]...)
	for _, p := range f.before[v] {
		addTo(costs, p.costs[options[p.first]*len(costs):][:len(costs)])
	}
	for _, p := range f.after[v] {
		addTo(costs, p.toFirst)
	}
	return cheapest(costs)
}

// adopt takes over each connected patch of a proposal that lowers the sum.
func (f *field) adopt(options, proposal []int) {
	seen := make([]bool, len(options))
	for v := range options {
		if options[v] == proposal[v] {
			continue
		}
		if patch, gain := f.patch(v, options, proposal, seen); gain > 0 {
			for _, member := range patch {
				options[member] = proposal[member]
			}
		}
	}
}

// patch returns the connected variables around one in which a proposal differs, and what it saves there.
func (f *field) patch(start int, options, proposal []int, seen []bool) (patch []int, gain float64) {
	reach := func(v int) {
		if !seen[v] && options[v] != proposal[v] {
			seen[v], patch = true, append(patch, v)
		}
	}
	var before, after float64
	count := func(p *pair) {
		before, after = before+p.at(options[p.first], options[p.second]), after+p.at(proposal[p.first], proposal[p.second])
	}
	reach(start)
	for i := 0; i < len(patch); i++ {
		v := patch[i]
		before, after = before+f.own[v][options[v]], after+f.own[v][proposal[v]]
		for _, p := range f.after[v] {
			reach(p.second)
			count(p)
		}
		for _, p := range f.before[v] {
			if reach(p.first); options[p.first] == proposal[p.first] {
				count(p)
			}
		}
	}
	const rounding = 1e-12
	return patch, before*(1-rounding) - after
}
