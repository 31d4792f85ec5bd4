package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tlua/tlua/runtime/report"
)

func servingCommand() *cobra.Command {
	const purpose = "Predict the throughput and the latencies of serving a model on a cluster"
	command := &cobra.Command{
		Use:   "serving [flags]",
		Short: purpose,
		Long:  purpose + ". The load is a number of clients, a rate, or a trace; by default, as many clients as fit.",
		Example: `  tlua serving --model llama3-70b --backend h100_8 --tp 8 --prompt 1024 --output 256 --concurrency 32
  tlua serving --model qwen3-32b --backend h200_8 --tp 2 --trace requests.csv --report serving.html`,
		PreRunE: checkServingReportPath,
	}
	flags := command.Flags()
	defineServingSettings(flags, "")
	flags.Int("replicas", 0, "copies of the model (default as many as the cluster holds)")
	flags.String("prefill", "", `a pool that only reads prompts, as JSON such as {"replicas":2,"tp":4}`)
	flags.Int("concurrency", 0, "clients, each of which waits for its answer (default as many as fit)")
	flags.Bool("static", false, "run the clients as one batch, to its end")
	runWithSettings(command, "return tl.serving(...)", func(o *output, results []any) error {
		r := results[0].(*report.Serving)
		if err := o.printServing(r, r, r); err != nil || r.Sustainable {
			return err
		}
		return errors.New("this deployment cannot serve the load")
	})
	command.AddCommand(servingSearchCommand())
	return command
}

func servingSearchCommand() *cobra.Command {
	const purpose = "Find the fewest devices that serve a rate within limits on the latencies"
	command := &cobra.Command{
		Use:   "search [flags]",
		Short: purpose,
		Long:  purpose + ". A degree or a limit of the engine that is given is kept, and the rest are searched.",
		Example: `  tlua serving search --model llama3-70b --backend h100_128 --matmul-dtype fp8 \
    --prompt 2000 --output 300 --rate 20 --max-ttft 1 --max-tpot 0.04`,
		PreRunE: checkServingReportPath,
	}
	flags := command.Flags()
	defineServingSettings(flags, " (searched unless given)")
	flags.Float64("max-ttft", 0, "the limit on the time to first token, in `SECONDS`")
	flags.Float64("max-tpot", 0, "the limit on the time per output token, in `SECONDS`")
	flags.Int("percentile", 90, "the share of requests that must be within each limit: 50, 90 or 99")
	flags.Int("count", 5, "show the best `N`")
	const chunk = "local results = tl.serving_search(...) return tostring(results), unpack(results)"
	runWithSettings(command, chunk, func(o *output, results []any) error {
		text, rows := results[0], results[1:]
		if len(rows) == 0 { // The text says which limit fails.
			return fmt.Errorf("%s", text)
		}
		best := rows[0].(map[string]any)
		return o.printServing(text, rows, best["report"].(*report.Serving))
	})
	return command
}

// defineServingSettings defines the flags that both commands have. The usage of each degree ends in a remark.
func defineServingSettings(flags *pflag.FlagSet, ofDegrees string) {
	flags.SortFlags = false
	flags.String("model", "", "a preset such as llama3-8b, the path of a config.json, or a table as JSON")
	flags.String("backend", "", "the cluster, such as h100_8 or tpu_v6e_4x4")
	flags.Int("tp", 0, "tensor parallelism"+ofDegrees)
	flags.Int("pp", 0, "pipeline stages"+ofDegrees)
	flags.Int("ep", 0, "expert parallelism, on the devices of tp"+ofDegrees)
	flags.String("dtype", "bf16", "bf16, f16 or f32")
	flags.String("matmul-dtype", "", "fp8, fp4 or int8, for the weights and the products of the layers")
	flags.String("quantize", "", "int8 or int4, for the weights of the layers alone, or mxfp4 for the experts'")
	flags.String("kv-dtype", "", "fp8, for the cache")
	flags.String("engine", "vllm", "vllm, trtllm or sglang, or switches as JSON")
	flags.Int("max-batch", 0, "the most sequences that a replica runs at once"+ofDegrees)
	flags.Int("max-tokens", 0, "the most tokens in a step"+ofDegrees)
	flags.Int("prompt", 0, "tokens in a prompt, on average")
	flags.Int("output", 0, "tokens in an answer, on average")
	flags.Float64("spread", 0, "the share of its mean by which a length may vary either way")
	flags.Int("prefix", 0, "the first tokens of a prompt, which all share")
	flags.String("trace", "", "a CSV or JSON Lines `FILE` of requests, in place of --prompt and --output")
	flags.String("time-unit", "", "days, s, ms, us or ns, for the times of the trace")
	flags.Float64("rate", 0, "requests a second")
	flags.Int("seed", 0, "chooses the random lengths and times")
	flags.Bool("curve", true, "sweep the number of clients too")
}

func checkServingReportPath(command *cobra.Command, _ []string) error {
	path := command.Flags().Lookup("report").Value.String()
	if err := report.CheckServingPath(path); path != "" && err != nil {
		return usageErrorf("--report: %w", err)
	}
	return nil
}

// printServing shows the text or the data, and saves the report if that is asked for.
func (o *output) printServing(text, data any, r *report.Serving) error {
	if err := o.show(text, data); err != nil || o.report == "" {
		return err
	}
	return r.Save(o.report)
}
