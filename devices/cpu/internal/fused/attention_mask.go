package fused

import (
	"bytes"
	"unsafe"

	"github.com/tlua/tlua/devices/cpu/internal/kernel"
	"github.com/tlua/tlua/devices/cpu/internal/kernel/scratch"
)

// A Grid is a [batch, head, query, key] tensor, such as a mask. Strides may be zero. With nil Data there is none.
type Grid[T any] struct {
	Data    []T
	Strides [4]int
}

// from returns the elements from that of query i of s, and a key, on.
func (g *Grid[T]) from(s span, i, key int) []T {
	return g.Data[s.batch*g.Strides[0]+s.head*g.Strides[1]+(s.first+i)*g.Strides[2]+key*g.Strides[3]:]
}

// row returns what query i of b has for its keys. It uses buffer if that is not contiguous.
func (g *Grid[T]) row(buffer *[keyBlock]T, b block, i int) []T {
	data := g.from(b.queries, i, b.key)
	if g.Strides[3] == 1 {
		return data[:b.keys]
	}
	for j := range b.keys {
		buffer[j] = data[j*g.Strides[3]]
	}
	return buffer[:b.keys]
}

// sameForAllQueries is true of a padding mask, for instance.
func (g *Grid[T]) sameForAllQueries() bool { return g.Strides[2] == 0 }

// maskHolds reports whether value occurs in b.
func maskHolds(mask *Grid[bool], b block, value bool) bool {
	queries := b.queries.count
	if mask.sameForAllQueries() {
		queries = 1
	}
	var buffer [keyBlock]bool
	for i := range queries {
		if contains(mask.row(&buffer, b, i), value) {
			return true
		}
	}
	return false
}

// contains is [slices.Contains] at the speed of a vectorised search for a byte.
func contains(bools []bool, value bool) bool {
	asBytes := unsafe.Slice((*byte)(unsafe.Pointer(&bools[0])), len(bools))
	return bytes.IndexByte(asBytes, *(*byte)(unsafe.Pointer(&value))) >= 0
}

// hideByMask sets the scores of b to -Inf where the mask is false.
func hideByMask(scores []float32, mask *Grid[bool], b block) {
	if mask.sameForAllQueries() {
		visible := mask.from(b.queries, 0, b.key)
		for j := range b.keys {
			if !visible[j*mask.Strides[3]] {
				kernel.Fill(b.row(scores, j), -infinity)
			}
		}
		return
	}
	memory := scratch.Get(queryBlock*keyBlock, keyBlock*queryBlock, queryBlock)
	defer memory.Release()
	byQuery, byKey := memory.Take(queryBlock*keyBlock), memory.Take(keyBlock*queryBlock)
	hidden := memory.Take(queryBlock)
	queries, buffer := b.queries.count, new([keyBlock]bool)
	for i := range queries {
		kernel.WidenBool(byQuery[i*keyBlock:][:b.keys], mask.row(buffer, b, i))
	}
	kernel.Transpose(byKey, queryBlock, byQuery, keyBlock, queries, b.keys)
	kernel.Fill(hidden, -infinity)
	for j := range b.keys {
		row := b.row(scores, j)
		kernel.Select(row, b.row(byKey, j), row, hidden)
	}
}

// unseenKeys appends the number, in b, of each key whose scores are all hidden.
func unseenKeys(keys []int, scores []float32, b block) []int {
	for j := range b.keys {
		row := b.row(scores, j)
		if row[0] == -infinity && kernel.MaxOf(row) == -infinity {
			keys = append(keys, j)
		}
	}
	return keys
}

func addBias(scores []float32, bias *Grid[float32], b block) {
	terms, queryStride, keyStride := bias.from(b.queries, 0, b.key), bias.Strides[2], bias.Strides[3]
	switch {
	case bias.sameForAllQueries():
		for j := range b.keys {
			row := b.row(scores, j)
			kernel.Affine(row, row, 0, 1, terms[j*keyStride])
		}
	case keyStride == 1 && !b.queries.narrow():
		memory := scratch.Get(keyBlock * queryBlock)
		defer memory.Release()
		byKey := memory.Take(keyBlock * queryBlock)
		kernel.Transpose(byKey, queryBlock, terms, queryStride, b.queries.count, b.keys)
		for j := range b.keys {
			row := b.row(scores, j)
			kernel.Add(row, row, b.row(byKey, j))
		}
	default:
		for i := range b.queries.count {
			for j := range b.keys {
				scores[j*queryBlock+i] += terms[i*queryStride+j*keyStride]
			}
		}
	}
}
