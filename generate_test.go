package tlua_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tlua/tlua"
)

const capitalQuestion = `[{"role": "user", "content": "What is the capital of France?"}]`

// leavingClient hangs up when it has been sent its first event.
type leavingClient struct {
	*httptest.ResponseRecorder
	leave context.CancelFunc
}

func (c leavingClient) Flush() { c.leave() }

func TestChatHandlerOutlivesItsClients(t *testing.T) {
	defer useStandIns()()
	server, stop := modelServer(1)
	defer stop()

	ctx, leave := context.WithCancel(t.Context())
	client := leavingClient{httptest.NewRecorder(), leave}
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/chat", strings.NewReader(capitalQuestion))
	server.Config.Handler.ServeHTTP(client, request)
	if sent := client.Body.String(); strings.Count(sent, "event: token") != 1 {
		t.Errorf("a client that left after one token was sent:\n%s", sent)
	}

	tooLong := strings.Replace(capitalQuestion, "France", strings.Repeat("a", 600), 1)
	for body, want := range map[string]string{
		tooLong:         "the model's context is 512",
		`[]`:            "event: error",
		`{"role": 1}`:   "cannot unmarshal",
		capitalQuestion: "event: done",
	} {
		if answer := string(post(server, "/chat", body)); !strings.Contains(answer, want) {
			t.Errorf("the answer to %.40s lacks %q:\n%s", body, want, answer)
		}
	}
}

// countdown is a context that ends once it has been consulted a number of times.
type countdown struct {
	context.Context
	cancel context.CancelFunc
	left   *atomic.Int64
}

func (c countdown) Err() error {
	if c.left.Add(-1) == 0 {
		c.cancel()
	}
	return c.Context.Err()
}

// Wherever a call is cancelled, the cache that it was given still gives the right answer to the next.
func TestCancellationLeavesAKeptCacheRight(t *testing.T) {
	rt, err := tlua.New()
	check(err)
	defer func() { check(rt.Close()) }()
	_, err = rt.Run(t.Context(), "model.lua", `
		local model = tl.models.new { family = "llama", layers = 1, hidden = 8, ffn = 8, heads = 2, vocab = 50 }
		local params = tl.tree.map(function(x) return 25 * x end, model.params)
		local cache = model.cache()
		function generate(last, is_kept)
			local ids = model.generate(params, { 1, 2, 3, last }, 3, { cache = is_kept and cache })
			return table.concat(ids:totable(), " ")
		end`)
	check(err)
	want, err := rt.Call(t.Context(), "generate", 5, false)
	check(err)

	for checks := int64(1); ; checks += 1 + checks/16 {
		ctx, cancel := context.WithCancel(t.Context())
		left := new(atomic.Int64)
		left.Store(checks)
		_, interrupted := rt.Call(countdown{ctx, cancel, left}, "generate", 4, true)
		cancel()
		if got, err := rt.Call(t.Context(), "generate", 5, true); err != nil || got[0] != want[0] {
			t.Fatalf("after a cancellation at check %d the answer is %v, %v; want %v", checks, got, err, want)
		}
		if interrupted == nil && left.Load() > 0 {
			if checks < 10 {
				t.Errorf("the call consulted its context fewer than %d times", checks)
			}
			return
		}
		if interrupted != nil && !errors.Is(interrupted, context.Canceled) {
			t.Fatal(interrupted)
		}
	}
}

// BenchmarkGenerateOverhead is what a token costs besides its arithmetic, in a model as deep as a real one.
func BenchmarkGenerateOverhead(b *testing.B) {
	for name, options := range map[string]map[string]any{
		"greedy":  {},
		"sampled": {"top_p": 0.9, "repetition_penalty": 1.1},
	} {
		b.Run(name, func(b *testing.B) {
			const tokens = 50
			rt, err := tlua.New()
			check(err)
			defer func() { check(rt.Close()) }()
			_, err = rt.Run(b.Context(), "model.lua", `
				local config = { family = "llama", layers = 30, hidden = 8, ffn = 8, heads = 2, vocab = 50 }
				local model = tl.models.new(config)
				function generate(count, options) model.generate(model.params, { 1 }, count, options) end
				generate(...)`, tokens, options)
			check(err)
			for b.Loop() {
				_, err = rt.Call(b.Context(), "generate", tokens, options)
				check(err)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*tokens), "µs/token")
		})
	}
}
