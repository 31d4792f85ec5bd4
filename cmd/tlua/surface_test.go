package main

//go:generate go test -run TestTheSurfaceOnlyGrows -record

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/surface"
)

var record = flag.Bool("record", false, "add what is new to api.txt")

const (
	surfaceFile   = "../../api.txt"
	surfaceHeader = "# What the manual shows. A test fails if a line stops being true.\n" +
		"# go generate ./... adds the new lines, except those of Go: add one when the manual starts to show it.\n"
)

func TestTheSurfaceOnlyGrows(t *testing.T) {
	stored, err := os.ReadFile(surfaceFile)
	if err != nil {
		t.Fatal(err)
	}
	var promised []string
	for line := range strings.Lines(string(stored)) {
		if !strings.HasPrefix(line, "#") {
			promised = append(promised, strings.TrimSpace(line))
		}
	}
	exports, err := surface.Go(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	documented := documentedSurface(t)
	if lost := list.Without(promised, slices.Concat(exports, documented)); len(lost) > 0 {
		t.Fatalf("these were promised, and must come back:\n%s", strings.Join(lost, "\n"))
	}
	added := list.Without(documented, promised)
	if *record {
		all := slices.Sorted(slices.Values(append(promised, added...)))
		if err := os.WriteFile(surfaceFile, []byte(surfaceHeader+strings.Join(all, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if len(added) > 0 {
		t.Errorf("to promise these for good, run go generate ./...:\n%s", strings.Join(added, "\n"))
	}
}

// documentedSurface lists all that the manual and the help show by construction: Lua's names, the ops that a
// device meets, the commands and their flags, the backends and the chips.
func documentedSurface(t *testing.T) []string {
	ops, err := surface.Ops()
	if err != nil {
		t.Fatal(err)
	}
	lines := slices.Concat(ops, surface.Lua(), commandSurface(rootCommand()))
	catalog := devices.NewCatalog(nil)
	for _, name := range catalog.Names() {
		lines = append(lines, "backend "+name)
	}
	for name := range catalog.Chips() {
		lines = append(lines, "chip "+name)
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

func commandSurface(command *cobra.Command) []string {
	name := "command " + command.CommandPath()
	lines := []string{name}
	command.InitDefaultVersionFlag()
	command.Flags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, name+" --"+f.Name+" "+f.Value.Type())
		if f.Shorthand != "" {
			lines = append(lines, name+" -"+f.Shorthand)
		}
	})
	for _, sub := range command.Commands() {
		lines = append(lines, commandSurface(sub)...)
	}
	return lines
}
