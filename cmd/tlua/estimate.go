package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tlua/tlua/bindings"
	"github.com/tlua/tlua/cmd/tlua/internal/session"
	"github.com/tlua/tlua/runtime/report"
)

func estimateCommand() *cobra.Command {
	return settingsCommand(&cobra.Command{
		Use:   "estimate [flags]",
		Short: "Predict a step of training a model on a cluster",
		Example: `  tlua estimate --model llama3-8b --backend h100_64 --seq 8192 --global-batch 64 --fsdp 64
  tlua estimate --model config.json --backend h100_512 --seq 8192 --global-batch 512 --tp 8 --pp 4 --dp 16 --report r.html`,
	}, "return tl.estimate(...)", func(o *output, results []any) error {
		return o.print(results[0], results[0], results[0].(*report.Report))
	})
}

func searchCommand() *cobra.Command {
	command := settingsCommand(&cobra.Command{
		Use:   "search [flags]",
		Short: "Find the fastest layouts for training a model on a cluster",
		Long:  "Find the fastest layouts for training a model on a cluster. A degree or a choice that is given is kept, and the rest are searched.",
		Example: `  tlua search --model llama3-70b --backend h100_256 --seq 8192 --global-batch 256
  tlua search --model mixtral-8x7b --backend h100_64 --seq 4096 --global-batch 256 --tp 1 --report best.html`,
	}, "local results = tl.search(...) return tostring(results), unpack(results)", func(o *output, results []any) error {
		if len(results) == 1 {
			return fmt.Errorf("%s", results[0])
		}
		return o.print(results[0], results[1:], results[1].(map[string]any)["report"].(*report.Report))
	})
	// pflag shows no default that is its type's zero.
	zeros := map[string]string{"int": "0", "bool": "false", "string": ""}
	for name := range strings.FieldsSeq("micro-batch dp fsdp tp pp cp ep interleave sequence-parallel recompute") {
		flag := command.Flags().Lookup(name)
		flag.DefValue, flag.Usage = zeros[flag.Value.Type()], flag.Usage+" (searched unless given)"
	}
	command.Flags().Int("count", 10, "show the best `N`")
	command.Flags().Bool("quiet", false, "show no progress")
	return command
}

// settingsCommand completes a command whose flags are the keys of tl.estimate. It hands them to a chunk of Lua.
func settingsCommand(command *cobra.Command, chunk string, show func(o *output, results []any) error) *cobra.Command {
	var o output
	flags := command.Flags()
	flags.SortFlags = false
	flags.String("model", "", "a preset such as llama3-8b, the path of a config.json, or a table as JSON")
	flags.String("backend", "", "the cluster, such as h100_512 or tpu_v5p_4x4x8")
	flags.Int("seq", 0, "tokens in a sequence")
	flags.Int("global-batch", 0, "sequences in a step")
	for _, degree := range [][2]string{
		{"micro-batch", "sequences that a replica takes at once"}, {"dp", "data parallelism"}, {"fsdp", "data parallelism that splits the parameters"},
		{"tp", "tensor parallelism"}, {"pp", "pipeline stages"}, {"cp", "context parallelism"}, {"ep", "expert parallelism, within dp*fsdp"},
		{"interleave", "chunks of layers on each stage"},
	} {
		flags.Int(degree[0], 1, degree[1])
	}
	flags.String("schedule", "1f1b", "1f1b or gpipe")
	flags.Bool("sequence-parallel", true, "split the sequence over tp between layers")
	flags.String("recompute", "none", "none, selective or full")
	flags.Bool("flash-attention", true, "never store the scores of attention")
	flags.String("dtype", "bf16", "bf16, f16 or f32")
	flags.String("stack", "", "a framework, such as torchtitan, or switches as JSON (default megatron, or maxtext on TPUs)")
	o.addFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usageError{fmt.Errorf("%s takes only flags, got %q; write a boolean like --sequence-parallel=false", command.Name(), args[0])}
		}
		settings, err := settingsOf(flags)
		if err = cmp.Or(err, o.check()); err != nil {
			return err
		}
		results, err := runSettings(command.Context(), chunk, settings)
		if err != nil {
			return err
		}
		return show(&o, results)
	}
	return command
}

// settingsOf returns the flags that were given, by their keys in Lua.
func settingsOf(flags *pflag.FlagSet) (settings map[string]any, err error) {
	settings = map[string]any{}
	flags.VisitAll(func(flag *pflag.Flag) {
		key, text := strings.ReplaceAll(flag.Name, "-", "_"), flag.Value.String()
		switch {
		case !flag.Changed || key == "json" || key == "report":
		case flag.Value.Type() == "string" && !strings.HasPrefix(text, "{"):
			settings[key] = text
		default:
			var value any
			if fault := json.Unmarshal([]byte(text), &value); fault != nil {
				err = usageError{fmt.Errorf("--%s: %w", flag.Name, fault)}
			}
			settings[key] = value
		}
	})
	for _, required := range []string{"model", "backend", "seq", "global-batch"} {
		if !flags.Changed(required) {
			return nil, usageError{fmt.Errorf("--%s is missing: %s", required, flags.Lookup(required).Usage)}
		}
	}
	return settings, err
}

func runSettings(ctx context.Context, chunk string, settings map[string]any) ([]any, error) {
	debug.SetGCPercent(400) // Tracing makes much garbage, and keeps little.
	s, err := session.Open(session.Options{})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	f, err := bindings.Load(s.VM.State(), "", chunk)
	if err != nil {
		return nil, err
	}
	results, err := s.Module.Run(ctx, f, settings)
	if failure, ok := errors.AsType[*bindings.Error](err); ok && ctx.Err() == nil {
		return nil, usageError{errors.New(failure.Message)}
	}
	return results, cmp.Or(ctx.Err(), err)
}
