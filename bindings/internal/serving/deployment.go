package serving

import (
	"context"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/tlua/tlua/internal/hardware"
	"github.com/tlua/tlua/internal/units"
)

// Deployment is a model that an engine serves on some devices of a backend.
type Deployment struct {
	Backend *hardware.Backend
	Engine  Engine
	// Positions is the longest sequence that the model was made for, or 0 if that is not known.
	Positions int
	// Decode does all the work, unless there is a Prefill pool to read the prompts. That has the first devices.
	Decode  Pool
	Prefill *Pool
}

func (d Deployment) devices() int {
	if d.Prefill == nil {
		return d.Decode.devices()
	}
	return d.Decode.devices() + d.Prefill.devices()
}

// deployment is a [Deployment] that is ready for the requests of a load.
type deployment struct {
	Deployment
	load            Load
	extent          extent
	decode, prefill *pool
}

func newDeployment(given Deployment, load Load) *deployment {
	if load.Static { // No server stands before the engine, and steps of one shape are all replayed.
		given.Engine.RequestSeconds, given.Engine.Dispatch = 0, 0
	}
	d := &deployment{Deployment: given, load: load, extent: load.extent()}
	d.decode = newPool(d.Decode, d.Backend.Model, d.Engine, load.Prefix, d.extent.meanLength())
	if d.Prefill != nil {
		d.prefill = newPool(*d.Prefill, d.Backend.Model, d.Engine, load.Prefix, d.extent.longestPrompt)
	}
	return d
}

// memoryProblem says why the model or a request of the load does not fit, if that is so.
func (d *deployment) memoryProblem() string {
	if d.prefill != nil {
		problem := d.prefill.memoryProblem(d.extent.longestPrompt)
		if problem != "" {
			return "in the prefill pool, " + problem
		}
	}
	return d.decode.memoryProblem(d.extent.longest)
}

func (p *pool) memoryProblem(longestRequest int) string {
	m := p.cache.memory
	bytes := func(n int64) string { return units.Bytes(float64(n)) }
	const advice = "raise tp or pp, or use narrower dtypes"
	if m.CacheBytes == 0 {
		room := max(int64(p.engine.MemoryShare*float64(m.CapacityBytes))-m.RuntimeBytes-m.ActivationBytes, 0)
		return fmt.Sprintf("the weights take %s of each device, and the engine has %s of its %s for them; %s",
			bytes(m.WeightBytes), bytes(room), bytes(m.CapacityBytes), advice)
	}
	for _, c := range p.caches {
		if c.sequences(longestRequest+1) == 0 {
			longest := c.longestSequence(longestRequest+1) - 1
			return fmt.Sprintf("a request has %s tokens, and the %s of cache on each device hold at most %s; %s",
				humanize.Comma(int64(longestRequest)), bytes(c.memory.CacheBytes),
				humanize.Comma(int64(max(longest, 0))), advice)
		}
	}
	return ""
}

// transferSeconds is the time for the cache of a prompt to go from the prefill pool to the other. All devices of a
// replica send or receive at once, over the slowest links between the pools.
func (d *deployment) transferSeconds(prompt int) float64 {
	bytes := max(d.prefill.cache.bytes(prompt, prompt), d.decode.cache.bytes(prompt, prompt))
	return copySeconds(d.Backend.Model, 0, d.devices()-1, float64(bytes))
}

// group is the fewest replicas that stand for all: those of each pool, in the pools' proportion.
// For 4 that prefill and 6 that decode, it is 2 and 3, of which there are 2 copies.
type group struct{ prefillers, decoders, copies int }

func (d *deployment) whole() group {
	c := group{decoders: d.Decode.Replicas, copies: 1}
	if d.Prefill != nil {
		c.prefillers = d.Prefill.Replicas
	}
	return c
}

func (d *deployment) group() group {
	all := d.whole()
	divisor, rest := all.decoders, all.prefillers
	for rest > 0 {
		divisor, rest = rest, divisor%rest
	}
	return group{all.prefillers / divisor, all.decoders / divisor, divisor}
}

// largestBatch is how many requests of the mean length the replicas of a group decode at once.
func (d *deployment) largestBatch(c group) int {
	return c.decoders * max(d.decode.largestBatch(d.extent.meanLength()), 1)
}

// How many requests a simulation has. The fewest keep the noise of a mean to a percent or two.
const (
	fewestRequests = 2000
	mostRequests   = 200_000
)

// steadyWindow is long enough for each place in the largest batch to be filled a few times.
func (d *deployment) steadyWindow(c group) window {
	batch := d.largestBatch(c)
	return window{warmUp: max(2*batch, fewestRequests/10), count: min(max(4*batch, fewestRequests), mostRequests)}
}

// saturation is a deployment whose queues never run dry.
type saturation struct {
	*simulation
	// rate is the requests a second that all the replicas then answer.
	rate float64
}

func (d *deployment) saturate(ctx context.Context) (saturation, error) {
	c := d.group()
	outstanding := 2 * (d.largestBatch(c) + c.prefillers)
	w := d.steadyWindow(c)
	w.warmUp = max(w.warmUp, 2*outstanding)
	s, err := d.simulate(ctx, c, &backlog{newSource(d.load), w, outstanding})
	if err != nil {
		return saturation{}, err
	}
	// An answer sends the next request, so the times of sending have the pace of the answers.
	first, last := math.Inf(1), 0.0
	for _, r := range s.finished {
		first, last = min(first, r.Time), max(last, r.Time)
	}
	return saturation{s, float64(c.copies*w.count) / (last - first)}, nil
}

// outcome is a simulation, and the requests and the tokens a second that all the replicas answered in it.
type outcome struct {
	*simulation
	requestRate, tokenRate float64
}

// serveClients has each client send some requests. If the clients do not divide among the groups, the fullest is
// simulated.
func (d *deployment) serveClients(ctx context.Context, count, requestsEach int) (outcome, error) {
	c := d.group()
	inGroup := (count + c.copies - 1) / c.copies
	requestsEach = max(min(requestsEach, mostRequests/inGroup), 1)
	s, err := d.simulate(ctx, c, &clients{source: newSource(d.load), count: inGroup, requestsEach: requestsEach})
	if err != nil {
		return outcome{}, err
	}
	return s.overWholeTime(float64(count) / float64(inGroup)), nil
}

// serveOpenLoad takes requests at the load's rate, or at the times of its trace.
func (d *deployment) serveOpenLoad(ctx context.Context) (outcome, error) {
	if d.load.isReplayed() {
		return d.replayTrace(ctx)
	}
	c, rate := d.group(), d.load.Rate
	load := &arrivals{source: newSource(d.load), window: d.steadyWindow(c), rate: rate / float64(c.copies)}
	s, err := d.simulate(ctx, c, load)
	return outcome{s, rate, rate * d.extent.meanOutput}, err
}

func (d *deployment) replayTrace(ctx context.Context) (outcome, error) {
	scale := 1.0
	if d.load.Rate > 0 && d.load.Trace.seconds() > 0 {
		scale = d.load.Trace.rate() / d.load.Rate
	}
	s, err := d.simulate(ctx, d.whole(), &replay{source: newSource(d.load), scale: scale})
	if err != nil {
		return outcome{}, err
	}
	return s.overWholeTime(1), nil
}

// overWholeTime takes the rates from the first request to the last token, as benchmarks do.
func (s *simulation) overWholeTime(copies float64) outcome {
	tokens := 0
	for _, r := range s.finished {
		tokens += r.Output
	}
	return outcome{s, copies * float64(len(s.finished)) / s.now, copies * float64(tokens) / s.now}
}
