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
	surfaceHeader = "# What programs may rely on. go generate ./... adds lines, and a test fails if one stops being true.\n"
)

func TestTheSurfaceOnlyGrows(t *testing.T) {
	stored, err := os.ReadFile(surfaceFile)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(stored), func(r rune) bool { return r == '\n' || r == '\r' })[1:]
	present := presentSurface(t)
	if lost := list.Without(promised, present); len(lost) > 0 {
		t.Fatalf("these were promised, and must come back:\n%s", strings.Join(lost, "\n"))
	}
	if *record {
		err = os.WriteFile(surfaceFile, []byte(surfaceHeader+strings.Join(present, "\n")+"\n"), 0o666)
	} else if added := list.Without(present, promised); len(added) > 0 {
		t.Errorf("to promise these for good, run go generate ./...:\n%s", strings.Join(added, "\n"))
	}
	if err != nil {
		t.Fatal(err)
	}
}

func presentSurface(t *testing.T) []string {
	exports, err := surface.Go(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	ops, err := surface.Ops()
	if err != nil {
		t.Fatal(err)
	}
	lines := slices.Concat(exports, ops, surface.Lua(), commandSurface(rootCommand()))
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
