package serving

import (
	"cmp"
	"slices"

	"github.com/tlua/tlua/devices/sim"
	"github.com/tlua/tlua/runtime/report"
)

// Stage is what one device of a stage of a pipeline holds. Without a pipeline there is one stage.
type Stage struct {
	Layers      int   `json:"layers"`
	WeightBytes int64 `json:"weight_bytes"`

	// A sequence takes StateBytes at any length, as recurrent layers do, and TokenBytes for each of its tokens.
	StateBytes int64 `json:"state_bytes"`
	TokenBytes int64 `json:"token_bytes"`
	// Windows are the layers that keep only its last tokens.
	Windows []Window `json:"windows"`
}

// Window is the cache of the layers that keep a number of tokens.
type Window struct {
	Tokens     int   `json:"tokens"`
	TokenBytes int64 `json:"token_bytes"`
}

// cache is the room for sequences on one device. All stages hold the same sequences, so the tightest stands for all.
type cache struct {
	Stage
	memory report.ServingMemory
	// capacity is what the shared prefix leaves.
	capacity int64
	// prefix counts the first tokens of every prompt, which are stored once.
	prefix int
	// slack is the empty part of a sequence's last page, in tokens: half of one, on average.
	slack int
}

// newCache gives the cache what the engine's other needs leave of a device. That may be less than nothing.
func newCache(stage Stage, model sim.Model, e Engine, workBytes int64, prefix int) cache {
	spec := model.Spec()
	m := report.ServingMemory{
		CapacityBytes:   spec.Memory,
		WeightBytes:     stage.WeightBytes,
		ActivationBytes: workBytes,
		RuntimeBytes:    spec.RuntimeMemory + int64(e.Reserve*float64(spec.Memory)),
	}
	free := int64(e.MemoryShare*float64(spec.Memory)) - m.WeightBytes - m.ActivationBytes - m.RuntimeBytes
	m.CacheBytes = max(int64(e.CacheShare*float64(free)), 0)

	c := cache{Stage: stage, memory: m, capacity: m.CacheBytes, slack: e.PageTokens / 2}
	if prefix > 0 {
		c.capacity -= c.bytes(prefix, prefix)
	}
	c.prefix = prefix
	return c
}

// tightest returns the cache that holds the fewest sequences of a length.
func tightest(caches []cache, length int) cache {
	return slices.MinFunc(caches, func(a, b cache) int {
		byCount := cmp.Compare(a.sequences(length), b.sequences(length))
		return cmp.Or(byCount, cmp.Compare(a.capacity, b.capacity))
	})
}

// bytes is what a sequence takes at some length, on its way to a final one. A window is set aside whole at the start,
// so every sequence grows alike: by TokenBytes a step.
func (c cache) bytes(length, final int) int64 {
	bytes := c.StateBytes + c.TokenBytes*int64(max(length-c.prefix, 0)+c.slack)
	for _, w := range c.Windows {
		bytes += w.TokenBytes * int64(min(final, w.Tokens)+c.slack)
	}
	return bytes
}

// sequences is how many of a length fit.
func (c cache) sequences(length int) int {
	if c.capacity <= 0 {
		return 0
	}
	return int(min(c.capacity/max(c.bytes(length, length), 1), longest))
}

// longestSequence is the most tokens that one sequence can have, given a length that does not fit.
func (c cache) longestSequence(tooLong int) int {
	fits := 0
	for tooLong-fits > 1 {
		middle := (fits + tooLong) / 2
		if c.sequences(middle) > 0 {
			fits = middle
		} else {
			tooLong = middle
		}
	}
	return fits
}
