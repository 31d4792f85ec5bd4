package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/tlua/tlua/devices"
	"github.com/tlua/tlua/internal/list"
	"github.com/tlua/tlua/internal/testrun"
)

type testFlags struct {
	backends, tags []string
	run, junit     string
	list, json     bool
}

func testCommand() *cobra.Command {
	var f testFlags
	command := &cobra.Command{
		Use:   "test [PATH...]",
		Short: "Run each *_test.lua on every backend",
		RunE: func(command *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				paths = []string{"."}
			}
			return f.test(command.Context(), command.OutOrStdout(), paths)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&f.backends, "backend", nil, "keep only the targets on these backends")
	flags.StringSliceVar(&f.tags, "tags", nil, "keep the targets with any of these tags, and drop those with a -tag")
	flags.StringVar(&f.run, "run", "", "run only where `REGEXP` matches TARGET, CASE or TARGET/CASE")
	flags.BoolVar(&f.list, "list", false, "list the targets, and run nothing")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	flags.StringVar(&f.junit, "junit", "", "also write JUnit XML to `FILE`")
	return command
}

func (f testFlags) test(ctx context.Context, out io.Writer, paths []string) error {
	match, err := regexp.Compile(f.run)
	if err != nil {
		return usageErrorf("--run: %w", err)
	}
	for _, name := range f.backends {
		if _, err := devices.NewCatalog(nil).Open(name); err != nil {
			return usageError{err}
		}
	}
	targets, err := testrun.Find(ctx, paths)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return usageError{err}
	case len(targets) == 0:
		return usageErrorf("there is no *_test.lua in %s", strings.Join(paths, " or "))
	}
	targets = testrun.Select(targets, f.backends, f.tags)
	if f.list {
		return f.listTargets(out, targets, match)
	}
	return f.runTargets(ctx, out, targets, match)
}

func (f testFlags) listTargets(out io.Writer, targets []testrun.Target, match *regexp.Regexp) error {
	for _, t := range targets {
		if t.Err != nil {
			return t.Err
		}
	}
	targets = list.Filter(targets, func(t testrun.Target) bool { return match.MatchString(t.Name) })
	if f.json {
		return printJSONList(out, targets)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, t := range targets {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", t.Name, t.File, strings.Join(t.Tags, ",")) // Flush reports an error.
	}
	return table.Flush()
}

func (f testFlags) runTargets(
	ctx context.Context, out io.Writer, targets []testrun.Target, match *regexp.Regexp,
) error {
	var junit *os.File
	var err error
	if f.junit != "" { // A bad path shows before the run, not after it.
		junit, err = os.Create(f.junit)
		if err != nil {
			return usageError{err}
		}
	}
	wantsManual := slices.Contains(f.tags, "manual") || slices.Contains(f.tags, "disabled")
	options := testrun.Options{Match: match, Manual: wantsManual}
	if !f.json {
		options.Done = func(r testrun.Result) { _, _ = fmt.Fprintln(out, r) } // The last line reports an error.
	}
	results := testrun.Run(ctx, targets, options)
	tally := testrun.Count(results...)
	if f.json {
		err = printJSONList(out, results)
	} else {
		_, err = fmt.Fprintln(out, tally)
	}
	if junit != nil {
		err = errors.Join(err, testrun.WriteJUnit(junit, results), junit.Close())
	}
	switch {
	case err != nil || ctx.Err() != nil:
		return errors.Join(ctx.Err(), err)
	case len(results) == 0:
		return usageErrorf("--backend, --tags and --run leave nothing to run; " +
			"they choose among the targets that --list shows")
	case tally[testrun.Failed] > 0:
		return fmt.Errorf("%d of the cases failed", tally[testrun.Failed])
	}
	return nil
}

// printJSONList prints [] for no items, and not null.
func printJSONList[T any](out io.Writer, items []T) error {
	return printJSON(out, append([]T{}, items...))
}
