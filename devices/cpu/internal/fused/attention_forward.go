package fused

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

// Forward computes the attention into out. It sets lse, a contiguous
// [Batch, Heads, Queries] tensor, to the log-sum-exp of each query's scores.
func (p Attention) Forward(t workers.Threads, out Heads, lse []float32, q, k, v Heads) {
	if p.Queries == 1 && p.Heads > p.KVHeads {
		// In a step of decoding, the heads that share keys go through them together, as the queries of one head would.
		group := p.Heads / p.KVHeads
		p.withHeadsAsQueries(group).forward(t, out.headsAsPositions(group), lse, q.headsAsPositions(group), k, v)
		return
	}
	p.forward(t, out, lse, q, k, v)
}

// withHeadsAsQueries takes each group of heads, which have one query each, as one head with that many queries.
func (p Attention) withHeadsAsQueries(group int) Attention {
	regrouped := func(strides [4]int) [4]int { return [4]int{strides[0], group * strides[1], strides[1], strides[3]} }
	p.Heads, p.Queries, p.headsAsQueries = p.KVHeads, group, true
	p.Mask.Strides = regrouped(p.Mask.Strides)
	p.Bias.Strides = regrouped(p.Bias.Strides)
	p.Sinks.Strides = regrouped(p.Sinks.Strides)
	return p
}

// headsAsPositions views [batch, heads, 1, features] as [batch, heads/group, group, features].
func (h Heads) headsAsPositions(group int) Heads {
	h.HeadStride, h.SeqStride = group*h.HeadStride, h.HeadStride
	return h
}

func (p Attention) forward(t workers.Threads, out Heads, lse []float32, q, k, v Heads) {
	p.eachSpan(t, func(s span) { p.forwardSpan(s, out, lse, q, k, v) })
}

// eachSpan shares out work that takes each span through all its keys.
func (p *Attention) eachSpan(t workers.Threads, work func(s span)) {
	blocks := kernel.CeilDiv(p.Queries, queryBlock)
	perTask := rowsPerTask(p.Keys * (p.Dim + p.ValueDim))
	forRanges(t, p.Batch*p.Heads*blocks, perTask, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			head, first := i/blocks, i%blocks*queryBlock
			work(span{head / p.Heads, head % p.Heads, first, min(queryBlock, p.Queries-first)})
		}
	})
}

func (p *Attention) forwardSpan(s span, out Heads, lse []float32, q, k, v Heads) {
	memory := scratch.Get(p.scorerFloats(), (p.ValueDim+3)*queryBlock)
	defer memory.Release()
	scorer := p.newScorer(memory, s, q, k, v)
	sums := takeSums(memory, s, p.ValueDim)

	// This is the online softmax of FlashAttention. Each query keeps its largest score so far and its total of
	// exp(score - peak). When a block raises the peak, the earlier sums are rescaled to match.
	peak, total, rescale := memory.Take(s.count), memory.Take(s.count), memory.Take(s.count)
	kernel.Fill(peak, -infinity)
	clear(total)
	for i := 0; i < s.count && p.Sinks.Data != nil; i++ {
		if sink := p.Sinks.from(s, i, 0)[0]; sink != -infinity {
			peak[i], total[i] = sink, 1
		}
	}

	for b := range p.visibleBlocks(s, 0, p.Keys) {
		scorer.score(b)
		kernel.SoftmaxStep(peak[b.skip:], total[b.skip:], rescale[b.skip:], scorer.scores.Data, queryBlock, b.keys)
		sums.scale(rescale, b.skip)
		sums.add(scorer.values(b), scorer.scores, b)
	}

	lse = p.lseOf(lse, s)
	kernel.Log(lse, total, kernel.Ahead{})
	kernel.Add(lse, lse, peak)
	kernel.Fill(rescale, 1)
	kernel.Div(rescale, rescale, total)
	sums.scale(rescale, 0)
	result := out.from(s.batch, s.head, s.first)
	sums.copyTo(result)
	clearFullyMaskedRows(result, lse, p.ValueDim)
}

// valueSums holds each query's weighted sum of values: in a column of a block,
// or for a narrow span in a row.
type valueSums struct {
	kernel.Matrix
	span     span
	features int
}

func takeSums(memory *scratch.Buffer, s span, features int) valueSums {
	m := takeBlock(memory, features)
	if s.narrow() {
		m.Data, m.RowStride = m.Data[:s.count*features], features
	}
	clear(m.Data)
	return valueSums{m, s, features}
}

// scale multiplies each query's sum by its factor, but for the first skip.
func (v *valueSums) scale(factors []float32, skip int) {
	switch {
	case v.features == 0:
	case v.span.narrow():
		for i := skip; i < len(factors); i++ {
			sum := row(v.Data, i, v.features)
			kernel.Affine(sum, sum, 0, factors[i], 0)
		}
	default:
		kernel.ScaleColumns(factors[skip:], v.Data[skip:], queryBlock, v.features)
	}
}

func (v *valueSums) add(values, weights kernel.Matrix, b block) {
	switch {
	case v.features == 0:
	case v.span.narrow():
		addProduct(v.From(b.skip, 0), weights.T(), values, b.queries.count, b.keys, v.features)
	default:
		addProduct(v.From(0, b.skip), values.T(), weights, v.features, b.keys, b.queries.count)
	}
}

func (v *valueSums) copyTo(out kernel.Matrix) {
	if v.span.narrow() {
		kernel.Copy(out.Data, out.RowStride, v.Data, v.RowStride, v.span.count, v.features)
	} else {
		kernel.Transpose(out.Data, out.RowStride, v.Data, v.RowStride, v.features, v.span.count)
	}
}
