package client_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/tensor"
)

// redrawn returns other inputs for the same op.
func (s sample) redrawn(seed uint64) (inputs arrays) {
	r := rand.New(rand.NewPCG(seed, 5))
	op.Fill(s.args, func(from op.Sample) *client.Array {
		inputs = append(inputs, checked(s.Put(from.Tensor(r, tensor.F64))))
		return nil
	})
	return inputs
}

// stacked joins the first array of each example, then the second, and so on.
func (s *session) stacked(examples []arrays) (stacks arrays) {
	for i := range examples[0] {
		stacks = append(stacks, s.one("stack", list.Map(examples, func(example arrays) any { return example[i] })))
	}
	return stacks
}

// checkVmap compares vmap with a loop, when the examples differ only in the mapped inputs.
func (s sample) checkVmap(f func(arrays) arrays, examples []arrays, mapped []int) {
	examples = list.Map(examples, func(own arrays) arrays {
		example := slices.Clone(s.inputs)
		for _, i := range mapped {
			example[i] = own[i]
		}
		return example
	})
	args, axes := slices.Clone(s.inputs), slices.Repeat([]int{client.Unmapped}, len(s.inputs))
	for i, stack := range s.stacked(examples) {
		if slices.Contains(mapped, i) {
			args[i], axes[i] = stack, 0
		}
	}
	got, err := s.Vmap(s.t.Context(), func(example arrays) (arrays, []int, error) {
		results := f(example)
		return results, make([]int, len(results)), nil
	}, axes, args...)
	s.must(err)
	s.wantClose(got, s.stacked(list.Map(examples, f)), 1e-6)
}

func TestVmapAgainstALoop(t *testing.T) {
	eachSample(t, tensor.F64, func(_ *testing.T, s sample) {
		draws := strings.HasPrefix(s.name, "random.") || s.name == "dropout"
		if len(s.inputs) == 0 || draws {
			return // A loop would draw other values, so vmap_test.lua checks those.
		}
		apply := func(inputs arrays) arrays { return s.all(s.name, s.with(inputs)...) }
		gradient := func(inputs arrays) arrays {
			s := s
			s.inputs = inputs
			return s.grad(s.scalarOf(), list.Filter(inputs, isFloat))
		}
		examples, all := []arrays{s.inputs, s.redrawn(1), s.redrawn(2)}, list.Range(0, len(s.inputs))
		choices := [][]int{all}
		if len(all) > 1 {
			choices = append(choices, all[:1], all[1:])
		}
		for _, mapped := range choices {
			s.checkVmap(apply, examples, mapped)
			if slices.ContainsFunc(s.inputs, isFloat) {
				s.checkVmap(gradient, examples, mapped)
			}
		}
	})
}

func TestJVPAgainstFiniteDifferences(t *testing.T) {
	const h = 1e-6
	eachSample(t, tensor.F64, func(_ *testing.T, s sample) {
		if !s.suitsDifferences() {
			return
		}
		f := func(floats arrays) arrays { return list.Filter(s.resultsAt(floats), isFloat) }
		at, r := list.Filter(s.inputs, isFloat), rand.New(rand.NewPCG(11, 13))
		tangents := list.Map(at, func(a *client.Array) *client.Array { return s.normal(r, a.Type()) })
		moved := func(by float64) arrays {
			s.must(s.Seed(3))
			return f(list.Map(list.Range(0, len(at)), func(i int) *client.Array {
				return s.one("add", at[i], s.one("mul", tangents[i], by))
			}))
		}
		slopes, behind := moved(h), moved(-h)
		for i, ahead := range slopes {
			slopes[i] = s.one("div", s.one("sub", ahead, behind[i]), 2*h)
		}

		s.must(s.Seed(3))
		results, dy, err := s.JVP(s.t.Context(), infallible(f), at, tangents)
		s.must(err)
		s.wantClose(results, moved(0), 1e-9)
		s.wantClose(dy, slopes, 1e-5)
	})
}
