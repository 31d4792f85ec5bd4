package loop

import "github.com/tlua/tlua/runtime/tensor"

// briefLoop is a number of elements up to which setting a loop up costs about as much as its kernels.
const briefLoop = 512

// A Runner runs a brief loop again and again, as the body of a scan does. It keeps its registers, and the constants
// that it has loaded into them. It is not safe for concurrent use.
type Runner struct {
	loop  *Loop
	state taskState
	// changing lists the loads whose operands may differ from one run to the next.
	changing []int
}

// NewRunner returns nil for a loop that is not brief.
func (l *Loop) NewRunner(isConstant func(slot int) bool) *Runner {
	if l.tiles > 1 || l.tile.size() > briefLoop || l.streams {
		return nil
	}
	r := &Runner{loop: l}
	r.state.prepare(l)
	for _, i := range l.loads {
		if !isConstant(l.accesses[i].Slot) {
			r.changing = append(r.changing, i)
		}
	}
	return r
}

// Run is [Loop.Run].
func (r *Runner) Run(slots []*tensor.Tensor) {
	r.state.slots = slots
	for _, i := range r.changing {
		r.state.loaded[i] = fetched{}
	}
	r.loop.runUnit(&r.state, 0)
}
