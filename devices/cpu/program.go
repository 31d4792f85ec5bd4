package cpu

import (
	"context"

	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// A program is a compiled graph. It never changes, so any number of goroutines may run it.
type program struct {
	buffers   []buffer // the parameters come first
	constants []int    // the slots of the buffers that hold one
	steps     []plannedStep
	results   []*value
}

func (p *program) Run(ctx context.Context, env device.Env, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	// One allocation serves both lists, which matters to a program of one small op.
	memory := make([]*tensor.Tensor, len(p.results)+len(p.buffers))
	results, f := memory[:len(p.results):len(p.results)], frame(memory[len(p.results):])
	copy(f, args)
	for _, slot := range p.constants {
		f[slot] = p.buffers[slot].constant
	}
	for i := range p.steps {
		if err := p.runStep(ctx, env, &p.steps[i], f); err != nil {
			p.freeAll(env, f)
			return nil, err
		}
	}
	for i, v := range p.results {
		results[i] = f.tensor(v)
	}
	clear(f) // The caller holds on to this memory through the results.
	return results, nil
}

func (p *program) runStep(ctx context.Context, env device.Env, s *plannedStep, f frame) error {
	for _, slot := range s.allocates {
		f[slot] = env.New(p.buffers[slot].Type)
	}
	for _, r := range s.reuses {
		f[r.result] = f[r.operand]
	}
	err := s.run(ctx, env, f)
	for _, r := range s.reuses {
		f[r.operand] = nil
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

func (p *program) freeAll(env device.Env, f frame) {
	for slot, x := range f {
		if x != nil && !p.buffers[slot].borrowed {
			env.Free(x)
		}
	}
}
