package client_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func pipelineOf(m *mesh.Mesh, schedule string, microBatches int, parts []client.Part) client.Pipeline {
	return client.Pipeline{
		Mesh: m, Axis: "pp", Schedule: schedule, MicroBatches: microBatches, Accumulator: tensor.F32, Parts: parts,
	}
}

// checkPipeline runs a random pipeline against the same layers in a row, and against its prediction.
func checkPipeline(s *session, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 2))
	stages, rounds, layers, microBatches := 1+r.IntN(4), 1+r.IntN(3), 1+r.IntN(6), 1+r.IntN(6)
	schedule := []string{"", "gpipe", "zero_bubble", "dualpipe"}[r.IntN(4)]
	if schedule == "dualpipe" {
		rounds = 2
	}
	rows, width, hidden, axis := 1+r.IntN(4), 1+r.IntN(6), 1+r.IntN(6), r.IntN(3)
	if seed%25 == 0 { // Only large buffers are recycled.
		rows, width = 1500+rows, 4+width
	}
	shape, names := []int{1 + r.IntN(3), 1 + r.IntN(2)}, []string{"dp", "tp"}
	shape, names = slices.Insert(shape, axis, stages), slices.Insert(names, axis, "pp")
	ids := list.Range(0, shape[0]*shape[1]*shape[2])
	if r.IntN(4) == 0 {
		ids = r.Perm(len(ids))
	}
	m, err := mesh.New(shape, names, ids)
	s.must(err)

	// Each argument has a shape, and some layouts to choose from.
	arguments := []struct {
		shape tensor.Shape
		specs []string
	}{
		{tensor.Shape{rows * microBatches, 3}, []string{"-,-", "dp,-"}},
		{tensor.Shape{3, width}, []string{"-,-", "-,dp"}},
		{tensor.Shape{rounds, layers, width, hidden}, []string{"-,pp,-,-", "-,pp,-,tp", "-,pp,dp,tp"}},
		{tensor.Shape{rounds, layers, hidden, width}, []string{"-,pp,-,-", "-,pp,tp,-", "-,pp,tp,dp"}},
		{tensor.Shape{width}, []string{"-", "dp"}},
		{tensor.Shape{width, 2}, []string{"-,-", "tp,-"}},
	}
	var whole arrays
	for _, argument := range arguments {
		whole = append(whole, s.normal(r, tensor.Type{DType: tensor.F64, Shape: argument.shape}))
	}
	sharded, specs := slices.Clone(whole), make([]string, len(arguments))
	for i, argument := range arguments {
		specs[i] = argument.specs[r.IntN(len(argument.specs))]
		attr := checked(m.Spec(specs[i]))
		if staysPlain := r.IntN(8) == 0; !staysPlain {
			sharded[i] = s.one("shard", whole[i], attr)
		}
	}

	// An integer and a float that no layer changes travel beside the activation.
	first := func(batch, w *client.Array) arrays {
		return arrays{s.one("matmul", batch, w), s.one("argmax", batch, 1), s.one("sum", batch, 1)}
	}
	form, trains := r.IntN(3), r.IntN(5) > 0
	layer := func(x, w arrays, gain *client.Array) arrays {
		f := func(v arrays) arrays {
			inner := s.one("sin", s.one("matmul", v[0], w[0]))
			return arrays{s.one("tanh", s.one("mul", s.one("matmul", inner, w[1]), gain))}
		}
		y := f(x)
		switch form {
		case 0:
			y[0] = s.one("add", y[0], x[0])
		case 1:
			y, err = s.Checkpoint(s.t.Context(), infallible(f), func(string) bool { return seed%2 == 0 }, x[0])
			s.must(err)
		}
		return append(y, x[1:]...)
	}
	last := func(x arrays, w *client.Array) *client.Array {
		return s.one("mean", s.one("mul", s.one("logsumexp", s.one("matmul", x[0], w), 1), s.one("add", x[2], x[1])))
	}
	inRow := func(batch *client.Array, p arrays) *client.Array {
		x := first(batch, p[0])
		for i := range rounds * layers {
			weights := list.Map(p[1:3], func(stack *client.Array) *client.Array {
				return s.one("take", s.one("take", stack, i/layers, 0), i%layers, 0)
			})
			x = layer(x, weights, p[3])
		}
		return last(x, p[4])
	}
	lastChunk := rounds*stages - 1
	piped := func(batch *client.Array, p arrays) *client.Array {
		body := func(x, _, w arrays) (arrays, error) { return layer(x, w, p[3]), nil }
		parts := []client.Part{
			{Body: func(_, batch, _ arrays) (arrays, error) { return first(batch[0], p[0]), nil }},
			{Stack: p[1:3], Body: body},
			{Chunk: lastChunk, Body: func(x, _, _ arrays) (arrays, error) { return arrays{last(x, p[4])}, nil }},
		}
		if schedule == "dualpipe" {
			ofRound := func(round int, m *mesh.Mesh) client.Part {
				part := client.Part{Chunk: round * stages, Body: body}
				for i, stack := range p[1:3] {
					own := s.one("slice", stack, 0, round, round+1)
					part.Stack = append(part.Stack, s.one("shard", own, checked(m.Spec(specs[2+i]))))
				}
				return part
			}
			backwards := list.Range(0, stages)
			slices.Reverse(backwards)
			parts = slices.Replace(parts, 1, 2, ofRound(0, m), ofRound(1, checked(m.Pick(axis, backwards))))
		}
		loss, err := s.Pipeline(s.t.Context(), pipelineOf(m, schedule, microBatches, parts), batch)
		s.must(err)
		return loss
	}
	program := func(loss func(*client.Array, arrays) *client.Array) func(arrays) arrays {
		return func(args arrays) arrays {
			f := func(p arrays) arrays { return arrays{loss(args[0], p)} }
			if !trains {
				return f(args[1:])
			}
			value, gradients, err := s.Grad(s.t.Context(), infallible(f), args[1:]...)
			s.must(err)
			return append(gradients, value...)
		}
	}
	want := s.jit(program(inRow), whole...)
	s.wantClose(s.jit(program(piped), sharded...), want, 1e-8)
	s.wantClose(s.measured(program(piped), sharded), want, 1e-8)
}

func TestRandomPipelines(t *testing.T) {
	s := open(t, "cpu")
	for seed := *firstProgram; seed < *firstProgram+*programCount/4; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkPipeline(&session{s.Client, t}, uint64(seed)) })
	}
}

func TestMemoryLimitCountsMicroBatchesInFlight(t *testing.T) {
	const microBatches, layers, rows = 16, 8, 4096 // Each layer keeps 32 KiB of each: 4 MiB in all, or 0.4 at once.
	run := func(schedule string) error {
		s := &session{newClient(t, client.Options{MemoryLimit: 3 << 20}), t}
		m := s.spec("pp=2", "").Mesh()
		_, _, err := s.Grad(t.Context(), func(p arrays) (arrays, error) {
			loss, err := s.Pipeline(t.Context(), pipelineOf(m, schedule, microBatches, []client.Part{
				{Body: func(_, batch, _ arrays) (arrays, error) { return batch, nil }},
				{Stack: p, Body: func(x, _, w arrays) (arrays, error) { return arrays{s.one("mul", x[0], w[0])}, nil }},
				{Chunk: 1, Body: func(x, _, _ arrays) (arrays, error) { return arrays{s.one("mean", x[0])}, nil }},
			}), s.one("ones", []int{microBatches * rows}, "f64"))
			return arrays{loss}, err
		}, s.one("ones", []int{1, layers}, "f64"))
		return err
	}
	if err := run("1f1b"); err != nil {
		t.Errorf("1F1B: %v", err)
	}
	// Only a refusal before the run can list the owners of the peak.
	if err := run("gpipe"); err == nil || !strings.Contains(err.Error(), "activations from") {
		t.Errorf("GPipe gave %v, want a refusal that names the activations", err)
	}
}
