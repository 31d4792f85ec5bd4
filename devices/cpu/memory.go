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

// A plannedStep is a step with the memory that it takes before it runs, and gives back after.
type plannedStep struct {
	step
	allocates []int
	reuses    []reuse
	frees     []int
}

// A reuse has a step work in place: a result takes over the memory of an operand that nothing reads later.
type reuse struct{ result, operand int }

// planMemory frees each buffer after its last use, unless a result of that step can take it over.
// In softmax(x·w), the matmul allocates one buffer, and the softmax reuses it.
func planMemory(buffers []buffer, steps []step, results []*value) *program {
	p := &program{buffers: buffers, steps: make([]plannedStep, len(steps)), results: results}

	// The steps are visited from last to first. A buffer is live if something after the current one uses it.
	live := make([]bool, len(buffers))
	for slot, b := range buffers {
		live[slot] = b.borrowed
		if b.constant != nil {
			p.constants = append(p.constants, slot)
		}
	}
	for _, v := range results {
		live[v.Slot] = true
	}
	for i, s := range slices.Backward(steps) {
		p.steps[i] = p.planStep(s, live)
	}
	return p
}

// planStep also marks the buffers of the step as live.
func (p *program) planStep(s step, live []bool) plannedStep {
	planned, use := plannedStep{step: s}, s.buffers()
	for i, result := range use.writes {
		var candidates []int
		if i < len(use.overwrites) {
			candidates = use.overwrites[i]
		}
		reusable := slices.IndexFunc(candidates, func(operand int) bool {
			sameSize := p.buffers[operand].Bytes() == p.buffers[result].Bytes()
			return !live[operand] && sameSize && occursOnce(use.reads, operand)
		})
		if reusable < 0 {
			planned.allocates = append(planned.allocates, result)
			continue
		}
		planned.reuses = append(planned.reuses, reuse{result, candidates[reusable]})
		live[candidates[reusable]] = true
	}
	for _, slot := range slices.Concat(use.writes, use.reads) {
		if !live[slot] {
			planned.frees = append(planned.frees, slot)
			live[slot] = true
		}
	}
	return planned
}

// occursOnce takes a list that holds the item.
func occursOnce(items []int, item int) bool {
	return !slices.Contains(items[slices.Index(items, item)+1:], item)
}
