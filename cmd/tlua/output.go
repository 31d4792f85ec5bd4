package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/tlua/tlua/internal/source"
	"github.com/tlua/tlua/runtime/report"
	"github.com/tlua/tlua/stdlib"
)

// output is how a command that predicts gives its answer.
type output struct {
	report string
	json   bool
}

func (o *output) defineFlags(command *cobra.Command) {
	command.Flags().StringVar(&o.report, "report", "", "also write the report to `FILE`: .html, .json or .trace.json")
	command.Flags().BoolVar(&o.json, "json", false, "print JSON")
}

// checkReportPath refuses before the run a --report that could only fail after it.
func checkReportPath(path string) error {
	if path == "" {
		return nil
	}
	if err := report.CheckPath(path); err != nil {
		return usageErrorf("--report: %w", err)
	}
	folder := filepath.Dir(path)
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return usageErrorf("--report: there is no folder %q", folder)
	}
	return nil
}

// print shows the text or the data, and saves the report if that is asked for.
func (o *output) print(text, data any, r *report.Report) error {
	if err := o.show(text, data); err != nil || o.report == "" {
		return err
	}
	return r.Save(o.report, stdlib.Source, source.Anywhere)
}

func (o *output) show(text, data any) error {
	if o.json {
		return printJSON(os.Stdout, data)
	}
	_, err := fmt.Println(text)
	return err
}

func printJSON(out io.Writer, data any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(data)
}
