package scripts

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/tlua/tlua" // So that a change to the runtime ends the life of a cached result.
)

// Each example checks its own results, so running it is its test.
func TestExamples(t *testing.T) {
	tlua := filepath.Join(t.TempDir(), "tlua.exe") // Windows needs the extension, and others ignore it.
	build := exec.CommandContext(t.Context(), "go", "build", "-o", tlua, "../cmd/tlua")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	names, err := filepath.Glob("*.lua")
	if err != nil || len(names) == 0 {
		t.Fatalf("found %d scripts: %v", len(names), err)
	}
	for _, name := range append(names, "fit/runs_test.lua") {
		if name == "train_gpt.lua" { // The command's own tests run it, for a few steps.
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path, err := filepath.Abs(name)
			if err != nil {
				t.Fatal(err)
			}
			command := exec.CommandContext(t.Context(), tlua, "example", name)
			if strings.HasSuffix(name, "_test.lua") {
				command.Args = []string{tlua, "test", path}
			}
			command.Dir = t.TempDir()
			if output, err := command.CombinedOutput(); err != nil || len(output) == 0 {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}
