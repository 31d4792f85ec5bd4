package plan

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func energy(f *mrf, labels []int) (total float64) {
	for v, label := range labels {
		total += f.unary[v][label]
	}
	for _, p := range f.pairs {
		total += p.cost(labels)
	}
	return total
}

// leastEnergy tries every label of each variable from the first one on.
func leastEnergy(f *mrf, labels []int, first int) float64 {
	if first == len(labels) {
		return energy(f, labels)
	}
	least := math.Inf(1)
	for label := range f.unary[first] {
		labels[first] = label
		least = min(least, leastEnergy(f, labels, first+1))
	}
	return least
}

// randomField joins each variable to an earlier one, which makes a tree, and then joins some more pairs.
func randomField(t *testing.T, seed uint64, extraPairs int) *mrf {
	const variables, labels = 7, 3
	r := rand.New(rand.NewPCG(seed, 0))
	unary := make([][]float64, variables)
	for v := range unary {
		for range labels {
			unary[v] = append(unary[v], r.Float64())
		}
	}
	f := newMRF(t.Context(), unary)
	cost := func(_, _ int) float64 { return 2 * r.Float64() }
	for v := 1; v < variables; v++ {
		f.addPairwise(v, r.IntN(v), cost)
	}
	for range extraPairs {
		f.addPairwise(r.IntN(variables), r.IntN(variables), cost)
	}
	return f
}

func TestMessagePassingChangesAWholeChainAtOnce(t *testing.T) {
	f := newMRF(t.Context(), [][]float64{{1, 0}, {1, 0}, {1, 0}})
	disagreement := func(x, y int) float64 { return 5 * math.Abs(float64(x-y)) }
	f.addPairwise(0, 1, disagreement)
	f.addPairwise(1, 2, disagreement)
	labels := []int{0, 0, 0}
	f.minimize(labels, 12)
	if !slices.Equal(labels, []int{1, 1, 1}) {
		t.Errorf("got %v, want every label at 1", labels)
	}
}

func TestMessagePassingIsExactOnATree(t *testing.T) {
	for seed := range uint64(50) {
		f := randomField(t, seed, 0)
		labels := make([]int, len(f.unary))
		f.minimize(labels, 60)
		got := energy(f, labels)
		if want := leastEnergy(f, labels, 0); got > want+1e-9 {
			t.Errorf("seed %d: the energy is %v, but the least is %v", seed, got, want)
		}
	}
}

func TestMessagePassingNeverMakesLabelsWorse(t *testing.T) {
	for seed := range uint64(50) {
		f := randomField(t, seed, 10)
		labels := make([]int, len(f.unary))
		before := energy(f, labels)
		f.minimize(labels, 12)
		if after := energy(f, labels); after > before {
			t.Errorf("seed %d: the energy rose from %v to %v", seed, before, after)
		}
	}
}
