package serving

import (
	"context"
	"math"
	"slices"
)

// Goal is what a deployment must achieve under an open load, and what may be changed to that end.
type Goal struct {
	// TTFT and TPOT bound a percentile of the requests, in seconds. Zero is no bound.
	TTFT       float64 `json:"ttft"`
	TPOT       float64 `json:"tpot"`
	Percentile int     `json:"percentile"`
	// These allow another MaxBatch, and another MaxTokens, than the engine's.
	TuneBatch  bool `json:"tune_batch"`
	TuneTokens bool `json:"tune_tokens"`
}

// Size is a number of replicas, and the limits of their engine, that meet a goal.
type Size struct {
	Replicas  int `json:"replicas"`
	MaxBatch  int `json:"max_batch"`
	MaxTokens int `json:"max_tokens"`
}

// mostReplicas bounds a deployment.
const mostReplicas = 1 << 16

// nearlyIdle is how many times the replicas that keep up with a load leave each with a request only now and then.
const nearlyIdle = 256

// Fewest finds the fewest replicas of the decode pool, up to some most, that meet a goal. It returns nil if none do.
func Fewest(ctx context.Context, given Deployment, load Load, goal Goal, most int) (*Size, error) {
	s := sizer{ctx: ctx, given: given, load: load, goal: goal, maxRates: map[Engine]float64{}}
	d := newDeployment(given, load)
	if d.memoryProblem() != "" || d.decodesTooSlowly(goal) {
		return nil, nil
	}
	keepingUp := 1
	busyReplicas := load.meanRate() / s.maxRate(given.Engine)
	if !math.IsInf(busyReplicas, 1) {
		keepingUp = int(min(busyReplicas, mostReplicas)) + 1
	}
	most = min(most, mostReplicas, nearlyIdle*keepingUp)
	if keepingUp > most {
		return nil, s.err
	}
	// More replicas never make the latencies worse, so a bisection finds the fewest. It goes by ratios, as the answer
	// is mostly near the low end.
	best, tooFew := s.try(most), keepingUp-1
	for best != nil && best.Replicas > tooFew+1 {
		middle := max(int(math.Sqrt(float64(tooFew)*float64(best.Replicas))), tooFew+1)
		size := s.try(middle)
		if size != nil {
			best = size
		} else {
			tooFew = middle
		}
	}
	return best, s.err
}

// decodesTooSlowly reports whether even the smallest step misses the limit on TPOT.
func (d *deployment) decodesTooSlowly(goal Goal) bool {
	decodes := d.extent.meanOutput > 1
	return decodes && goal.TPOT > 0 && d.decode.price([]microBatch{{decodes: 1}}, 1).Total() > goal.TPOT
}

// sizer tries the sizes of one layout. After an error, which it keeps, none meets the goal.
type sizer struct {
	ctx   context.Context
	given Deployment
	load  Load
	goal  Goal
	// maxRates has the highest rate of one replica under each engine.
	maxRates map[Engine]float64
	err      error
}

func (s *sizer) deployment(replicas int, e Engine) *deployment {
	d := s.given
	d.Decode.Replicas, d.Engine = replicas, e
	return newDeployment(d, s.load)
}

func (s *sizer) maxRate(e Engine) float64 {
	rate, known := s.maxRates[e]
	if !known && s.err == nil {
		var saturated saturation
		saturated, s.err = s.deployment(1, e).saturate(s.ctx)
		rate, s.maxRates[e] = saturated.rate, saturated.rate
	}
	return rate
}

// try returns the size if some replicas meet the goal, with the engine as it is or tuned for the limit that they miss.
func (s *sizer) try(replicas int) *Size {
	e := s.given.Engine
	v := s.judge(replicas, e)
	switch {
	case v.meetsTTFT == v.meetsTPOT:
	case v.meetsTTFT && s.goal.TuneBatch:
		// A batch that is held near its mean keeps the steps short in a rush, and lets the queue take that.
		const headroom, multiple = 1.1, 4
		e.MaxBatch = min(e.MaxBatch, multiple*int(math.Ceil(headroom*v.meanBatch/multiple)))
		v = s.judge(replicas, e)
	case v.meetsTPOT && s.goal.TuneTokens:
		// Longer steps read a prompt in fewer, each of which it shares with those that decode.
		e.MaxTokens *= 2
		v = s.judge(replicas, e)
	}
	if !v.meetsTTFT || !v.meetsTPOT {
		return nil
	}
	return &Size{replicas, e.MaxBatch, e.MaxTokens}
}

type verdict struct {
	meetsTTFT, meetsTPOT bool
	meanBatch            float64
}

func (s *sizer) judge(replicas int, e Engine) verdict {
	d := s.deployment(replicas, e)
	if d.memoryProblem() != "" || !d.sustains(float64(replicas)*s.maxRate(e)) || s.err != nil {
		return verdict{}
	}
	var o outcome
	o, s.err = d.serveOpenLoad(s.ctx)
	if s.err != nil {
		return verdict{}
	}
	within := func(limit float64, seconds []float64) bool {
		slices.Sort(seconds)
		return limit == 0 || percentile(seconds, s.goal.Percentile) <= limit
	}
	ttft, tpot := o.latencies()
	return verdict{within(s.goal.TTFT, ttft), within(s.goal.TPOT, tpot), o.meanBatch()}
}
