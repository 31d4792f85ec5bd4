package serving

import (
	"strconv"
	"strings"

	"github.com/tlua/tlua/runtime/report"
)

// Step is the prediction of a traced step, in which one part stands for all that are like it.
type Step struct {
	*report.Prediction
	// Counts says how often the model has each part. A part's events are in a scope named by its number, from 1.
	Counts []int
}

// cost is what one device spends on a step.
type cost struct {
	// The seconds of its kernels, without their launches. Elementwise has all that are neither of the others.
	attention, matmuls, elementwise float64
	// collectives is the seconds that it waits for other devices.
	collectives float64
	kernels     float64
}

// costOf sorts the events of a step, given the time of a launch.
//
// Engines fuse by hand what a compiler leaves apart, such as the rotation of queries and keys with the write to the
// cache. So the elementwise kernels that follow each other in one block of the model count as one launch.
func costOf(step Step, launch float64) (all cost) {
	const rounding = 1e-12
	busyUntil := map[string]float64{}
	var previous report.Event
	for _, event := range step.Timeline[0].Events {
		isWithinLoop := event.Start+rounding < busyUntil[event.Stream]
		if isWithinLoop {
			continue
		}
		busyUntil[event.Stream] = event.Start + event.Seconds
		own := costOfEvent(event, launch)
		if isElementwise(event) && isElementwise(previous) && event.Scope == previous.Scope {
			own.kernels = 0
		}
		all = all.plus(float64(step.countOf(event)), own)
		previous = event
	}
	return all
}

func (s Step) countOf(event report.Event) int {
	scope, _, _ := strings.Cut(event.Scope, "/")
	part, err := strconv.Atoi(scope)
	if err != nil {
		return 1
	}
	return s.Counts[part-1]
}

func isKernel(e report.Event) bool      { return e.Stream == "compute" }
func isAttention(e report.Event) bool   { return e.Name == "attention" }
func isMatmul(e report.Event) bool      { return e.Name == "einsum" || strings.HasSuffix(e.Name, "matmul") }
func isElementwise(e report.Event) bool { return isKernel(e) && !isAttention(e) && !isMatmul(e) }

func costOfEvent(event report.Event, launch float64) cost {
	work := max(event.Seconds-launch, 0)
	switch {
	case !isKernel(event):
		return cost{collectives: event.Seconds}
	case isAttention(event):
		return cost{attention: work, kernels: 1}
	case isMatmul(event):
		return cost{matmuls: work, kernels: 1}
	default:
		return cost{elementwise: work, kernels: 1}
	}
}

// plus returns c and some times another.
func (c cost) plus(times float64, other cost) cost {
	return cost{
		attention:   c.attention + times*other.attention,
		matmuls:     c.matmuls + times*other.matmuls,
		elementwise: c.elementwise + times*other.elementwise,
		collectives: c.collectives + times*other.collectives,
		kernels:     c.kernels + times*other.kernels,
	}
}

func (c cost) minus(other cost) cost { return c.plus(-1, other) }

func (c cost) withoutAttention() cost {
	c.attention = 0
	return c
}
