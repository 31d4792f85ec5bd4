package cpu

import (
	"context"
	"slices"

	"github.com/tlua/tlua/internal/eval"
	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/runtime/device"
	"github.com/tlua/tlua/runtime/tensor"
)

// A program is a compiled graph. It never changes, so any number of goroutines may run it.
type program struct {
	buffers   []buffer // the parameters come first
	constants []int    // the slots of the buffers that hold one
	steps     []plannedStep
	results   []*value
	updates   []int // the parameters that a step can update in place
}

func (p *program) Updates() []int { return p.updates }

func (p *program) Run(ctx context.Context, env device.Env, args []*tensor.Tensor) ([]*tensor.Tensor, error) {
	return p.RunInPlace(ctx, env, args, nil, nil)
}

// RunInPlace implements [eval.InPlace]. Nil rights are all read-only.
func (p *program) RunInPlace(
	ctx context.Context, env device.Env, args []*tensor.Tensor, rights []eval.Right, onFailure func(undo func()),
) ([]*tensor.Tensor, error) {
	// One allocation serves both lists, which matters to a program of one small op.
	memory := make([]*tensor.Tensor, len(p.results)+len(p.buffers))
	results, f := memory[:len(p.results):len(p.results)], frame(memory[len(p.results):])
	copy(f, args)
	for _, slot := range p.constants {
		f[slot] = p.buffers[slot].constant
	}
	stopwatch, _ := env.(eval.Stopwatch)
	for i := range p.steps {
		var err error
		s := &p.steps[i]
		if s.updated != nil && rights != nil {
			err = placeUpdate(ctx, env, s, f, rights[s.updated.operand], onFailure)
		}
		if err == nil {
			err = p.runStep(ctx, env, env, s, f)
		}
		if err != nil {
			p.freeAll(env, f, args)
			return nil, err
		}
		if stopwatch != nil {
			stopwatch.Lap(p.sourceOf(s))
		}
	}
	for i, v := range p.results {
		results[i] = f.tensor(v)
	}
	clear(f) // The caller holds on to this memory through the results.
	return results, nil
}

// placeUpdate gives the result of a step that updates an argument the argument's own memory, if it may.
func placeUpdate(
	ctx context.Context, env device.Env, s *plannedStep, f frame, right eval.Right, onFailure func(undo func()),
) error {
	if right == eval.ReadOnly {
		return nil
	}
	if right == eval.OverwriteUndoably {
		restore, err := s.step.(update).snapshot(ctx, env, f)
		if err != nil {
			return err
		}
		onFailure(restore)
	}
	f[s.updated.result] = f[s.updated.operand]
	return nil
}

// An allocator is the part of a [device.Env] that lends memory.
type allocator interface {
	New(t tensor.Type) *tensor.Tensor
	Free(x *tensor.Tensor)
}

func (p *program) runStep(ctx context.Context, env device.Env, memory allocator, s *plannedStep, f frame) error {
	if s.updated != nil && f[s.updated.result] == nil {
		f[s.updated.result] = memory.New(p.buffers[s.updated.result].Type)
	}
	for _, slot := range s.allocates {
		f[slot] = memory.New(p.buffers[slot].Type)
	}
	for _, r := range s.reuses {
		f[r.result] = f[r.operand]
	}
	err := s.run(ctx, env, f)
	for _, r := range s.reuses {
		f[r.operand] = nil
	}
	for _, slot := range s.frees {
		memory.Free(f[slot])
		f[slot] = nil
	}
	// A cancelled step has skipped tasks, so nothing may read what it wrote.
	if cancelled := ctx.Err(); cancelled != nil {
		return cancelled
	}
	return err
}

// sourceOf returns the nodes that a step computes, if that is known.
func (p *program) sourceOf(s *plannedStep) []*graph.Node {
	writes := s.buffers().writes
	if len(writes) == 0 {
		return nil
	}
	return p.buffers[writes[0]].source
}

func (p *program) freeAll(env device.Env, f frame, args []*tensor.Tensor) {
	for slot, x := range f {
		if x != nil && !p.buffers[slot].borrowed && !slices.Contains(args, x) {
			env.Free(x)
		}
	}
}
