package tlua_test

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/runtime/client"
	"github.com/tlua/tlua/runtime/mesh"
	"github.com/tlua/tlua/runtime/tensor"
)

func TestValuesCrossBothWays(t *testing.T) {
	type label string
	rt := open(t)
	got := run(t, rt, "return ...", nil, true, int8(-3), uint(4), float32(0.5), label("a"), []byte("b"),
		[]int{1, 2}, [1]string{"c"}, map[label][]bool{"k": {false}},
		[]any{1, nil, 3, nil}, map[string]int{}, (*tensor.Tensor)(nil))
	want := []any{nil, true, -3.0, 4.0, 0.5, "a", "b", []any{1.0, 2.0}, []any{"c"},
		map[string]any{"k": []any{false}}, []any{1.0, nil, 3.0, nil}, []any{}, nil}
	if difference := cmp.Diff(want, got); difference != "" {
		t.Error(difference)
	}
}

func TestValuesThatCannotCross(t *testing.T) {
	rt, cycle := open(t), map[string]any{}
	cycle["self"] = cycle
	for want, value := range map[string]any{
		"x: a Go chan int has no form": make(chan int),
		"a Go struct {} has no form":   []any{struct{}{}},
		"must be strings":              map[int]int{},
		"contains itself":              cycle,
		"must come from":               &tensor.Tensor{},
		"cannot pass a chan int":       func(chan int) {},
		"cannot be used in another":    run(t, open(t), "return print")[0],
	} {
		wantError(t, rt.Set("x", value), want)
	}
	wantError(t, failure(t, rt, "return { 1, x = 2 }"), "either a list or have only string keys")
	wantError(t, failure(t, rt, "return tl.abstract({ 2 }, 'f32')"), "has no values")
}

func TestHandlesComeBack(t *testing.T) {
	rt := open(t)
	results := run(t, rt, "return function() return 7 end, tl.builder('b'), tl.mesh('x=2')")
	if m, ok := results[2].(*mesh.Mesh); !ok || m.Size() != 2 {
		t.Errorf("a mesh came back as %v", results[2])
	}
	got := run(t, rt, "local f, b, m = ... return f(), tostring(b), m:size()", results...)
	if difference := cmp.Diff([]any{7.0, "builder b", 2.0}, got); difference != "" {
		t.Error(difference)
	}
}

func TestGoFunctions(t *testing.T) {
	type key struct{}
	rt := open(t)
	must(t, rt.Set("go", map[string]any{
		"join":  func(separator string, parts ...string) string { return strings.Join(parts, separator) },
		"value": func(ctx context.Context) (any, error) { return ctx.Value(key{}), nil },
		"pick":  func(m map[string][]uint8, i int8) (uint8, bool) { return m["k"][i], true },
		"sum":   func(x *tensor.Tensor, more []float64) float64 { return x.Floats()[0] + more[0] },
		"count": func(m map[string]any, v any) int { return len(m) },
	}))
	wantRun(t, rt, `return go.join("-", "a", "b"), go.join "", go.sum(tl.tensor { 1 }, { 2 }),
		go.count {}, go.pick({ k = "ab" }, 1)`,
		"a-b", "", 3.0, 0.0, 98.0, true)
	results, err := rt.Run(context.WithValue(t.Context(), key{}, "carried"), "test.lua", "return go.value()")
	must(t, err)
	if results[0] != "carried" {
		t.Errorf("the function's context gave %v", results)
	}
	for source, want := range map[string]string{
		"go.join()":                         "test.lua:1: join: argument #1 must be a string, got nil",
		"go.join('', 'a', 2)":               "argument #3 must be a string, got 2",
		"go.value(1)":                       "got 1 arguments, but the function takes 0",
		"go.pick({}, 128)":                  "argument #2 must be a whole number that fits a Go int8, got 128",
		"go.pick({ k = { 0.5 } }, 0)":       `each entry of "k" of argument #1 must be a whole number`,
		"go.pick({}, 0)":                    "pick: panic: runtime error: index out of range",
		"go.sum(tl.mesh 'x=1')":             "must be a tensor, got a mesh",
		"tl.jit(go.sum)(tl.ones { 1 }, {})": "has no values yet",
	} {
		wantError(t, failure(t, rt, source), want)
	}
}

func TestSharedSlicesAreNeitherCopiedNorOverwritten(t *testing.T) {
	const size = 1 << 16 // Smaller buffers are never recycled.
	rt, ones := open(t), slices.Repeat([]float32{1}, size)
	if same := floats(run(t, rt, "return (...)", vector(ones...))[0]); &same[0] != &ones[0] {
		t.Error("the tensor was copied")
	}
	var seen []float32
	must(t, rt.Set("see", func(x *tensor.Tensor) { seen = floats(x) }))
	must(t, rt.Set("given", vector(ones...)))
	results := run(t, rt, `made, base, shown = given + 1, given + 2, given + 3
		see(shown)
		return made, base:reshape { 2, -1 }`)
	run(t, rt, `local step = tl.jit(function(x) return x * 5 + 1 end, { donate = { 0 } })
		for _, x in ipairs { given:reshape { -1, 1 }, given, made, base, shown } do
			for _ = 1, 4 do x = step(x) end
		end`)
	for i, values := range [][]float32{ones, floats(results[0]), floats(results[1]), seen} {
		if want := float32(i + 1); slices.Min(values) != want || slices.Max(values) != want {
			t.Errorf("slice %d was overwritten", i)
		}
	}
}

func TestAHostsMeshLaysOutAScriptsTensor(t *testing.T) {
	m, err := mesh.New([]int{2, 3}, []string{"x", "y"}, []int{5, 4, 3, 2, 1, 0})
	must(t, err)
	attr, err := m.Spec("y*x,-")
	must(t, err)
	rt := open(t)
	must(t, rt.Set("layout", func(a *client.Array) *mesh.Attr { return a.Attr() }))
	got := run(t, rt, `local x = tl.ones({ 6, 6 }):shard(...) return layout(x:sum(0))`, attr)[0].(*mesh.Attr)
	got.Mesh().IDs()[0] = 9 // It is a copy.
	text := fmt.Sprint(got.Dims(), got.Partial(), got.Mesh().Equal(m), m.Shape(), m.Names(), m.IDs())
	if want := "[[]] [0 1] true [2 3] [x y] [5 4 3 2 1 0]"; text != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

func TestLargeIntegersAndNullsCrossWhole(t *testing.T) {
	rt, err := tlua.New()
	if err != nil {
		t.Fatal(err)
	}
	defer rt.Close() //nolint:errcheck // Nothing is left to report.
	next := func(id int64) int64 { return id + 2 }
	const source = `local next, id, hash = ...
		return next(id), tl.tensor(hash, "u64"):item(), tl.json.decode "[1, null]"`
	got, err := rt.Run(t.Context(), "ids", source, next, int64(1<<53+1), uint64(1<<64-1))
	want := []any{int64(1<<53 + 3), uint64(1<<64 - 1), []any{1.0, nil}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}
