package fused

import (
	"math"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

// chunk is the most queries, and the most keys, of one backward task.
const chunk = 8 * queryBlock

type attentionGrad struct {
	Attention
	dq, dk, dv, q, k, v, out, dout Heads
	lse, totals                    []float32
}

// Backward sets dq, dk and dv to the gradients of Forward, given that of out
// and the out and lse that Forward computed.
//
// Every pair of a query chunk and a key chunk adds to the gradients of both.
// The pairs meet in rounds, like a tournament, so that no two tasks of a round
// write to the same chunk and the order of the additions is fixed. With two chunks
// of each, round 0 has the pairs (q0, k0) and (q1, k1), and round 1 (q0, k1) and (q1, k0).
func (p Attention) Backward(t workers.Threads, dq, dk, dv, q, k, v, out, dout Heads, lse []float32) {
	if p.KVHeads == 0 {
		return
	}
	g := &attentionGrad{p, dq, dk, dv, q, k, v, out, dout, lse, nil}
	g.totals = g.probabilityTotals(t)
	group, perHead := p.Heads/p.KVHeads, kernel.CeilDiv(p.Queries, chunk)
	queryChunks, keyChunks := group*perHead, kernel.CeilDiv(p.Keys, chunk)
	rounds := max(queryChunks, keyChunks)
	for round := range rounds {
		forRanges(t, p.Batch*p.KVHeads*rounds, rowsPerTask(p.Keys*(p.Dim+p.ValueDim)), func(lo, hi int) {
			for task := lo; task < hi; task++ {
				batch, kvHead, i := task/rounds/p.KVHeads, task/rounds%p.KVHeads, task%rounds
				key := (i + round) % rounds * chunk
				keys := min(chunk, p.Keys-key)
				if round == 0 && keys > 0 {
					clearRows(dk.from(batch, kvHead, key), keys, p.Dim)
					clearRows(dv.from(batch, kvHead, key), keys, p.ValueDim)
				}
				if i < queryChunks {
					g.addChunk(batch, kvHead*group+i/perHead, i%perHead*chunk, key, keys, round == 0)
				}
			}
		})
	}
}

// addChunk adds the gradients that come from one pair of chunks.
func (g *attentionGrad) addChunk(batch, head, query, key, keys int, firstRound bool) {
	for first := query; first < min(query+chunk, g.Queries); first += queryBlock {
		s := span{batch, head, first, min(queryBlock, g.Queries-first)}
		if firstRound {
			clearRows(g.dq.from(batch, head, first), s.count, g.Dim)
		}
		lo, hi := g.keysOfSpan(s, key, key+keys)
		if g.ValueDim > 0 && lo < hi {
			g.addSpan(s, lo, hi)
		}
	}
}

// addSpan adds the gradients that come from the queries s and the keys [lo, hi).
func (g *attentionGrad) addSpan(s span, lo, hi int) {
	rowFloats := scratch.Stride(g.Dim) + scratch.Stride(g.ValueDim)
	floatsPerQuery := g.ValueDim + rowFloats + 2*keyBlock + 2
	memory := scratch.Get(g.scorerFloats(), floatsPerQuery*queryBlock)
	defer memory.Release()
	scorer, doutColumns := g.newScorer(memory, s, g.q, g.k, g.v), takeTransposed(memory, g.dout, s, g.ValueDim)
	q, dout := takeRows(memory, g.q, s, g.Dim), takeRows(memory, g.dout, s, g.ValueDim)
	probabilities, dscores := scorer.scores, takeBlock(memory, keyBlock)
	if g.SoftCap > 0 {
		scorer.slopes = takeBlock(memory, keyBlock).Data
	}

	// Delta is the mean gradient of a query's probabilities, weighted by them.
	lse, delta := memory.Take(s.count), memory.Take(s.count)
	out := g.out.from(s.batch, s.head, s.first)
	for i, v := range g.lseOf(g.lse, s) {
		if isCoarse(v) {
			divideQuery(dout, doutColumns, i, g.ValueDim, g.lseOf(g.totals, s)[i])
		}
		if v == -infinity { // The query sees nothing, so nothing of it may reach a gradient.
			v = infinity
			clear(q.Data[i*q.RowStride:][:g.Dim])
			clear(dout.Data[i*dout.RowStride:][:g.ValueDim])
			clearColumn(scorer.queries, i, g.Dim)
			clearColumn(doutColumns, i, g.ValueDim)
		}
		lse[i] = v
		delta[i] = kernel.Dot(out.Data[i*out.RowStride:][:g.ValueDim], dout.Data[i*dout.RowStride:])
	}

	kvHead := g.kvHead(s)
	for b := range g.visibleBlocks(s, lo, hi) {
		queries := b.queries.count
		scorer.score(b)
		setProduct(dscores, scorer.values(b), doutColumns, b, g.ValueDim)
		kernel.SoftmaxGrad(lse[b.skip:], delta[b.skip:], probabilities.Data, dscores.Data, queryBlock, b.keys, g.Scale)
		if g.SoftCap > 0 {
			scorer.throughSoftCap(dscores.Data, b)
		}
		addProduct(g.dv.from(s.batch, kvHead, b.key), probabilities, dout.From(b.skip, 0), b.keys, queries, g.ValueDim)
		if g.Dim > 0 {
			addProduct(g.dk.from(s.batch, kvHead, b.key), dscores, q.From(b.skip, 0), b.keys, queries, g.Dim)
			addProduct(g.dq.from(s.batch, s.head, b.queries.first), dscores.T(), scorer.keys(b), queries, b.keys, g.Dim)
		}
	}
	if g.Dim > 0 {
		clearFullyMaskedRows(g.dq.from(s.batch, s.head, s.first), g.lseOf(g.lse, s), g.Dim)
	}
}

// throughSoftCap turns the gradients of the capped scores of b into those of the scores before the cap.
func (r *scorer) throughSoftCap(dscores []float32, b block) {
	for _, j := range r.unseen[:r.unseenCount] { // They were scored as they are, and may be NaN.
		clear(b.row(r.slopes, j))
	}
	for j := range b.keys {
		row := b.row(dscores, j)
		kernel.Mul(row, row, b.row(r.slopes, j))
	}
}

// SinkGradients sets dsinks, which is laid out as lse is, to each query's term of the gradient of its head's sink.
func (p Attention) SinkGradients(t workers.Threads, dsinks []float32, out, dout Heads, lse []float32) {
	forRanges(t, p.Batch*p.Heads*p.Queries, rowsPerTask(p.ValueDim), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			head := i / p.Queries
			s := span{head / p.Heads, head % p.Heads, i % p.Queries, 1}
			dsinks[i] = 0
			if lse[i] == -infinity {
				continue
			}
			weight := math.Exp(float64(p.Sinks.from(s, 0, 0)[0] - lse[i]))
			attended := out.from(s.batch, s.head, s.first).Data[:p.ValueDim]
			dsinks[i] = -float32(weight) * kernel.Dot(attended, dout.from(s.batch, s.head, s.first).Data)
		}
	})
}

func clearColumn(m kernel.Matrix, column, rows int) {
	for i := range rows {
		m.From(i, column).Data[0] = 0
	}
}

// takeRows copies the positions s of h to aligned rows.
func takeRows(memory *scratch.Buffer, h Heads, s span, features int) kernel.Matrix {
	stride := scratch.Stride(features)
	dst, src := memory.Take(s.count*stride), h.from(s.batch, s.head, s.first)
	kernel.Copy(dst, stride, src.Data, src.RowStride, s.count, features)
	return kernel.Matrix{Data: dst, RowStride: stride, ColStride: 1}
}
