package fused

import (
	"math"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

// The backward pass takes each probability as exp(score - lse). That fails where all of a query's scores are large, as
// under a mask of -1e9 that is added to them: the lse of {-1e9, -1e9} rounds to -1e9, and both probabilities become 1.
// This file finds what the probabilities of such queries add up to, so that the backward pass can divide by it.

// isCoarse reports whether the rounding of an lse may change a probability by more than about 1e-5.
func isCoarse(lse float32) bool { return math.Abs(float64(lse)) >= 256 && lse != -infinity }

// probabilityTotals is laid out as lse is, and has each coarse query's sum of exp(score - lse). It is nil if there is
// no such query.
func (g *attentionGrad) probabilityTotals(t workers.Threads) []float32 {
	if !slices.ContainsFunc(g.lse, isCoarse) {
		return nil
	}
	totals := make([]float32, len(g.lse))
	g.eachSpan(t, func(s span) {
		if slices.ContainsFunc(g.lseOf(g.lse, s), isCoarse) {
			g.addProbabilities(g.lseOf(totals, s), s)
		}
	})
	return totals
}

func (g *attentionGrad) addProbabilities(total []float32, s span) {
	memory := scratch.Get(g.scorerFloats(), 2*queryBlock)
	defer memory.Release()
	scorer := g.newScorer(memory, s, g.q, g.k, g.v)
	peak, rescale := memory.Take(s.count), memory.Take(s.count)
	copy(peak, g.lseOf(g.lse, s)) // No score is above its lse, so these peaks stay.
	for i := 0; i < s.count && g.Sinks.Data != nil; i++ {
		total[i] = float32(math.Exp(float64(g.Sinks.from(s, i, 0)[0] - peak[i])))
	}
	for b := range g.visibleBlocks(s, 0, g.Keys) {
		scorer.score(b)
		kernel.SoftmaxStep(peak[b.skip:], total[b.skip:], rescale[b.skip:], scorer.scores.Data, queryBlock, b.keys)
	}
}

// divideQuery divides the gradient of one query's output, in both its layouts. Every gradient is linear in that, so
// it is the same as dividing the query's probabilities.
func divideQuery(rows, columns kernel.Matrix, query, features int, divisor float32) {
	for j := range features {
		rows.From(query, j).Data[0] /= divisor
		columns.From(j, query).Data[0] /= divisor
	}
}
