package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/devices/cpu/internal/loop"
	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// A loopBody is a program that runs again and again. It has two plans of memory for the same steps. In the first
// iteration the state is the caller's. From then on it is the body's own, so steps free it or write over it.
type loopBody struct {
	first, later *program
	// changing lists the parts of the state that are not just handed on.
	changing []int
	carried  int
}

// AsBody implements [eval.Repeatable].
func (p *program) AsBody(carried int) eval.Body {
	steps := list.Map(p.steps, func(s plannedStep) step { return s.step })
	c := &compiler{buffers: slices.Clone(p.buffers), steps: steps}
	b, results := &loopBody{carried: carried}, slices.Clone(p.results)
	for i, v := range results[:carried] {
		if v.Slot == i {
			continue
		}
		b.changing = append(b.changing, i)
		// Each part needs memory of its own, since the next iteration may write over it.
		if c.buffers[v.Slot].borrowed || slices.Contains(slots(results[:i]...), v.Slot) {
			results[i] = c.copied(v)
		}
	}
	b.first = planMemory(c.buffers, c.steps, results)

	owned := slices.Clone(c.buffers)
	for _, i := range b.changing {
		owned[i].borrowed = false
	}
	b.later = planMemory(owned, c.steps, results)
	return b
}

// Start implements [eval.Body].
func (b *loopBody) Start(ctx context.Context, env device.Env) eval.Iterator {
	f := make(frame, len(b.first.buffers))
	for _, slot := range b.first.constants {
		f[slot] = b.first.buffers[slot].constant
	}
	stopwatch, _ := env.(eval.Stopwatch)
	return &iterator{
		loopBody: b, ctx: ctx, env: env, stopwatch: stopwatch, memory: spares{env: env},
		frame: f, outputs: make([]*tensor.Tensor, len(b.first.results)-b.carried),
	}
}

// withRunners returns a copy of the program for one goroutine, whose brief loops stay set up between runs.
func (p *program) withRunners() *program {
	own := *p
	own.steps = slices.Clone(p.steps)
	isConstant := func(slot int) bool { return p.buffers[slot].constant != nil }
	for i := range own.steps {
		s, isLoop := own.steps[i].step.(*loopStep)
		if !isLoop {
			continue
		}
		if runner := s.loop.NewRunner(isConstant); runner != nil {
			own.steps[i].step = &runnerStep{s, runner}
		}
	}
	return &own
}

type runnerStep struct {
	*loopStep
	runner *loop.Runner
}

func (s *runnerStep) run(_ context.Context, _ device.Env, f frame) error {
	s.runner.Run(f)
	return nil
}

// An iterator allocates nothing once its first iterations have filled its spares.
type iterator struct {
	*loopBody
	ctx    context.Context
	env    device.Env
	memory spares
	frame  frame
	// stopwatch is nil unless the run is profiled.
	stopwatch eval.Stopwatch
	// last is the plan of the iteration before, and nil at the start.
	last    *program
	outputs []*tensor.Tensor
}

func (it *iterator) Next(args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	if it.last != nil {
		it.freeLeftovers()
	}
	switch it.last {
	case nil:
		it.last = it.first
	case it.first:
		it.last = it.later.withRunners()
	}
	p, f := it.last, it.frame
	copy(f, args)
	for i := range p.steps {
		if err := p.runStep(it.ctx, it.env, &it.memory, &p.steps[i], f); err != nil {
			return nil, err
		}
		if it.stopwatch != nil {
			it.stopwatch.Lap(p.sourceOf(&p.steps[i]))
		}
	}
	for i, v := range p.results[it.carried:] {
		it.outputs[i] = f[v.Slot]
	}
	for _, i := range it.changing { // These pass to the caller.
		slot := p.results[i].Slot
		args[i], f[slot] = f[slot], nil
	}
	return it.outputs, nil
}

// freeLeftovers frees what the last iteration has left in the frame: its outputs, and state that no step has read.
func (it *iterator) freeLeftovers() {
	free := func(slot int) {
		if x := it.frame[slot]; x != nil && !it.last.buffers[slot].borrowed {
			it.memory.Free(x)
			it.frame[slot] = nil
		}
	}
	for _, v := range it.last.results[it.carried:] {
		free(v.Slot)
	}
	for _, slot := range it.changing {
		free(slot)
	}
}

func (it *iterator) Close() {
	if it.last != nil {
		it.freeLeftovers()
	}
	for _, x := range it.memory.free {
		it.env.Free(x)
	}
}

// spares is an allocator that keeps small buffers for the next iteration. Large ones go back at once, or a loop would
// hold more memory than any one of its steps needs.
type spares struct {
	env  device.Env
	free []*tensor.Tensor
}

const maxSpareBytes = 64 << 10

func (s *spares) New(t tensor.Type) *tensor.Tensor {
	bytes, last := t.Bytes(), len(s.free)-1
	for i := last; i >= 0; i-- {
		if x := s.free[i]; len(tensor.Data[byte](x)) == bytes {
			s.free[i], s.free = s.free[last], s.free[:last]
			return x
		}
	}
	return s.env.New(t)
}

func (s *spares) Free(x *tensor.Tensor) {
	if len(tensor.Data[byte](x)) > maxSpareBytes {
		s.env.Free(x)
		return
	}
	s.free = append(s.free, x)
}
