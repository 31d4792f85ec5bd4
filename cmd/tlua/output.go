package main

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/tlua/tlua/internal/source"
	"github.com/tlua/tlua/runtime/report"
)

// output is how a command that predicts gives its answer.
type output struct {
	report string
	json   bool
}

func (o *output) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&o.report, "report", "", "also write the report to `FILE`: .html, .json or .trace.json")
	command.Flags().BoolVar(&o.json, "json", false, "print JSON")
}

func (o *output) check() error {
	if err := (&invocation{report: o.report}).checkReport(); err != nil {
		return usageError{err}
	}
	return nil
}

// print shows the text or the data, and saves the report if that is asked for.
func (o *output) print(text, data any, r *report.Report) (err error) {
	if o.json {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(data)
	} else {
		_, err = fmt.Println(text)
	}
	if err != nil || o.report == "" {
		return err
	}
	return r.Save(o.report, source.Anywhere)
}
