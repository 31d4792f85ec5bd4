package report

import (
	"cmp"
	"encoding/json"
	"slices"
)

// Serving is the prediction of how a deployment serves a load. If it cannot, there is a Problem, and no throughput or
// latency: those are then zero, and absent from the JSON.
type Serving struct {
	Backend  string         `json:"backend"`
	Settings map[string]any `json:"settings"`
	// Devices counts those of all replicas. PrefillReplicas are those of a pool that only reads prompts.
	Devices         int `json:"devices"`
	Replicas        int `json:"replicas"`
	PrefillReplicas int `json:"prefill_replicas,omitempty"`

	// Fits says that the devices hold the model and the longest request, and Sustainable that they also keep up.
	Fits        bool   `json:"fits"`
	Sustainable bool   `json:"sustainable"`
	Problem     string `json:"problem,omitempty"`

	// TokensPerSecond counts the tokens of output, on all devices.
	TokensPerSecond   float64 `json:"tokens_per_second,omitempty"`
	RequestsPerSecond float64 `json:"requests_per_second,omitempty"`
	// A load of clients has a Concurrency. Any other has a MaxRate, the most requests a second that are answered.
	Concurrency int     `json:"concurrency,omitempty"`
	MaxRate     float64 `json:"max_rate,omitempty"`

	// TTFTSeconds is the mean time to a request's first token, and TPOTSeconds that per output token after it.
	TTFTSeconds float64     `json:"ttft_seconds,omitempty"`
	TPOTSeconds float64     `json:"tpot_seconds,omitempty"`
	TTFT        Percentiles `json:"ttft,omitzero"`
	TPOT        Percentiles `json:"tpot,omitzero"`

	// DeviceHours is what a million tokens of output take, with their prompts. Cost is that at the cluster's price.
	DeviceHours float64 `json:"device_hours_per_million,omitempty"`
	Cost        float64 `json:"cost_per_million,omitempty"`

	// The rest is of one replica that decodes. Its cache holds CacheSequences requests of the mean length.
	Memory         ServingMemory `json:"memory"`
	CacheSequences int           `json:"cache_sequences"`
	CacheTokens    int           `json:"cache_tokens"`
	// MeanBatch is how many sequences decode in a step, and Preempted how often a request loses its place, on average.
	MeanBatch float64 `json:"mean_batch,omitempty"`
	Preempted float64 `json:"preempted"`
	// Time has shares of all time. What they leave of 1 is idle.
	Time       ServingTime `json:"time"`
	Bottleneck string      `json:"bottleneck,omitempty"`
	// TransferSeconds is the time to send the cache of a mean prompt from one pool to the other.
	TransferSeconds float64 `json:"transfer_seconds,omitempty"`

	// Curve has the results for more and more clients.
	Curve []ServingPoint `json:"curve"`
	Notes []string       `json:"notes"`
}

// Percentiles are the seconds that half, 90% and 99% of the requests stay within.
type Percentiles struct {
	P50 float64 `json:"p50"`
	P90 float64 `json:"p90"`
	P99 float64 `json:"p99"`
}

// ServingMemory splits the memory of the device that has the least room for sequences.
type ServingMemory struct {
	CapacityBytes   int64 `json:"capacity_bytes"`
	WeightBytes     int64 `json:"weight_bytes"`
	CacheBytes      int64 `json:"cache_bytes"`
	ActivationBytes int64 `json:"activation_bytes"`
	// RuntimeBytes is what the driver and the engine take for themselves.
	RuntimeBytes int64 `json:"runtime_bytes"`
}

// ServingTime splits the time of a replica's steps.
type ServingTime struct {
	// Prefill is what prompts add to the kernels.
	Prefill float64 `json:"prefill"`
	// Attention is that of decoding, which reads the cache. Weights is all its other kernels.
	Weights   float64 `json:"weights"`
	Attention float64 `json:"attention"`
	// Collectives and Host are the waits for other devices, and for the engine itself.
	Collectives float64 `json:"collectives"`
	Host        float64 `json:"host"`
}

// ServingPoint is the result for a number of clients.
type ServingPoint struct {
	Concurrency     int     `json:"concurrency"`
	TokensPerSecond float64 `json:"tokens_per_second"`
	TTFTSeconds     float64 `json:"ttft_seconds"`
	TPOTSeconds     float64 `json:"tpot_seconds"`
}

// Total is the sum of the parts.
func (t ServingTime) Total() float64 {
	return t.Prefill + t.Weights + t.Attention + t.Collectives + t.Host
}

// Plus returns t and some times another.
func (t ServingTime) Plus(times float64, other ServingTime) ServingTime {
	return ServingTime{
		Prefill:     t.Prefill + times*other.Prefill,
		Weights:     t.Weights + times*other.Weights,
		Attention:   t.Attention + times*other.Attention,
		Collectives: t.Collectives + times*other.Collectives,
		Host:        t.Host + times*other.Host,
	}
}

// Largest names the part that takes longest.
func (t ServingTime) Largest() string {
	return slices.MaxFunc(t.shares(), func(a, b share) int { return cmp.Compare(a.Amount, b.Amount) }).Name
}

func (t ServingTime) shares() []share {
	return []share{
		{"prefill", t.Prefill, "hue-0"},
		{"decode matmuls", t.Weights, "hue-1"},
		{"decode attention", t.Attention, "hue-2"},
		{"collectives", t.Collectives, "communication"},
		{"the host", t.Host, "launches"},
	}
}

func (m ServingMemory) shares() []share {
	return []share{
		{"weights", float64(m.WeightBytes), "hue-0"},
		{"cache", float64(m.CacheBytes), "hue-1"},
		{"activations", float64(m.ActivationBytes), "hue-3"},
		{"runtime", float64(m.RuntimeBytes), "runtime"},
	}
}

// MarshalJSON writes the version of the format, a reminder that the times are predictions, and then the fields.
func (r *Serving) MarshalJSON() ([]byte, error) {
	type fields Serving // It has no methods, so this one is not called again.
	own := fields(*r)
	own.Curve, own.Notes = orEmpty(own.Curve), orEmpty(own.Notes)
	return json.Marshal(struct {
		Version int    `json:"version"`
		Kind    string `json:"kind"`
		Caveat  string `json:"caveat"`
		fields
	}{formatVersion, "serving", caveat, own})
}
