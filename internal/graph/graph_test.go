package graph_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

var vector = tensor.Type{DType: tensor.F32, Shape: tensor.Shape{3}}

func twoSteps() *graph.Graph {
	b := graph.NewBuilder()
	b.Origin = graph.Origin{File: "f.lua", Line: 7}
	x := b.Param(vector, nil, "")
	return b.Build(b.Apply(op.Reduce{Axes: []int{0}}, b.Apply(op.Pointwise("exp"), x)...)...)
}

func TestString(t *testing.T) {
	want := `function(%0: f32[3])
  %1: f32[3] = exp(%0)  -- f.lua:7
  %2: f32[] = reduce_sum{axes=[0]}(%1)  -- f.lua:7
  return %2
end`
	if got := twoSteps().String(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestCheck(t *testing.T) {
	if err := twoSteps().Check(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(g *graph.Graph){
		"not defined before it":   func(g *graph.Graph) { g.Nodes = []*graph.Node{g.Nodes[1], g.Nodes[0]} },
		"defined twice":           func(g *graph.Graph) { g.Nodes = append(g.Nodes, g.Nodes[0]) },
		"result 0 is not defined": func(g *graph.Graph) { g.Nodes = g.Nodes[:1] },
		"but the op gives":        func(g *graph.Graph) { g.Results[0].DType = tensor.I32 },
	} {
		g := twoSteps()
		spoil(g)
		if err := g.Check(t.Context(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestRegionsCaptureThroughEachOther(t *testing.T) {
	b := graph.NewBuilder()
	x := b.Param(vector, nil, "")
	var inner graph.Region
	var leaked *graph.Value
	outer := b.Region(nil, func([]*graph.Value) []*graph.Value {
		inner = b.Region(nil, func([]*graph.Value) []*graph.Value {
			leaked = b.Apply(op.Pointwise("add"), x, x)[0]
			return []*graph.Value{leaked}
		})
		return nil
	})
	if !slices.Equal(outer.Captured, []*graph.Value{x}) || !slices.Equal(inner.Captured, outer.Params[:1]) {
		t.Errorf("the regions captured %v and %v", outer.Captured, inner.Captured)
	}
	err := func() (err error) {
		defer graph.Catch(&err)
		b.Use(leaked)
		return nil
	}()
	if err == nil || !strings.Contains(err.Error(), "after its trace") {
		t.Errorf("using a value of a closed region gives %v", err)
	}
}
