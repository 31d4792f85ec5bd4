package tests

import (
	"context"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tlua/tlua"
	"github.com/tlua/tlua/bindings/plot"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/op"
	"github.com/tlua/tlua/internal/reference"
	"github.com/tlua/tlua/runtime/tensor"
)

// obscure matches what Go or Lua says of a value that nothing checked.
var obscure = regexp.MustCompile(`internal error|runtime error|panic|attempt to|bad argument|` +
	`'for' |table index is|stack overflow|%!|\[tl]/|table: 0x|\*\w+\.\w`)

// endless is how long a call may take before it counts as one that never ends.
const endless = 2 * time.Minute

// sampleValue makes a sample argument of an op one that Lua can take.
func sampleValue(arg any) any {
	switch arg := arg.(type) {
	case op.Sample:
		return arg.Tensor(rand.New(rand.NewPCG(1, 1)), tensor.F32)
	case []any:
		return list.Map(arg, sampleValue)
	case map[string]any:
		fields := map[string]any{}
		for key, field := range arg {
			fields[key] = sampleValue(field)
		}
		return fields
	}
	return arg
}

// openMisuse returns a runtime that has run testdata/misuse.lua, and the names that it has valid calls of.
func openMisuse(t *testing.T) (*tlua.Runtime, []string) {
	rt := open(t, tlua.WithMemoryLimit(64<<20), tlua.WithStdout(nil), tlua.WithStderr(nil), tlua.WithThreads(1),
		tlua.WithPlotter(plot.New()))
	source, err := os.ReadFile("testdata/misuse.lua")
	must(t, err)
	ops := map[string]any{}
	for _, name := range op.Names() {
		def, _ := op.Lookup(name)
		positional, keys, _ := strings.Cut(strings.TrimSuffix(def.Signature, "}"), "{")
		ops[name] = map[string]any{
			"samples":    list.Map(def.Samples, func(args []any) any { return sampleValue(args) }),
			"keys":       strings.ReplaceAll(keys, ",", " "),
			"positional": len(strings.Fields(positional)),
		}
	}
	names, err := rt.Run(t.Context(), "misuse.lua", string(source), ops, t.TempDir())
	must(t, err)
	return rt, slices.Sorted(maps.Keys(names[0].(map[string]any)))
}

// TestMisuseGetsAClearError spoils each argument and option of a valid call in turn. The call may still be valid. If it
// is not, the error must be one that was written for a person, and blame the script's line.
func TestMisuseGetsAClearError(t *testing.T) {
	rt, names := openMisuse(t)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			counts, err := rt.Call(t.Context(), "count_misuses", name)
			must(t, err)
			for i := range int(counts[0].(float64)) {
				ctx, cancel := context.WithTimeout(t.Context(), endless)
				results, err := rt.Call(ctx, "misuse", i+1)
				cancel()
				must(t, err)
				message, failed := results[1].(string)
				isClear := strings.HasPrefix(message, "misuse.lua:") && !obscure.MatchString(message)
				if failed && !isClear {
					t.Errorf("with %s: %.300s", results[0], message)
				}
			}
		})
	}
}

func TestEveryFunctionIsMisused(t *testing.T) {
	_, names := openMisuse(t)
	names = append(names, "Checks:skip", "tl.test.suite") // One always raises, and the other may be called only once.
	for _, name := range reference.Names() {
		_, err := op.Lookup(strings.TrimPrefix(name, "Tensor:"))
		isOp := err == nil // Those are misused through the samples of the op table.
		takesArguments := regexp.MustCompile(`^\S+\([^)]`).MatchString(reference.Describe(name))
		if takesArguments && !isOp && !slices.Contains(names, name) {
			t.Errorf("testdata/misuse.lua has no valid call of %s", name)
		}
	}
}
