// Package exec runs a partitioned graph on per-device buffers. It cuts the graph into segments
// that devices compute alone, and does the collectives and the control flow between them itself.
// A device is handed its own blocks and nothing else.
package exec

import (
	"cmp"
	"context"
	"runtime/debug"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/internal/profile"
	"github.com/tlua/tlua/runtime/tensor"
)

// Blocks is a value at run time: the block at each position of its mesh, or the one tensor of a
// plain value. Replicas share a tensor.
type Blocks []*tensor.Tensor

// at returns the block at a position. A plain value is the same at all of them.
func (b Blocks) at(position int) *tensor.Tensor { return b[min(position, len(b)-1)] }

// plain is the value of a tensor that is on no mesh.
func plain(x *tensor.Tensor) Blocks { return Blocks{x} }

// Program is a compiled graph. It is safe for concurrent use.
type Program struct {
	// SetAside is what the caller takes from its memory limit for each run. A run asks for any more.
	SetAside int64

	steps []*step
	// Values live in numbered slots, the parameters first.
	slots   int
	results []int
	// Buffers are reference-counted. Consumed marks the parameters whose reference the program takes over from its
	// caller, and releases.
	consumed []bool
	// copied has, under tl.measure, the value of each result that the caller must get a copy of, and nil for others.
	copied []*graph.Value
	// measured is nil, except in the outermost program of a run under tl.measure.
	measured *measured
	// singleKernel says that the whole program is one step on one device, as most eager calls are.
	singleKernel bool
	// updatesInPlace says that one of its steps may write to a donated argument.
	updatesInPlace bool
}

// step is a segment of local nodes, a collective, a pipeline, a loop, a conditional or an effect.
type step struct {
	// run returns results that it has added a reference to.
	run   func(r *run, args []Blocks) ([]Blocks, error)
	nodes []*graph.Node
	// origin is blamed if memory runs out.
	origin graph.Origin
	// programs holds, for a segment, what each set of replicas runs.
	programs []device.Program
	// regions holds the branches of a conditional, or the test and the body of a loop.
	regions []*Program

	inputs, outputs []*graph.Value
	// args, results and dead are slots. The dead ones are not read after this step.
	args, results, dead []int
	// accumulates says that a device would write its result over a running total.
	accumulates bool
	// inPlace, unless nil, is its one program, which can update some arguments in place. In an outermost program,
	// soleReader marks the arguments that are parameters which nothing else reads.
	inPlace    eval.InPlace
	soleReader []bool
}

// Outcome is what a run gives.
type Outcome struct {
	Results []Blocks
	// Exclusive, unless nil, marks each result whose memory nothing else refers to, so that it can be donated.
	Exclusive []bool
	// Borrowed, unless nil, marks each argument whose memory a result now shares.
	Borrowed []bool
	// Counts is what each device counted, by its id, if the program is measured.
	Counts map[int]*Count
}

// Observers look into a run. The zero value is none.
type Observers struct {
	// Profile is told of each step, kernel and buffer.
	Profile *profile.Run
	// OnEffect carries out each [graph.Effect], on the caller's goroutine. It must not keep the arguments.
	OnEffect func(n *graph.Node, args []Blocks) error
}

// Run computes the results. It leaves the arguments as they were, but if it succeeds, a result may have taken the
// memory of one that is donated. When it returns, nothing of it is still running.
func (p *Program) Run(
	ctx context.Context, m *Machine, args []Blocks, donated func(arg int) bool, observers Observers,
) (Outcome, error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // An argument may lie in a file that has lost its pages.
	r := &run{ctx: ctx, machine: m, Observers: observers}
	if p.measured != nil {
		return p.measure(r, args)
	}
	if p.updatesInPlace {
		r.donated = donatedBuffers(args, donated)
		defer r.restoreOverwritten()
	}
	return p.run(r, args)
}

func (p *Program) run(r *run, args []Blocks) (outcome Outcome, err error) {
	r.setAside = p.SetAside
	if p.singleKernel {
		outcome.Results, err = p.steps[0].runAlone(r, args)
	} else {
		outcome.Results, err = p.call(r, args)
	}
	outcome.Borrowed = r.borrowed(args, outcome.Results)
	if err == nil {
		r.adoptOverwritten(outcome.Results)
	}
	if r.references != nil {
		outcome.Exclusive = list.Map(outcome.Results, r.exclusive)
	}
	return outcome, err
}

// runAlone is call for a program of a single kernel, without the slots.
func (s *step) runAlone(r *run, args []Blocks) (results []Blocks, err error) {
	defer s.catchOutOfMemory(&err)
	if r.timesSteps() {
		defer r.time(s)()
	}
	tensors := r.fewArgs[:0]
	for _, slot := range s.args {
		tensors = append(tensors, args[slot][0])
	}
	computed, err := s.programs[0].Run(r.ctx, r.env(0), tensors)
	if err := cmp.Or(err, r.ctx.Err()); err != nil {
		return nil, err
	}
	if len(computed) == 1 { // Several must not share a slice, or each would keep the others alive.
		results = append(r.oneResult[:0], computed)
	} else {
		results = list.Map(computed, plain)
	}
	r.hold(results...)
	return results, nil
}

// call runs the steps on arguments that the caller holds or hands over, and returns results that it must release.
func (p *Program) call(r *run, args []Blocks) ([]Blocks, error) {
	slots := make([]Blocks, p.slots)
	copy(slots, args)
	for _, s := range p.steps {
		results, err := s.call(r, list.Pick(slots, s.args))
		if err != nil {
			return nil, err
		}
		for i, slot := range s.results {
			slots[slot] = results[i]
		}
		for _, slot := range s.dead {
			r.release(slots[slot])
			slots[slot] = nil
		}
	}
	results := list.Pick(slots, p.results)
	for i, v := range p.copied {
		if v != nil {
			results[i] = r.account.copy(results[i], v)
		}
	}
	r.hold(results...)
	for slot, consumed := range p.consumed {
		if consumed {
			r.release(slots[slot])
		}
	}
	r.release(slots[len(args):]...)
	return results, nil
}

func (s *step) call(r *run, args []Blocks) (results []Blocks, err error) {
	defer s.catchOutOfMemory(&err)
	if r.timesSteps() {
		defer r.time(s)()
	}
	results, err = s.run(r, args)
	return results, cmp.Or(err, r.ctx.Err()) // A cancelled step has skipped tasks, so its results are not whole.
}

// outOfMemory is the panic of [run.New], which has no error to return.
type outOfMemory struct{ error }

func (s *step) catchOutOfMemory(err *error) {
	switch failure := recover().(type) {
	case nil:
	case outOfMemory:
		*err = &graph.Error{Origin: s.origin, Err: failure.error}
	default:
		panic(failure)
	}
}
