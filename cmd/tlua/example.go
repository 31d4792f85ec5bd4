package main

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/tlua/tlua/internal/spell"
	"github.com/tlua/tlua/scripts"
)

func exampleCommand() *cobra.Command {
	var v invocation
	var printSource bool
	command := &cobra.Command{
		Use:   "example [flags] [NAME [ARG...]]",
		Short: "List the built-in example scripts, or run one",
		Example: `  tlua example train_gpt --steps 50
  tlua example --source train_gpt > mine.lua`,
		RunE: func(command *cobra.Command, args []string) error {
			sources, err := exampleSources()
			switch {
			case err != nil:
				return err
			case len(args) == 0 && command.Flags().NFlag() > 0:
				return usageErrorf("example needs a NAME after its flags; tlua example lists them")
			case len(args) == 0:
				return listExamples(command.OutOrStdout(), sources)
			}
			name := strings.TrimSuffix(args[0], ".lua")
			source, ok := sources[name]
			if !ok {
				return usageError{spell.Unknown("example", name, slices.Collect(maps.Keys(sources)))}
			}
			if printSource {
				_, err := io.WriteString(command.OutOrStdout(), source)
				return err
			}
			v.args = append([]string{"example " + name}, args[1:]...)
			return v.runScript(command.Context(), scriptFile{name: name + ".lua", source: source})
		},
	}
	v.defineScriptFlags(command)
	command.Flags().BoolVar(&printSource, "source", false, "print the example, and do not run it")
	return command
}

// exampleSources leaves out the suites, which only tlua test can run.
func exampleSources() (map[string]string, error) {
	files, _ := fs.Glob(scripts.Examples, "*.lua") // The pattern is valid.
	sources := map[string]string{}
	for _, file := range files {
		if strings.HasSuffix(file, "_test.lua") {
			continue
		}
		text, err := scripts.Examples.ReadFile(file)
		if err != nil {
			return nil, err
		}
		sources[strings.TrimSuffix(file, ".lua")] = string(text)
	}
	return sources, nil
}

func listExamples(out io.Writer, sources map[string]string) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		_, _ = fmt.Fprintf(table, "%s\t%s\n", name, purpose(sources[name])) // Flush reports an error.
	}
	return table.Flush()
}

// purpose is an example's first line, a comment of one sentence.
func purpose(source string) string {
	line, _, _ := strings.Cut(source, "\n")
	return strings.Trim(line, "-. \r")
}
