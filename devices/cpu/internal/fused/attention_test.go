package fused

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

// heads lays data out with the heads outside the sequence, or interleaved with it.
func heads(data []float32, count, seq, dim int, interleaved bool) Heads {
	if interleaved {
		return Heads{data, count * seq * dim, dim, count * dim}
	}
	return Heads{data, count * seq * dim, seq * dim, dim}
}

func (h Heads) index(batch, head, position int) int {
	return batch*h.BatchStride + head*h.HeadStride + position*h.SeqStride
}

func (h Heads) with(data []float32) Heads {
	h.Data = data
	return h
}

func dot64(x, y []float32, n int) (sum float64) {
	for i := range n {
		sum += float64(x[i]) * float64(y[i])
	}
	return sum
}

func addMultiple64(dst []float64, factor float64, x []float32, n int) {
	for i := range n {
		dst[i] += factor * float64(x[i])
	}
}

// attention64 returns out, lse, dq, dk and dv, one after the other.
func attention64(p Attention, q, k, v, dout Heads) []float64 {
	zeros := func(h Heads) []float64 { return make([]float64, len(h.Data)) }
	out, dq, dk, dv := zeros(dout), zeros(q), zeros(k), zeros(v)
	var lse []float64
	for query := range p.Batch * p.Heads * p.Queries {
		b, h, i := query/p.Queries/p.Heads, query/p.Queries%p.Heads, query%p.Queries
		qi, oi, kvHead := q.index(b, h, i), dout.index(b, h, i), h*p.KVHeads/p.Heads
		var seen []int
		var scores []float64
		for j := range p.Keys {
			s := p.Mask.Strides
			if (!p.Causal || j-i <= p.Diagonal) && (p.Mask.Data == nil || p.Mask.Data[b*s[0]+h*s[1]+i*s[2]+j*s[3]]) {
				seen = append(seen, j)
				scores = append(scores, float64(p.Scale)*dot64(q.Data[qi:], k.Data[k.index(b, kvHead, j):], p.Dim))
			}
		}
		logs, total := logSoftmax64(scores)
		lse = append(lse, total)
		var mean float64
		dprobabilities := make([]float64, len(seen))
		for n, j := range seen {
			dprobabilities[n] = dot64(dout.Data[oi:], v.Data[v.index(b, kvHead, j):], p.ValueDim)
			mean += math.Exp(logs[n]) * dprobabilities[n]
		}
		for n, j := range seen {
			kj, vj, probability := k.index(b, kvHead, j), v.index(b, kvHead, j), math.Exp(logs[n])
			dscore := probability * (dprobabilities[n] - mean) * float64(p.Scale)
			addMultiple64(out[oi:], probability, v.Data[vj:], p.ValueDim)
			addMultiple64(dv[vj:], probability, dout.Data[oi:], p.ValueDim)
			addMultiple64(dq[qi:], dscore, k.Data[kj:], p.Dim)
			addMultiple64(dk[kj:], dscore, q.Data[qi:], p.Dim)
		}
	}
	return slices.Concat(out, lse, dq, dk, dv)
}

// checkAttention compares both passes with attention64, after edit has had its
// way with random inputs.
func checkAttention(c kerneltest.Case, p Attention, edit func(q, k, dout Heads)) {
	random := func(count, seq, dim int) Heads {
		return heads(c.Normal(p.Batch*count*seq*dim), count, seq, dim, c.IntN(2) == 0)
	}
	q, dout := random(p.Heads, p.Queries, p.Dim), random(p.Heads, p.Queries, p.ValueDim)
	k, v := random(p.KVHeads, p.Keys, p.Dim), random(p.KVHeads, p.Keys, p.ValueDim)
	if edit != nil {
		edit(q, k, dout)
	}
	what := p
	what.Mask.Data = nil
	c.Near(what, c.OnAnyThreads(what, func(t workers.Threads) []float32 {
		like := func(h Heads) Heads { return h.with(c.Poisoned(len(h.Data))) }
		out, dq, dk, dv, lse := like(dout), like(q), like(k), like(v), c.Poisoned(p.Batch*p.Heads*p.Queries)
		p.Forward(t, out, lse, q, k, v)
		p.Backward(t, dq, dk, dv, q, k, v, out, dout, lse)
		return slices.Concat(out.Data, lse, dq.Data, dk.Data, dv.Data)
	}), attention64(p, q, k, v, dout), 2e-5)
}

// randomMask broadcasts along random axes, and is nearly empty, nearly full or mixed.
func randomMask(c kerneltest.Case, p Attention) (m Mask) {
	size := 1
	for axis, n := range slices.Backward([]int{p.Batch, p.Heads, p.Queries, p.Keys}) {
		if c.IntN(3) > 0 {
			m.Strides[axis], size = size, size*n
		}
	}
	m.Data = make([]bool, size)
	perMille := c.Pick(1, 500, 999)
	for i := range m.Data {
		m.Data[i] = c.IntN(1000) < perMille
	}
	return m
}

func TestAttention(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		length := func() int { return c.IntN(c.Pick(4, 20, 70, 140)) }
		for range 100 {
			p := Attention{
				Batch: c.Pick(0, 1, 1, 1, 1, 2, 2), KVHeads: c.Pick(1, 2), Queries: length(), Keys: length(),
				Dim: c.Pick(0, 1, 5, 16, 19), ValueDim: c.Pick(0, 1, 7, 16, 33), Scale: 0.3, Causal: c.IntN(3) > 0,
			}
			p.Heads = p.KVHeads * c.Pick(1, 1, 2)
			p.Diagonal = c.Pick(0, p.Keys-p.Queries, c.IntN(100)-50, c.IntN(100)-50, c.Pick(math.MinInt, math.MaxInt))
			if c.IntN(3) == 0 {
				p.Mask = randomMask(c, p)
			}
			checkAttention(c, p, nil)
		}
	})
}

func TestAttentionAcrossChunks(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		for _, p := range []Attention{
			{Heads: 1, Queries: chunk + 30, Keys: chunk + 9, Dim: 2, ValueDim: 3, Causal: true, Diagonal: -3},
			{Heads: 2, Queries: 9, Keys: 2*chunk + 1, Dim: 3, ValueDim: 2},
			{Heads: 2, Queries: chunk + 1, Keys: 9, Dim: 70, ValueDim: 65},
		} {
			p.Batch, p.KVHeads, p.Scale = 1, 1, 0.1
			checkAttention(c, p, nil)
		}
	})
}

func TestHiddenScoresAndBlindQueriesMayBeNaN(t *testing.T) {
	nan := float32(math.NaN())
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		p := Attention{Batch: 1, Heads: 1, KVHeads: 1, Queries: 20, Keys: 20, Dim: 4, ValueDim: 4, Scale: 1,
			Causal: true, Diagonal: -1}
		checkAttention(c, p, func(q, _, dout Heads) { q.Data[0], dout.Data[0] = nan, nan })

		q, k, out, lse := heads(c.Normal(80), 1, 20, 4, false), c.Normal(80), c.Poisoned(80), c.Poisoned(20)
		k[9*4] = nan
		p.Forward(workers.Serial, q.with(out), lse, q, q.with(k), q)
		for i, v := range out {
			if seesIt := i/4 > 9; math.IsNaN(float64(v)) != seesIt {
				c.Fatalf("with a NaN in key 9, query %d gives %v", i/4, v)
			}
		}
	})
}

// BenchmarkAttention counts only the arithmetic that causality leaves.
func BenchmarkAttention(b *testing.B) {
	for _, s := range [][5]int{
		{4, 8, 512, 512, 64}, {8, 4, 128, 128, 64}, {3, 5, 500, 500, 80}, {1, 2, 4096, 4096, 128}, {4, 8, 1, 2048, 64},
		{4, 8, 4, 2048, 64},
	} {
		p := Attention{
			Batch: s[0], Heads: s[1], KVHeads: s[1], Queries: s[2], Keys: s[3], Dim: s[4], ValueDim: s[4],
			Scale: 0.125, Causal: true, Diagonal: s[3] - s[2],
		}
		random := func(seq int) Heads {
			return heads(kerneltest.Random(p.Batch*p.Heads*seq*p.Dim), p.Heads, seq, p.Dim, p.Queries == 128)
		}
		q, out, dq, dout := random(p.Queries), random(p.Queries), random(p.Queries), random(p.Queries)
		k, v, dk, dv := random(p.Keys), random(p.Keys), random(p.Keys), random(p.Keys)
		lse := make([]float32, p.Batch*p.Heads*p.Queries)
		p.Forward(workers.Serial, out, lse, q, k, v)
		product := len(lse) * (p.Keys + p.Diagonal + 1) * p.Dim
		b.Run(fmt.Sprint("Forward", s), func(b *testing.B) {
			kerneltest.Measure(b, 2*product, "GFLOP/s", func(t workers.Threads) { p.Forward(t, out, lse, q, k, v) })
		})
		b.Run(fmt.Sprint("Backward", s), func(b *testing.B) {
			kerneltest.Measure(b, 5*product, "GFLOP/s", func(t workers.Threads) {
				p.Backward(t, dq, dk, dv, q, k, v, out, dout, lse)
			})
		})
	}
}
