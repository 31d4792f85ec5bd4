package tlua_test

import (
	"context"
	"fmt"
	"os"

	"github.com/tlua/tlua"
)

// useStandIns puts tiny models in place of the published ones, so that the examples need no download. In a program of
// your own, run `tlua pull NAME` once instead.
func useStandIns() (restore func()) {
	cache, err := os.MkdirTemp("", "tlua-models")
	check(err)
	rt, err := tlua.New()
	check(err)
	const script = `package.path = "tests/?.lua"; require("stand_ins").fill_cache(...)`
	_, err = rt.Run(context.Background(), "fill.lua", script, cache)
	check(err)
	check(rt.Close())

	before := os.Getenv("HF_HUB_CACHE")
	check(os.Setenv("HF_HUB_CACHE", cache))
	return func() {
		check(os.Setenv("HF_HUB_CACHE", before))
		check(os.RemoveAll(cache))
	}
}

// From a model's name to its answer.
func Example_languageModel() {
	defer useStandIns()()
	ctx, question := context.Background(), "What is the capital of France?"

	rt, err := tlua.New()
	check(err)
	answer, err := rt.Run(ctx, "ask.lua", `local model = tl.models.load("HuggingFaceTB/SmolLM2-135M-Instruct")
		return model.generate(model.params, { { role = "user", content = ... } }, 50)`, question)
	fmt.Println(answer, err)

	check(rt.Close())
	// Output: [The capital of France is Paris.] <nil>
}
