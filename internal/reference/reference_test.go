package reference

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tlua/tlua/internal/graph"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/luavm/syntax"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	for path, want := range Files() {
		if got, err := os.ReadFile(filepath.Join("../..", path)); string(got) != want {
			t.Errorf("%s is stale (%v); run go generate ./...", path, err)
		}
	}
}

func TestAnnotationsAreLua(t *testing.T) {
	if _, err := syntax.Parse(Annotations()); err != nil {
		t.Error(err)
	}
}

func TestOpsHaveTheirAnnotatedTypes(t *testing.T) {
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		for argument, value := range sampled(def) {
			types := typeOf(def, argument)
			if _, ok := value.(string); ok && !strings.Contains(types, "string") && types != "DType" {
				t.Errorf("%s takes the string %q for %s, which is annotated as %s", name, value, argument, types)
			}
		}
		for _, sample := range def.Samples {
			b := graph.NewBuilder()
			param := func(s op.Sample) *graph.Value {
				return b.Param(s.Tensor(rand.New(rand.NewPCG(1, 1)), tensor.F32).Type(), nil, "")
			}
			got := len(def.Call(b, op.Fill(sample, param)...))
			if want := len(fromOp(def).tagged("return")); got != want && !def.List {
				t.Errorf("%s has %d results, and %d in its Results", name, got, want)
			}
		}
	}
}

func TestParseFindsWhatAModulePublishes(t *testing.T) {
	const source = `local m = {}
---Private.
local function helper(x) end
---Public.
---@param b? number
function m.inner.f(a, b) end
---@class Thing
local things = {}
---A method.
function things.grow(_, by) end
---Another.
function things:shrink(...) end
---A value.
m.limit = 3
return m
`
	got := list.Map(parse(source, returned(source), "tl.m"), entry.signature)
	want := []string{"tl.m.inner.f(a, b?)", "Thing", "Thing:grow(by)", "Thing:shrink(...)", "tl.m.limit"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
