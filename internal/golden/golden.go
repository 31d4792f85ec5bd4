// Package golden tests a part of the compiler on tiny Lua programs, by what they print.
//
// A case is two files of a txtar archive in testdata: NAME.lua, and NAME.out with its output. Besides tl, the program
// has dump(passes, f, ...), which compiles f for arguments like the given ones and prints it after each of the passes,
// as in dump("trace simplify", f, tl.abstract({ 2 }, "f32")). An error is printed too, and ends the case.
//
// After a change, go test -update writes the outputs anew. Read the difference before you commit it.
package golden

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/internal/luavm"
	"github.com/tlua/tlua/runtime/client"
)

var update = flag.Bool("update", false, "write the outputs of golden tests anew")

const prelude = `
local choose_passes = ...
function dump(passes, f, ...)
  local computation = tl.trace(f, ...)
  choose_passes(passes)
  tl.client():compile(computation)
  choose_passes("")
end`

// Run runs the cases of each testdata/*.txtar in the package's folder.
func Run(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no testdata/*.txtar (%v)", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar"), func(t *testing.T) { runArchive(t, path) })
	}
}

func runArchive(t *testing.T, path string) {
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	wanted := map[string]string{}
	for _, file := range archive.Files {
		wanted[file.Name] = string(file.Data)
	}
	updated := &txtar.Archive{Comment: archive.Comment}
	for _, program := range archive.Files {
		name, isProgram := strings.CutSuffix(program.Name, ".lua")
		if !isProgram {
			continue
		}
		got := output(t, program)
		updated.Files = append(updated.Files, program, txtar.File{Name: name + ".out", Data: []byte(got)})
		if got == "" {
			t.Errorf("%s prints nothing", program.Name)
		}
		if difference := cmp.Diff(wanted[name+".out"], got); difference != "" && !*update {
			t.Errorf("%s (-want +got):\n%s", program.Name, difference)
		}
	}
	if *update {
		if err := os.WriteFile(path, txtar.Format(updated), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// output runs a program in a Lua state of its own.
func output(t *testing.T, program txtar.File) string {
	var printed bytes.Buffer
	dumps := &passFilter{output: &printed}
	vm := luavm.New(luavm.Options{Stdout: &printed, Stderr: &printed})
	defer vm.Close()
	debug := client.Debug{Check: true, Dump: []string{"all"}, Output: dumps}
	module, err := bindings.Open(vm.State(), bindings.Options{Stderr: &printed, Debug: debug})
	if err != nil {
		t.Fatal(err)
	}
	defer module.Close() //nolint:errcheck // It cannot fail.

	run := func(ctx context.Context, name, source string, args ...any) error {
		chunk, err := bindings.Load(vm.State(), name, source)
		if err == nil {
			_, err = module.Run(ctx, chunk, args...)
		}
		return err
	}
	choosePasses := func(names string) { dumps.passes = strings.Fields(names) }
	if err := run(t.Context(), "prelude", prelude, choosePasses); err != nil {
		t.Fatal(err)
	}
	if err := run(t.Context(), program.Name, string(program.Data)); err != nil {
		fmt.Fprintln(&printed, "error:", err)
	}
	return printed.String()
}

// passFilter is written one dump at a time, and keeps those of some passes.
type passFilter struct {
	passes []string
	output *bytes.Buffer
}

// scriptLine is left out of a dump, since the program stands just above it.
var scriptLine = regexp.MustCompile(`(?m)  -- \S+:\d+$`)

func (f *passFilter) Write(dump []byte) (int, error) {
	heading, _, _ := strings.Cut(string(dump), "\n")
	if slices.Contains(f.passes, strings.TrimPrefix(heading, "-- after ")) {
		f.output.Write(scriptLine.ReplaceAll(dump, nil))
	}
	return len(dump), nil
}
