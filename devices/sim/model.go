// Package sim says what work costs on accelerators, for predictions of time, memory and traffic.
//
// A [Model] prices one [Kernel] or one piece of [Traffic] at a time. The simulator does the rest: it partitions and
// fuses the program, overlaps communication with compute, and follows memory. [Cluster] is the model of GPUs and TPUs,
// built from the figures of a [Chip]. A host may give it other figures, embed it and replace one method, or write a
// model of its own, and hands the result to tlua in a device.Backend.
package sim

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Model predicts what work costs on a set of identical devices. It must be safe for concurrent use, and give the same
// price whenever it is asked the same.
//
// A price is a finite number of seconds, at least 0. For work that the devices cannot do, return NaN: the prediction
// then fails with an error that describes the work.
type Model interface {
	// Spec describes one device.
	Spec() Spec
	// Compute returns the seconds that one kernel takes, with its launch.
	Compute(k Kernel) float64
	// Communicate prices one collective or copy. All other devices do the same meanwhile, in groups of their own.
	Communicate(t Traffic) TrafficCost
}

// Spec is the data sheet of one device. Sizes are in bytes, and rates per second.
type Spec struct {
	// Memory is the capacity that the device offers. The driver, the runtime and the collective library take
	// RuntimeMemory of it before a program has any.
	Memory, RuntimeMemory int64
	// Peaks and MemoryBandwidth are rates that no kernel beats. A bandwidth of 0 sets no limit.
	Peaks           Peaks
	MemoryBandwidth float64
	// NodeSize is how many devices with neighbouring ids share the fastest links, or 0 if all do.
	NodeSize int
}

// Usable is the memory that is left for a program.
func (s Spec) Usable() int64 { return s.Memory - s.RuntimeMemory }

// Check reports a figure that no device could have.
func (s Spec) Check() error {
	isRate := func(rate float64) bool { return rate == 0 || rate >= 1 && rate <= math.MaxFloat64 } // NaN is not.
	hasBadPeak := slices.ContainsFunc(Formats(), func(f Format) bool { return !isRate(s.Peaks.Stated(f)) })
	switch {
	case s.RuntimeMemory < 0 || s.Memory <= s.RuntimeMemory:
		return fmt.Errorf("its Spec needs more Memory than RuntimeMemory, got %d and %d", s.Memory, s.RuntimeMemory)
	case s.Peaks.Flops == 0:
		return errors.New("its Spec needs Peaks.Flops, the rate on 16-bit floats")
	case hasBadPeak || !isRate(s.MemoryBandwidth):
		return fmt.Errorf("a rate of its Spec must be 0 or a finite number of at least 1, got %+v", s)
	case s.NodeSize < 0:
		return fmt.Errorf("the NodeSize of its Spec must be at least 0, got %d", s.NodeSize)
	}
	return nil
}

// Traffic is one collective, as one of its groups sees it.
type Traffic struct {
	// Kind is all_reduce, all_gather, reduce_scatter, all_to_all, permute or copy.
	Kind string `json:"kind"`
	// Bytes is the most that a device receives. For a buffer of 8 MB among 4 devices, that is 6 MB in an all-gather,
	// a reduce-scatter or an all-to-all, and 12 MB in an all-reduce.
	Bytes float64 `json:"bytes"`
	// Group lists the ids of the devices, and must not be changed. It is empty for a copy to or from the host.
	Group []int `json:"group"`
}

// String describes the traffic for an error, as in "all_gather among 8 devices (7e+06 bytes)".
func (t Traffic) String() string {
	if len(t.Group) == 0 {
		return fmt.Sprintf("%s to or from the host (%.3g bytes)", t.Kind, t.Bytes)
	}
	return fmt.Sprintf("%s among %d devices (%.3g bytes)", t.Kind, len(t.Group), t.Bytes)
}

// TrafficCost is what some traffic costs.
type TrafficCost struct {
	Seconds float64
	// Link names the slowest links that it crosses, such as "nvlink". Traffic on the same links cannot overlap.
	Link string
	// Drag is the share of its time, from 0 to 1, that kernels lose by running beside it.
	Drag float64
}
