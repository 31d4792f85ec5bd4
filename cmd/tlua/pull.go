package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/tlua/tlua/cmd/tlua/internal/pull"
	"github.com/tlua/tlua/internal/hubcache"
	"github.com/tlua/tlua/internal/units"
)

func pullCommand() *cobra.Command {
	var noWeights bool
	command := &cobra.Command{
		Use:   "pull [flags] ORG/NAME[@REVISION]...",
		Short: "Download models into Hugging Face's cache, and print their folders",
		Example: `  tlua pull HuggingFaceTB/SmolLM2-135M-Instruct
  tlua pull --no-weights openai-community/gpt2`,
		RunE: func(command *cobra.Command, names []string) error {
			models, err := parseModels(names)
			if err != nil {
				return err
			}
			hub, err := pull.FromEnvironment()
			if err != nil {
				return err
			}
			progress := downloadProgress{out: os.Stderr, redraws: term.IsTerminal(int(os.Stderr.Fd()))}
			hub.Progress = progress.show
			for _, model := range models {
				snapshot, err := hub.Pull(command.Context(), model, !noWeights)
				progress.endLine()
				if err != nil {
					return fmt.Errorf("cannot pull %s: %w", model, err)
				}
				if _, err := fmt.Fprintln(command.OutOrStdout(), snapshot); err != nil {
					return err
				}
			}
			return nil
		},
	}
	command.Flags().BoolVar(&noWeights, "no-weights", false, "download only the tokenizer and the configuration")
	return command
}

func parseModels(names []string) (models []hubcache.Model, _ error) {
	if len(names) == 0 {
		return nil, usageErrorf("pull needs a model's name, such as HuggingFaceTB/SmolLM2-135M-Instruct")
	}
	for _, name := range names {
		model, err := hubcache.Parse(name)
		if err != nil {
			return nil, usageError{err}
		}
		models = append(models, model)
	}
	return models, nil
}

// downloadProgress keeps a line for each file up to date on a terminal. Elsewhere it adds a line now and then.
type downloadProgress struct {
	out     io.Writer
	redraws bool
	shown   time.Time
	midLine bool
}

func (p *downloadProgress) show(file string, done, size int64) {
	interval := 10 * time.Second
	if p.redraws {
		interval = 100 * time.Millisecond
	}
	if p.shown.IsZero() {
		p.shown = time.Now()
	}
	if done < size && time.Since(p.shown) < interval {
		return
	}
	line := fmt.Sprintf("%4d%% of %9s  %s", 100*(done+1)/(size+1), units.Bytes(float64(size)), file)
	if p.redraws {
		line = "\r" + line
	}
	_, _ = fmt.Fprint(p.out, line) // Progress is not worth failing for.
	p.shown, p.midLine = time.Now(), true
	if done == size || !p.redraws {
		p.endLine()
	}
}

func (p *downloadProgress) endLine() {
	if p.midLine {
		_, _ = fmt.Fprintln(p.out)
		p.midLine = false
	}
}
