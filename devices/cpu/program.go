package cpu

import (
	"context"

	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// A frame holds the tensor of each buffer while it is live. Only its size in bytes is sure to be
// that of the buffer, since it may have been another's before.
type frame = []*tensor.Tensor

// A step is one kernel, with the slots of the buffers that it uses.
type step struct {
	reads, writes []int
	// overwrites[i], where present, lists the reads whose memory writes[i] may share.
	overwrites [][]int
	run        func(env device.Env, f frame) error
	// runUntil replaces run for a kernel that is not cut into short tasks, and so needs the context to stop.
	runUntil func(ctx context.Context, env device.Env, f frame) error

	// The plan fills these in. inherits[i] is the slot whose memory writes[i] takes over, or -1.
	inherits, frees []int
}

type program struct {
	buffers   []buffer // the parameters come first
	constants []int
	steps     []step
	results   []*value
}

func (p *program) Run(ctx context.Context, env device.Env, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	memory := make([]*tensor.Tensor, len(p.results)+len(p.buffers))
	results, f := memory[:len(p.results):len(p.results)], memory[len(p.results):]
	copy(f, args)
	for _, slot := range p.constants {
		f[slot] = p.buffers[slot].constant
	}
	for i := range p.steps {
		if err := p.runStep(ctx, env, &p.steps[i], f); err != nil {
			p.abandon(env, f)
			return nil, err
		}
	}
	for i, v := range p.results {
		results[i] = asTensor(f, v)
	}
	clear(f) // The caller holds on to this memory through the results.
	return results, nil
}

func (p *program) runStep(ctx context.Context, env device.Env, s *step, f frame) error {
	for i, slot := range s.writes {
		if from := s.inherits[i]; from >= 0 {
			f[slot] = f[from]
		} else {
			f[slot] = env.New(p.buffers[slot].Type)
		}
	}
	var err error
	if s.runUntil == nil {
		err = s.run(env, f)
	} else {
		err = s.runUntil(ctx, env, f)
	}
	for _, slot := range s.inherits {
		if slot >= 0 {
			f[slot] = nil
		}
	}
	for _, slot := range s.frees {
		env.Free(f[slot])
		f[slot] = nil
	}
	// A cancelled step has skipped tasks, so nothing may read what it wrote.
	if cancelled := ctx.Err(); cancelled != nil {
		return cancelled
	}
	return err
}

func (p *program) abandon(env device.Env, f frame) {
	for slot, x := range f {
		if x != nil && !p.buffers[slot].borrowed {
			env.Free(x)
		}
	}
}
