package cpu

import (
	"slices"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/tensor"
)

// A buffer is memory that one step fills, unless it is borrowed: an argument or a constant.
type buffer struct {
	tensor.Type
	borrowed bool
	constant *tensor.Tensor
	// source lists the nodes that its step computes, for a profile.
	source []*graph.Node
}

// A plannedStep is a step with the memory that it takes before it runs, and gives back after.
type plannedStep struct {
	step
	allocates []int
	reuses    []reuse
	frees     []int
	// updated, unless nil, is a reuse of an argument's memory. It happens only in a run that donates the argument,
	// and in any other the result is allocated.
	updated *reuse
}

// A reuse has a step work in place: a result takes over the memory of an operand, or of a small buffer,
// that nothing reads later.
type reuse struct{ result, operand int }

// planMemory frees each buffer after its last use, unless a result of that step can take it over.
// In softmax(x·w), the matmul allocates one buffer, and the softmax reuses it.
func planMemory(buffers []buffer, steps []step, results []*value) *program {
	p := &program{buffers: buffers, steps: make([]plannedStep, len(steps)), results: results}

	// The steps are visited from last to first. A buffer is live if something after the current one uses it.
	live := make([]bool, len(buffers))
	for slot, b := range buffers {
		if b.constant != nil {
			p.constants = append(p.constants, slot)
		}
	}
	for _, v := range results {
		live[v.Slot] = true
	}
	isResult := slices.Clone(live)
	for i, s := range slices.Backward(steps) {
		updated := p.updatedArgument(s, live, isResult)
		p.steps[i] = p.planStep(s, live)
		if updated != nil {
			p.steps[i].updated, p.steps[i].allocates = updated, nil
			p.updates = append(p.updates, updated.operand)
		}
	}
	p.recycleSmallBuffers()
	return p
}

// maxRecycledBytes is a size up to which a buffer costs more to allocate than to keep.
const maxRecycledBytes = 16 << 10

// recycleSmallBuffers hands a small buffer that a step frees to the next that allocates one of its size. Decoding a
// token has a thousand such steps, which then work on a few buffers that stay in the cache.
func (p *program) recycleSmallBuffers() {
	type freeing struct {
		by   *plannedStep
		slot int
	}
	freed := map[int][]freeing{} // by size
	for i := range p.steps {
		s := &p.steps[i]
		s.allocates = slices.DeleteFunc(s.allocates, func(slot int) bool {
			size := p.buffers[slot].Bytes()
			if len(freed[size]) == 0 {
				return false
			}
			last := len(freed[size]) - 1
			spare := freed[size][last]
			freed[size] = freed[size][:last]
			spare.by.frees = slices.DeleteFunc(spare.by.frees, func(slot int) bool { return slot == spare.slot })
			s.reuses = append(s.reuses, reuse{slot, spare.slot})
			return true
		})
		for _, slot := range s.frees {
			if size := p.buffers[slot].Bytes(); size <= maxRecycledBytes {
				freed[size] = append(freed[size], freeing{s, slot})
			}
		}
	}
}

// updatedArgument finds whether a step makes a result of the program by updating an argument that nothing reads later.
// Any other result would not do: a later step might free its memory, or overwrite it for good.
func (p *program) updatedArgument(s step, live, isResult []bool) *reuse {
	if _, isUpdate := s.(update); !isUpdate {
		return nil
	}
	use := s.buffers()
	operand, result := use.reads[0], use.writes[0]
	isArgument := p.buffers[operand].borrowed && p.buffers[operand].constant == nil
	if isArgument && !live[operand] && occursOnce(use.reads, operand) && isResult[result] {
		return &reuse{result, operand}
	}
	return nil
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
			return !live[operand] && !p.buffers[operand].borrowed && sameSize && occursOnce(use.reads, operand)
		})
		if reusable < 0 {
			planned.allocates = append(planned.allocates, result)
			continue
		}
		planned.reuses = append(planned.reuses, reuse{result, candidates[reusable]})
		live[candidates[reusable]] = true
	}
	for _, slot := range slices.Concat(use.writes, use.reads) {
		if !live[slot] && !p.buffers[slot].borrowed {
			planned.frees = append(planned.frees, slot)
		}
		live[slot] = true
	}
	return planned
}

// occursOnce reports whether an item, which the list is known to hold, is there only once.
func occursOnce(items []int, item int) bool {
	return !slices.Contains(items[slices.Index(items, item)+1:], item)
}
