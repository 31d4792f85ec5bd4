package cpu

import (
	"slices"

	"github.com/tlua/tlua/runtime/tensor"
)

// A buffer is memory that one step fills, unless it is borrowed: an argument or a constant.
type buffer struct {
	tensor.Type
	borrowed bool
	constant *tensor.Tensor
}

// plan frees each buffer after its last use, unless a result of that step can take it over.
func (c *compiler) plan(results []*value) *program {
	p := &program{buffers: c.buffers, steps: c.steps, results: results}
	// needed says that something after the current step needs a buffer, or is done with it.
	needed := make([]bool, len(c.buffers))
	for slot, b := range c.buffers {
		if needed[slot] = b.borrowed; b.constant != nil {
			p.constants = append(p.constants, slot)
		}
	}
	for _, v := range results {
		needed[v.Slot] = true
	}
	for at := len(p.steps) - 1; at >= 0; at-- {
		s := &p.steps[at]
		s.inherits = slices.Repeat([]int{-1}, len(s.writes))
		for i, candidates := range s.overwrites {
			for _, slot := range candidates {
				if !needed[slot] && c.buffers[slot].Bytes() == c.buffers[s.writes[i]].Bytes() && occursOnce(s.reads, slot) {
					s.inherits[i], needed[slot] = slot, true
					break
				}
			}
		}
		for _, used := range [][]int{s.writes, s.reads} {
			for _, slot := range used {
				if !needed[slot] {
					s.frees, needed[slot] = append(s.frees, slot), true
				}
			}
		}
	}
	return p
}

func occursOnce(slots []int, slot int) bool {
	return !slices.Contains(slots[slices.Index(slots, slot)+1:], slot)
}
