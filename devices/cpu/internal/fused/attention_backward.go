package fused

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
	"github.com/tlua/tlua/internal/workers"
)

// chunk is the most queries, and the most keys, of one backward task.
const chunk = 8 * queryBlock

type attentionGrad struct {
	Attention
	dq, dk, dv, q, k, v, out, dout Heads
	lse                            []float32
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
	g := &attentionGrad{p, dq, dk, dv, q, k, v, out, dout, lse}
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
		if g.ValueDim > 0 && g.blockAt(s, key, key+keys).keys > 0 {
			g.addSpan(s, key, key+keys)
		}
	}
}

// addSpan adds the gradients that come from the queries s and the keys [lo, hi).
func (g *attentionGrad) addSpan(s span, lo, hi int) {
	columnFloats := g.Dim + g.ValueDim
	rowFloats := scratch.Stride(g.Dim) + scratch.Stride(g.ValueDim)
	floatsPerQuery := columnFloats + rowFloats + 2*keyBlock + 2
	memory := scratch.Get(floatsPerQuery * queryBlock)
	defer memory.Release()
	qColumns, doutColumns := g.scaledQueries(memory, g.q, s), takeTransposed(memory, g.dout, s, g.ValueDim)
	q, dout := takeRows(memory, g.q, s, g.Dim), takeRows(memory, g.dout, s, g.ValueDim)
	probabilities, dscores := takeBlock(memory, keyBlock), takeBlock(memory, keyBlock)

	// Delta is the mean gradient of a query's probabilities, weighted by them.
	lse, delta := memory.Take(s.count), memory.Take(s.count)
	out := g.out.from(s.batch, s.head, s.first)
	for i, v := range g.lseOf(g.lse, s) {
		if v == -infinity { // The query sees nothing, so nothing of it may reach a gradient.
			v = infinity
			clear(q.Data[i*q.RowStride:][:g.Dim])
			clear(dout.Data[i*dout.RowStride:][:g.ValueDim])
			for j := range g.ValueDim {
				doutColumns.From(j, i).Data[0] = 0
			}
		}
		lse[i] = v
		delta[i] = kernel.Dot(out.Data[i*out.RowStride:][:g.ValueDim], dout.Data[i*dout.RowStride:])
	}

	kvHead := g.kvHead(s)
	for b := range g.visibleBlocks(s, lo, hi) {
		queries := b.queries.count
		g.score(probabilities, qColumns, g.k, b)
		setProduct(dscores, g.v.from(s.batch, kvHead, b.key), doutColumns, b, g.ValueDim)
		kernel.SoftmaxGrad(lse[b.skip:], delta[b.skip:], probabilities.Data, dscores.Data, queryBlock, b.keys, g.Scale)
		addProduct(g.dv.from(s.batch, kvHead, b.key), probabilities, dout.From(b.skip, 0), b.keys, queries, g.ValueDim)
		if g.Dim > 0 {
			addProduct(g.dk.from(s.batch, kvHead, b.key), dscores, q.From(b.skip, 0), b.keys, queries, g.Dim)
			dq, keys := g.dq.from(s.batch, s.head, b.queries.first), g.k.from(s.batch, kvHead, b.key)
			addProduct(dq, dscores.T(), keys, queries, b.keys, g.Dim)
		}
	}
	if g.Dim > 0 {
		clearFullyMaskedRows(g.dq.from(s.batch, s.head, s.first), g.lseOf(g.lse, s), g.Dim)
	}
}

// takeRows copies the positions s of h to aligned rows.
func takeRows(memory *scratch.Buffer, h Heads, s span, features int) kernel.Matrix {
	stride := scratch.Stride(features)
	dst, src := memory.Take(s.count*stride), h.from(s.batch, s.head, s.first)
	kernel.Copy(dst, stride, src.Data, src.RowStride, s.count, features)
	return kernel.Matrix{Data: dst, RowStride: stride, ColStride: 1}
}
