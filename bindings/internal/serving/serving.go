// Package serving predicts how an engine serves a language model: its throughput and its latencies under a load.
// It knows nothing of models. A [Tracer] prices a few steps of the real one, and the rest is a simulation of events.
//
//	Steps     steps.go interpolates between the traced sizes, and pool.go adds the engine and the pipeline.
//	Memory    memory.go sizes the cache.
//	Requests  load.go makes them, and trace.go reads them from a file.
//	Events    scheduler.go forms a replica's steps, replica.go runs them, and simulation.go keeps the time.
//	Answers   deployment.go runs each kind of load, figures.go sums a run up, and size.go finds the fewest replicas.
package serving

import (
	"context"
	"fmt"
	"math"

	"github.com/tlua/tlua/runtime/report"
)

// requestsOfClient is how many requests each client sends, as benchmarks of serving commonly do. It matters to the
// mean TTFT, since the first requests of all come at once.
const requestsOfClient = 10

// nearlySaturated is the share of the highest rate above which a small error in the steps changes the queue a lot.
const nearlySaturated = 0.85

// Predict serves a load. A deployment that cannot do that is no error: the report has the problem, and no latencies.
func Predict(ctx context.Context, given Deployment, load Load, withCurve bool) (*report.Serving, error) {
	d := newDeployment(given, load)
	r := d.describe()
	r.Problem = d.memoryProblem()
	if r.Problem != "" {
		return r, nil
	}
	r.Fits, r.Sustainable = true, true
	serve := d.reportClients
	if load.isOpen() {
		serve = d.reportOpenLoad
	}
	err := serve(ctx, r)
	if err == nil && withCurve {
		r.Curve, err = d.curve(ctx)
	}
	return r, err
}

// describe returns a report of what is known before any request is served.
func (d *deployment) describe() *report.Serving {
	length := d.extent.meanLength()
	r := &report.Serving{
		Backend:        d.Backend.Name,
		Devices:        d.devices(),
		Replicas:       d.Decode.Replicas,
		Memory:         d.decode.cache.memory,
		CacheSequences: d.decode.cache.sequences(length),
	}
	r.CacheTokens = r.CacheSequences * length
	if d.load.Trace != nil {
		r.Notes = append(r.Notes, d.load.Trace.note())
	}
	if d.Positions > 0 && d.extent.longest > d.Positions {
		const note = "a request has %d tokens, past the %d positions of the model's config"
		r.Notes = append(r.Notes, fmt.Sprintf(note, d.extent.longest, d.Positions))
	}
	if d.Prefill != nil {
		r.PrefillReplicas = d.Prefill.Replicas
		r.TransferSeconds = d.transferSeconds(int(d.extent.meanPrompt))
	}
	return r
}

func (d *deployment) reportClients(ctx context.Context, r *report.Serving) error {
	largest := d.largestBatch(d.whole())
	r.Concurrency = d.load.Concurrency
	if r.Concurrency == 0 {
		r.Concurrency = largest
	}
	requests := requestsOfClient
	if d.load.Static {
		requests = 1
	}
	o, err := d.serveClients(ctx, r.Concurrency, requests)
	if err != nil {
		return err
	}
	o.fill(r)
	if d.load.Concurrency == 0 && d.Prefill == nil {
		r.Bottleneck = d.decode.batchLimit(d.extent.meanLength()).String()
	}
	if d.load.Static && r.Concurrency > largest {
		r.Notes = append(r.Notes, fmt.Sprintf("only %d of the batch run at once, and the rest wait", largest))
	}
	return nil
}

func (d *deployment) reportOpenLoad(ctx context.Context, r *report.Serving) error {
	saturated, err := d.saturate(ctx)
	if err != nil {
		return err
	}
	r.MaxRate = saturated.rate
	if !d.sustains(r.MaxRate) {
		r.Sustainable, r.Bottleneck = false, saturated.bottleneck()
		r.Problem = d.overloadProblem(r.MaxRate)
		return nil
	}
	o, err := d.serveOpenLoad(ctx)
	if err != nil {
		return err
	}
	o.fill(r)
	share := d.load.meanRate() / r.MaxRate
	if share > nearlySaturated && share < 1 {
		const note = "the rate is %.0f%% of the highest, where a small error in the time of a step changes TTFT a lot"
		r.Notes = append(r.Notes, fmt.Sprintf(note, 100*share))
	}
	return nil
}

// sustains reports whether the queue of an open load stays bounded. A trace that all comes at once, or that is too
// short to build a queue, is a burst and has no rate to sustain.
func (d *deployment) sustains(maxRate float64) bool {
	isBurst := d.load.isReplayed() &&
		(d.load.Trace.seconds() == 0 || len(d.load.Trace.Requests) <= d.largestBatch(d.whole()))
	return isBurst || d.load.meanRate() < maxRate
}

func (d *deployment) overloadProblem(maxRate float64) string {
	rate := d.load.meanRate()
	problem := fmt.Sprintf("%.4g requests come in a second, and at most %.4g are answered, so the queue keeps growing",
		rate, maxRate)
	if d.Prefill != nil {
		return problem
	}
	needed := math.Floor(float64(d.Decode.Replicas)*rate/maxRate) + 1
	return fmt.Sprintf("%s; it takes at least %.0f such replicas", problem, needed)
}

// curve serves 1, 2, 4 and more clients on each replica, up to as many as fit.
func (d *deployment) curve(ctx context.Context) (points []report.ServingPoint, err error) {
	replicas := d.Decode.Replicas
	largest := d.largestBatch(d.whole()) / replicas
	for doubled := 1; doubled < 2*largest; doubled *= 2 {
		clients := replicas * min(doubled, largest)
		o, err := d.serveClients(ctx, clients, requestsOfClient)
		if err != nil {
			return nil, err
		}
		ttft, tpot := o.latencies()
		points = append(points, report.ServingPoint{
			Concurrency: clients, TokensPerSecond: o.tokenRate, TTFTSeconds: mean(ttft), TPOTSeconds: mean(tpot),
		})
	}
	return points, nil
}
