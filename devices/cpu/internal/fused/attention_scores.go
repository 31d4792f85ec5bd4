package fused

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// A scorer computes the scores of one span, a block at a time.
type scorer struct {
	*Attention
	k, v Heads
	// queries are scaled, and in columns.
	queries, scores kernel.Matrix
	// slopes, unless nil, takes the derivative of the soft cap at each score.
	slopes []float32
	// The tiles hold a block of keys and of values that cannot be used where they lie.
	keyTile, valueTile []float32
	// unseen[:unseenCount] are the keys of the last block that the mask hides from all its queries.
	unseen      [keyBlock]int
	unseenCount int
}

// scorerFloats is the memory that newScorer takes.
func (p *Attention) scorerFloats() int {
	return (p.Dim+keyBlock)*queryBlock + (p.Dim+p.ValueDim)*keyBlock
}

func (p *Attention) newScorer(memory *scratch.Buffer, s span, q, k, v Heads) scorer {
	scale := p.Scale
	if p.SoftCap > 0 {
		scale /= p.SoftCap
	}
	queries := takeTransposed(memory, q, s, p.Dim)
	kernel.Affine(queries.Data, queries.Data, 0, scale, 0)
	return scorer{
		Attention: p, k: k, v: v, queries: queries, scores: takeBlock(memory, keyBlock),
		keyTile: memory.Take(keyBlock * p.Dim), valueTile: memory.Take(keyBlock * p.ValueDim),
	}
}

// score fills the scores of b, with -Inf where a query does not see a key.
func (r *scorer) score(b block) {
	scores := r.scores.Data
	r.unseenCount = 0
	setProduct(r.scores, r.keys(b), r.queries, b, r.Dim)
	if r.SoftCap > 0 {
		r.softCap(b)
	}
	if r.Bias.Data != nil {
		addBias(scores, &r.Bias, b)
	}
	r.hideByPosition(scores, &b)
	if r.Mask.Data != nil && maskHolds(&r.Mask, b, false) {
		hideByMask(scores, &r.Mask, b)
		r.unseenCount = len(unseenKeys(r.unseen[:0], scores, b))
	}
}

// softCap takes scores that are already divided by the cap.
func (r *scorer) softCap(b block) {
	for j := range b.keys {
		row := b.row(r.scores.Data, j)
		kernel.Tanh(row, row, kernel.Ahead{})
		if r.slopes != nil {
			slopes := b.row(r.slopes, j)
			kernel.Mul(slopes, row, row)
			kernel.Affine(slopes, slopes, 0, -1, 1)
		}
		kernel.Affine(row, row, 0, r.SoftCap, 0)
	}
}

func (r *scorer) keys(b block) kernel.Matrix   { return r.rows(r.k, r.keyTile, b, r.Dim) }
func (r *scorer) values(b block) kernel.Matrix { return r.rows(r.v, r.valueTile, b, r.ValueDim) }

// rows returns the keys or values of b in float32. Those that score found unseen are zeros, since a weight of 0 would
// not cancel a NaN in them.
func (r *scorer) rows(h Heads, tile []float32, b block, features int) kernel.Matrix {
	batch, head := b.queries.batch, r.kvHead(b.queries)
	switch {
	case h.Half != 0:
		h.widen(tile, batch, head, b.key, b.keys, features)
	case r.unseenCount > 0:
		stored := h.from(batch, head, b.key)
		kernel.Copy(tile, features, stored.Data, stored.RowStride, b.keys, features)
	default:
		stored := h.from(batch, head, b.key)
		// A few queries use each row at once, and would wait for memory row by row. All rows are asked for first.
		if b.queries.narrow() && stored.RowStride == features {
			kernel.PrefetchElements(stored.Data[:b.keys*features])
		}
		return stored
	}
	for _, j := range r.unseen[:r.unseenCount] {
		clear(row(tile, j, features))
	}
	return kernel.Matrix{Data: tile, RowStride: features, ColStride: 1}
}
