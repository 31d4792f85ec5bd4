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
	command := &cobra.Command{
		Use:   "estimate [flags]",
		Short: "Predict a step of training a model on a cluster",
		Example: `  tlua estimate --model llama3-8b --backend h100_64 --seq 8192 --global-batch 64 --fsdp 64
  tlua estimate --model config.json --backend h100_64 --seq 8192 --global-batch 64 --tp 8 --dp 8 --report r.html`,
	}
	defineSettings(command.Flags())
	runWithSettings(command, "return tl.estimate(...)", func(o *output, results []any) error {
		estimate := results[0].(*report.Report)
		return o.print(estimate, estimate, estimate)
	})
	command.Flags().Bool("advice", true, "if the step does not fit or mostly waits, try a few other settings")
	return command
}

func searchCommand() *cobra.Command {
	const purpose = "Find the fastest layouts for training a model on a cluster"
	command := &cobra.Command{
		Use:   "search [flags]",
		Short: purpose,
		Long:  purpose + ". A degree or a choice that is given is kept, and the rest are searched.",
		Example: `  tlua search --model llama3-70b --backend h100_256 --seq 8192 --global-batch 256
  tlua search --model mixtral-8x7b --backend h100_64 --seq 4096 --global-batch 256 --tp 1 --report best.html`,
	}
	const chunk = "local results = tl.search(...) return tostring(results), unpack(results)"
	defineSettings(command.Flags())
	runWithSettings(command, chunk, func(o *output, results []any) error {
		text, layouts := results[0], results[1:]
		if len(layouts) == 0 { // The text says why none fits.
			return fmt.Errorf("%s", text)
		}
		best := layouts[0].(map[string]any)
		return o.print(text, layouts, best["report"].(*report.Report))
	})
	// These have no default here, and pflag shows none that is its type's zero.
	zeros := map[string]string{"int": "0", "bool": "false", "string": ""}
	for name := range strings.FieldsSeq("micro-batch dp fsdp tp pp cp ep interleave sequence-parallel recompute") {
		flag := command.Flags().Lookup(name)
		flag.DefValue = zeros[flag.Value.Type()]
		flag.Usage += " (searched unless given)"
	}
	command.Flags().Lookup("expert-tp").Usage = "how many ways an expert is split (searched unless given)"
	command.Flags().Int("count", 10, "show the best `N`")
	command.Flags().Int("max-estimates", 0, "stop after about `N` estimates (default: a few seconds' worth)")
	command.Flags().Bool("quiet", false, "show no progress")
	return command
}

// defineSettings defines a flag for each key of tl.estimate.
func defineSettings(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.String("model", "", "a preset such as llama3-8b, the path of a config.json, or a table as JSON")
	flags.String("backend", "", "the cluster, such as h100_512, tpu_v5p_4x4x8 or cluster.json")
	flags.Int("seq", 0, "tokens in a sequence")
	flags.Int("global-batch", 0, "sequences in a step")
	flags.Int("micro-batch", 1, "sequences that a replica takes at once")
	flags.Int("dp", 1, "data parallelism")
	flags.Int("fsdp", 1, "data parallelism that splits the parameters")
	flags.Int("tp", 1, "tensor parallelism")
	flags.Int("pp", 1, "pipeline stages")
	flags.Int("cp", 1, "context parallelism")
	flags.Int("ep", 1, "expert parallelism, within dp*fsdp unless --expert-tp is given")
	flags.Int("expert-tp", 0, "how many ways an expert is split (default tp); with it, ep may use tp and cp too")
	flags.Int("interleave", 1, "chunks of layers on each stage")
	flags.String("schedule", "1f1b", "1f1b, gpipe, zero_bubble or dualpipe")
	flags.Bool("sequence-parallel", true, "split the sequence over tp between layers")
	flags.String("recompute", "none", "none, selective or full")
	flags.Bool("flash-attention", true, "never store the scores of attention")
	flags.String("dtype", "bf16", "bf16, f16 or f32")
	flags.String("matmul-dtype", "", "fp8, fp4 or int8, for the products of the layers")
	flags.String("optimizer", "adamw", "adamw, adamw_bf16, adamw_8bit, sgd, adafactor or muon")
	flags.Int("lora-rank", 0, "train only adapters of this rank")
	flags.String("lora-targets", "", "the matrices that get an adapter: attention or all (default attention)")
	flags.String("quantize", "", "int8 or int4, for the frozen matrices under --lora-rank (QLoRA)")
	flags.Float64("tokens", 0, "train on `N` tokens in all, such as 15e12, and give the days and the cost")
	flags.String("stack", "",
		"a framework, such as torchtitan, or switches as JSON (default megatron, or maxtext on TPUs)")
}

// runWithSettings has a command hand its flags to a chunk of Lua, and the chunk's results to show.
func runWithSettings(command *cobra.Command, chunk string, show func(o *output, results []any) error) {
	var o output
	var cluster clusterFlags
	cluster.define(command.Flags())
	o.defineFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) > 0 {
			const advice = "write a boolean like --sequence-parallel=false"
			return usageErrorf("%s takes only flags, got %q; %s", command.Name(), args[0], advice)
		}
		settings, err := settingsOf(command.Flags(), &cluster)
		if err != nil {
			return err
		}
		if err := checkReportPath(o.report); err != nil {
			return err
		}
		results, err := runChunk(command.Context(), chunk, settings, &cluster)
		if err != nil {
			return err
		}
		return show(&o, results)
	}
}

// settingsOf returns the flags that were given, by their keys in Lua.
func settingsOf(flags *pflag.FlagSet, cluster *clusterFlags) (settings map[string]any, err error) {
	settings = map[string]any{}
	flags.VisitAll(func(flag *pflag.Flag) {
		key, text := strings.ReplaceAll(flag.Name, "-", "_"), flag.Value.String()
		isForOutput := key == "json" || key == "report"
		if !flag.Changed || isForOutput || cluster.has(flag.Name) {
			return
		}
		// pflag writes numbers and booleans as JSON does, and a table is given as JSON.
		isJSON := flag.Value.Type() != "string" || strings.HasPrefix(text, "{")
		var value any = text
		if isJSON {
			if fault := json.Unmarshal([]byte(text), &value); fault != nil {
				err = usageErrorf("--%s: %w", flag.Name, fault)
			}
		}
		settings[key] = value
	})
	for _, required := range []string{"model", "seq", "global-batch"} {
		if flags.Lookup(required) != nil && !flags.Changed(required) {
			return nil, usageErrorf("--%s is missing: %s", required, flags.Lookup(required).Usage)
		}
	}
	if !flags.Changed("backend") && !flags.Changed("chip") {
		return nil, usageErrorf("--backend is missing: %s", flags.Lookup("backend").Usage)
	}
	return settings, err
}

func runChunk(ctx context.Context, chunk string, settings map[string]any, cluster *clusterFlags) ([]any, error) {
	debug.SetGCPercent(400) // Tracing makes much garbage, and keeps little.
	s, err := session.Open(session.Options{})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	name, _ := settings["backend"].(string)
	backend, err := cluster.open(s.Module.Client().Catalog(), name)
	if err != nil {
		return nil, err
	}
	settings["backend"] = backend.Name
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
