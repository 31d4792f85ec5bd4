package pass

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

func negation() *graph.Graph {
	b := graph.NewBuilder()
	return b.Build(b.Apply(op.Pointwise("neg"), b.Param(tensor.Type{DType: tensor.F32}, nil, ""))...)
}

func try(f func()) (err error) {
	defer graph.Catch(&err)
	f()
	return nil
}

func TestTheCheckerNamesThePass(t *testing.T) {
	broken := negation()
	broken.Results[0].DType = tensor.I32
	err := try(func() { Run(t.Context(), broken, Options{Debug: Debug{Check: true}}) })
	if err == nil || !strings.Contains(err.Error(), "after the pass trace: node 0 (neg): the results are [i32[]]") {
		t.Errorf("a wrong type gives %v", err)
	}

	err = try(func() { Debug{Check: true}.inspect(t.Context(), passes[slices.Index(Names(), Place)], negation()) })
	if err == nil || !strings.Contains(err.Error(), "after the pass place: node 0 (neg): result 0 has no device") {
		t.Errorf("a graph that was not placed gives %v", err)
	}
}

func TestOnlyTheNamedPassesAreDumped(t *testing.T) {
	var dumps strings.Builder
	Run(t.Context(), negation(), Options{Last: Simplify, Debug: Debug{Dump: []string{Simplify, SPMD}, Output: &dumps}})
	if want := "-- after simplify\n" + negation().String() + "\n\n"; dumps.String() != want {
		t.Errorf("got %q, want %q", dumps.String(), want)
	}
	if err := (Debug{Dump: []string{"simplfy"}}).Validate(); err == nil || !strings.Contains(err.Error(), "simplify") {
		t.Errorf("a misspelt pass gives %v", err)
	}
}

func TestPassesStopWithTheirContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, p := range passes[1:] {
		if err := try(func() { p.run(ctx, negation(), Options{}) }); !errors.Is(err, context.Canceled) {
			t.Errorf("%s gives %v", p.name, err)
		}
	}
}
