package fused

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/kerneltest"
	"github.com/tlua/tlua/internal/workers"
)

// heads lays data out with the heads outside the sequence, or interleaved with it.
func heads(data []float32, count, seq, dim int, interleaved bool) Heads {
	if interleaved {
		return Heads{Data: data, BatchStride: count * seq * dim, HeadStride: dim, SeqStride: count * dim}
	}
	return Heads{Data: data, BatchStride: count * seq * dim, HeadStride: seq * dim, SeqStride: dim}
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

func (g Grid[T]) at(batch, head, query, key int) T {
	return g.from(span{batch: batch, head: head}, query, key)[0]
}

// sees spells out, for one pair, the rules that the kernel applies to runs of keys.
func (p Attention) sees(batch, head, query, key int) bool {
	filled := p.Keys
	if p.Lengths.Data != nil {
		filled = int(p.Lengths.at(batch, 0, 0, 0))
	}
	position := float64(query+filled-p.Keys) + float64(p.Diagonal)
	ahead, chunk := float64(key)-position, float64(p.Chunk)
	inWindow := p.Window == 0 || math.Abs(ahead) < float64(p.Window)
	inChunk := p.Chunk == 0 || math.Floor(position/chunk) == math.Floor(float64(key)/chunk)
	unmasked := p.Mask.Data == nil || p.Mask.at(batch, head, query, key)
	return key < filled && (!p.Causal || ahead <= 0) && inWindow && inChunk && unmasked
}

// score64 returns a score, and its derivative by the dot product that it is made from.
func (p Attention) score64(dot float64, batch, head, query, key int) (score, slope float64) {
	score, slope = float64(p.Scale)*dot, float64(p.Scale)
	if p.SoftCap > 0 {
		squashed := math.Tanh(score / float64(p.SoftCap))
		score, slope = squashed*float64(p.SoftCap), slope*(1-squashed*squashed)
	}
	if p.Bias.Data != nil {
		score += float64(p.Bias.at(batch, head, query, key))
	}
	return score, slope
}

// attention64 returns out, lse, dq, dk, dv and perhaps dsinks, one after the other.
func attention64(p Attention, q, k, v, dout Heads) []float64 {
	zeros := func(h Heads) []float64 { return make([]float64, len(h.Data)) }
	out, dq, dk, dv := zeros(dout), zeros(q), zeros(k), zeros(v)
	var lse, dsinks []float64
	for query := range p.Batch * p.Heads * p.Queries {
		b, h, i := query/p.Queries/p.Heads, query/p.Queries%p.Heads, query%p.Queries
		qi, oi, kvHead := q.index(b, h, i), dout.index(b, h, i), h*p.KVHeads/p.Heads
		var seen []int
		var scores, slopes []float64
		for j := range p.Keys {
			if p.sees(b, h, i, j) {
				score, slope := p.score64(dot64(q.Data[qi:], k.Data[k.index(b, kvHead, j):], p.Dim), b, h, i, j)
				seen, scores, slopes = append(seen, j), append(scores, score), append(slopes, slope)
			}
		}
		if p.Sinks.Data != nil {
			scores = append(scores, float64(p.Sinks.at(b, h, 0, 0)))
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
			dscore := probability * (dprobabilities[n] - mean) * slopes[n]
			addMultiple64(out[oi:], probability, v.Data[vj:], p.ValueDim)
			addMultiple64(dv[vj:], probability, dout.Data[oi:], p.ValueDim)
			addMultiple64(dq[qi:], dscore, k.Data[kj:], p.Dim)
			addMultiple64(dk[kj:], dscore, q.Data[qi:], p.Dim)
		}
		if p.Sinks.Data != nil {
			dsinks = append(dsinks, -math.Exp(logs[len(seen)])*mean)
		}
	}
	return slices.Concat(out, lse, dq, dk, dv, dsinks)
}

// spoilUnseenKeys puts NaN in the keys and values that no query sees.
func spoilUnseenKeys(p Attention, k, v Heads) {
	group := p.Heads / p.KVHeads
	for key := range p.Batch * p.KVHeads * p.Keys {
		b, kvHead, j := key/p.Keys/p.KVHeads, key/p.Keys%p.KVHeads, key%p.Keys
		seen := false
		for i := 0; i < group*p.Queries && !seen; i++ {
			seen = p.sees(b, kvHead*group+i%group, i/group, j)
		}
		if !seen {
			kernel.Fill(k.Data[k.index(b, kvHead, j):][:p.Dim], float32(math.NaN()))
			kernel.Fill(v.Data[v.index(b, kvHead, j):][:p.ValueDim], float32(math.NaN()))
		}
	}
}

// inBF16 rounds h, and returns it as the kernel takes 16-bit floats.
func inBF16(h Heads) Heads {
	h.Halves, h.Half = make([]uint16, len(h.Data)), kernel.BF16
	kernel.NarrowBF16(h.Halves, h.Data)
	kernel.WidenBF16(h.Data, h.Halves)
	return h.with(nil)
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
	spoilUnseenKeys(p, k, v)
	storedK, storedV := k, v
	if c.IntN(3) == 0 {
		storedK, storedV = inBF16(k), inBF16(v)
	}
	what := p
	what.Mask.Data, what.Bias.Data = nil, nil
	c.Near(what, c.OnAnyThreads(what, func(t workers.Threads) []float32 {
		like := func(h Heads) Heads { return h.with(c.Poisoned(len(h.Data))) }
		out, dq, dk, dv, lse := like(dout), like(q), like(k), like(v), c.Poisoned(p.Batch*p.Heads*p.Queries)
		p.Forward(t, out, lse, q, storedK, storedV)
		p.Backward(t, dq, dk, dv, q, storedK, storedV, out, dout, lse)
		var dsinks []float32
		if p.Sinks.Data != nil {
			dsinks = c.Poisoned(len(lse))
			p.SinkGradients(t, dsinks, out, dout, lse)
		}
		return slices.Concat(out.Data, lse, dq.Data, dk.Data, dv.Data, dsinks)
	}), attention64(p, q, k, v, dout), 2e-5)
}

// randomGrid broadcasts to a shape along random axes.
func randomGrid[T any](c kerneltest.Case, shape [4]int, draw func() T) (g Grid[T]) {
	size := 1
	for axis, n := range slices.Backward(shape[:]) {
		if n != 1 && c.IntN(3) > 0 {
			g.Strides[axis], size = size, size*n
		}
	}
	g.Data = make([]T, size)
	for i := range g.Data {
		g.Data[i] = draw()
	}
	return g
}

func (p Attention) scores() [4]int { return [4]int{p.Batch, p.Heads, p.Queries, p.Keys} }

// randomMask is nearly empty, nearly full or mixed.
func randomMask(c kerneltest.Case, p Attention) Grid[bool] {
	perMille := c.Pick(1, 500, 999)
	return randomGrid(c, p.scores(), func() bool { return c.IntN(1000) < perMille })
}

func TestAttentionOptionsInAnyCombination(t *testing.T) {
	kerneltest.EachLevel(t, func(c kerneltest.Case) {
		length := func() int { return 1 + c.IntN(c.Pick(1, 5, 20, 70, 220)) }
		normal := func() float32 { return float32(c.NormFloat64()) }
		for range 250 {
			p := Attention{
				Batch: c.Pick(1, 2), KVHeads: c.Pick(1, 2), Queries: length(), Keys: length(),
				Dim: c.Pick(1, 5, 16), ValueDim: c.Pick(1, 7, 17), Scale: 0.3, Causal: c.IntN(2) == 0,
				Window: c.Pick(0, length()), Chunk: c.Pick(0, 0, length()), SoftCap: float32(c.Pick(0, 0, 2)),
			}
			p.Heads = p.KVHeads * c.Pick(1, 2, 5, 9)
			p.Diagonal = p.Keys - p.Queries - c.Pick(0, 0, length())
			if c.IntN(3) == 0 {
				p.Mask = randomMask(c, p)
			}
			if c.IntN(3) == 0 {
				p.Bias = randomGrid(c, p.scores(), normal)
			}
			if c.IntN(3) == 0 {
				p.Sinks = randomGrid(c, [4]int{1, p.Heads, 1, 1}, normal)
			}
			if c.IntN(2) == 0 {
				p.Lengths = randomGrid(c, [4]int{p.Batch, 1, 1, 1}, func() int64 { return int64(c.IntN(p.Keys + 1)) })
			}
			checkAttention(c, p, nil)
		}
	})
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
			{Heads: 1, Queries: chunk + 70, Keys: 2 * chunk, Dim: 2, ValueDim: 2, Diagonal: chunk - 70, Window: 150},
			{Heads: 70, Queries: 1, Keys: 200, Dim: 3, ValueDim: 2, Causal: true, Diagonal: 150, Window: 120},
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

// BenchmarkAttentionOptions runs the forward pass of 8 heads, on 2 of keys. It counts the arithmetic of full
// attention, so an option that skips keys shows as a higher rate.
func BenchmarkAttentionOptions(b *testing.B) {
	const keys, dim = 4096, 64
	decodeFrom := func(filled int64) Attention {
		return Attention{Queries: 1, Lengths: Grid[int64]{Data: []int64{filled}}}
	}
	perKey := Grid[float32]{kerneltest.Random(keys), [4]int{3: 1}}
	for _, test := range []struct {
		name string
		Attention
	}{
		{"causal", Attention{Queries: keys}},
		{"window_256", Attention{Queries: keys, Window: 256}},
		{"chunk_256", Attention{Queries: keys, Chunk: 256}},
		{"softcap", Attention{Queries: keys, SoftCap: 30}},
		{"bias", Attention{Queries: keys, Bias: perKey}},
		{"decode_full_cache", decodeFrom(keys)},
		{"decode_256_filled", decodeFrom(256)},
	} {
		p := test.Attention
		p.Batch, p.Heads, p.KVHeads, p.Keys, p.Dim, p.ValueDim = 1, 8, 2, keys, dim, dim
		p.Scale, p.Causal, p.Diagonal = 0.125, true, keys-p.Queries
		random := func(count, seq int) Heads { return heads(kerneltest.Random(count*seq*dim), count, seq, dim, false) }
		q, out, k, v := random(8, p.Queries), random(8, p.Queries), random(2, keys), random(2, keys)
		lse := make([]float32, 8*p.Queries)
		b.Run(test.name, func(b *testing.B) {
			kerneltest.Measure(b, 4*len(lse)*keys*dim, "GFLOP/s", func(t workers.Threads) {
				p.Forward(t, out, lse, q, k, v)
			})
		})
	}
}
