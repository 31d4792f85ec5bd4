package exec

import (
	"slices"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// A segment may update an argument in place if nothing else will read that memory. That is so for a value of the
// run's own at its last use, such as the state of a loop, and for a donated parameter that no other step reads.

// inPlaceProgram returns the program of a segment if it can update an argument in place, and else nil. With several
// sets of replicas it cannot, since two of them may read one buffer.
func inPlaceProgram(programs []device.Program) eval.InPlace {
	program, ok := programs[0].(eval.InPlace)
	if !ok || len(programs) > 1 || len(program.Updates()) == 0 {
		return nil
	}
	return program
}

// markSoleReaders tells each step of an outermost program which of the parameters it alone reads.
func (p *Program) markSoleReaders() {
	readers := make([]int, p.slots)
	for _, slot := range p.results {
		readers[slot]++
	}
	for _, s := range p.steps {
		for _, slot := range s.args {
			readers[slot]++
		}
	}
	for _, s := range p.steps {
		s.soleReader = list.Map(s.args, func(slot int) bool { return slot < len(p.consumed) && readers[slot] == 1 })
	}
}

// donatedBuffers returns the large buffers of the donated arguments, but for any that another argument lies on too.
func donatedBuffers(args []Blocks, donated func(arg int) bool) map[*byte]bool {
	buffers := map[*byte]bool{}
	for i, blocks := range args {
		if buffer := address(blocks[0]); buffer != nil {
			_, isShared := buffers[buffer]
			buffers[buffer] = !isShared && donated(i)
		}
	}
	return buffers
}

// runInPlace is the run of a segment that has an inPlace program.
func (s *step) runInPlace(r *run, args []Blocks) ([]Blocks, error) {
	rights := make([]eval.Right, len(args))
	for _, i := range s.inPlace.Updates() {
		switch buffer := address(args[i][0]); {
		case buffer == nil:
		case slices.Contains(s.dead, s.args[i]) && r.references[buffer] == len(args[i]):
			rights[i] = eval.Overwrite
		case s.soleReader != nil && s.soleReader[i] && r.donated[buffer]:
			rights[i] = eval.OverwriteUndoably
			r.overwritten = append(r.overwritten, buffer)
		}
	}
	own := list.Map(args, func(blocks Blocks) *tensor.Tensor { return blocks[0] })
	onFailure := func(undo func()) { r.undo = append(r.undo, undo) }
	computed, err := s.inPlace.RunInPlace(r.ctx, r.env(0), own, rights, onFailure)
	if err != nil {
		return nil, err
	}
	results := make([]Blocks, len(computed))
	for i, x := range computed {
		results[i] = placementOf(s.outputs[i]).replicaSets().blocks(func(int) *tensor.Tensor { return x })
	}
	r.hold(results...)
	return results, nil
}

// adoptOverwritten makes the donated buffers that now hold results the run's own, once nothing can fail any more.
// The next call can then update them in place in its turn.
func (r *run) adoptOverwritten(results []Blocks) {
	r.undo = nil
	if len(r.overwritten) == 0 {
		return
	}
	blocksOn := map[*byte]int{}
	for _, x := range slices.Concat(results...) {
		blocksOn[address(x)]++
	}
	if r.references == nil {
		r.references = map[*byte]int{}
	}
	for _, buffer := range r.overwritten {
		r.references[buffer] = blocksOn[buffer]
	}
}

// restoreOverwritten gives the donated arguments of a failed run their values back.
func (r *run) restoreOverwritten() {
	for _, undo := range r.undo {
		undo()
	}
}
