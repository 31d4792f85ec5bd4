// Package xla holds the launcher, which is Python, and the tests of what tlua exports.
package xla

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/runtime/tensor"
)

// needJAX returns the path of a Python that has JAX, or skips the test if none is named.
func needJAX(t *testing.T) string {
	t.Helper()
	path, named := os.LookupEnv("TLUA_JAX_PYTHON")
	if !named {
		t.Skip("it needs JAX: export TLUA_JAX_PYTHON=$(scripts/xla/install)")
	}
	return path
}

// python returns the command for a script of this folder.
func python(t *testing.T, script string, args ...string) *exec.Cmd {
	for _, source := range must(filepath.Glob("*.py")) { // Go's test cache then sees a change to them.
		must(os.Stat(source))
	}
	return exec.CommandContext(t.Context(), needJAX(t), append([]string{"-B", must(filepath.Abs(script))}, args...)...)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cases is a runtime that has the cases of testdata.
type cases struct {
	*tlua.Runtime
	names []any
}

func loadCases(t *testing.T) cases {
	var ops []any
	for _, name := range op.Names() {
		def := must(op.Lookup(name))
		if len(def.Samples) > 0 { // programs.lua has the others.
			r := rand.New(rand.NewPCG(7, 0))
			draw := func(s op.Sample) *tensor.Tensor { return s.Tensor(r, tensor.F32) }
			samples := list.Map(def.Samples, func(args []any) any { return op.Fill(args, draw) })
			ops = append(ops, map[string]any{"name": name, "signature": def.Signature, "samples": samples})
		}
	}
	rt := must(tlua.New())
	t.Cleanup(func() { _ = rt.Close() })
	names, err := rt.Run(t.Context(), "load", `
		harness = dofile "testdata/harness.lua"
		assert(loadfile "testdata/ops.lua")(harness, ...)
		assert(loadfile "testdata/programs.lua")(harness)
		assert(loadfile "testdata/failures.lua")(harness)
		return harness.names()`, ops)
	if err != nil {
		t.Fatal(err)
	}
	return cases{rt, names[0].([]any)}
}

// each runs a test for each case, whose number it is given.
func (c cases) each(t *testing.T, test func(t *testing.T, number int)) {
	for i, name := range c.names {
		t.Run(name.(string), func(t *testing.T) { test(t, i+1) })
	}
}

func (c cases) call(t *testing.T, function string, args ...any) {
	if _, err := c.Run(t.Context(), function, "harness."+function+"(...)", args...); err != nil {
		t.Fatal(err)
	}
}

func TestXLAAgreesWithTlua(t *testing.T) {
	needJAX(t)
	t.Parallel()
	folder := t.ArtifactDir()
	xla, c := python(t, "run_cases.py", folder), loadCases(t)
	prefix := func(number int) string { return filepath.Join(folder, fmt.Sprint(number)) }
	c.each(t, func(t *testing.T, number int) { c.call(t, "write", number, prefix(number)) })
	if output, err := xla.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	c.each(t, func(t *testing.T, number int) {
		failure, _ := os.ReadFile(prefix(number) + ".error") // Most cases leave none.
		c.call(t, "check", number, prefix(number), string(failure))
	})
}

func TestExportsReadBack(t *testing.T) {
	t.Parallel()
	c := loadCases(t)
	c.each(t, func(t *testing.T, number int) { c.call(t, "read_back", number) })
}
