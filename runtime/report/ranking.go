package report

import (
	"cmp"
	"slices"
)

// Line sums up the kernels of one op at one script line, those of its gradient included.
type Line struct {
	// Scope is the name that tl.scope gave, such as "MLP". It may be empty.
	Scope string `json:"scope"`
	Where string `json:"where"`
	What  string `json:"what"`
	// Seconds is the total over Count kernels. The next two are parts of it.
	Count             int     `json:"count"`
	Seconds           float64 `json:"seconds"`
	BackwardSeconds   float64 `json:"backward_seconds"`
	RecomputedSeconds float64 `json:"recomputed_seconds"`
	// In a profile, AllocatedBytes is what the kernels asked for, and Fused lists other lines whose ops they compute.
	AllocatedBytes int64    `json:"allocated_bytes,omitempty"`
	Fused          []string `json:"fused,omitempty"`
}

// Block sums up the lines of one scope. The time of a scope inside it is not part of it.
type Block struct {
	Scope   string  `json:"scope"`
	Seconds float64 `json:"seconds"`
}

// Rank merges the lines that are of one op at one place, and sums them up by scope. In both lists the slowest is
// first, and equals keep their order.
func Rank(all []Line) (blocks []Block, lines []Line) {
	type lineKey struct{ scope, where, what string }
	lineIndex, blockIndex := map[lineKey]int{}, map[string]int{}
	for _, l := range all {
		key := lineKey{l.Scope, l.Where, l.What}
		if _, known := lineIndex[key]; !known {
			lineIndex[key] = len(lines)
			lines = append(lines, Line{Scope: l.Scope, Where: l.Where, What: l.What, Fused: l.Fused})
		}
		lines[lineIndex[key]].add(l)
		if _, known := blockIndex[l.Scope]; !known {
			blockIndex[l.Scope] = len(blocks)
			blocks = append(blocks, Block{Scope: l.Scope})
		}
		blocks[blockIndex[l.Scope]].Seconds += l.Seconds
	}
	slices.SortStableFunc(blocks, func(a, b Block) int { return cmp.Compare(b.Seconds, a.Seconds) })
	slices.SortStableFunc(lines, func(a, b Line) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return blocks, lines
}

func (l *Line) add(other Line) {
	l.Count += other.Count
	l.Seconds += other.Seconds
	l.BackwardSeconds += other.BackwardSeconds
	l.RecomputedSeconds += other.RecomputedSeconds
	l.AllocatedBytes += other.AllocatedBytes
}
