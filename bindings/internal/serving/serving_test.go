package serving

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/runtime/report"
)

// The toy model has prices that can be worked with by hand.
const (
	weightSeconds = 10e-3 // In each step.
	tokenSeconds  = 0.1e-3
	tokenBytes    = 1000
	linkRate      = 1e7
)

type toyModel struct{ keySeconds float64 }

func (m toyModel) Layers(s Shape) Step {
	matmuls := weightSeconds + tokenSeconds*float64(s.Sequences*s.Tokens)
	attention := m.keySeconds * float64(s.Sequences*s.Context)
	return stepOf(
		report.Event{Stream: "compute", Name: "einsum", Seconds: matmuls},
		report.Event{Stream: "compute", Name: "attention", Start: matmuls, Seconds: attention},
	)
}

func (toyModel) Head(int) Step { return stepOf() }

func stepOf(events ...report.Event) Step {
	return Step{Prediction: &report.Prediction{Timeline: []report.Lane{{Events: events}}}}
}

// toyChip has room for the cache of so many tokens.
type toyChip struct{ tokens int64 }

func (c toyChip) Spec() sim.Spec           { return sim.Spec{Memory: c.tokens * tokenBytes} }
func (toyChip) Compute(sim.Kernel) float64 { return 0 }

func (toyChip) Communicate(t sim.Traffic) sim.TrafficCost {
	return sim.TrafficCost{Seconds: t.Bytes / linkRate}
}

func toyPool(replicas int) Pool {
	stages := []Stage{{Layers: 1, TokenBytes: tokenBytes}}
	return Pool{Replicas: replicas, StageDevices: 1, Stages: stages, Tracer: toyModel{}, Traces: &Traces{}}
}

// toy has an engine that costs nothing of its own.
func toy(cacheTokens int64) Deployment {
	return Deployment{
		Backend: &hardware.Backend{Model: toyChip{cacheTokens}, Price: 2},
		Decode:  toyPool(1),
		Engine: Engine{
			MaxBatch: 64, MaxTokens: 1024, ChunkedPrefill: true, MixedSteps: true, PageTokens: 1,
			MemoryShare: 1, CacheShare: 1,
		},
	}
}

func step(tokens float64) float64 { return weightSeconds + tokenSeconds*tokens }

func predict(t *testing.T, d Deployment, load Load) *report.Serving {
	t.Helper()
	r, err := Predict(t.Context(), d, load, false)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance*want) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

const exactly = 1e-9

func replayed(requests ...Request) Load {
	return Load{Trace: &Trace{Requests: requests, HasTimes: true}}
}

func TestALoneClient(t *testing.T) {
	r := predict(t, toy(1e6), Load{Prompt: 300, Output: 50, Concurrency: 1})
	near(t, "TTFT", r.TTFTSeconds, step(300), exactly)
	near(t, "TPOT", r.TPOTSeconds, step(1), exactly)
	near(t, "the throughput", r.TokensPerSecond, 50/(step(300)+49*step(1)), exactly)
	near(t, "the cost", r.Cost, 2*1e6/r.TokensPerSecond/3600, exactly)
}

func TestAStaticBatch(t *testing.T) {
	r := predict(t, toy(1e6), Load{Prompt: 100, Output: 50, Concurrency: 6, Static: true})
	near(t, "the throughput", r.TokensPerSecond, 6*50/(step(600)+49*step(6)), exactly)
}

func TestEachStepReadsTheCacheSoFar(t *testing.T) {
	d := toy(1e6)
	d.Decode.Tracer = toyModel{keySeconds: 1e-5}
	r := predict(t, d, Load{Prompt: 1000, Output: 2000, Concurrency: 1})
	near(t, "TPOT", r.TPOTSeconds, step(1)+1e-5*2000, 1e-3)
}

func TestLongPromptsAreReadInChunks(t *testing.T) {
	r := predict(t, toy(1e6), Load{Prompt: 2500, Output: 1, Concurrency: 1})
	near(t, "TTFT", r.TTFTSeconds, 2*step(1024)+step(452), exactly)
}

func TestASharedPrefixIsReadAndStoredOnce(t *testing.T) {
	r := predict(t, toy(10_000), Load{Prompt: 1000, Prefix: 900, Output: 100, Concurrency: 1})
	near(t, "TTFT", r.TTFTSeconds, step(100), exactly)
	near(t, "the requests that fit", float64(r.CacheSequences), (10_000-900)/200, 0)
}

// The second prompt comes during the first request's first step of decoding, and delays its other tokens.
func TestAPromptDelaysThoseThatDecode(t *testing.T) {
	load := replayed(Request{0, 100, 11}, Request{step(100) + 1e-3, 500, 1})
	for _, c := range []struct {
		name               string
		mixed, lookahead   bool
		decoding, newcomer float64
	}{
		{"mixed", true, false, 9*step(1) + step(501), step(1) + step(501)},
		{"prompts first", false, false, 10*step(1) + step(500), step(1) + step(500)},
		{"lookahead", true, true, 9*step(1) + step(501), 2*step(1) + step(501)},
	} {
		d := toy(1e6)
		d.Engine.MixedSteps, d.Engine.Lookahead = c.mixed, c.lookahead
		r := predict(t, d, load)
		near(t, c.name+": TPOT", r.TPOTSeconds, c.decoding/10, exactly)
		near(t, c.name+": the later TTFT", r.TTFT.P99, c.newcomer-1e-3, exactly)
	}
}

// One request at a time, at random times, is the M/D/1 queue, whose mean wait is known (Pollaczek and Khinchine).
func TestQueueingAgreesWithTheory(t *testing.T) {
	d := toy(1e6)
	d.Engine.MaxBatch = 1
	service, utilisation := step(100), 0.5
	r := predict(t, d, Load{Prompt: 100, Output: 1, Rate: utilisation / service})
	near(t, "the highest rate", r.MaxRate, 1/service, 1e-3)
	near(t, "TTFT", r.TTFTSeconds, service*(1+utilisation/(2*(1-utilisation))), 0.05)
}

func TestARateThatIsTooHighHasNoLatencies(t *testing.T) {
	d := toy(1e6)
	d.Engine.MaxBatch = 1
	r := predict(t, d, Load{Prompt: 100, Output: 1, Rate: 120})
	if !r.Fits || r.Sustainable || r.TTFTSeconds != 0 || !strings.Contains(r.Problem, "at least 3 such replicas") {
		t.Errorf("got %v", r)
	}
}

func TestAFullCacheMakesRequestsWait(t *testing.T) {
	load := Load{Prompt: 100, Output: 400, Concurrency: 8}
	reserving := predict(t, toy(2100), load)
	near(t, "the batch", reserving.MeanBatch, 4, 0.01)
	if reserving.Preempted != 0 || reserving.Bottleneck != "the cache's capacity" {
		t.Errorf("without preemption: %v", reserving)
	}

	d := toy(2100)
	d.Engine.Preemption = true
	preempting := predict(t, d, load)
	if preempting.Preempted == 0 || preempting.MeanBatch <= 5 {
		t.Errorf("with preemption: %v", preempting)
	}
}

func TestARequestMustFitTheCache(t *testing.T) {
	r := predict(t, toy(1000), Load{Prompt: 990, Output: 10, Concurrency: 1})
	if r.Fits || r.TokensPerSecond != 0 || !strings.Contains(r.Problem, "has 1,000 tokens") {
		t.Errorf("got %v", r)
	}
	if r := predict(t, toy(1000), Load{Prompt: 989, Output: 10, Concurrency: 1}); !r.Sustainable {
		t.Errorf("got %v", r)
	}
}

func TestSeparatePoolsPayForTheTransferAndNotForPrompts(t *testing.T) {
	d := toy(1e6)
	d.Prefill = new(toyPool(1))
	r := predict(t, d, replayed(Request{0, 500, 100}, Request{0.5, 500, 1}))
	const transfer = 500 * tokenBytes / linkRate
	near(t, "the transfer", r.TransferSeconds, transfer, exactly)
	near(t, "TTFT", r.TTFT.P99, step(500)+transfer, exactly)
	near(t, "TPOT", r.TPOTSeconds, step(1), exactly)
}

func TestAPipelineKeepsEachStageBusy(t *testing.T) {
	d := toy(1e6)
	d.Decode.Stages = append(d.Decode.Stages, d.Decode.Stages[0])
	r := predict(t, d, Load{Prompt: 1, Output: 50, Concurrency: 32, Static: true})
	near(t, "TPOT", r.TPOTSeconds, step(16), exactly)
}

func TestReplicasShareTheLoad(t *testing.T) {
	one, three := toy(1e6), toy(1e6)
	three.Decode.Replicas = 3
	alone := predict(t, one, Load{Prompt: 100, Output: 50, Spread: 0.5, Concurrency: 8})
	together := predict(t, three, Load{Prompt: 100, Output: 50, Spread: 0.5, Concurrency: 24})
	near(t, "the throughput", together.TokensPerSecond, 3*alone.TokensPerSecond, exactly)
	near(t, "the cost", together.Cost, alone.Cost, exactly)
}

func randomDeployment(random *rand.Rand) Deployment {
	coin := func() bool { return random.IntN(2) == 0 }
	d := toy(700 + random.Int64N(3000))
	e := &d.Engine
	e.ChunkedPrefill, e.MixedSteps, e.Lookahead, e.Preemption = coin(), coin(), coin(), coin()
	e.MaxBatch, e.MaxTokens, e.PageTokens = 1+random.IntN(40), 16+random.IntN(300), 1+random.IntN(32)
	if coin() {
		d.Decode.Stages[0].Windows = []Window{{Tokens: 50, TokenBytes: tokenBytes}}
	}
	if coin() {
		d.Decode.Stages = append(d.Decode.Stages, d.Decode.Stages[0])
	}
	if coin() {
		d.Prefill = new(toyPool(1 + random.IntN(2)))
	}
	return d
}

func TestAnyEngineAnswersAllAndGivesBackItsCache(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		load := Load{Prompt: 150, Output: 100, Prefix: random.IntN(100), Spread: 0.99, Seed: random.Uint64()}
		d := newDeployment(randomDeployment(random), load)
		o, err := d.serveClients(t.Context(), 20, 3)
		if err != nil || len(o.finished) != 60 {
			t.Fatalf("%+v: %v", d.Deployment, err)
		}
		for _, r := range append(o.decoders, o.prefillers...) {
			if r.usedBytes != 0 || r.running() != 0 {
				t.Fatalf("%+v keeps %d bytes for %d requests", d.Deployment, r.usedBytes, r.running())
			}
		}
	}
}

func TestFewestAgreesWithTryingEachSize(t *testing.T) {
	load, goal := Load{Prompt: 400, Output: 20, Spread: 0.5, Rate: 100}, Goal{TTFT: 0.15, TPOT: 0.02, Percentile: 90}
	size, err := Fewest(t.Context(), toy(1e6), load, goal, 100)
	if err != nil || size == nil {
		t.Fatal(size, err)
	}
	for replicas := 1; replicas <= size.Replicas; replicas++ {
		d := toy(1e6)
		d.Decode.Replicas = replicas
		r := predict(t, d, load)
		meets := r.Sustainable && r.TTFT.P90 <= goal.TTFT && r.TPOT.P90 <= goal.TPOT
		if meets != (replicas == size.Replicas) {
			t.Errorf("the fewest are %d, but %d give %v", size.Replicas, replicas, r)
		}
	}
	goal.TPOT = weightSeconds
	if size, err := Fewest(t.Context(), toy(1e6), load, goal, 100); size != nil || err != nil {
		t.Errorf("a limit below one step gives %v, %v", size, err)
	}
}

func TestElementwiseKernelsOfABlockAreOneLaunch(t *testing.T) {
	var events []report.Event
	for i, e := range [][2]string{{"1", "take"}, {"2/a", "mul"}, {"2/a", "add"}, {"2/b", "add"}, {"2/b", "einsum"}} {
		event := report.Event{Stream: "compute", Scope: e[0], Name: e[1], Start: 3 * float64(i), Seconds: 3}
		events = append(events, event)
	}
	traced := stepOf(events...)
	traced.Counts = []int{1, 10}
	if got, want := costOf(traced, 1), (cost{matmuls: 20, elementwise: 62, kernels: 31}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestCancelling(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Predict(ctx, toy(1e6), Load{Prompt: 1, Output: 1}, true); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
