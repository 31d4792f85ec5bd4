package serving

import (
	"math"
	"slices"

	"github.com/tlua/tlua/runtime/report"
)

// fill gives a report the figures of a run.
func (o outcome) fill(r *report.Serving) {
	r.TokensPerSecond, r.RequestsPerSecond = o.tokenRate, o.requestRate
	ttft, tpot := o.latencies()
	r.TTFTSeconds, r.TTFT = mean(ttft), percentiles(ttft)
	r.TPOTSeconds, r.TPOT = mean(tpot), percentiles(tpot)

	const secondsInHour, million = 3600, 1e6
	r.DeviceHours = float64(r.Devices) * million / o.tokenRate / secondsInHour
	r.Cost = r.DeviceHours * o.Backend.Price

	r.MeanBatch, r.Bottleneck = o.meanBatch(), o.bottleneck()
	r.Time = o.meanUsage(o.decoders).time
	for _, decoder := range o.decoders {
		r.Preempted += float64(decoder.preemptions) / float64(o.sent)
	}
}

// latencies lists the time to the first token of each measured request, and the time per output token after that.
func (s *simulation) latencies() (ttft, tpot []float64) {
	for _, r := range s.finished {
		ttft = append(ttft, r.firstToken-r.Time)
		if r.Output > 1 {
			tpot = append(tpot, (r.lastToken-r.firstToken)/float64(r.Output-1))
		}
	}
	return ttft, tpot
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value / float64(len(values))
	}
	return sum
}

// percentiles sorts the values.
func percentiles(values []float64) report.Percentiles {
	slices.Sort(values)
	return report.Percentiles{P50: percentile(values, 50), P90: percentile(values, 90), P99: percentile(values, 99)}
}

// percentile is the least of some sorted values that so many percent of them do not pass, or 0 of none.
func percentile(sorted []float64, percent int) float64 {
	if len(sorted) == 0 {
		return 0
	}
	return sorted[int(math.Ceil(float64(percent*len(sorted))/100))-1]
}

// meanBatch is how many sequences decode in a step of a replica.
func (s *simulation) meanBatch() float64 {
	u := s.meanUsage(s.decoders)
	return float64(u.decodedTokens) / float64(max(u.decodeSteps, 1))
}

// meanUsage adds up the counts of some replicas, and gives their times as shares of the whole simulation.
func (s *simulation) meanUsage(replicas []*replica) (all usage) {
	weight := 1 / (s.now * float64(len(replicas)))
	for _, r := range replicas {
		all.time = all.time.Plus(weight, r.time)
		for reason, seconds := range r.blocked {
			all.blocked[reason] += weight * seconds
		}
		all.decodeSteps += r.decodeSteps
		all.decodedTokens += r.decodedTokens
	}
	return all
}

func (l limit) String() string {
	return [...]string{cacheFull: "the cache's capacity", batchFull: "max_batch"}[l]
}

// batchLimit is what bounds the batch of sequences of a length.
func (p *pool) batchLimit(length int) limit {
	if p.largestBatch(length) < p.cache.sequences(length) {
		return batchFull
	}
	return cacheFull
}

// bottleneck names what keeps requests waiting or, if nothing does, what takes most of the time.
func (s *simulation) bottleneck() string {
	const often, alwaysBusy = 0.1, 0.9 // Shares of the time.
	decoding := s.meanUsage(s.decoders)
	for _, reason := range []limit{cacheFull, batchFull} {
		if decoding.blocked[reason] > often {
			return reason.String()
		}
	}
	if len(s.prefillers) > 0 {
		sending := s.transferTime / (s.now * float64(len(s.prefillers)))
		switch {
		case sending > alwaysBusy:
			return "the transfer of caches"
		case s.meanUsage(s.prefillers).time.Total() > alwaysBusy:
			return "the prefill pool"
		}
	}
	return decoding.time.Largest()
}
