package fused

import (
	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// Scores are computed a block at a time, with a row for each key and a column
// for each query. That way the softmax needs no sums across a vector's lanes,
// and the keys and values are used where they lie.
const (
	queryBlock = 64
	keyBlock   = 96
)

// Heads is a [batch, head, sequence, feature] tensor whose last axis is contiguous.
type Heads struct {
	Data                               []float32
	BatchStride, HeadStride, SeqStride int
	// With a Half, keys or values are stored in Halves and not in Data. Only the blocks that are seen get widened.
	Halves []uint16
	Half   kernel.Half
}

// widen fills dst with some positions of one head, a row for each.
func (h Heads) widen(dst []float32, batch, head, position, count, features int) {
	halves := h.Halves[batch*h.BatchStride+head*h.HeadStride+position*h.SeqStride:]
	if h.SeqStride == features {
		kernel.WidenHalves(h.Half, dst[:count*features], halves)
		return
	}
	for i := range count {
		kernel.WidenHalves(h.Half, row(dst, i, features), halves[i*h.SeqStride:])
	}
}

// from returns one head as a matrix that starts at a position of the sequence.
func (h Heads) from(batch, head, position int) kernel.Matrix {
	// A tensor with no features may have strides but no data.
	start := min(len(h.Data), batch*h.BatchStride+head*h.HeadStride+position*h.SeqStride)
	return kernel.Matrix{Data: h.Data[start:], RowStride: h.SeqStride, ColStride: 1}
}

// Attention is softmax(Scale·q·kᵀ)·v over the keys that each query sees, in
// memory that is linear in the sequence. A query that sees no key gives zeros.
// Query head h uses key and value head h/(Heads/KVHeads).
type Attention struct {
	Batch, Heads, KVHeads int
	Queries, Keys         int
	Dim, ValueDim         int
	Scale                 float32
	// Key j is at position j and query i at i+Diagonal, less the keys of its row that Lengths leaves unfilled.
	Diagonal int
	// A query sees no later key if Causal, none as far away as Window, and none outside its run of Chunk positions.
	// Either of those may be 0, for no limit.
	Causal        bool
	Window, Chunk int
	// SoftCap, unless 0, turns each score into SoftCap·tanh(score/SoftCap), before Bias is added.
	SoftCap float32
	// Mask is true where a query may see a key.
	Mask Grid[bool]
	// Sinks has a logit for each head, which joins the softmax and has no value.
	Bias, Sinks Grid[float32]
	// Lengths has the number of filled keys for each row of the batch.
	Lengths Grid[int64]

	// headsAsQueries says that all queries are at position Diagonal. See [Attention.Forward].
	headsAsQueries bool
}

// A span is up to queryBlock consecutive queries of one head.
type span struct{ batch, head, first, count int }

// narrow reports whether s, like a step of decoding, would leave most of a
// vector empty. Its products then put features in the lanes, not queries.
func (s span) narrow() bool { return s.count <= kernel.MaxStripRows }

func (p *Attention) kvHead(s span) int { return s.head / (p.Heads / p.KVHeads) }

// lseOf returns the part of a [Batch, Heads, Queries] tensor that belongs to s.
func (p *Attention) lseOf(lse []float32, s span) []float32 {
	return lse[(s.batch*p.Heads+s.head)*p.Queries+s.first:][:s.count]
}

// takeBlock takes a matrix with a column for each query of a span.
func takeBlock(memory *scratch.Buffer, rows int) kernel.Matrix {
	return kernel.Matrix{Data: memory.Take(rows * queryBlock), RowStride: queryBlock, ColStride: 1}
}

// takeTransposed copies the positions s of h into the columns of a new matrix.
// They are contiguous if s is narrow; otherwise the matrix is a block.
func takeTransposed(memory *scratch.Buffer, h Heads, s span, features int) kernel.Matrix {
	dst, src := takeBlock(memory, features), h.from(s.batch, s.head, s.first)
	if s.narrow() {
		kernel.Copy(dst.Data, features, src.Data, src.RowStride, s.count, features)
		return kernel.Matrix{Data: dst.Data[:s.count*features], RowStride: 1, ColStride: features}
	}
	kernel.Transpose(dst.Data, queryBlock, src.Data, src.RowStride, s.count, features)
	return dst
}

// setProduct sets dst to the products of b's rows, which start at byKey, with
// b's columns of byQuery, which holds the whole span.
func setProduct(dst, byKey, byQuery kernel.Matrix, b block, features int) {
	switch {
	case features == 0:
		clear(dst.Data)
	case byQuery.RowStride == 1:
		product := kernel.Product{
			C: dst.T(), A: byQuery.From(0, b.skip).T(), B: byKey.T(),
			M: b.queries.count, K: features, N: b.keys,
		}
		product.ByDots()
	default:
		product := kernel.Product{
			C: dst, A: byKey, B: byQuery.From(0, b.skip),
			M: b.keys, K: features, N: b.queries.count,
		}
		product.ByRows()
	}
}

func addProduct(c, a, b kernel.Matrix, m, k, n int) {
	product := kernel.Product{C: c, A: a, B: b, M: m, K: k, N: n, Accumulate: true}
	product.ByRows()
}

// clearFullyMaskedRows zeroes the rows of the queries that see no key.
func clearFullyMaskedRows(m kernel.Matrix, lse []float32, features int) {
	for i, v := range lse {
		if v == -infinity {
			clearRows(m.From(i, 0), 1, features)
		}
	}
}

func clearRows(m kernel.Matrix, rows, features int) {
	for i := 0; i < rows && features > 0; i++ {
		clear(m.Data[i*m.RowStride:][:features])
	}
}
