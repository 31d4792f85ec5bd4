package serving

import (
	"math"
	"math/rand/v2"
)

// Load is the requests that a deployment gets.
//
// With Concurrency, clients each send a request when their last is answered. With a Rate, requests come at random
// times. A Trace with times is otherwise replayed. With none of those, there are as many clients as fit.
type Load struct {
	// Prompt and Output are mean lengths. Each is drawn evenly from within a share of its mean, the Spread.
	Prompt int     `json:"prompt"`
	Output int     `json:"output"`
	Spread float64 `json:"spread"`
	// Prefix counts the first tokens that all prompts share.
	Prefix int `json:"prefix"`
	// Trace, unless nil, has the lengths instead.
	Trace *Trace

	Concurrency int `json:"concurrency"`
	// Static has each client send one request, all at once.
	Static bool `json:"static"`
	// Rate is in requests a second. It speeds a trace up or slows it down, to that mean.
	Rate float64 `json:"rate"`
	Seed uint64  `json:"seed"`
}

func (l Load) isReplayed() bool { return l.Trace != nil && l.Trace.HasTimes && l.Concurrency == 0 }

// isOpen reports whether requests come whether or not the earlier ones have been answered.
func (l Load) isOpen() bool { return l.Rate > 0 || l.isReplayed() }

// meanRate is that of an open load. It is infinite for a trace whose requests all come at once.
func (l Load) meanRate() float64 {
	if l.Rate > 0 {
		return l.Rate
	}
	return l.Trace.rate()
}

// extent is the means and the extremes of a load's lengths.
type extent struct {
	meanPrompt, meanOutput float64
	// longest is the most tokens that a request ends with.
	longestPrompt, longest int
}

func (e extent) meanLength() int { return int(math.Round(e.meanPrompt + e.meanOutput)) }

func (l Load) extent() extent {
	if l.Trace == nil {
		r := l.stretched(1, 1)
		return extent{float64(l.Prompt), float64(l.Output), r.Prompt, r.Prompt + r.Output}
	}
	var e extent
	count := float64(len(l.Trace.Requests))
	for _, r := range l.Trace.Requests {
		e.meanPrompt += float64(r.Prompt) / count
		e.meanOutput += float64(r.Output) / count
		e.longestPrompt, e.longest = max(e.longestPrompt, r.Prompt), max(e.longest, r.Prompt+r.Output)
	}
	return e
}

// stretched returns the request whose lengths lie at two places from -1 to 1 in the spread. The prefix does not vary.
func (l Load) stretched(prompt, output float64) Request {
	stretch := func(mean int, place float64) int { return max(int(math.Round(float64(mean)*(1+place*l.Spread))), 1) }
	return Request{Prompt: l.Prefix + stretch(l.Prompt-l.Prefix, prompt), Output: stretch(l.Output, output)}
}

// source draws the requests of a load. Lengths and times have a generator each, so that a load has the same requests
// at any rate.
type source struct {
	Load
	lengths, times *rand.Rand
}

func newSource(l Load) source {
	return source{l, rand.New(rand.NewPCG(l.Seed, 1)), rand.New(rand.NewPCG(l.Seed, 2))}
}

func (s source) draw(time float64) *request {
	var r Request
	if s.Trace == nil {
		r = s.stretched(2*s.lengths.Float64()-1, 2*s.lengths.Float64()-1)
	} else {
		r = s.Trace.Requests[s.lengths.IntN(len(s.Trace.Requests))]
	}
	r.Time = time
	return &request{Request: r}
}

// anyRoute is as a balancer that knows nothing of the replicas would choose.
func (s source) anyRoute() int { return int(s.times.Int32()) }

// clients is a closed load: each sends some requests, one after the other, to replicas of its own.
type clients struct {
	source
	count, requestsEach int
	sent                []int
}

func (c *clients) start(s *simulation) int {
	c.sent = make([]int, c.count)
	for client := range c.count {
		c.sendNext(s, client)
	}
	return c.count * c.requestsEach
}

func (c *clients) arrived(*simulation) {}

func (c *clients) answered(s *simulation, r *request) {
	if c.sent[r.route] < c.requestsEach {
		c.sendNext(s, r.route)
	}
}

func (c *clients) sendNext(s *simulation, client int) {
	r := c.draw(s.now)
	r.route, r.measured = client, true
	c.sent[client]++
	s.send(r)
}

// window says which requests of an endless load are measured: a count of them, after some that warm up.
type window struct{ warmUp, count, sent int }

func (w *window) measuresNext() bool {
	w.sent++
	return w.sent > w.warmUp && w.sent <= w.warmUp+w.count
}

// arrivals is an open load: a Poisson process.
type arrivals struct {
	source
	window
	rate, time float64
}

func (a *arrivals) start(s *simulation) int {
	a.arrived(s)
	return a.count
}

func (a *arrivals) arrived(s *simulation) {
	a.time += a.times.ExpFloat64() / a.rate
	r := a.draw(a.time)
	r.route, r.measured = a.anyRoute(), a.measuresNext()
	s.send(r)
}

func (a *arrivals) answered(*simulation, *request) {}

// backlog is a load that never lets a queue run dry.
type backlog struct {
	source
	window
	// outstanding is how many requests are on their way at any time.
	outstanding int
}

// start cuts the first answers short at random, as if they were under way already. Otherwise requests of like lengths
// would finish in waves, and the rate would depend on where among those it is measured.
func (b *backlog) start(s *simulation) int {
	for route := range b.outstanding {
		r := b.draw(0)
		r.route, r.measured = route, b.measuresNext()
		if route < b.outstanding/2 {
			r.Output = 1 + b.times.IntN(r.Output)
		}
		s.send(r)
	}
	return b.count
}

func (b *backlog) arrived(*simulation) {}

func (b *backlog) answered(s *simulation, last *request) {
	r := b.draw(s.now)
	r.route, r.measured = last.route, b.measuresNext()
	s.send(r)
}

// replay is the requests of a trace, at its times multiplied by a scale.
type replay struct {
	source
	scale float64
	sent  int
}

func (p *replay) start(s *simulation) int {
	p.arrived(s)
	return len(p.Trace.Requests)
}

func (p *replay) arrived(s *simulation) {
	if p.sent == len(p.Trace.Requests) {
		return
	}
	r := &request{Request: p.Trace.Requests[p.sent], route: p.anyRoute(), measured: true}
	r.Time *= p.scale
	p.sent++
	s.send(r)
}

func (p *replay) answered(*simulation, *request) {}
