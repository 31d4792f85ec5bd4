package plan

import (
	"context"
	"math"
	"slices"

	"github.com/tlua/tlua/internal/graph"
)

// mrf is a pairwise Markov random field. Each variable takes one of a few labels, and the energy to minimise is the sum
// of a cost for each variable and of a cost for each of some pairs.
type mrf struct {
	ctx context.Context
	// unary holds the cost of each label of each variable.
	unary [][]float64
	pairs []*pair
	// earlier and later hold the pairs of each variable with those before it, and with those after it.
	earlier, later [][]*pair
}

// pair is the costs of two variables together.
type pair struct {
	first, second int
	// costs has a row for each label of the first, and a column for each of the second.
	costs []float64
	// toFirst and toSecond are the messages: what each label of one variable costs on the side of the other.
	toFirst, toSecond []float64
}

func newMRF(ctx context.Context, unary [][]float64) *mrf {
	return &mrf{ctx: ctx, unary: unary, earlier: make([][]*pair, len(unary)), later: make([][]*pair, len(unary))}
}

// addPairwise adds a cost of the labels of two variables, which may be the same one.
func (f *mrf) addPairwise(a, b int, cost func(x, y int) float64) {
	switch {
	case a == b:
		for x := range f.unary[a] {
			f.unary[a][x] += cost(x, x)
		}
	case a > b:
		f.addPairwise(b, a, func(y, x int) float64 { return cost(x, y) })
	default:
		p := f.pair(a, b)
		for x := range p.toFirst {
			row := p.row(x)
			for y := range row {
				row[y] += cost(x, y)
			}
		}
	}
}

// pair returns the pair of two variables, first < second, and adds it if it is new.
func (f *mrf) pair(first, second int) *pair {
	for _, p := range f.later[first] {
		if p.second == second {
			return p
		}
	}
	rows, columns := len(f.unary[first]), len(f.unary[second])
	numbers := make([]float64, rows+columns+rows*columns) // One allocation serves all three.
	p := &pair{
		first:    first,
		second:   second,
		toFirst:  numbers[:rows],
		toSecond: numbers[rows : rows+columns],
		costs:    numbers[rows+columns:],
	}
	f.pairs = append(f.pairs, p)
	f.later[first] = append(f.later[first], p)
	f.earlier[second] = append(f.earlier[second], p)
	return p
}

// row returns the costs of each label of the second variable, given that of the first.
func (p *pair) row(x int) []float64 { return p.costs[x*len(p.toSecond):][:len(p.toSecond)] }

func (p *pair) cost(labels []int) float64 { return p.row(labels[p.first])[labels[p.second]] }

// pairsOf returns all the pairs that a variable is in.
func (f *mrf) pairsOf(v int) []*pair { return slices.Concat(f.earlier[v], f.later[v]) }

// entries is how many costs a round of [mrf.minimize] reads.
func (f *mrf) entries() int {
	entries := len(f.unary)
	for _, p := range f.pairs {
		entries += len(p.costs)
	}
	return entries
}

// minimize improves some labels by rounds of sequential tree-reweighted message passing, TRW-S (Kolmogorov,
// "Convergent tree-reweighted message passing for energy minimization", 2006). That is exact on a tree.
// It stops early once the rounds repeat themselves, and returns how many it took.
//
// Take a chain a-b-c in which any two neighbours pay 5 for different labels, and each variable saves 1 by label 1.
// From 0,0,0 no single change gains, but message passing finds 1,1,1.
func (f *mrf) minimize(labels []int, maxRounds int) (rounds int) {
	proposal := make([]int, len(f.unary))
	belief := make([]float64, 0, 32)
	unchangedRounds := 0
	for ; rounds < maxRounds; rounds++ {
		converged := unchangedRounds >= 2 && rounds >= maxRounds/3
		if converged {
			break
		}
		for v := range graph.EachBackward(f.ctx, f.unary) {
			belief = f.belief(v, belief)
			for _, p := range f.earlier[v] {
				p.sendToFirst(belief)
			}
		}
		changed := false
		for v := range graph.Each(f.ctx, f.unary) {
			label := f.bestLabel(v, proposal, belief)
			changed = changed || label != proposal[v]
			proposal[v] = label
			belief = f.belief(v, belief)
			for _, p := range f.later[v] {
				p.sendToSecond(belief)
			}
		}
		unchangedRounds++
		if changed {
			unchangedRounds = 0
			f.acceptGains(labels, proposal)
		}
	}
	return rounds
}

// belief is the cost of each label of a variable with all its messages, shared out among the chains through it.
func (f *mrf) belief(v int, scratch []float64) []float64 {
	belief := append(scratch[:0], f.unary[v]...)
	for _, p := range f.earlier[v] {
		addTo(belief, p.toSecond)
	}
	for _, p := range f.later[v] {
		addTo(belief, p.toFirst)
	}
	share := 1 / float64(max(len(f.earlier[v]), len(f.later[v]), 1))
	for x := range belief {
		belief[x] *= share
	}
	return belief
}

// sendToSecond updates a message from the belief of the first variable, less what that has from the second.
func (p *pair) sendToSecond(belief []float64) {
	message := p.toSecond
	for y := range message {
		message[y] = math.MaxFloat64
	}
	for x, own := range belief {
		own -= p.toFirst[x]
		for y, cost := range p.costs[x*len(message):][:len(message)] {
			if total := cost + own; total < message[y] {
				message[y] = total
			}
		}
	}
	normalize(message)
}

// sendToFirst is [pair.sendToSecond] the other way.
func (p *pair) sendToFirst(belief []float64) {
	received := p.toSecond[:len(belief)]
	for x := range p.toFirst {
		least := math.MaxFloat64
		for y, cost := range p.costs[x*len(belief):][:len(belief)] {
			if total := cost + (belief[y] - received[y]); total < least {
				least = total
			}
		}
		p.toFirst[x] = least
	}
	normalize(p.toFirst)
}

// bestLabel returns the cheapest label of a variable, given those of the earlier ones and the messages of the later.
func (f *mrf) bestLabel(v int, labels []int, scratch []float64) int {
	costs := append(scratch[:0], f.unary[v]...)
	for _, p := range f.earlier[v] {
		addTo(costs, p.row(labels[p.first]))
	}
	for _, p := range f.later[v] {
		addTo(costs, p.toFirst)
	}
	return argMin(costs)
}

// acceptGains takes over each connected group of changes in a proposal that lowers the energy. So the labels never get
// worse, though a round of message passing may.
func (f *mrf) acceptGains(labels, proposal []int) {
	seen := make([]bool, len(labels))
	for v := range graph.Each(f.ctx, labels) {
		if labels[v] == proposal[v] {
			continue
		}
		component, gain := f.changedComponent(v, labels, proposal, seen)
		if gain > 0 {
			for _, member := range component {
				labels[member] = proposal[member]
			}
		}
	}
}

// changedComponent returns the connected variables around one in which a proposal differs from some labels, and the
// energy that it saves there. It skips those that are marked as seen, and marks the others.
func (f *mrf) changedComponent(start int, labels, proposal []int, seen []bool) (component []int, gain float64) {
	reach := func(v int) {
		if !seen[v] && labels[v] != proposal[v] {
			seen[v] = true
			component = append(component, v)
		}
	}
	var before, after float64
	count := func(p *pair) {
		before += p.cost(labels)
		after += p.cost(proposal)
	}
	reach(start)
	for i := 0; i < len(component); i++ {
		v := component[i]
		before += f.unary[v][labels[v]]
		after += f.unary[v][proposal[v]]
		for _, p := range f.later[v] {
			reach(p.second)
			count(p)
		}
		for _, p := range f.earlier[v] {
			reach(p.first)
			if labels[p.first] == proposal[p.first] { // Otherwise the pair is counted from its first variable.
				count(p)
			}
		}
	}
	const rounding = 1e-12
	return component, before*(1-rounding) - after
}

// energyAround is the cost of a variable and of its pairs, with every label at 0.
func (f *mrf) energyAround(v int) float64 {
	energy := f.unary[v][0]
	for _, p := range f.pairsOf(v) {
		energy += p.costs[0]
	}
	return energy
}

// minimizeGiven returns the best labels that it finds with that of one variable given.
func (f *mrf) minimizeGiven(v, label, rounds int) []int {
	unary := f.unary[v]
	defer func() { f.unary[v] = unary }()
	// Any other label must cost more than its pairs could gain. An infinite cost would make the messages NaN.
	var mostGain float64
	for _, p := range f.pairsOf(v) {
		mostGain += slices.Max(p.costs) - slices.Min(p.costs)
	}
	penalty := 4*mostGain + 1e-9 // with a margin, and above 0 even if the pairs gain nothing
	f.unary[v] = slices.Repeat([]float64{penalty}, len(unary))
	f.unary[v][label] = 0

	labels := make([]int, len(f.unary))
	labels[v] = label
	f.minimize(labels, rounds)
	labels[v] = label
	return labels
}

func addTo(sums, terms []float64) {
	for i, term := range terms {
		sums[i] += term
	}
}

// normalize shifts a message so that its least cost is 0, which keeps it from drifting.
func normalize(message []float64) {
	least := message[argMin(message)]
	for i := range message {
		message[i] -= least
	}
}

func argMin(costs []float64) (best int) {
	for i, cost := range costs {
		if cost < costs[best] {
			best = i
		}
	}
	return best
}
